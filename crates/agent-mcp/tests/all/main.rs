//! MCP servers, through the public API and against a small server of our own.

#![allow(clippy::unwrap_used)]

mod content;
mod faults;
mod faulty_server;
mod http;
mod lifecycle;
mod server;
mod sign_in;
mod sse;

use std::path::Path;

use agent_mcp::{ServerConfig, Servers};
use agent_protocol::{ToolCall, ToolResult};
use agent_tools::{CallEnd, ToolContext};
use serde_json::{Value, json};
use tempfile::TempDir;

fn start(folder: &Path, configs: impl IntoIterator<Item = (&'static str, Value)>) -> Servers {
    let configs = configs.into_iter().map(|(name, entry)| (name, ServerConfig::from(entry)));
    let lookup = |name: &str| (name == "SECRET").then(|| "s3cret".to_owned());
    Servers::start(configs, folder, [("PATH", "/usr/bin:/bin")], lookup)
}

/// Our own server on stdio, under the name `own`.
async fn started() -> (Servers, TempDir) {
    let folder = TempDir::new().unwrap();
    let servers = start(folder.path(), [("own", server::config())]);
    servers.wait().await;
    (servers, folder)
}

async fn call(servers: &Servers, tool: &str, arguments: Value) -> ToolResult {
    call_with(servers, tool, arguments, ToolContext::new("id")).await
}

async fn call_with(servers: &Servers, tool: &str, arguments: Value, cx: ToolContext) -> ToolResult {
    let call = ToolCall::new("id", format!("mcp__own__{tool}"), arguments);
    match servers.tools().prepare(&call).unwrap().run(cx).await {
        CallEnd::Finished(result) => result,
        other => panic!("{other:?}"),
    }
}

/// What the model reads when a server's tool returns `result`.
async fn returning(servers: &Servers, result: Value) -> ToolResult {
    call(servers, "return", json!({ "result": result })).await
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in {text:?}");
}
