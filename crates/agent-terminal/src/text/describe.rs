//! The words for calls, retries and endings, which the plain and the live side share.

use std::path::Path;
use std::time::Duration;

use agent_loop::{
    CallFacts, CallKind, CommandRun, CommandState, Content, Message, Outcome, ResultStatus, Source,
    StopReason, ToolResult, Usage,
};

use super::{Line, Style};

/// How much of a text stands on one line, such as why a call failed.
const MAX_EXCERPT_CHARS: usize = 200;
/// How many exchanges are shown when a session is resumed.
const RECENT_EXCHANGES: usize = 2;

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

/// Why a call failed or was denied, on one line.
pub(crate) fn failure(facts: &CallFacts, result: &ToolResult) -> Option<String> {
    if !matches!(result.status, ResultStatus::Error | ResultStatus::Denied) {
        return None;
    }
    let failed_command = command(facts, result).filter(|command| command.status != Some(0));
    if let Some(command) = failed_command {
        return command_remarks(command).last().map(|line| excerpt(line));
    }
    let denial = result.details.as_ref().and_then(|details| details.denial.clone());
    denial.unwrap_or_else(|| result.text()).lines().find(|it| !it.trim().is_empty()).map(excerpt)
}

/// The command that a call ran itself, as opposed to a job that it looked at.
pub(crate) fn command<'a>(facts: &CallFacts, result: &'a ToolResult) -> Option<&'a CommandRun> {
    result.details.as_ref()?.command.as_ref().filter(|_| facts.kind == CallKind::Execute)
}

/// The lines that follow a command's output: how it ended, unless all is well, and any note.
pub(crate) fn command_remarks(command: &CommandRun) -> Vec<String> {
    let how = match (command.state, command.status, command.signal) {
        (_, Some(status), _) => format!("exit status {status}"),
        (_, _, Some(signal)) => format!("killed by signal {signal}"),
        (CommandState::Running, ..) => "running".into(),
        (CommandState::TimedOut, ..) => "timed out".into(),
        (CommandState::Stopped, ..) => "stopped".into(),
        _ => "exit status unknown".into(),
    };
    let ending = match (command.job, command.state) {
        (Some(job), CommandState::Running) => Some(format!("Started job {job}.")),
        (Some(job), _) => Some(format!("[{how}; it left processes running, as job {job}]")),
        (None, _) => (command.status != Some(0)).then(|| format!("[{how}]")),
    };
    let note = command.note.iter().flat_map(|note| note.lines().map(String::from));
    let stage = failed_stage(command).map(|failure| format!("[{failure}]"));
    ending.into_iter().chain(stage).chain(note).collect()
}

/// A failure inside a pipeline, which the command's own status does not show.
pub(crate) fn failed_stage(command: &CommandRun) -> Option<String> {
    let statuses = command.statuses.as_ref().filter(|it| it.has_earlier_failure())?;
    Some(format!("an earlier stage of a pipeline failed: {statuses}"))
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
    let parts = [Some(tokens), cost(usage), Some(seconds(elapsed))];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

pub(crate) fn count(count: u64) -> String {
    match count {
        0..10_000 => count.to_string(),
        10_000..1_000_000 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.2}M", count as f64 / 1e6),
    }
}

/// A cost that was worked out from list prices is marked as an estimate.
pub(crate) fn cost(usage: Usage) -> Option<String> {
    let about = if usage.cost_is_estimate { "~" } else { "" };
    Some(format!("{about}{}", dollars(usage.cost?)))
}

fn dollars(cost: f64) -> String {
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

/// The lines of a unified diff, coloured. `path` names its file, if it has no headings.
pub(crate) fn diff_lines(diff: &str, path: Option<&Path>) -> Vec<Line> {
    let mut colours = super::DiffColours::new(path);
    diff.lines().map(|line| colours.line(line)).collect()
}

pub(crate) fn plain_lines(text: &str) -> impl Iterator<Item = Line> {
    text.lines().map(|line| Line::new(line, Style::PLAIN))
}

/// A result with nothing left out. An edit is drawn from its details, in place of the tool's own
/// words, which are the first part of the content. What hooks have added to those follows.
pub(crate) fn whole_result(result: &ToolResult) -> Vec<Line> {
    let is_edit = result.facts.as_ref().is_some_and(|facts| facts.kind == CallKind::Edit);
    let details = result.details.as_ref().filter(|_| is_edit && !result.is_error());
    let mut lines = Vec::new();
    for file in details.iter().flat_map(|details| &details.files) {
        let Some(diff) = &file.diff else { continue };
        lines.push(Line::new(&file.path.to_string_lossy(), Style::BOLD));
        lines.extend(diff_lines(&diff.text, Some(&file.path)));
        if diff.lines > diff.text.lines().count() {
            lines.push(Line::new("… /diff shows the rest", Style::DIM));
        }
    }
    let parts_replaced = usize::from(!lines.is_empty());
    let texts = result.content.iter().skip(parts_replaced).filter_map(Content::as_text);
    lines.extend(texts.flat_map(plain_lines));
    lines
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
