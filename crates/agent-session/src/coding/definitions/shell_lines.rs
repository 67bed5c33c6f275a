//! Runs the shell lines of a command's file at the start of its turn.
//!
//! They are the calls of a sub-agent whose model is a script. So they pass the same hooks, rules,
//! questions, sandbox and checkpoints as the model's own commands, by the same code.

use agent_loop::providers::{Scripted, Step};
use agent_loop::{
    Agent, CallId, Caller, Entry, Event, Extensions, Hook, HookError, Message, RunOptions,
    ToolContext, Turn,
};
use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::json;

use crate::excerpt;
use crate::journal::Journal;

/// Holds the lines until they have run.
pub(super) struct ShellLines(Mutex<Vec<String>>);

impl ShellLines {
    pub(super) fn new(lines: Vec<String>) -> Self {
        Self(lines.into())
    }
}

#[async_trait]
impl Hook for ShellLines {
    async fn before_request(&self, turn: &Turn) -> Result<Vec<Entry>, HookError> {
        let (lines, mut entries) = (std::mem::take(&mut *self.0.lock()), Vec::new());
        for line in lines {
            turn.notify(format!("$ {}", excerpt(&line))).await;
            let output = run(&line, turn).await?;
            let report = format!("The result of the prompt's command `{line}`:\n{output}");
            entries.push(Message::notice("command_file", report).into());
        }
        Ok(entries)
    }
}

async fn run(line: &str, turn: &Turn) -> Result<String, HookError> {
    let (Some(caller), Some(journal)) = (turn.get::<Caller>(), turn.get::<Journal>()) else {
        return Err("a command's shell lines run only in a session".into());
    };
    let mut extensions = Extensions::default();
    extensions.insert(caller.clone());
    extensions.insert(journal.clone());
    let cx = ToolContext::new(CallId::random())
        .with_extensions(extensions)
        .with_cancellation(turn.cancellation().child_token());
    let script =
        Scripted::new([Step::call("bash", json!({ "command": line })), Step::say("Done.")]);
    let options = RunOptions::new().tools(caller.tools()).within(&cx);
    let mut run = Agent::builder(script).options(options).build()?.run(line)?;

    let mut output = None;
    while let Some(event) = run.next().await {
        match event {
            Event::Notice { text, .. } => turn.notify(text).await,
            Event::ToolFinished { result, .. } => {
                if result.is_error() {
                    turn.notify(excerpt(&result.text())).await;
                }
                output = Some(result.text());
            }
            _ => {}
        }
    }
    let outcome = run.await;
    output.ok_or_else(|| outcome.explanation().to_string().into())
}
