//! Turns that outlive a process. Input is stored before it is acknowledged, and gets its turn on
//! whichever copy of the service has room, through deploys and crashes. There is no HTTP here.
//!
//! ```
//! use std::sync::Arc;
//!
//! use agent_loop::{Event, providers::Demo};
//! use agent_service::{Service, engine::LocalEngine};
//! use agent_session::{Session, store::MemoryStore};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let engine = LocalEngine::in_memory(Arc::new(MemoryStore::new()));
//! let service = Service::builder(engine, |_tenant, _id| async { Ok(Session::builder(Demo::new())) });
//! let service = service.start();
//!
//! let id = service.create("acme").await?;
//! service.send("acme", &id, "Hello.", Some("request-1")).await?;
//! let mut follower = service.follow("acme", &id, 0).await?;
//! while let Some(update) = follower.next().await? {
//!     if let Event::Result(outcome) = update.event {
//!         println!("{}", outcome.text());
//!     }
//! }
//! service.shut_down().await;
//! # Ok(())
//! # }
//! ```
//!
//! A conversation is a session's log, which says what has happened, and a small state, which says
//! what is still to do. Any copy may change the state, by compare-and-swap. Only the copy that has
//! claimed the conversation writes to the log. An [`Engine`](engine::Engine) keeps both.

pub mod engine;

mod builder;
mod conversations;
mod dispatch;
mod error;
mod follow;
mod notes;
mod recent;
mod replay;
mod service;
mod signals;
mod state;
mod status;
mod trace;
mod worker;

pub use builder::ServiceBuilder;
pub use error::ServiceError;
pub use follow::{Follower, Snapshot, Update};
pub use service::Service;
pub use status::{Activity, Page, Status};
pub use trace::TraceContext;
