//! The words for calls, retries and endings, which the plain and the live side share.

use std::time::Duration;

use agent_loop::{Message, Outcome, ResultStatus, Source, StopReason, ToolCall, ToolResult, Usage};
use serde_json::Value;

use super::{Line, Style};

/// How much of a call's target, or of why it failed, stands on its line.
const MAX_EXCERPT_CHARS: usize = 200;
/// How many exchanges are shown when a session is resumed.
const RECENT_EXCHANGES: usize = 2;

/// The arguments that say most about a call, best first.
const TARGETS: [&str; 7] = ["command", "pattern", "path", "url", "description", "name", "query"];

/// What a call acts on, on one line.
pub(crate) fn target(call: &ToolCall) -> String {
    let Some(arguments) = call.arguments.as_object() else { return String::new() };
    let text_of = |name: &str| arguments.get(name).and_then(Value::as_str);
    let known = TARGETS.into_iter().find_map(text_of);
    let target =
        excerpt(known.or_else(|| arguments.values().find_map(Value::as_str)).unwrap_or(""));
    match (text_of("pattern"), text_of("path")) {
        (Some(_), Some(path)) if !matches!(path, "" | ".") => {
            format!("{target} in {}", excerpt(path))
        }
        _ => target,
    }
}

/// The start of `text`, on one line.
pub(crate) fn excerpt(text: &str) -> String {
    let text = text.trim();
    let mut chars = text.chars().map(|one| if one == '\n' { '↵' } else { one });
    let mut excerpt: String = chars.by_ref().take(MAX_EXCERPT_CHARS).collect();
    excerpt.extend(chars.next().map(|_| '…'));
    excerpt
}

/// How a call ended, in a word or two.
pub(crate) fn state(status: ResultStatus) -> &'static str {
    match status {
        ResultStatus::Ok => "ok",
        ResultStatus::Error => "failed",
        ResultStatus::Denied => "denied",
        ResultStatus::NotStarted => "not started",
        ResultStatus::Interrupted => "interrupted",
        _ => "outcome unknown",
    }
}

/// The line of a failed call's result that says why. A command says so last, and the rest first.
pub(crate) fn failure(call: &ToolCall, result: &ToolResult) -> Option<String> {
    if !matches!(result.status, ResultStatus::Error | ResultStatus::Denied) {
        return None;
    }
    let text = result.text();
    let mut lines = text.lines().filter(|line| !line.trim().is_empty());
    let has_run = call.name == "bash" && result.status == ResultStatus::Error;
    let line = if has_run { lines.next_back() } else { lines.next() }?;
    Some(excerpt(line.strip_prefix("Denied: ").unwrap_or(line)))
}

pub(crate) fn retry(attempt: u32, wait: Duration, reason: &str) -> String {
    format!("retry {attempt} in {}: {reason}", seconds(wait))
}

/// Why a turn ended, unless it completed.
pub(crate) fn ending(outcome: &Outcome) -> Option<String> {
    let why = outcome.explanation();
    match outcome.stop() {
        StopReason::Completed => None,
        StopReason::Aborted => Some("interrupted".into()),
        StopReason::Error => Some(format!("error: {why}")),
        _ if why.starts_with("stopped ") => Some(why.into()),
        _ => Some(format!("stopped: {why}")),
    }
}

/// The tokens, cost and time of a turn.
pub(crate) fn footer(usage: Usage, elapsed: Duration) -> String {
    let cached = match usage.cache_read {
        0 => String::new(),
        read => format!(" ({} cached)", count(read)),
    };
    let tokens = match usage.total() {
        0 => "no tokens reported".into(),
        _ => format!("{} tokens in{cached}, {} out", count(usage.input), count(usage.output)),
    };
    let parts = [Some(tokens), usage.cost.map(dollars), Some(seconds(elapsed))];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

pub(crate) fn count(count: u64) -> String {
    match count {
        0..10_000 => count.to_string(),
        10_000..1_000_000 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.2}M", count as f64 / 1e6),
    }
}

pub(crate) fn dollars(cost: f64) -> String {
    if cost < 0.1 { format!("${cost:.4}") } else { format!("${cost:.2}") }
}

pub(crate) fn seconds(time: Duration) -> String {
    match time.as_secs() {
        0..100 => format!("{:.1}s", time.as_secs_f64()),
        seconds => format!("{}m {:02}s", seconds / 60, seconds % 60),
    }
}

/// Most calls take far less than a second.
pub(crate) fn call_time(time: Duration) -> String {
    if time.as_secs() == 0 { format!("{}ms", time.as_millis()) } else { seconds(time) }
}

/// One line of a unified diff, in the colour of its kind.
pub(crate) fn diff_line(line: &str) -> Line {
    let style = match line.as_bytes() {
        [b'+', ..] => Style::GREEN,
        [b'-', ..] => Style::RED,
        [b'@' | b'\\', ..] => Style::DIM,
        _ => Style::PLAIN,
    };
    Line::new(line, style)
}

/// The last few things that the user typed, each with the model's last words about it.
pub(crate) fn recent_exchanges(messages: &[Message]) -> Vec<(String, String)> {
    let (mut exchanges, mut answer) = (Vec::new(), String::new());
    for message in messages.iter().rev() {
        match message.source() {
            Source::Model { .. } if answer.trim().is_empty() => answer = message.text(),
            Source::User => exchanges.push((typed_part(message), std::mem::take(&mut answer))),
            _ => {}
        }
        if exchanges.len() == RECENT_EXCHANGES {
            break;
        }
    }
    exchanges.reverse();
    exchanges
}

/// A user's message without its attachments.
pub(crate) fn typed_part(message: &Message) -> String {
    match message.blocks().first() {
        Some(agent_loop::Block::Text(first)) => first.text.clone(),
        _ => String::new(),
    }
}
