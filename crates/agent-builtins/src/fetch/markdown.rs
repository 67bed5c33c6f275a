//! Writing Markdown from start to end. This knows nothing of HTML.
//!
//! Breaks, markers and the openings of spans stay pending until text follows. So empty elements
//! leave no trace, and white space never piles up. Text is not escaped: it is for a model to read,
//! and identifiers have to come through as they are.

use std::mem;

/// Lists and quotes that lie deeper than this are not indented any further.
const MAX_DEPTH: usize = 12;
/// Pages also use tables for layout. Once a row is longer than this, its cells hold paragraphs.
const MAX_ROW_BYTES: usize = 2000;

#[derive(Default)]
pub(super) struct Markdown {
    text: String,
    pending_break: Break,
    /// What the next line starts with: a bullet, a heading's hashes.
    pending_marker: String,
    containers: Vec<Container>,
    /// How many containers are open beyond [`MAX_DEPTH`].
    excess_depth: usize,
    /// At most one of each kind, outermost first.
    spans: Vec<Span>,
    code_block: Option<CodeBlock>,
    row: Option<Row>,
    is_first_row: bool,
}

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
enum Break {
    #[default]
    None,
    Space,
    Line,
    Paragraph,
}

enum Container {
    Quote,
    /// `next` numbers the next item; `has_pending_bullet` says that the current one has no text yet.
    List {
        next: Option<u32>,
        bullet: String,
        has_pending_bullet: bool,
    },
}

struct Span {
    kind: &'static str,
    opening: &'static str,
    closing: String,
    is_written: bool,
}

#[derive(Default)]
struct CodeBlock {
    language: String,
    code: String,
}

struct Row {
    /// Where in the text it starts.
    start: usize,
    cells: usize,
}

impl Markdown {
    pub(super) fn len(&self) -> usize {
        self.text.len()
    }

    pub(super) fn finish(mut self) -> String {
        self.end_code_block();
        self.end_row();
        self.close_spans_from(0);
        self.text
    }

    pub(super) fn text(&mut self, text: &str) {
        if let Some(block) = &mut self.code_block {
            return block.code.push_str(text);
        }
        for (index, word) in text.split(char::is_whitespace).enumerate() {
            if index > 0 {
                self.request_break(Break::Space);
            }
            if !word.is_empty() {
                self.write_pending_break();
                for span in self.spans.iter_mut().filter(|span| !span.is_written) {
                    self.text.push_str(span.opening);
                    span.is_written = true;
                }
                self.text.push_str(word);
            }
        }
    }

    pub(super) fn line_break(&mut self) {
        match &mut self.code_block {
            Some(block) => block.code.push('\n'),
            None => self.request_break(Break::Line),
        }
    }

    pub(super) fn paragraph_break(&mut self) {
        let is_in_list = matches!(self.containers.last(), Some(Container::List { .. }));
        self.request_break(if is_in_list { Break::Line } else { Break::Paragraph });
    }

    /// Starts a paragraph whose first line begins with `marker`.
    pub(super) fn start_block(&mut self, marker: &str) {
        self.paragraph_break();
        self.pending_marker = marker.to_owned();
    }

    pub(super) fn start_span(
        &mut self,
        kind: &'static str,
        opening: &'static str,
        closing: String,
    ) {
        self.end_span(kind);
        self.spans.push(Span { kind, opening, closing, is_written: false });
    }

    pub(super) fn end_span(&mut self, kind: &str) {
        if let Some(index) = self.spans.iter().position(|span| span.kind == kind) {
            self.close_spans_from(index);
            self.spans.remove(index);
        }
    }

    /// Writes the closings of spans. Those that have not ended open again at the next word.
    fn close_spans_from(&mut self, index: usize) {
        for span in self.spans[index..].iter_mut().rev() {
            if mem::take(&mut span.is_written) {
                self.text.push_str(&span.closing);
            }
        }
    }

    fn request_break(&mut self, wanted: Break) {
        if wanted > self.pending_break {
            self.pending_break = wanted;
        }
    }

    fn write_pending_break(&mut self) {
        let is_in_row = self.row.as_ref().is_some_and(|row| self.is_short(row));
        match mem::take(&mut self.pending_break) {
            _ if self.text.is_empty() => self.write_line_start(),
            Break::None => {}
            pending if pending == Break::Space || is_in_row => self.text.push(' '),
            pending => {
                self.close_spans_from(0);
                self.text.push_str(if pending == Break::Line { "\n" } else { "\n\n" });
                self.write_line_start();
            }
        }
    }

