//! How a tool call looks: one line, with its latest output, its diff or its failure below.

use std::sync::Arc;
use std::time::{Duration, Instant};

use agent_loop::{
    CallFacts, CallId, CallKind, CommandRun, Excerpt, FileChange, ResultStatus, ToolCall,
    ToolResult,
};

use crate::text::{Line, Style, describe};

/// How many of a command's last lines are shown, while it runs and after.
const OUTPUT_LINES: usize = 5;
/// How much of a running call's output is kept for that.
const KEPT_OUTPUT_BYTES: usize = 4096;
const DIFF_LINES: usize = 40;
/// A long line of a diff is folded, since the change may be at its end.
const DIFF_LINE_CELLS: usize = 400;
const INDENT: &str = "  ";

pub(super) struct RunningCall {
    pub(super) id: CallId,
    pub(super) name: String,
    pub(super) facts: Arc<CallFacts>,
    started: Instant,
    output: String,
}

impl RunningCall {
    pub(super) fn new(call: &ToolCall, facts: Arc<CallFacts>) -> Self {
        let name = describe::excerpt(&call.name);
        Self { id: call.id.clone(), name, facts, started: Instant::now(), output: String::new() }
    }

    pub(super) fn print(&mut self, text: &str) {
        self.output.push_str(text);
        let excess = self.output.len().saturating_sub(KEPT_OUTPUT_BYTES);
        self.output.drain(..self.output.ceil_char_boundary(excess));
    }

    pub(super) fn rows(&self, width: usize) -> Vec<Line> {
        let (mark, time) =
            (Line::new("● ", Style::CYAN), describe::seconds(self.started.elapsed()));
        let heading = heading(mark, &self.name, &self.facts.title, &time, width);
        [heading].into_iter().chain(last_lines(&self.output, width)).collect()
    }
}

/// The line of a call that has ended. The mark and the word tell its state without colour too.
pub(super) fn summary(
    call: &ToolCall,
    facts: &CallFacts,
    result: &ToolResult,
    elapsed: Duration,
    width: usize,
) -> Line {
    let (state, time) = (describe::state(result.status), describe::call_time(elapsed));
    let (mark, end) = match result.status {
        ResultStatus::Ok => (Line::new("✓ ", Style::GREEN), time),
        ResultStatus::Denied | ResultStatus::NotStarted => {
            (Line::new("✗ ", Style::RED), state.into())
        }
        _ => (Line::new("✗ ", Style::RED), format!("{state} · {time}")),
    };
    heading(mark, &describe::excerpt(&call.name), &facts.title, &end, width)
}

/// If the line is too long, the title is cut. On a very narrow screen, `end` is dropped instead.
fn heading(mark: Line, name: &str, title: &str, end: &str, width: usize) -> Line {
    const MIN_TITLE_WIDTH: usize = 12;
    let (start, end) = (mark.and(name, Style::BOLD), Line::new(&format!(" · {end}"), Style::DIM));
    let title = Line::new(format!(" {title}").trim_end(), Style::PLAIN);
    let room = width.saturating_sub(start.width() + end.width());
    match room >= title.width().min(MIN_TITLE_WIDTH) {
        true => start.and_line(&title.cut(room)).and_line(&end),
        false => start.and_line(&title).cut(width),
    }
}

/// What stands below [`summary`].
pub(super) fn details(facts: &CallFacts, result: &ToolResult, width: usize) -> Vec<Line> {
    let files = result.details.as_ref().map_or(&[][..], |details| &details.files);
    match (facts.kind, result.status) {
        (CallKind::Execute, ResultStatus::Ok | ResultStatus::Error | ResultStatus::Interrupted) => {
            // The details lack the output if a hook rewrote the result, so its text is shown.
            match describe::command(facts, result).filter(|it| it.output.is_some()) {
                Some(command) => command_rows(command, width),
                None => output_rows(result.text().trim_end(), 0, width),
            }
        }
        (_, ResultStatus::Ok) => change_rows(files, width),
        _ => match describe::failure(facts, result) {
            Some(why) => Line::new(&why, Style::DIM)
                .wrapped_with_indent(&Line::new(INDENT, Style::PLAIN), width),
            None => Vec::new(),
        },
    }
}

fn command_rows(command: &CommandRun, width: usize) -> Vec<Line> {
    let printed = command.output.iter().flat_map(|output| output.text.lines().map(String::from));
    let lines: Vec<String> = printed.chain(describe::command_remarks(command)).collect();
    let not_kept = command.output.as_ref().map_or(0, lines_not_kept);
    output_rows(lines.join("\n").trim_end(), not_kept, width)
}

/// The last lines of `output`, under a count of the rest and of the `earlier` lines before it.
fn output_rows(output: &str, earlier: usize, width: usize) -> Vec<Line> {
    let hidden = earlier + output.lines().count().saturating_sub(OUTPUT_LINES);
    more(hidden, "/last").into_iter().chain(last_lines(output, width)).collect()
}

/// The start of the diffs. A call's line names one file, so only several need headings.
fn change_rows(files: &[FileChange], width: usize) -> Vec<Line> {
    let (mut lines, mut hidden) = (Vec::new(), 0);
    for file in files {
        if files.len() > 1 {
            lines.push(Line::new(&file.path.to_string_lossy(), Style::BOLD));
        }
        lines.extend(
            file.diff.iter().flat_map(|diff| describe::diff_lines(&diff.text, Some(&file.path))),
        );
        hidden += file.diff.as_ref().map_or(0, lines_not_kept);
    }
    hidden += lines.len().saturating_sub(DIFF_LINES);
    let rows = |line: Line| line.cut(DIFF_LINE_CELLS).rows(width.saturating_sub(INDENT.len()));
    let indented = |row| Line::new(INDENT, Style::PLAIN).and_line(&row);
    let shown = lines.into_iter().take(DIFF_LINES).flat_map(rows).map(indented);
    shown.chain(more(hidden, "/last")).collect()
}

fn lines_not_kept(excerpt: &Excerpt) -> usize {
    excerpt.lines.saturating_sub(excerpt.text.lines().count())
}

/// A progress bar rewrites its line after a carriage return, so only what follows that counts.
fn last_lines(output: &str, width: usize) -> Vec<Line> {
    let row = |line: &str| {
        let line = line.trim_end().rsplit('\r').next().unwrap_or_default();
        Line::new(INDENT, Style::PLAIN).and(line, Style::DIM).cut(width)
    };
    let mut rows: Vec<Line> = output.lines().rev().take(OUTPUT_LINES).map(row).collect();
    rows.reverse();
    rows
}

/// Says that `count` lines are left out, if any are, and which command shows them.
pub(super) fn more(count: usize, command: &str) -> Option<Line> {
    let lines = if count == 1 { "line" } else { "lines" };
    let hint = if command.is_empty() { String::new() } else { format!(" ({command})") };
    (count > 0).then(|| Line::new(&format!("{INDENT}… {count} {lines}{hint}"), Style::DIM))
}

#[cfg(test)]
mod tests {
    use agent_loop::{ChangeKind, FileChange};

    #[test]
    fn a_change_at_the_end_of_a_long_line_is_seen() {
        let file = FileChange::new("a", ChangeKind::Modified, "@@ @@\n-same same a\n+same same b");
        let rows = super::change_rows(&[file], 10);
        let rows: Vec<String> = rows.iter().map(ToString::to_string).collect();
        assert_eq!(rows, ["  @@ @@", "  -same sa", "  me a", "  +same sa", "  me b"]);
    }
}
