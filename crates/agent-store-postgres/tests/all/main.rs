//! The store against a real server, whose URL is in `AGENT_TEST_POSTGRES_URL`.
//!
//! `.ci/postgres cargo test -p agent-store-postgres -- --ignored` starts one and runs them.

#![allow(clippy::unwrap_used)]

mod connecting;
mod leases;
mod proxy;

use agent_loop::Message;
use agent_session::store::{Body, Record, SessionId, conformance};
use agent_store_postgres::PostgresStore;
use tokio_postgres::{Client, NoTls};

/// A schema of one test's own.
struct Schema {
    url: String,
    admin: Client,
}

impl Schema {
    async fn new() -> Self {
        let server = std::env::var("AGENT_TEST_POSTGRES_URL").expect("run this under .ci/postgres");
        let name = format!("test_{}", SessionId::random());
        let separator = if server.contains('?') { '&' } else { '?' };
        let url = format!("{server}{separator}options=-csearch_path%3D{name}");
        let (admin, connection) = tokio_postgres::connect(&url, NoTls).await.unwrap();
        tokio::spawn(connection);
        admin.batch_execute(&format!("CREATE SCHEMA {name}")).await.unwrap();
        Self { url, admin }
    }

    async fn store(&self) -> PostgresStore {
        PostgresStore::connect(&self.url).await.unwrap()
    }

    async fn run(&self, sql: &str) {
        self.admin.batch_execute(sql).await.unwrap();
    }
}

fn say(seq: u64, text: &str) -> Record {
    Record::new(seq, seq.checked_sub(1), Body::Entry(Message::user(text).into()))
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn it_conforms() {
    conformance::run(&Schema::new().await.store().await).await;
}
