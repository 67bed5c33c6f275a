//! Plays out the redrawing in a command's output, so that a progress bar leaves only its last frame.
//!
//! It follows carriage returns, backspaces, erasing, and moves left, up and down. A move up or down
//! goes to the start of its line, which is where programs redraw from.

use std::collections::VecDeque;

const ESCAPE: u8 = 0x1b;
const BACKSPACE: u8 = 0x08;
/// How much of the latest output can still be drawn over.
const REACH_BYTES: usize = 16 * 1024;
/// A longer escape sequence is taken for text.
const MAX_SEQUENCE_BYTES: usize = 64;
/// A move down adds lines, so a few bytes must not ask for thousands.
const MAX_ROWS_DOWN: u16 = 255;

/// The latest output, split at the cursor.
#[derive(Default)]
pub(super) struct Screen {
    before: Vec<u8>,
    after: VecDeque<u8>,
    /// An escape sequence whose end has yet to come.
    sequence: Vec<u8>,
}

impl Screen {
    /// Takes in more output, and returns what is now out of the cursor's reach.
    pub(super) fn push(&mut self, mut bytes: &[u8]) -> Vec<u8> {
        while let [byte, rest @ ..] = bytes {
            if self.after.is_empty() && self.sequence.is_empty() {
                let plain = memchr::memchr3(b'\r', BACKSPACE, ESCAPE, bytes).unwrap_or(bytes.len());
                if plain > 0 {
                    self.before.extend(&bytes[..plain]);
                    bytes = &bytes[plain..];
                    continue;
                }
            }
            self.take_in(*byte);
            bytes = rest;
        }
        if self.after.len() > 2 * REACH_BYTES {
            self.before.extend(self.after.drain(..));
        }
        let latest = self.before.split_off(self.before.len().saturating_sub(REACH_BYTES));
        std::mem::replace(&mut self.before, latest)
    }

    /// Empties it, and returns what it showed.
    pub(super) fn take(&mut self) -> Vec<u8> {
        self.before.drain(..).chain(self.after.drain(..)).collect()
    }

    fn take_in(&mut self, byte: u8) {
        match (&self.sequence[..], byte) {
            ([], ESCAPE) | ([ESCAPE], b'[') => self.sequence.push(byte),
            ([], b'\r') => self.move_back_to(self.line_start()),
            ([], b'\n') => self.move_down(),
            ([], BACKSPACE) => self.move_left(1),
            ([], _) => self.write(byte),
            ([ESCAPE, b'[', so_far @ ..], b' '..=b'?') if so_far.len() < MAX_SEQUENCE_BYTES => {
                self.sequence.push(byte);
            }
            ([ESCAPE, b'[', number @ ..], b'@'..=b'~') => {
                let number = str::from_utf8(number).ok().and_then(|it| it.parse().ok());
                self.sequence.clear();
                self.obey(byte, number.unwrap_or(0));
            }
            // Sequences of other kinds are dropped when the output becomes text.
            _ => {
                self.before.append(&mut self.sequence);
                self.take_in(byte);
            }
        }
    }

    fn obey(&mut self, command: u8, number: u16) {
        match (command, number) {
            (b'D', _) => self.move_left(number.max(1)),
            (b'G', 0 | 1) => self.move_back_to(self.line_start()),
            (b'A' | b'F', _) => {
                let mut breaks = memchr::memrchr_iter(b'\n', &self.before);
                self.move_back_to(breaks.nth(number.max(1).into()).map_or(0, |at| at + 1));
            }
            (b'B' | b'E', _) => (0..number.clamp(1, MAX_ROWS_DOWN)).for_each(|_| self.move_down()),
            (b'K', 0) => drop(self.after.drain(..self.rest_of_line())),
            (b'K', _) => {
                self.before.truncate(self.line_start());
                self.after.drain(..self.rest_of_line());
            }
            (b'J', 0) => self.after.clear(),
            _ => {}
        }
    }

    fn write(&mut self, byte: u8) {
        if starts_character(byte) && self.after.pop_front_if(|old| *old != b'\n').is_some() {
            while self.after.pop_front_if(|old| !starts_character(*old)).is_some() {}
        }
        self.before.push(byte);
    }

    fn move_back_to(&mut self, position: usize) {
        self.before.drain(position..).rev().for_each(|byte| self.after.push_front(byte));
    }

    fn move_left(&mut self, columns: u16) {
        let line = self.line_start()..self.before.len();
        let starts = line.rev().filter(|&at| starts_character(self.before[at]));
        if let Some(position) = starts.take(columns.into()).last() {
            self.move_back_to(position);
        }
    }

    fn move_down(&mut self) {
        self.before.extend(self.after.drain(..self.rest_of_line()));
        self.after.pop_front();
        self.before.push(b'\n');
    }

    fn line_start(&self) -> usize {
        memchr::memrchr(b'\n', &self.before).map_or(0, |at| at + 1)
    }

    /// How many bytes lie between the cursor and the end of its line.
    fn rest_of_line(&self) -> usize {
        self.after.iter().position(|&byte| byte == b'\n').unwrap_or(self.after.len())
    }
}

fn starts_character(byte: u8) -> bool {
    byte & 0xC0 != 0x80
}
