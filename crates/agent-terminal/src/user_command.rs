//! `!command`: the user runs something, and the model reads its output in the next turn.

use agent_builtins::{Shell, bash};
use agent_loop::{CallEnd, CallId, Message, ToolCall, ToolContext, ToolResult, Toolset};
use agent_session::Session;
use agent_session::commands::CommandError;
use serde_json::json;

/// The longest that the shell tool allows. The user can interrupt it at any time.
const TIMEOUT_SECONDS: u32 = 3600;

/// The call that `line` stands for, if it starts with `!`. The user's own command needs no
/// approval and no sandbox.
pub(crate) fn parse(line: &str) -> Option<ToolCall> {
    let command = line.strip_prefix('!').map(str::trim).filter(|command| !command.is_empty())?;
    let arguments =
        json!({ "command": command, "outside_sandbox": true, "timeout_s": TIMEOUT_SECONDS });
    Some(ToolCall::new(CallId::random(), "bash", arguments))
}

/// Runs `call`, and adds what came of it to the conversation.
pub(crate) async fn run(
    call: ToolCall,
    shell: Option<Shell>,
    session: Session,
    cx: ToolContext,
) -> Result<ToolResult, CommandError> {
    let mut tools = Toolset::new();
    tools.add(bash(&shell.ok_or("there is no shell here to run a command in")?))?;
    let prepared = tools.prepare(&call).map_err(|refusal| refusal.text())?;
    let CallEnd::Finished(result) = prepared.run(cx).await else {
        return Err("the shell gave no result".into());
    };
    let command = call.arguments["command"].as_str().unwrap_or_default();
    let report = format!("The user ran a command:\n$ {command}\n{}", result.text());
    session.add_message(Message::notice("command", report)).await?;
    Ok(result)
}
