//! Layer 3: MCP servers as tools. This crate knows nothing of turns, commands or permissions: its
//! tools declare unknown effects, whatever a server says of them, and a layer above judges those.
//!
//! ```no_run
//! use agent_mcp::{ServerConfig, Servers};
//! use serde_json::json;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() {
//! let notes = ServerConfig::from(json!({ "command": "notes-server", "args": ["--stdio"] }));
//! let servers = Servers::start([("notes", notes)], "/project", [("PATH", "/usr/bin")], |_| None);
//! servers.wait().await;
//! let tools = servers.tools(); // `mcp__notes__search` and so on, for `RunOptions::tools`
//! servers.stop().await;
//! # }
//! ```
//!
//! From the top down: [`Servers`] holds each `server`. That has a `catalog` of its tools and
//! prompts, and a `link`, which opens a `connection` over `stdio` or `http` and reopens it when it
//! is lost. What a server asks of us goes through the `intake`, which bounds it, and the `handler`
//! to the [`Host`].

mod catalog;
mod config;
mod connection;
mod content;
mod elicitation;
mod handler;
mod health;
mod host;
mod http;
mod intake;
mod link;
mod name;
mod oauth;
mod prompt;
mod repair;
mod resources;
mod schema;
mod selection;
mod server;
mod servers;
mod stdio;
mod tool;

pub use config::ServerConfig;
pub use host::Host;
pub use prompt::{Prompt, PromptArgument};
pub use server::{ServerState, ServerStatus};
pub use servers::Servers;

/// Why a server could not do something, in words for the user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct McpError(String);

/// The text of an error and of all that caused it.
fn with_causes(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> String {
    agent_tools::ToolError::from(error).to_string()
}

/// A field that should be text, or nothing if it is not.
fn text_of(value: &serde_json::Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The items of a field that should be a list.
fn items_of(value: &serde_json::Value) -> &[serde_json::Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
