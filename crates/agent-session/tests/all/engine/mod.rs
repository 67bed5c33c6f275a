//! The session engine: turns, context, the tree, commands and compaction.

mod commands;
mod compaction;
mod context;
mod durability;
mod held_records;
mod kills;
mod sequences;

use std::sync::Arc;

use agent_loop::providers::{Scripted, Step};
use agent_loop::*;
use agent_session::commands::{Action, Commands, Unattended};
use agent_session::store::{MemoryStore, Store};
use agent_session::{Session, SessionBuilder};
use serde_json::json;

/// A model that answers every request with `ok`.
fn agreeable() -> Scripted {
    Scripted::from_fn(|_| Step::say("ok"))
}

fn stored(model: &Scripted) -> SessionBuilder {
    Session::builder(model.clone()).store(Arc::new(MemoryStore::new()))
}

async fn say(session: &Session, prompt: &str) -> Outcome {
    session.run_turn(prompt).unwrap().await
}

/// Runs a command, and returns what it shows or the error.
async fn command(session: &Session, line: &str) -> String {
    match Commands::new().handle(line, session, Arc::new(Unattended)).await {
        Ok(Action::Show(text) | Action::Switched(text)) => text,
        Ok(Action::Watch(run)) => run.await.explanation().into(),
        Ok(other) => format!("{other:?}"),
        Err(error) => format!("error: {error}"),
    }
}

fn texts(messages: &[Message]) -> Vec<String> {
    let text = |message: &Message| {
        message.text() + &message.results().map(ToolResult::text).collect::<String>()
    };
    messages.iter().map(text).collect()
}

fn last_request(model: &Scripted) -> Request {
    model.requests().pop().unwrap()
}

fn everything_in(request: &Request) -> String {
    format!("{}\n{}", request.system(), texts(request.messages()).join("\n"))
}

fn extends(later: &Request, earlier: &Request) -> bool {
    (later.system(), later.tools()) == (earlier.system(), earlier.tools())
        && later.messages().starts_with(earlier.messages())
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Page {
    name: String,
    bytes: usize,
}

/// A tool that returns `text of NAME` and then so many bytes.
fn page_tool() -> impl Tool {
    tool("page", "", |page: Page, _| async move {
        Ok(format!("text of {} {}", page.name, "x".repeat(page.bytes)))
    })
}

fn read_page(name: impl ToString, bytes: usize) -> Step {
    Step::call("page", json!({ "name": name.to_string(), "bytes": bytes }))
}

fn with_window(model: Scripted, name: &str, tokens: u64) -> Scripted {
    let mut description = Model::new("test", name);
    description.context_window = Some(tokens);
    model.with_model(description)
}

fn asks_for_summary(request: &Request) -> bool {
    request.system().starts_with("You summarise")
}
