//! The coding agent inside an editor: version 1 of the [Agent Client Protocol](https://agentclientprotocol.com).
//!
//! A [`Server`] gives each of the editor's sessions a [`Coder`](agent_coder::Coder). It turns that
//! coder's events into updates and its questions into requests, and decides nothing itself.
//!
//! ```no_run
//! use agent_acp::Server;
//! use agent_coder::{Environment, Settings};
//!
//! # async fn serve(input: tokio::io::Empty, output: tokio::io::Sink) {
//! let server = Server::new(Environment::new(std::env::vars_os()), Settings::default());
//! server.serve(input, output, std::future::pending()).await;
//! # }
//! ```
//!
//! It has its own few message types, in place of the protocol's crates; `docs/testing.md` says how
//! to check them against the published schema.
//!
//! To read it, start at `connection.rs`, then `methods.rs`, `session.rs` and `turn.rs`.

mod calls;
mod connection;
mod content;
mod controls;
mod files;
mod methods;
mod params;
mod person;
mod rpc;
mod server;
mod session;
mod turn;
mod view;

pub use server::Server;
