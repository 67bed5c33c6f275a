//! The store against a real server, whose URL is in `AGENT_TEST_POSTGRES_URL`.
//!
//! `.ci/postgres cargo test -p agent-store-postgres -- --ignored` starts one and runs them.

#![allow(clippy::unwrap_used)]

mod connecting;
mod engine;
mod leases;
mod proxy;
mod schema;

use agent_loop::Message;
use agent_session::store::{Body, Record, conformance};

use crate::schema::Schema;

fn say(seq: u64, text: &str) -> Record {
    Record::new(seq, seq.checked_sub(1), Body::Entry(Message::user(text).into()))
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn it_conforms() {
    conformance::run(&Schema::new().await.store().await).await;
}
