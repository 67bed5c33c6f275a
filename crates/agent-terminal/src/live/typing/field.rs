//! Editable text with a cursor, and its layout on the screen.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

use super::Key;
use crate::live::screen::Frame;
use crate::text::{Line, Style};

/// Only so much on each side of the cursor is laid out, so a huge paste does not slow typing.
const LAID_OUT_BYTES: usize = 8 * 1024;
/// How many edits can be undone, and the longest text that is kept for that.
const MAX_UNDO_STEPS: usize = 100;
const MAX_UNDO_BYTES: usize = 64 * 1024;

#[derive(Default)]
pub(crate) struct Field {
    text: String,
    /// A byte offset.
    cursor: usize,
    /// What was last cut, for Ctrl+Y.
    cut: String,
    /// The text and the cursor before each edit, for Ctrl+_.
    undo_stack: Vec<(String, usize)>,
    last_edit: Option<Edit>,
    /// How many cells a row had when it was last shown.
    row_width: Option<usize>,
}

/// Consecutive edits of one kind are merged: a word is undone whole, and Ctrl+Y pastes all the
/// cuts.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Edit {
    Typing,
    Cutting,
}

impl Edit {
    fn of(key: &Key) -> Option<Self> {
        match key {
            Key::Char(one) if !one.is_whitespace() => Some(Self::Typing),
            Key::DeleteWordLeft | Key::DeleteWordRight | Key::Ctrl('u' | 'k' | 'w') => {
                Some(Self::Cutting)
            }
            _ => None,
        }
    }
}

impl Field {
    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn before_cursor(&self) -> &str {
        &self.text[..self.cursor]
    }

    fn after_cursor(&self) -> &str {
        &self.text[self.cursor..]
    }

    /// Puts in other text, with the cursor at its end, and returns the old.
    pub(crate) fn replace(&mut self, text: String) -> String {
        (self.cursor, self.undo_stack, self.last_edit) = (text.len(), Vec::new(), None);
        std::mem::replace(&mut self.text, text)
    }

    /// Replaces the text from `start` to the cursor.
    pub(crate) fn replace_from(&mut self, start: usize, text: &str) {
        self.text.replace_range(start..self.cursor, text);
        self.cursor = start + text.len();
    }

    pub(crate) fn cut_all(&mut self) {
        self.cut = self.replace(String::new());
    }

    /// Carries out an editing key, and ignores any other.
    pub(crate) fn press(&mut self, key: &Key) {
        let before = (self.text.len() <= MAX_UNDO_BYTES).then(|| (self.text.clone(), self.cursor));
        let edit = Edit::of(key);
        let is_joined = edit.is_some() && edit == self.last_edit;
        self.apply(key);
        self.last_edit = edit;
        match before {
            None => self.undo_stack.clear(),
            Some(before) if before.0 != self.text && !is_joined && *key != Key::Ctrl('_') => {
                self.undo_stack.drain(..(self.undo_stack.len() + 1).saturating_sub(MAX_UNDO_STEPS));
                self.undo_stack.push(before);
            }
            Some(_) => {}
        }
    }

    fn apply(&mut self, key: &Key) {
        let cursor = self.cursor;
        match key {
            Key::Char(one) => self.replace_from(cursor, one.encode_utf8(&mut [0; 4])),
            Key::Paste(text) => self.replace_from(cursor, text),
            Key::NewLine => self.replace_from(cursor, "\n"),
            Key::Ctrl('y') => self.replace_from(cursor, &self.cut.clone()),
            Key::Backspace => self.replace_from(self.backspace_start(), ""),
            Key::Delete | Key::Ctrl('d') => self.text.replace_range(cursor..self.right(), ""),
            Key::DeleteWordLeft => self.cut_out(self.word_left()..cursor),
            Key::DeleteWordRight => self.cut_out(cursor..self.word_right()),
            Key::Ctrl('u') => self.cut_out(self.line_start(cursor).min(self.left())..cursor),
            Key::Ctrl('k') => self.cut_out(cursor..self.line_end(cursor).max(self.right())),
            Key::Ctrl('w') => {
                let kept = self.before_cursor().trim_end();
                let kept = kept.trim_end_matches(|one: char| !one.is_whitespace());
                self.cut_out(kept.len()..cursor);
            }
            Key::Ctrl('t') => self.transpose(),
            Key::Ctrl('_') => {
                if let Some(earlier) = self.undo_stack.pop() {
                    (self.text, self.cursor) = earlier;
                }
            }
            Key::Left => self.cursor = self.left(),
            Key::Right => self.cursor = self.right(),
            Key::WordLeft => self.cursor = self.word_left(),
            Key::WordRight => self.cursor = self.word_right(),
            Key::Home => self.cursor = self.line_start(cursor),
            Key::End => self.cursor = self.line_end(cursor),
            _ => {}
        }
    }

