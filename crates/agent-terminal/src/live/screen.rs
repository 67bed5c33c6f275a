//! The screen: finished lines go to the scrollback once, and a few live rows are kept below them.

use std::fmt::Write;
use std::io;

use crate::os::tty::{self, RawMode};
use crate::os::{Outbox, Sink, Sinks, Stream};
use crate::text::Line;

/// Synchronised output, so that a frame appears all at once. The cursor is hidden too, for
/// terminals that lack it.
const BEGIN_FRAME: &str = "\x1b[?2026h\x1b[?25l";
const END_FRAME: &str = "\x1b[?25h\x1b[?2026l";
const ERASE_ROW: &str = "\r\x1b[2K";
/// Down a row, erase from there on, and back. tmux copies the screen into the scrollback when it
/// is erased from its first cell, so the first row is never erased this way.
const ERASE_BELOW: &str = "\x1b[B\r\x1b[J\x1b[A";

/// The live rows, and the cursor's place among them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Frame {
    pub(super) rows: Vec<Line>,
    pub(super) cursor_row: usize,
    pub(super) cursor_column: usize,
}

impl Frame {
    /// Adds `below` and takes its cursor.
    pub(super) fn append(&mut self, below: Self) {
        self.cursor_row = self.rows.len() + below.cursor_row;
        self.cursor_column = below.cursor_column;
        self.rows.extend(below.rows);
    }

    /// A row that wrapped or scrolled away could never be erased, so the frame must fit. Rows are
    /// dropped from the top, as far as the cursor's, and then from the bottom.
    fn fit(&mut self, size: Size) {
        let excess = self.rows.len().saturating_sub(size.height).min(self.cursor_row);
        self.rows.drain(..excess);
        self.rows.truncate(size.height);
        self.cursor_row -= excess;
        self.rows.iter_mut().for_each(|row| *row = row.cut(size.width));
    }
}

/// The room to draw in. The last column stays empty, since terminals differ on when it wraps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Size {
    pub(super) width: usize,
    pub(super) height: usize,
}

impl Size {
    pub(super) fn now() -> Self {
        let (columns, rows) = tty::size();
        Self { width: (columns - 1).max(1), height: (rows - 1).max(1) }
    }
}

pub(crate) struct Screen {
    pub(super) outbox: Outbox,
    sink: Sink,
    raw_mode: RawMode,
    has_colour: bool,
    shown: Frame,
    shown_size: Size,
}

impl Screen {
    pub(crate) fn open(sinks: &Sinks) -> io::Result<Self> {
        Ok(Self {
            raw_mode: RawMode::enter(sinks.out.clone())?,
            outbox: Outbox::new(sinks.clone()),
            sink: sinks.out.clone(),
            has_colour: std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
            shown: Frame::default(),
            shown_size: Size::now(),
        })
    }

    /// Prints `finished` for good, and shows `frame` below it.
    pub(super) fn paint(&mut self, finished: &[Line], mut frame: Frame, size: Size) {
        frame.fit(size);
        let is_resized = std::mem::replace(&mut self.shown_size, size) != size;
        if finished.is_empty() && !is_resized && frame == self.shown {
            return;
        }
        let mut out = String::from(BEGIN_FRAME);
        move_up(self.rows_above_cursor(size.width + 1), &mut out);
        if is_resized || !finished.is_empty() || frame.rows.is_empty() {
            out.push_str(ERASE_ROW);
            if self.shown.rows.len() > 1 {
                out.push_str(ERASE_BELOW);
            }
            self.shown.rows.clear();
        }
        for line in finished {
            line.paint(self.has_colour, &mut out);
            out.push_str("\r\n");
        }
        self.paint_changed_rows(&frame, &mut out);
        out.push_str(END_FRAME);
        self.outbox.push(Stream::Out, &out);
        self.shown = frame;
    }

    /// Starts on the first live row, and ends at the frame's cursor.
    fn paint_changed_rows(&self, frame: &Frame, out: &mut String) {
        for (at, row) in frame.rows.iter().enumerate() {
            if at > 0 {
                out.push_str("\r\n");
            }
            if self.shown.rows.get(at) != Some(row) {
                out.push_str(ERASE_ROW);
                row.paint(self.has_colour, out);
            }
        }
        if self.shown.rows.len() > frame.rows.len() {
            out.push_str(ERASE_BELOW);
        }
        move_up(frame.rows.len().saturating_sub(frame.cursor_row + 1), out);
        let _ = write!(out, "\x1b[{}G", frame.cursor_column + 1);
    }

    /// After a resize, the terminal has wrapped the rows that no longer fit.
    fn rows_above_cursor(&self, columns: usize) -> usize {
        let above = self.shown.rows.iter().take(self.shown.cursor_row);
        above.map(|row| row.rows(columns).len()).sum::<usize>() + self.shown.cursor_column / columns
    }

    pub(super) fn ring_bell(&mut self) {
        self.outbox.push(Stream::Out, "\x07");
    }

    /// Wipes the visible screen. The next frame starts at its top.
    pub(super) fn clear(&mut self) {
        self.paint(&[], Frame::default(), Size::now());
        self.outbox.push(Stream::Out, "\x1b[H\x1b[2J");
    }

    /// Prints `finished`, removes the live rows, and puts the terminal back as it was found.
    pub(super) async fn release(&mut self, finished: &[Line]) {
        self.paint(finished, Frame::default(), Size::now());
        self.outbox.set_drop_on_stall(true);
        self.outbox.flush().await;
        self.outbox.set_drop_on_stall(false);
        self.raw_mode.restore();
    }

    /// Takes the terminal again, after it was released or this process was suspended. Returns false
    /// if this process is in the background, and so cannot.
    pub(super) fn reclaim(&mut self) -> io::Result<bool> {
        if !self.raw_mode.is_active() {
            // The shell has had the terminal, so the live rows are no longer where they were drawn.
            self.shown = Frame::default();
        }
        if tty::is_in_background() {
            return Ok(false);
        }
        self.raw_mode.apply().map(|()| true)
    }
}

/// Live rows remain only after a panic. Move below them, so its message does not cover the draft.
impl Drop for Screen {
    fn drop(&mut self) {
        let below = self.shown.rows.len().saturating_sub(self.shown.cursor_row);
        let _ = self.sink.write_now("\r\n".repeat(below).as_bytes());
    }
}

fn move_up(rows: usize, out: &mut String) {
    if rows > 0 {
        let _ = write!(out, "\x1b[{rows}A");
    }
}
