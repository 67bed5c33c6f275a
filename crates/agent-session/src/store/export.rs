//! A stored session as one text, for people or for programs.

use agent_loop::{Block, Content, Entry, Message, ResultStatus, Source, Timestamp, ToolResult};

use super::{Header, Log, Record, StoreError};

/// The whole session, every branch, in the session format. Images and large outputs are inside
/// it, and it opens as a session if it is put in a [`FileStore`](super::FileStore)'s folder.
pub fn jsonl(log: &Log) -> String {
    let records = log.records.iter().map(|record| record.to_line());
    std::iter::once(log.header.to_line()).chain(records).map(|line| line + "\n").collect()
}

/// Reads what [`jsonl`] wrote. Unlike a store, it takes no damaged text, since the original can be
/// exported again.
pub fn from_jsonl(text: &str) -> Result<Log, StoreError> {
    let numbered = text.trim_start_matches('\u{feff}').lines().zip(1..);
    let mut lines = numbered.filter(|(line, _)| !line.trim().is_empty());
    let mut header = Header::from_line(lines.next().map_or("", |(line, _)| line))?;
    // A list of sessions has one line for each.
    header.title = header.title.replace(char::is_control, " ");
    let mut records = Vec::new();
    for (line, number) in lines {
        let fault = |why: &str| StoreError::Unreadable(format!("line {number}: {why}"));
        let record = Record::from_line(line).map_err(|error| fault(&error.to_string()))?;
        if record.seq != records.len() as u64 {
            return Err(fault("a record is missing or repeated"));
        }
        if record.is_garbled_entry() && line.contains(r#"{"blob":"#) {
            return Err(fault("a part of it is in another file, so this is not an export"));
        }
        records.push(record);
    }
    Ok(Log::new(header, records))
}

/// The current branch as Markdown, with what compaction took away and without the model's
/// reasoning. It holds no control character but tabs and line breaks, so it is safe to print.
pub fn markdown(log: &Log) -> String {
    let header = &log.header;
    let title = if header.title.is_empty() { header.id.as_str() } else { &header.title };
    let mut sections = vec![
        format!("# {}", crate::excerpt(title)),
        format!("Session `{}`, begun {}.", header.id, date(header.created)),
    ];
    for entry in log.entries() {
        match entry {
            Entry::Message(message) => sections.extend(message_sections(message)),
            Entry::CallFinished(result) => sections.extend(result_sections(result)),
            Entry::CallDeferred(pending) => {
                sections.push(format!("*`{}` was paused for a decision.*", pending.call.name));
            }
            Entry::Rebase(rebase) if !rebase.edits.is_empty() => {
                sections.push(format!("*History rewritten: {}.*", rebase.reason));
            }
            _ => {}
        }
    }
    printable(&(sections.join("\n\n") + "\n"))
}

fn message_sections(message: &Message) -> Vec<String> {
    let heading = match message.source() {
        Source::Notice { topic, .. } => {
            return vec![format!("**Notice** ({topic})"), fenced("", &message.text())];
        }
        Source::Model { origin, .. } => format!("## Assistant ({origin})"),
        _ => "## User".into(),
    };
    let section = |block: &Block| match block {
        Block::Text(text) => Some(text.text.trim_end().to_owned()),
        Block::Image(image) => Some(format!("*[{}]*", image.media_type)),
        Block::Document(document) => Some(format!("*[{}]*", document.media_type)),
        Block::ToolCall(call) => {
            let arguments = fenced("json", &format!("{:#}", call.arguments));
            Some(format!("**Call** `{}` ({})\n\n{arguments}", call.name, call.id))
        }
        _ => None,
    };
    std::iter::once(heading).chain(message.blocks().iter().filter_map(section)).collect()
}

fn result_sections(result: &ToolResult) -> Vec<String> {
    let label = match result.status {
        ResultStatus::Ok => "Result",
        ResultStatus::Denied => "Denied",
        ResultStatus::NotStarted => "Not started",
        ResultStatus::Interrupted => "Interrupted",
        _ => "Failed",
    };
    let section = |part: &Content| match part {
        Content::Image(image) => format!("*[{}]*", image.media_type),
        Content::Document(document) => format!("*[{}]*", document.media_type),
        other => fenced("", other.as_text().unwrap_or_default()),
    };
    let heading = format!("**{label}** ({})", result.call_id);
    std::iter::once(heading).chain(result.content.iter().map(section)).collect()
}

/// A code block whose fence is longer than any run of backticks in it.
fn fenced(language: &str, text: &str) -> String {
    let longest_run = text.split(|char| char != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end())
}

fn date(time: Timestamp) -> String {
    let time = i64::try_from(time.as_millis()).ok().map(jiff::Timestamp::from_millisecond);
    match time {
        Some(Ok(time)) => time.strftime("%Y-%m-%d %H:%M UTC").to_string(),
        _ => "at an unknown time".into(),
    }
}

fn printable(text: &str) -> String {
    let is_unsafe = |char: char| char.is_control() && !matches!(char, '\n' | '\t');
    text.replace("\r\n", "\n").replace(is_unsafe, "\u{fffd}")
}