    fn write_line_start(&mut self) {
        for container in &mut self.containers {
            match container {
                Container::Quote => self.text.push_str("> "),
                Container::List { bullet, has_pending_bullet, .. } => {
                    match mem::take(has_pending_bullet) {
                        true => self.text.push_str(bullet),
                        false => self.text.push_str(&" ".repeat(bullet.len())),
                    }
                }
            }
        }
        self.text.push_str(&mem::take(&mut self.pending_marker));
    }

    /// Writes `line` as it is, on a line of its own.
    fn write_line(&mut self, line: &str) {
        self.request_break(Break::Line);
        self.write_pending_break();
        self.text.push_str(line);
    }
}

/// Lists and quotes.
impl Markdown {
    pub(super) fn start_quote(&mut self) {
        self.start_container(Container::Quote);
    }

    /// Starts a list that is numbered from `first`, or has bullets.
    pub(super) fn start_list(&mut self, first: Option<u32>) {
        let list =
            Container::List { next: first, bullet: String::new(), has_pending_bullet: false };
        self.start_container(list);
    }

    fn start_container(&mut self, container: Container) {
        self.paragraph_break();
        match self.containers.len() {
            MAX_DEPTH => self.excess_depth += 1,
            _ => self.containers.push(container),
        }
    }

    pub(super) fn end_container(&mut self) {
        match self.excess_depth {
            0 => drop(self.containers.pop()),
            _ => self.excess_depth -= 1,
        }
        self.paragraph_break();
    }

    pub(super) fn start_item(&mut self) {
        self.request_break(Break::Line);
        if let Some(Container::List { next, bullet, has_pending_bullet }) =
            self.containers.last_mut()
        {
            *bullet = next.map_or("- ".to_owned(), |number| format!("{number}. "));
            *next = next.map(|number| number.saturating_add(1));
            *has_pending_bullet = true;
        }
    }
}

/// Code blocks.
impl Markdown {
    pub(super) fn is_in_code_block(&self) -> bool {
        self.code_block.is_some()
    }

    pub(super) fn start_code_block(&mut self) {
        self.code_block.get_or_insert_default();
    }

    pub(super) fn set_language(&mut self, language: Option<&str>) {
        if let (Some(block), Some(language)) = (&mut self.code_block, language) {
            block.language = language.to_owned();
        }
    }

    pub(super) fn end_code_line(&mut self) {
        if self.code_block.as_ref().is_some_and(|block| !block.code.ends_with('\n')) {
            self.line_break();
        }
    }

    pub(super) fn end_code_block(&mut self) {
        let Some(CodeBlock { language, code }) = self.code_block.take() else { return };
        // Code keeps its own lines and indentation, so it stands outside any row, list or quote.
        self.end_row();
        let containers = mem::take(&mut self.containers);
        let longest_ticks = code.split(|char| char != '`').map(str::len).max().unwrap_or(0);
        let fence = "`".repeat(longest_ticks.max(2) + 1);
        self.paragraph_break();
        self.write_line(&format!("{fence}{language}\n{}\n{fence}", code.trim_matches('\n')));
        self.paragraph_break();
        self.containers = containers;
    }
}

/// Tables.
impl Markdown {
    pub(super) fn start_table(&mut self) {
        self.end_table();
        self.is_first_row = true;
    }

    pub(super) fn end_table(&mut self) {
        self.end_row();
        self.paragraph_break();
    }

    pub(super) fn start_cell(&mut self) {
        self.close_spans_from(0);
        match &mut self.row {
            Some(row) => {
                row.cells += 1;
                self.text.push_str(" |");
            }
            None => {
                self.write_line("|");
                self.row = Some(Row { start: self.text.len(), cells: 1 });
            }
        }
        self.pending_break = Break::Space;
    }

    pub(super) fn end_row(&mut self) {
        let Some(row) = self.row.take() else { return };
        self.close_spans_from(0);
        self.text.push_str(" |");
        self.pending_marker.clear();
        self.pending_break = Break::Line;
        if mem::take(&mut self.is_first_row) && self.is_short(&row) {
            self.write_line(&format!("|{}", " --- |".repeat(row.cells)));
            self.pending_break = Break::Line;
        }
    }

    fn is_short(&self, row: &Row) -> bool {
        self.text.len() - row.start <= MAX_ROW_BYTES
    }
}
