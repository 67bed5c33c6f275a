//! Editable text with a cursor, and how it lies on the screen.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

use super::Key;
use crate::live::screen::Frame;
use crate::text::{Line, Style};

/// Only so much on each side of the cursor is laid out, so a huge paste does not slow typing.
const LAID_OUT_BYTES: usize = 8 * 1024;

#[derive(Default)]
pub(crate) struct Field {
    text: String,
    /// A byte offset.
    cursor: usize,
    /// What was last cut, for Ctrl+Y.
    cut: String,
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
        self.cursor = text.len();
        std::mem::replace(&mut self.text, text)
    }

    /// Replaces the text from `start` to the cursor.
    pub(crate) fn replace_from(&mut self, start: usize, text: &str) {
        self.text.replace_range(start..self.cursor, text);
        self.cursor = start + text.len();
    }

    pub(crate) fn cut_all(&mut self) {
        self.cut_out(0..self.text.len());
    }

    /// Carries out an editing key, and ignores any other.
    pub(crate) fn press(&mut self, key: &Key) {
        let cursor = self.cursor;
        match key {
            Key::Char(one) => self.replace_from(cursor, one.encode_utf8(&mut [0; 4])),
            Key::Paste(text) => self.replace_from(cursor, text),
            Key::NewLine => self.replace_from(cursor, "\n"),
            Key::Ctrl('y') => self.replace_from(cursor, &self.cut.clone()),
            Key::Backspace => self.replace_from(self.left(), ""),
            Key::Delete | Key::Ctrl('d') => self.text.replace_range(cursor..self.right(), ""),
            Key::DeleteWordLeft => self.cut_out(self.word_left()..cursor),
            Key::DeleteWordRight => self.cut_out(cursor..self.word_right()),
            Key::Ctrl('u') => self.cut_out(self.line_start(cursor).min(self.left())..cursor),
            Key::Ctrl('k') => self.cut_out(cursor..self.line_end(cursor).max(self.right())),
            Key::Left => self.cursor = self.left(),
            Key::Right => self.cursor = self.right(),
            Key::WordLeft => self.cursor = self.word_left(),
            Key::WordRight => self.cursor = self.word_right(),
            Key::Home => self.cursor = self.line_start(cursor),
            Key::End => self.cursor = self.line_end(cursor),
            _ => {}
        }
    }

    /// Moves to the line above, and says whether there is one.
    pub(crate) fn move_up(&mut self) -> bool {
        let end_above = self.line_start(self.cursor).checked_sub(1);
        end_above.map(|end| self.move_into(self.line_start(end)..end)).is_some()
    }

    /// Moves to the line below, and says whether there is one.
    pub(crate) fn move_down(&mut self) -> bool {
        let start_below = Some(self.line_end(self.cursor) + 1).filter(|&at| at <= self.text.len());
        start_below.map(|start| self.move_into(start..self.line_end(start))).is_some()
    }

    /// Goes to the same column of another line.
    fn move_into(&mut self, line: Range<usize>) {
        let column = width_of(&self.text[self.line_start(self.cursor)..self.cursor]);
        let mut used = 0;
        let past_column = self.text[line.clone()].grapheme_indices(true).find(|(_, grapheme)| {
            used += width_of(grapheme);
            used > column
        });
        self.cursor = past_column.map_or(line.end, |(at, _)| line.start + at);
    }

    fn cut_out(&mut self, range: Range<usize>) {
        if !range.is_empty() {
            self.cursor = range.start;
            self.cut = self.text.drain(range).collect();
        }
    }

    fn left(&self) -> usize {
        self.cursor - self.before_cursor().graphemes(true).next_back().map_or(0, str::len)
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

    /// At most `height` rows around the cursor, behind `prompt`.
    pub(crate) fn frame(&self, prompt: &Line, width: usize, height: usize) -> Frame {
        // One cell is kept for a cursor at the end of a full row.
        let room = width.saturating_sub(prompt.width() + 1).max(2);
        let rows_of = |text: &str| -> Vec<Line> {
            text.split('\n').flat_map(|line| Line::new(line, Style::PLAIN).rows(room)).collect()
        };
        // The window moves in steps, so that rows do not shift with each key.
        let step = self.cursor / LAID_OUT_BYTES;
        let start = self.text.floor_char_boundary(step.saturating_sub(1) * LAID_OUT_BYTES);
        let end = self.text.ceil_char_boundary(self.cursor + LAID_OUT_BYTES);

        let before = rows_of(&self.text[start..self.cursor]);
        let (mut row, mut column) = (before.len() - 1, before.last().map_or(0, Line::width));
        let next = &self.text[self.cursor..self.right()];
        if next != "\n" && column > 0 && column + width_of(next) > room {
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
