//! `!command`: the user runs something, and the model reads its output in the next turn.

use std::sync::Arc;

use agent_builtins::bash;
use agent_config::Config;
use agent_loop::{
    CallEnd, CallId, Message, PreparedCall, ResultStatus, Source, ToolCall, ToolContext,
    ToolResult, Toolset,
};
use agent_session::Session;
use agent_session::commands::{Action, Command, CommandError};
use serde_json::json;

use crate::Coder;

/// The longest that the shell tool allows. The user can interrupt it at any time.
const TIMEOUT_SECONDS: u32 = 3600;
/// The topic of the notice that tells the model of the command.
const TOPIC: &str = "command";

/// A shell command of the user's own, which needs no approval and no sandbox.
#[derive(Debug)]
pub struct UserCommand {
    line: String,
    call: PreparedCall,
    session: Session,
    config: Option<Arc<Config>>,
}

impl UserCommand {
    pub(crate) fn new(line: &str, coder: &Coder) -> Result<Self, CommandError> {
        let shell = coder.shell.as_ref().ok_or("there is no shell here to run a command in")?;
        let mut tools = Toolset::new();
        tools.add(bash(shell))?;
        let arguments =
            json!({ "command": line, "outside_sandbox": true, "timeout_s": TIMEOUT_SECONDS });
        let call = tools.prepare(&ToolCall::new(CallId::random(), "bash", arguments));
        let call = call.map_err(|refusal| refusal.text())?;
        Ok(Self {
            line: line.into(),
            call,
            session: coder.session.clone(),
            config: coder.config.clone(),
        })
    }

    /// The command as a call, to show as the model's calls are shown.
    pub fn call(&self) -> &PreparedCall {
        &self.call
    }

    /// Runs it between turns, and adds what came of it to the conversation. `cx` can cancel it and
    /// follow its output.
    pub async fn run(self, cx: ToolContext) -> Result<ToolResult, CommandError> {
        let CallEnd::Finished(result) = self.call.run(cx).await else {
            return Err("the shell gave no result".into());
        };
        let report = format!("The user ran a command:\n$ {}\n{}", self.line, result.text());
        let redacted = self.config.and_then(|config| config.redact_saved_keys(&report));
        self.session.add_message(Message::notice(TOPIC, redacted.unwrap_or(report))).await?;
        Ok(result)
    }
}

/// `/last`, for a front end that cuts long results short. It shows the latest in full, whether it
/// is a tool's or that of the user's own command.
#[doc(hidden)]
pub fn last_result_command() -> Command {
    let command = Command::new("last", "Show the last tool result in full", |it| async move {
        Ok(show_last_result(&it.session).ok_or("no tool has run yet")?)
    });
    command.allow_during_turn().verbatim()
}

fn show_last_result(session: &Session) -> Option<Action> {
    session.history().messages().iter().rev().find_map(|message| match message.source() {
        Source::Notice { topic, .. } if topic == TOPIC => Some(Action::Show(message.text())),
        _ => {
            let ran = message.results().filter(|it| it.status != ResultStatus::NotStarted);
            ran.last().cloned().map(Action::ShowResult)
        }
    })
}
