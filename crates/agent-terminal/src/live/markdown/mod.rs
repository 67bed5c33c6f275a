//! Markdown rendered as it streams.
//!
//! A line is rendered once, when it ends, and only the open line or table is looked at again for
//! a preview. Both are bounded, so the cost is linear in the length of the answer. The result does
//! not depend on how the text was split into deltas.

mod inline;
mod table;
#[cfg(test)]
mod tests;

use crate::text::{CodeColours, DiffColours, Line, Style};

/// A line of prose longer than this is rendered early, at the next space or Chinese punctuation
/// mark that is outside all emphasis, code and links.
const LONG_PROSE_BYTES: usize = 240;
/// A line of prose longer than this is rendered at once, even inside emphasis.
const MAX_PROSE_BYTES: usize = 2048;
/// The most that is held back of one line of code, or of one table.
const MAX_HELD_BYTES: usize = 64 * 1024;
const MAX_RULE_WIDTH: usize = 40;

#[derive(Clone, Default)]
pub(super) struct Markdown {
    /// The source of the line that has not ended, less what has been rendered of it.
    open_line: String,
    /// Set once the start of the open line has been rendered early.
    wrap_state: Option<WrapState>,
    fence: Option<Fence>,
    /// For the lines of the open fence.
    code: CodeColours,
    diff: Option<DiffColours>,
    table: Vec<String>,
    table_bytes: usize,
    /// In a list, an indented line belongs to an item and is not code.
    is_in_list: bool,
    /// A blank line is shown only once something follows it.
    has_pending_blank: bool,
    has_output: bool,
    finished: Vec<Line>,
}

/// Prose that is being wrapped.
#[derive(Clone)]
struct WrapState {
    /// What goes before the next row: a bullet at first, and then `indent`.
    next_prefix: Line,
    indent: Line,
    style: Style,
    /// The last row so far, which may still grow.
    last_row: Line,
}

#[derive(Clone, Copy)]
struct Fence {
    mark: char,
    length: usize,
    indent: usize,
}

impl Markdown {
    /// Takes more text, and returns the lines that are now final.
    pub(super) fn push(&mut self, text: &str, width: usize) -> Vec<Line> {
        for one in text.chars() {
            match one {
                '\r' => {}
                '\n' => self.end_line(width),
                _ => {
                    self.open_line.push(one);
                    if self.open_line.len() > LONG_PROSE_BYTES {
                        self.render_long_line_early(one, width);
                    }
                }
            }
        }
        std::mem::take(&mut self.finished)
    }

    /// The lines that are still held back, as they are if the text ends here.
    pub(super) fn finish(mut self, width: usize) -> Vec<Line> {
        if !self.open_line.is_empty() || self.wrap_state.is_some() {
            self.end_line(width);
        }
        self.end_table(width);
        self.finished
    }

    /// What [`Self::finish`] would give, but of a long table only the head and the last `rows`.
    pub(super) fn preview(&self, width: usize, rows: usize) -> Vec<Line> {
        let mut copy = self.clone();
        if copy.table.len() > 2 + rows {
            copy.table.drain(2..copy.table.len() - rows);
        }
        copy.finish(width)
    }

    fn render_long_line_early(&mut self, last: char, width: usize) {
        let is_break = matches!(last, ' ' | '，' | '。');
        if !is_break && self.open_line.len() < MAX_PROSE_BYTES {
            return;
        }
        if !self.is_open_line_prose() {
            if self.open_line.len() >= MAX_HELD_BYTES {
                self.end_line(width);
            }
        } else if self.open_line.len() >= MAX_PROSE_BYTES
            || inline::has_no_open_marks(&self.open_line)
        {
            let source = std::mem::take(&mut self.open_line);
            self.end_table(width);
            self.wrap_state = Some(self.add_prose(&source, width));
        }
    }

    /// Whether the open line is neither code nor a table's row.
    fn is_open_line_prose(&self) -> bool {
        let start = &self.open_line[..self.open_line.floor_char_boundary(LONG_PROSE_BYTES)];
        let is_held = start.trim_start().starts_with('|') || self.is_indented_code(start);
        self.wrap_state.is_some() || (self.fence.is_none() && !is_held)
    }

    fn is_indented_code(&self, line: &str) -> bool {
        !self.is_in_list && (line.starts_with("    ") || line.starts_with('\t'))
    }

    fn end_line(&mut self, width: usize) {
        let source = std::mem::take(&mut self.open_line);
        let text = source.trim();
        if let Some(fence) = self.fence {
            return self.add_code(&source, fence);
        }
        if self.wrap_state.is_some() {
            return self.end_prose(&source, width);
        }
        if text.starts_with('|') {
            return self.add_table_row(source, width);
        }
        self.end_table(width);
        if text.is_empty() {
            self.has_pending_blank = self.has_output;
        } else if let Some(fence) = Fence::opened_by(&source) {
            self.fence = Some(fence);
            let mut words = text.trim_start_matches(fence.mark).trim_start().split([' ', ',', ':']);
            let language = words.next().unwrap_or_default();
            self.diff = ["diff", "patch"].contains(&language).then(|| DiffColours::new(None));
            self.code = CodeColours::new(language);
            self.add(Line::new(text, Style::DIM));
        } else if is_rule(text) {
            self.add(Line::new(&"─".repeat(width.min(MAX_RULE_WIDTH)), Style::DIM));
        } else if self.is_indented_code(&source) {
            self.add(Line::new(&source, Style::PLAIN));
        } else {
            self.end_prose(&source, width);
        }
    }

