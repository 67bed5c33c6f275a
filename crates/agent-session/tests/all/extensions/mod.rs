//! What users bring from other agents: skills, command hooks, sub-agents and MCP servers.

mod command_hooks;
#[cfg(feature = "mcp")]
mod mcp;
mod skills;
mod sub_agents;

use std::sync::Arc;

use agent_loop::{Event, Outcome, Request, ToolResult};
use agent_session::Session;
use agent_session::commands::{Action, Commands, Unattended};

/// Runs a turn. Also returns its notices and progress, a line each.
async fn say(session: &Session, prompt: &str) -> (Outcome, String) {
    let (mut run, mut shown) = (session.run_turn(prompt).unwrap(), String::new());
    while let Some(event) = run.next().await {
        if let Event::Notice { text, .. } | Event::ToolProgress { text, .. } = event {
            shown += &format!("{}\n", text.trim_end());
        }
    }
    (run.await, shown)
}

/// Runs a command, and returns what it shows, the prompt that it makes, or its error.
async fn command(commands: &Commands, session: &Session, line: &str) -> String {
    match commands.handle(line, session, Arc::new(Unattended)).await {
        Ok(Action::Show(text)) => text,
        Ok(Action::Prompt(input)) => format!("prompt: {}", input.text()),
        Ok(other) => format!("{other:?}"),
        Err(error) => format!("error: {error}"),
    }
}

fn results(session: &Session) -> Vec<ToolResult> {
    session.messages().iter().flat_map(|message| message.results()).cloned().collect()
}

fn everything_in(request: &Request) -> String {
    format!("{}\n{}", request.system(), serde_json::to_string(request.messages()).unwrap())
}

fn tool_names(request: &Request) -> Vec<&str> {
    request.tools().iter().map(|spec| spec.name.as_str()).collect()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in {text:?}");
}
