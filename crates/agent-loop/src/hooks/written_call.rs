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
        || final_json(text).is_some_and(|json| is_call(&json, tools))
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
    OPENINGS.iter().filter_map(|opening| line.split_once(opening)).any(|(before, after)| {
        let is_quoted = before.matches('`').count() % 2 == 1;
        let ends_sentence = before.trim_end().ends_with(['.', '!', '。']) || before.ends_with(':');
        let is_named_in_prose = matches!(after.as_bytes(), [b' ', b'a'..=b'z', ..] | [b',', ..]);
        !is_quoted && !is_named_in_prose && (before.trim().is_empty() || ends_sentence)
    })
}

/// Llama and small Qwen models write a call as plain JSON: after their prose, or in a code block
/// that is the whole reply.
fn final_json(text: &str) -> Option<Value> {
    let lone_block = || text.strip_prefix("```")?.strip_suffix("```")?.split_once('\n');
    let json = match lone_block() {
        Some((_language, code)) => code,
        None => &text[text.rfind("\n{").unwrap_or(0)..],
    };
    serde_json::from_str(json).or_else(|_| serde_json::from_str(text)).ok()
}

fn is_call(json: &Value, tools: &[ToolSpec]) -> bool {
    let call = json.get(0).unwrap_or(json);
    let name = call["name"].as_str().unwrap_or_default();
    let has_arguments = call["arguments"].is_object() || call["parameters"].is_object();
    has_arguments && tools.iter().any(|tool| tool.name.eq_ignore_ascii_case(name))
}