    /// Moves to the row above, and says whether there is one.
    pub(crate) fn move_up(&mut self) -> bool {
        let above = self.row_of(self.cursor).start.checked_sub(1);
        above.map(|at| self.move_into_row_of(self.text.floor_char_boundary(at))).is_some()
    }

    /// Moves to the row below, and says whether there is one.
    pub(crate) fn move_down(&mut self) -> bool {
        let end = self.row_of(self.cursor).end;
        let below = self.text[end..].chars().next().map(|next| end + usize::from(next == '\n'));
        below.map(|at| self.move_into_row_of(at)).is_some()
    }

    /// Goes to the same column of another row.
    fn move_into_row_of(&mut self, at: usize) {
        let column = width_of(&self.text[self.row_of(self.cursor).start..self.cursor]);
        let (row, mut used) = (self.row_of(at), 0);
        let past_column = self.text[row.clone()].grapheme_indices(true).find(|(_, grapheme)| {
            used += width_of(grapheme);
            used > column
        });
        self.cursor = past_column.map_or(row.end, |(offset, _)| row.start + offset);
        // The end of a wrapped row is already the start of the next.
        if self.cursor == row.end && row.end < self.line_end(row.end) {
            self.cursor = self.left();
        }
        self.last_edit = None;
    }

    fn cut_out(&mut self, range: Range<usize>) {
        if range.is_empty() {
            return;
        }
        if self.last_edit != Some(Edit::Cutting) {
            self.cut.clear();
        }
        let at = if range.start < self.cursor { 0 } else { self.cut.len() };
        self.cursor = range.start;
        self.cut.insert_str(at, self.text.drain(range).as_str());
    }

    /// Swaps the characters around the cursor or, at the end of a line, the last two.
    fn transpose(&mut self) {
        let line_start = self.line_start(self.cursor);
        let end = self.right().min(self.line_end(self.cursor));
        let mut graphemes = self.text[line_start..end].graphemes(true).rev();
        if let Some((last, before)) = graphemes.next().zip(graphemes.next()) {
            let swapped = [last, before].concat();
            self.cursor = end;
            self.replace_from(end - swapped.len(), &swapped);
        }
    }

    fn left(&self) -> usize {
        self.cursor - self.before_cursor().graphemes(true).next_back().map_or(0, str::len)
    }

    /// In the scripts from Devanagari to Myanmar, Thai among them, and in Khmer, each mark is typed
    /// by itself, and so is deleted by itself.
    fn backspace_start(&self) -> usize {
        match self.before_cursor().char_indices().next_back() {
            Some((at, '\u{900}'..='\u{109f}' | '\u{1780}'..='\u{17ff}')) => at,
            _ => self.left(),
        }
    }

    fn right(&self) -> usize {
        self.cursor + self.after_cursor().graphemes(true).next().map_or(0, str::len)
    }

    fn word_left(&self) -> usize {
        self.before_cursor().unicode_word_indices().next_back().map_or(0, |(at, _)| at)
    }

    fn word_right(&self) -> usize {
        let word = self.after_cursor().unicode_word_indices().next();
        word.map_or(self.text.len(), |(at, word)| self.cursor + at + word.len())
    }

    fn line_start(&self, at: usize) -> usize {
        self.text[..at].rfind('\n').map_or(0, |newline| newline + 1)
    }

    fn line_end(&self, at: usize) -> usize {
        self.text[at..].find('\n').map_or(self.text.len(), |newline| at + newline)
    }

