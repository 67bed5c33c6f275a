//! A line of styled text. Control characters are replaced on the way in, so it is always safe to
//! print.

use std::fmt::{self, Write};
use std::ops::BitOr;

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::safe;

const TAB: &str = "    ";

/// Attributes that `|` combines. The colours are the theme's own, and no background is ever set,
/// so light and dark themes both work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Style(u16);

impl Style {
    pub(crate) const PLAIN: Self = Self(0);
    pub(crate) const BOLD: Self = Self(1);
    pub(crate) const DIM: Self = Self(1 << 1);
    pub(crate) const ITALIC: Self = Self(1 << 2);
    pub(crate) const UNDERLINE: Self = Self(1 << 3);
    pub(crate) const STRUCK: Self = Self(1 << 4);
    pub(crate) const RED: Self = Self(1 << 5);
    pub(crate) const GREEN: Self = Self(1 << 6);
    pub(crate) const MAGENTA: Self = Self(1 << 7);
    pub(crate) const CYAN: Self = Self(1 << 8);

    /// The terminal's code for each bit above. Those from 30 on are colours.
    const CODES: [u8; 9] = [1, 2, 3, 4, 9, 31, 32, 35, 36];

    fn codes(self, colour: bool) -> impl Iterator<Item = u8> {
        let set =
            Self::CODES.into_iter().enumerate().filter(move |(bit, _)| self.0 >> bit & 1 == 1);
        set.map(|(_, code)| code).filter(move |&code| colour || code < 30)
    }
}

impl BitOr for Style {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Line(Vec<(String, Style)>);

impl Line {
    pub(crate) fn new(text: &str, style: Style) -> Self {
        Self::default().and(text, style)
    }

    pub(crate) fn and(mut self, text: &str, style: Style) -> Self {
        self.push(text, style);
        self
    }

    pub(crate) fn and_line(mut self, other: &Self) -> Self {
        other.0.iter().for_each(|(text, style)| self.push_sanitized(text, *style));
        self
    }

    /// The same text, with `style` added to all of it.
    pub(crate) fn styled(self, style: Style) -> Self {
        Self(self.0.into_iter().map(|(text, own)| (text, own | style)).collect())
    }

    pub(crate) fn push(&mut self, text: &str, style: Style) {
        self.push_sanitized(&safe::show_controls(text).replace('\n', "↵"), style);
    }

    fn push_sanitized(&mut self, text: &str, style: Style) {
        match self.0.last_mut() {
            Some((last, last_style)) if *last_style == style => last.push_str(text),
            _ if text.is_empty() => {}
            _ => self.0.push((text.into(), style)),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many cells it takes.
    pub(crate) fn width(&self) -> usize {
        self.cells().map(|cell| cell.width).sum()
    }

    /// Its grapheme clusters, each with its style and width. A tab is four spaces.
    fn cells(&self) -> impl Iterator<Item = Cell<'_>> {
        self.0.iter().flat_map(|(text, style)| {
            text.graphemes(true).map(|text| {
                let text = if text == "\t" { TAB } else { text };
                Cell { text, style: *style, width: text.width() }
            })
        })
    }

    fn from_cells(cells: &[Cell<'_>]) -> Self {
        let mut line = Self::default();
        cells.iter().for_each(|cell| line.push_sanitized(cell.text, cell.style));
        line
    }

    /// As much as fits in `width`, with an ellipsis if that is not all.
    pub(crate) fn cut(&self, width: usize) -> Self {
        let cells: Vec<Cell<'_>> = self.cells().take(width.saturating_mul(4) + 1).collect();
        if count_fitting(&cells, width) == cells.len() {
            return Self::from_cells(&cells);
        }
        Self::from_cells(&cells[..count_fitting(&cells, width.saturating_sub(1))])
            .and("…", Style::DIM)
    }

    /// Rows of at most `width` cells, broken anywhere, as a terminal would. There is at least one.
    pub(crate) fn rows(&self, width: usize) -> Vec<Self> {
        self.break_into_rows(width, |_, fit| fit.max(1), false)
    }

    /// Rows broken between words. A word wider than `width` stays whole, so that a long path or
    /// address can still be copied. There is at least one.
    pub(crate) fn wrapped(&self, width: usize) -> Vec<Self> {
        let word_end = |cells: &[Cell<'_>], fit: usize| {
            let may_break = |&at: &usize| cells[at - 1].may_break_before(&cells[at]);
            let earlier = (1..=fit).rev().find(may_break);
            earlier.or_else(|| (fit + 1..cells.len()).find(may_break)).unwrap_or(cells.len())
        };
        self.break_into_rows(width, word_end, true)
    }

    /// Wraps it with a hanging indent: `lead` starts the first row, and as many spaces start the
    /// others.
    pub(crate) fn wrapped_with_indent(&self, lead: &Self, width: usize) -> Vec<Self> {
        let indent = Self::new(&" ".repeat(lead.width()), Style::PLAIN);
        let rows = self.wrapped(width.saturating_sub(lead.width()));
        let leads = std::iter::once(lead).chain(std::iter::repeat(&indent));
        leads.zip(rows).map(|(lead, row)| lead.clone().and_line(&row)).collect()
    }

    /// `row_end` is given cells that do not all fit and the count that do, and says where to break.
    fn break_into_rows(
        &self,
        width: usize,
        row_end: impl Fn(&[Cell<'_>], usize) -> usize,
        drops_spaces: bool,
    ) -> Vec<Self> {
        let cells: Vec<Cell<'_>> = self.cells().collect();
        let (mut rest, mut rows) = (&cells[..], Vec::new());
        loop {
            let fit = count_fitting(rest, width);
            let end = if fit == rest.len() { fit } else { row_end(rest, fit) };
            let (mut row, after) = rest.split_at(end);
            let is_last = after.is_empty();
            rest = after;
            if drops_spaces && !is_last {
                row = &row[..row.iter().rposition(|cell| !cell.is_space()).map_or(0, |at| at + 1)];
                rest = &rest[rest.iter().take_while(|cell| cell.is_space()).count()..];
            }
            rows.push(Self::from_cells(row));
            if is_last {
                return rows;
            }
        }
    }

    /// Appends the text with the escape sequences of its styles.
    pub(crate) fn paint(&self, colour: bool, out: &mut String) {
        for (text, style) in &self.0 {
            let start = out.len();
            for code in style.codes(colour) {
                let _ = write!(out, "\x1b[{code}m");
            }
            let reset = if out.len() > start { "\x1b[0m" } else { "" };
            out.extend([text, reset]);
        }
    }
}

/// The text alone.
impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(text, _)| f.write_str(text))
    }
}

#[derive(Clone, Copy)]
struct Cell<'a> {
    text: &'a str,
    style: Style,
    width: usize,
}

impl Cell<'_> {
    fn is_space(&self) -> bool {
        self.text == " " || self.text == TAB
    }

    /// Chinese and Japanese break between any two characters, but not before closing punctuation.
    fn may_break_before(&self, next: &Self) -> bool {
        let is_closing = "，。、；：？！）」』》”,.;:?!)".contains(next.text);
        self.is_space() || next.is_space() || ((self.width > 1 || next.width > 1) && !is_closing)
    }
}

/// How many of `cells` fit in `width`.
fn count_fitting(cells: &[Cell<'_>], width: usize) -> usize {
    let mut used = 0;
    let fits = |cell: &&Cell<'_>| {
        used += cell.width;
        used <= width
    };
    cells.iter().take_while(fits).count()
}
