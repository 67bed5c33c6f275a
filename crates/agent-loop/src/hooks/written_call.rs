//! Recognises a tool call that a model wrote in its own notation, and that its server took for text.

use agent_protocol::ToolSpec;
use serde_json::Value;

/// How the chat templates of open models start a call.
const OPENINGS: [&str; 17] = [
    "<tool_call>",
    "<tool_calls>",
    "<tool_use>",
    "<function=",
    "<function_call>",
    "<function_calls>",
    "<invoke name=",
    "<minimax:tool_call>",
    "<seed:tool_call>",
    "[TOOL_CALLS]",
    "<|tool_call",
    "<|python_tag|>",
    "<|channel|>commentary to=",
    "<|start|>assistant",
    "<｜tool▁call",
    "<｜DSML｜",
    "to=functions.",
];

/// An answer about such notation quotes it, names it within a sentence, or goes on after it.
pub(super) fn ends_with_written_call(text: &str, tools: &[ToolSpec]) -> bool {
    let text = text.trim();
    if tools.is_empty() {
        return false;
    }
    text.ends_with(['>', '}', ']']) && prose_lines(text).any(opens_call)
        || is_json_call(text, tools)
}

/// The lines outside fenced and indented code.
fn prose_lines(text: &str) -> impl Iterator<Item = &str> {
    let mut is_fenced = false;
    text.lines().filter(move |line| {
        is_fenced ^= ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence));
        !is_fenced && !line.starts_with("    ")
    })
}

fn opens_call(line: &str) -> bool {
    OPENINGS.iter().filter_map(|opening| line.split_once(opening)).any(|(before, _)| {
        let is_quoted = before.matches('`').count() % 2 == 1;
        let ends_sentence = before.trim_end().ends_with(['.', '!', '。']) || before.ends_with(':');
        !is_quoted && (before.trim().is_empty() || ends_sentence)
    })
}

/// Llama and small Qwen models write the call as a bare JSON object, with nothing around it.
fn is_json_call(text: &str, tools: &[ToolSpec]) -> bool {
    let Ok(json) = serde_json::from_str::<Value>(text) else { return false };
    let call = json.get(0).unwrap_or(&json);
    let has_arguments = call["arguments"].is_object() || call["parameters"].is_object();
    has_arguments && tools.iter().any(|tool| call["name"] == *tool.name)
}