    /// The part of the text that is laid out. Its start moves in large steps, so that rows do not
    /// shift with each key.
    fn layout_range(&self) -> Range<usize> {
        let step = self.cursor / LAID_OUT_BYTES;
        let start = self.text.floor_char_boundary(step.saturating_sub(1) * LAID_OUT_BYTES);
        start..self.text.ceil_char_boundary(self.cursor + LAID_OUT_BYTES)
    }

    /// The row of the screen that `at` lies in, without its line break.
    fn row_of(&self, at: usize) -> Range<usize> {
        let line = self.line_start(at).max(self.layout_range().start.min(at))..self.line_end(at);
        let (mut start, mut used) = (line.start, 0);
        for (offset, grapheme) in self.text[line.clone()].grapheme_indices(true) {
            let (here, width) = (line.start + offset, width_of(grapheme));
            if used > 0 && self.row_width.is_some_and(|row_width| used + width > row_width) {
                if here > at {
                    return start..here;
                }
                (start, used) = (here, 0);
            }
            used += width;
        }
        start..line.end
    }

    /// At most `height` rows around the cursor, behind `prompt`.
    pub(crate) fn frame(&mut self, prompt: &Line, width: usize, height: usize) -> Frame {
        // One cell is kept for a cursor at the end of a full row.
        let row_width = width.saturating_sub(prompt.width() + 1).max(2);
        let rows_of = |text: &str| -> Vec<Line> {
            text.split('\n')
                .flat_map(|line| Line::new(line, Style::PLAIN).rows(row_width))
                .collect()
        };
        self.row_width = Some(row_width);
        let Range { start, end } = self.layout_range();

        let before = rows_of(&self.text[start..self.cursor]);
        let (mut row, mut column) = (before.len() - 1, before.last().map_or(0, Line::width));
        let next = &self.text[self.cursor..self.right()];
        if next != "\n" && column > 0 && column + width_of(next) > row_width {
            (row, column) = (row + 1, 0);
        }

        let hidden = (row + 1).saturating_sub(height.max(1));
        let margin = |at: usize| {
            let mark = if at == hidden { "↑" } else { "" };
            match (start, at) {
                (0, 0) => prompt.clone(),
                _ => Line::new(&format!("{mark:<0$}", prompt.width()), Style::DIM),
            }
        };
        let rows = rows_of(&self.text[start..end]).into_iter().enumerate().skip(hidden);
        Frame {
            rows: rows.take(height.max(1)).map(|(at, row)| margin(at).and_line(&row)).collect(),
            cursor_row: row - hidden,
            cursor_column: prompt.width() + column,
        }
    }
}

fn width_of(text: &str) -> usize {
    Line::new(text, Style::PLAIN).width()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn typed(text: &str) -> Field {
        let mut field = Field::default();
        text.chars().for_each(|one| field.press(&Key::Char(one)));
        field
    }

    /// The text after Ctrl with each of `letters`.
    fn after(text: &str, letters: &str) -> String {
        let mut field = typed(text);
        letters.chars().for_each(|letter| field.press(&Key::Ctrl(letter)));
        field.text
    }

    #[test]
    fn the_keys_of_readline_do_as_they_do_there() {
        assert_eq!(after("see src/a-b.rs ", "w"), "see ");
        assert_eq!(after("one two three", "wwyy"), "one two threetwo three");
        assert_eq!(after("a文中", "t"), "a中文");
        assert_eq!(after("a", "t"), "a");
        assert_eq!(after("one two", "u_"), "one two");
        assert_eq!(after("one two", "_"), "one ");
        assert_eq!(after("one two", "____"), "");
    }

    #[test]
    fn up_and_down_follow_the_rows_of_the_screen() {
        let mut field = typed("abcd中文ef\ngh");
        field.frame(&Line::default(), 5, 10);
        let mut stops = Vec::new();
        while field.move_up() {
            stops.push(field.before_cursor().to_owned());
        }
        assert_eq!(stops, ["abcd中文ef", "abcd中", "ab"]);
        assert!(field.move_down() && field.move_down() && field.move_down() && !field.move_down());
    }
}
