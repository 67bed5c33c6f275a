//! Keeps sessions in Postgres, so that any of several machines can go on with any of them.
//!
//! ```no_run
//! use std::sync::Arc;
//!
//! use agent_session::Session;
//! use agent_store_postgres::PostgresStore;
//!
//! # async fn run(provider: impl agent_loop::Provider) -> Result<(), Box<dyn std::error::Error>> {
//! let store = PostgresStore::connect("postgres://agent@localhost/agent").await?;
//! let sessions = Session::builder(provider).store(Arc::new(store));
//! let session = sessions.clone().owner("tenant-1").build()?;
//! # Ok(())
//! # }
//! ```
//!
//! Every change is a single statement, so a lost connection leaves nothing half written. A lease is
//! a value in the session's row, not a connection: a small pool serves any number of open sessions.
//!
//! [`PostgresEngine`] runs an `agent-service` on the same tables and pool.

mod address;
mod builder;
mod channel;
mod database;
mod engine;
mod lease;
mod migrations;
mod renewal;
mod store;

pub use builder::PostgresStoreBuilder;
pub use engine::PostgresEngine;
pub use store::PostgresStore;