    fn add(&mut self, line: Line) {
        if std::mem::take(&mut self.has_pending_blank) {
            self.finished.push(Line::default());
        }
        self.has_output = true;
        self.finished.push(line);
    }

    /// Code gets no margin and no line breaks of ours, so that it can be copied as it is.
    fn add_code(&mut self, source: &str, fence: Fence) {
        let indent = source.len() - source.trim_start_matches(' ').len();
        let text = source.trim();
        let is_all_marks = text.len() >= fence.length && text.chars().all(|one| one == fence.mark);
        if is_all_marks && indent < fence.indent + 4 {
            self.fence = None;
            self.add(Line::new(text, Style::DIM));
        } else {
            let code = &source[indent.min(fence.indent)..];
            let line = self.diff.as_mut().map_or_else(|| self.code.line(code), |it| it.line(code));
            self.add(line);
        }
    }

    /// Columns are as wide as their widest cell, so a table is held until it ends. One that is too
    /// long for that is shown in parts, each under the head.
    fn add_table_row(&mut self, row: String, width: usize) {
        if self.table.len() == 1 && !table::is_rule(&row) {
            self.end_table(width);
        }
        if self.table_bytes > MAX_HELD_BYTES && self.table.len() > 2 {
            let head = self.table[..2].to_vec();
            self.end_table(width);
            self.table = head;
        }
        self.table_bytes += row.len();
        self.table.push(row);
    }

    fn end_table(&mut self, width: usize) {
        self.table_bytes = 0;
        match &std::mem::take(&mut self.table)[..] {
            [] => {}
            [lone] => self.end_prose(lone, width),
            rows => table::render(rows, width).into_iter().for_each(|line| self.add(line)),
        }
    }

    fn end_prose(&mut self, source: &str, width: usize) {
        let WrapState { next_prefix, last_row, .. } = self.add_prose(source.trim_end(), width);
        if !last_row.is_empty() || !next_prefix.to_string().trim().is_empty() {
            self.add(next_prefix.and_line(&last_row));
        }
    }

    /// Adds the rows that `source` completes, and returns the state to continue its line with.
    fn add_prose(&mut self, source: &str, width: usize) -> WrapState {
        let (mut wrap_state, text) = match self.wrap_state.take() {
            Some(wrap_state) => (wrap_state, source),
            None => self.begin_prose(source, width),
        };
        let room = width.saturating_sub(wrap_state.indent.width()).max(2);
        let line = std::mem::take(&mut wrap_state.last_row)
            .and_line(&inline::render(text, wrap_state.style));
        let mut rows = line.wrapped(room);
        wrap_state.last_row = rows.pop_if(|last| last.width() <= room).unwrap_or_default();
        for row in rows {
            let next_prefix =
                std::mem::replace(&mut wrap_state.next_prefix, wrap_state.indent.clone());
            self.add(next_prefix.and_line(&row));
        }
        wrap_state
    }

    /// Reads the marks of quotes, lists and headings, and returns the text after them.
    fn begin_prose<'a>(&mut self, source: &'a str, width: usize) -> (WrapState, &'a str) {
        let mut text = source.trim_start();
        let depth = source.len() - text.len();
        self.is_in_list &= depth > 0;
        let mut indent = Line::new(&" ".repeat(depth.min(width / 3)), Style::PLAIN);
        while let Some(quoted) = text.strip_prefix('>').filter(|_| indent.width() < width / 2) {
            indent.push("│ ", Style::DIM);
            text = quoted.trim_start();
        }
        let (mut next_prefix, mut style) = (indent.clone(), Style::PLAIN);
        let (mark, rest) = text.split_once(' ').unwrap_or((text, ""));
        if let Some(bullet) = bullet(mark).filter(|_| !rest.is_empty()) {
            self.is_in_list = true;
            next_prefix = next_prefix.and(bullet, Style::DIM).and(" ", Style::PLAIN);
            indent.push(&" ".repeat(next_prefix.width() - indent.width()), Style::PLAIN);
            text = rest.trim_start();
        } else if (1..=6).contains(&mark.len()) && mark.bytes().all(|byte| byte == b'#') {
            style = if mark.len() <= 2 { Style::BOLD | Style::UNDERLINE } else { Style::BOLD };
            text = rest.trim_start();
        }
        (WrapState { next_prefix, indent, style, last_row: Line::default() }, text)
    }
}

impl Fence {
    fn opened_by(source: &str) -> Option<Self> {
        let text = source.trim_start();
        let mark = text.chars().next().filter(|mark| matches!(mark, '`' | '~'))?;
        let language = text.trim_start_matches(mark);
        let (length, indent) = (text.len() - language.len(), source.len() - text.len());
        (length >= 3 && !language.contains('`')).then_some(Self { mark, length, indent })
    }
}

/// What to show for the mark of a list item, if `mark` is one.
fn bullet(mark: &str) -> Option<&str> {
    let is_number =
        |it: &str| (1..=9).contains(&it.len()) && it.bytes().all(|b| b.is_ascii_digit());
    match mark {
        "-" | "*" | "+" => Some("•"),
        _ => mark.strip_suffix(['.', ')']).is_some_and(is_number).then_some(mark),
    }
}

fn is_rule(text: &str) -> bool {
    let is_made_of = |mark: char| text.chars().all(|one| one == mark || one == ' ');
    text.len() >= 3 && ['-', '*', '_'].into_iter().any(is_made_of)
}
