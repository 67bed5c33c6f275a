//! What the commands of one event said, read from their exit status and output.

use std::io;

use agent_builtins::decode_text;
use agent_builtins::process::Finished;
use agent_loop::cap_text;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::config::Script;
use crate::excerpt;

/// The exit status by which a command objects.
const BLOCKING_STATUS: i32 = 2;
/// The most that one reason, message or piece of context holds.
const MAX_TEXT_BYTES: usize = 10_000;

/// The replies of all commands together. What each part means depends on the event.
#[derive(Default)]
pub(super) struct Replies {
    /// Reasons to block.
    pub(super) blocks: Vec<String>,
    /// Commands that crashed, hung or made no sense.
    pub(super) failures: Vec<String>,
    /// The reason to end the whole turn.
    pub(super) halt: Option<String>,
    /// The reason to ask the user about a call.
    pub(super) ask: Option<String>,
    pub(super) allow: bool,
    pub(super) updated_input: Option<Map<String, Value>>,
    /// What the model reads in place of a tool's output.
    pub(super) updated_output: Option<Value>,
    /// For the model.
    pub(super) context: Vec<String>,
    /// Output that was not JSON.
    pub(super) plain_output: Vec<String>,
    /// For the user.
    pub(super) messages: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Output {
    #[serde(rename = "continue")]
    should_continue: Option<bool>,
    stop_reason: Option<String>,
    system_message: Option<String>,
    decision: Option<Decision>,
    reason: Option<String>,
    hook_specific_output: Option<SpecificOutput>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SpecificOutput {
    permission_decision: Option<Decision>,
    permission_decision_reason: Option<String>,
    updated_input: Option<Map<String, Value>>,
    #[serde(alias = "updatedMCPToolOutput")]
    updated_tool_output: Option<Value>,
    additional_context: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Decision {
    #[serde(alias = "approve")]
    Allow,
    #[serde(alias = "block")]
    Deny,
    Ask,
}

impl Replies {
    pub(super) fn add(&mut self, script: &Script, ended: io::Result<Finished>) {
        let name = format!("the hook `{}`", excerpt(&script.command));
        let finished = match ended {
            Ok(finished) => finished,
            Err(error) => return self.failures.push(format!("{name} could not be run: {error}")),
        };
        let stderr = Some(capped(&decode_text(&finished.stderr))).filter(|text| !text.is_empty());
        let failure = match finished.status {
            Some(status) if status.success() => {
                return self.add_output(&name, decode_text(&finished.stdout).trim());
            }
            Some(status) if status.code() == Some(BLOCKING_STATUS) => {
                return self.blocks.push(stderr.unwrap_or_else(|| format!("{name} objects")));
            }
            Some(status) => format!("{name} failed ({status})"),
            None => format!("{name} timed out after {:?}", script.timeout),
        };
        self.failures.push(stderr.into_iter().fold(failure, |what, why| format!("{what}: {why}")));
    }

    fn add_output(&mut self, name: &str, stdout: &str) {
        // A shell profile or a stray `echo` ahead of the JSON must not void a denial.
        let decides =
            |json: &&str| json.contains("\"decision\"") || json.contains("\"hookSpecificOutput\"");
        let after_noise = || stdout.find("\n{").map(|at| &stdout[at..]).filter(decides);
        let Some(json) = stdout.starts_with('{').then_some(stdout).or_else(after_noise) else {
            return self.plain_output.extend((!stdout.is_empty()).then(|| capped(stdout)));
        };
        match serde_json::from_str(json) {
            Ok(output) => self.add_json(name, output),
            Err(error) => self.failures.push(format!("{name} printed invalid JSON: {error}")),
        }
    }

    fn add_json(&mut self, name: &str, output: Output) {
        let specific = output.hook_specific_output.unwrap_or_default();
        let or_default = |reason: Option<String>, verb| {
            capped(&reason.filter(|it| !it.trim().is_empty()).unwrap_or(format!("{name} {verb}")))
        };
        if output.should_continue == Some(false) {
            self.halt = Some(or_default(output.stop_reason, "ends the turn"));
        }
        let reason = specific.permission_decision_reason.or(output.reason);
        match specific.permission_decision.or(output.decision) {
            Some(Decision::Deny) => self.blocks.push(or_default(reason, "objects")),
            Some(Decision::Ask) => self.ask = Some(or_default(reason, "wants this confirmed")),
            Some(Decision::Allow) => self.allow = true,
            None => {}
        }
        self.updated_input = specific.updated_input.or(self.updated_input.take());
        self.updated_output = specific.updated_tool_output.or(self.updated_output.take());
        let text = |text: Option<String>| text.as_deref().map(capped).filter(|it| !it.is_empty());
        self.context.extend(text(specific.additional_context));
        self.messages.extend(text(output.system_message));
    }
}

fn capped(text: &str) -> String {
    cap_text(text.trim(), MAX_TEXT_BYTES).into_owned()
}
