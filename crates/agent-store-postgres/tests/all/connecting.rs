//! URLs, TLS and migrations.

use agent_session::store::{ListQuery, Store, StoreError};
use agent_store_postgres::PostgresStore;
use futures_util::future::try_join_all;
use tokio::net::TcpListener;

use crate::Schema;

async fn refusal(url: &str) -> String {
    let builder = PostgresStore::builder(url);
    format!("{builder:?} {:?}", builder.clone().connect().await.unwrap_err())
}

#[tokio::test]
async fn no_error_shows_the_password() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let server = listener.local_addr().unwrap();
    tokio::spawn(async move { while listener.accept().await.is_ok() {} });
    for (url, expected) in [
        (format!("postgres://me:hunter2@{server}/db"), format!("Postgres at {server}/db failed")),
        (format!("postgres://me:a?hunter2@{server}/db?sslmode=verify-full"), "failed".into()),
        (format!("postgres://me@{server}/db?password=hunter2"), "failed".into()),
        (format!("postgres://me:hunter2@{server}/db?sslrootcert=%2Fno"), "sslrootcert /no".into()),
        (format!("postgres://me:a@hunter2@{server}/db"), "malformed".into()),
        (format!("postgres://me@{server}/db?password=a&hunter2=b"), "malformed".into()),
        (format!("postgres://{server}/db?password=a@{server}/hunter2"), "malformed".into()),
        ("postgres://me:hunter2".into(), "malformed".into()),
        ("password=a hunter2".into(), "malformed".into()),
    ] {
        let said = refusal(&url).await;
        assert!(said.contains(&expected) && !said.contains("hunter2"), "{said}");
    }
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn tls_works_only_with_a_certificate_that_checks_out() {
    let root = std::env::var("AGENT_TEST_POSTGRES_ROOT").expect("run this under .ci/postgres");
    let url = Schema::new().await.url;
    let store = PostgresStore::connect(format!("{url}&sslmode=verify-full&sslrootcert={root}"));
    let store = store.await.unwrap();
    assert_eq!(store.list(&ListQuery::new(1)).await.unwrap(), []);
    assert!(!format!("{store:?}").contains('@'));
    let said = refusal(&format!("{url}&sslmode=require")).await;
    assert!(said.contains("certificate"), "{said}");
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn many_can_migrate_at_once_and_newer_tables_are_refused() {
    let schema = Schema::new().await;
    try_join_all((0..6).map(|_| PostgresStore::connect(&schema.url))).await.unwrap();
    schema.run("INSERT INTO agent_migrations SELECT max(version) + 1 FROM agent_migrations").await;
    let refused = PostgresStore::connect(&schema.url).await;
    assert!(matches!(refused, Err(StoreError::Unreadable(why)) if why.contains("upgrade")));
}
