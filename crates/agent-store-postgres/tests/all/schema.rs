//! A place in the test server for one test's tables.

use agent_session::store::SessionId;
use agent_store_postgres::PostgresStore;
use tokio_postgres::{Client, NoTls};

pub(crate) struct Schema {
    pub(crate) url: String,
    pub(crate) admin: Client,
}

impl Schema {
    pub(crate) async fn new() -> Self {
        let server = std::env::var("AGENT_TEST_POSTGRES_URL").expect("run this under .ci/postgres");
        let name = format!("test_{}", SessionId::random());
        let separator = if server.contains('?') { '&' } else { '?' };
        let url = format!("{server}{separator}options=-csearch_path%3D{name}");
        let (admin, connection) = tokio_postgres::connect(&url, NoTls).await.unwrap();
        tokio::spawn(connection);
        admin.batch_execute(&format!("CREATE SCHEMA {name}")).await.unwrap();
        Self { url, admin }
    }

    pub(crate) async fn store(&self) -> PostgresStore {
        PostgresStore::connect(&self.url).await.unwrap()
    }

    pub(crate) async fn run(&self, sql: &str) {
        self.admin.batch_execute(sql).await.unwrap();
    }
}
