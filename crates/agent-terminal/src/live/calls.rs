//! How a tool call looks: one line, with its latest output, its diff or its failure below.

use std::time::{Duration, Instant};

use agent_loop::{CallId, ResultStatus, ToolCall, ToolResult};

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
    target: String,
    started: Instant,
    output: String,
}

impl RunningCall {
    pub(super) fn new(call: &ToolCall) -> Self {
        let (name, target) = (describe::excerpt(&call.name), describe::target(call));
        Self { id: call.id.clone(), name, target, started: Instant::now(), output: String::new() }
    }

    pub(super) fn print(&mut self, text: &str) {
        self.output.push_str(text);
        let excess = self.output.len().saturating_sub(KEPT_OUTPUT_BYTES);
        self.output.drain(..self.output.ceil_char_boundary(excess));
    }

    pub(super) fn rows(&self, width: usize) -> Vec<Line> {
        let (mark, time) =
            (Line::new("● ", Style::CYAN), describe::seconds(self.started.elapsed()));
        let heading = heading(mark, &self.name, &self.target, &time, width);
        [heading].into_iter().chain(last_lines(&self.output, width)).collect()
    }
}

/// The line of a call that has ended. The mark and the word tell its state without colour too.
pub(super) fn summary(
    call: &ToolCall,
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
    heading(mark, &describe::excerpt(&call.name), &describe::target(call), &end, width)
}

/// The target gives way first, and on a very narrow screen the end does.
fn heading(mark: Line, name: &str, target: &str, end: &str, width: usize) -> Line {
    const MIN_TARGET_WIDTH: usize = 12;
    let (start, end) = (mark.and(name, Style::BOLD), Line::new(&format!(" · {end}"), Style::DIM));
    let target = Line::new(format!(" {target}").trim_end(), Style::PLAIN);
    let room = width.saturating_sub(start.width() + end.width());
    match room >= target.width().min(MIN_TARGET_WIDTH) {
        true => start.and_line(&target.cut(room)).and_line(&end),
        false => start.and_line(&target).cut(width),
    }
}

/// What stands below [`summary`].
pub(super) fn details(call: &ToolCall, result: &ToolResult, width: usize) -> Vec<Line> {
    let indent = Line::new(INDENT, Style::PLAIN);
    match (call.name.as_str(), result.status) {
        (_, ResultStatus::Ok) if is_change(call) => diff(&result.text(), width),
        ("bash", ResultStatus::Ok | ResultStatus::Error | ResultStatus::Interrupted) => {
            let text = result.text();
            let output = text.trim_end().trim_end_matches("[exit status 0]").trim_end();
            let hidden = output.lines().count().saturating_sub(OUTPUT_LINES);
            more(hidden, "/last").into_iter().chain(last_lines(output, width)).collect()
        }
        _ => match describe::failure(call, result) {
            Some(why) => Line::new(&why, Style::DIM).hung(&indent, width),
            None => Vec::new(),
        },
    }
}

/// Whether the call's result holds a diff.
pub(super) fn is_change(call: &ToolCall) -> bool {
    matches!(call.name.as_str(), "edit" | "write")
}

fn diff(result: &str, width: usize) -> Vec<Line> {
    let hunks = || result.lines().skip_while(|line| !line.starts_with("@@"));
    let rows = |line| {
        describe::diff_line(line).cut(DIFF_LINE_CELLS).rows(width.saturating_sub(INDENT.len()))
    };
    let indented = |row| Line::new(INDENT, Style::PLAIN).and_line(&row);
    let hidden = hunks().count().saturating_sub(DIFF_LINES);
    hunks().take(DIFF_LINES).flat_map(rows).map(indented).chain(more(hidden, "/last")).collect()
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
    #[test]
    fn a_change_at_the_end_of_a_long_line_is_seen() {
        let rows = super::diff("Edited.\n@@ @@\n-same same a\n+same same b", 10);
        let rows: Vec<String> = rows.iter().map(ToString::to_string).collect();
        assert_eq!(rows, ["  @@ @@", "  -same sa", "  me a", "  +same sa", "  me b"]);
    }
}
