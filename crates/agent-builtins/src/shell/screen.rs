//! What a program has drawn on its terminal, as plain text.

use std::collections::VecDeque;
use std::num::NonZeroU16;

pub(super) const ROWS: NonZeroU16 = NonZeroU16::new(40).unwrap();
pub(super) const COLUMNS: NonZeroU16 = NonZeroU16::new(160).unwrap();
/// Output is drawn in pieces of this size, so that as many rows of scrollback hold all that leaves
/// the screen.
const PIECE_BYTES: usize = 256;

pub(super) struct Screen {
    parser: vt100::Parser,
    /// The rows at the top that have been given out. One that is redrawn is given out again.
    given: VecDeque<String>,
}

impl Screen {
    pub(super) fn new() -> Self {
        Self { parser: vt100::Parser::new(ROWS, COLUMNS, PIECE_BYTES), given: VecDeque::new() }
    }

    /// Draws `bytes`, and returns the new text that has scrolled off the top.
    pub(super) fn draw(&mut self, bytes: &[u8]) -> String {
        let mut text = String::new();
        for piece in bytes.chunks(PIECE_BYTES) {
            self.parser.process(piece);
            let screen = self.parser.screen_mut();
            for back in (1..=screen.scrollback_len()).rev() {
                screen.set_scrollback(back);
                let row = rows_of(screen).next().unwrap_or_default();
                if self.given.pop_front().as_ref() != Some(&row) {
                    self.given.clear();
                    text += &row;
                }
            }
            screen.clear_scrollback();
        }
        text
    }

    /// The text on the screen, from the first row that is new. A program that takes the whole
    /// screen has all of it shown.
    pub(super) fn take_new(&mut self) -> String {
        let screen = self.parser.screen();
        let rows: Vec<_> = rows_of(screen).collect();
        if screen.alternate_screen() {
            return ended(&rows.concat());
        }
        let known = rows.iter().zip(&self.given).take_while(|(row, given)| row == given).count();
        let text = ended(&rows[known..].concat());
        let used = rows.iter().rposition(|row| row != "\n").map_or(0, |last| last + 1);
        self.given = rows.into_iter().take(used).collect();
        text
    }

    /// The answer to a program that asks where the cursor is.
    pub(super) fn cursor_report(&self) -> String {
        let (row, column) = self.parser.screen().cursor_position();
        format!("\x1b[{};{}R", row + 1, column + 1)
    }

    /// Whether the cursor stands after text, as it does at a prompt.
    pub(super) fn ends_in_prompt(&self) -> bool {
        self.parser.screen().cursor_position().1 > 0
    }
}

/// Each row with its line break, unless its line goes on in the next.
fn rows_of(screen: &vt100::Screen) -> impl Iterator<Item = String> {
    screen.rows(0, COLUMNS.get()).zip(0..).map(|(row, at)| match screen.row_wrapped(at) {
        true => row,
        false => format!("{}\n", row.trim_end()),
    })
}

fn ended(text: &str) -> String {
    match text.trim_end() {
        "" => String::new(),
        text => format!("{text}\n"),
    }
}

#[cfg(test)]
mod tests {
    use super::Screen;

    fn check(steps: &[(&str, &str)]) {
        let mut screen = Screen::new();
        for (drawn, expected) in steps {
            assert_eq!(screen.draw(drawn.as_bytes()) + &screen.take_new(), *expected);
        }
    }

    #[test]
    fn only_what_is_new_or_redrawn_is_given() {
        check(&[
            ("hi\r\n\x1b[1m> ", "hi\n>\n"),
            ("", ""),
            ("1x\x08\x1b[K\r\n2\r\n> ", "> 1\n2\n>\n"),
        ]);
        check(&[("Pick\r\n* a\r\n  b", "Pick\n* a\n  b\n"), ("\x1b[A\r \r\n*", "  a\n* b\n")]);
        check(&[("\x1b[?1049ha\r\nb", "a\nb\n"), ("c", "a\nbc\n")]);
    }

    #[test]
    fn long_output_and_long_lines_are_given_whole_and_once() {
        let lines =
            (0..1000).map(|n| format!("{n} {}\n", "x".repeat(1 + n % 400))).collect::<String>();
        let drawn = lines.replace('\n', "\r\n");
        check(&[(&drawn, &lines), (&drawn, &lines), ("end", "end\n")]);
    }
}
