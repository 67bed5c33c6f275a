//! Turning a command's bytes into text that is safe to show to a model or on a terminal.

use std::iter::Peekable;
use std::str::Chars;

use super::redraw::Screen;

const ESCAPE: char = '\x1b';
const BELL: char = '\x07';

/// `bytes` as UTF-8 with no control character but line feed and tab. Escape sequences are dropped,
/// a carriage return ends a line, and each run of anything else unprintable becomes one `�`.
pub(super) fn printable(bytes: &[u8]) -> String {
    let decoded = String::from_utf8_lossy(bytes);
    let mut text = String::with_capacity(decoded.len());
    let mut chars = decoded.chars().peekable();
    while let Some(char) = chars.next() {
        match char {
            ESCAPE => skip_escape_sequence(&mut chars),
            '\r' if matches!(chars.peek(), Some('\n' | '\r')) => {}
            '\r' | '\n' => text.push('\n'),
            '\t' => text.push('\t'),
            _ if !char.is_control() && char != char::REPLACEMENT_CHARACTER => text.push(char),
            _ if text.ends_with(char::REPLACEMENT_CHARACTER) => {}
            _ => text.push(char::REPLACEMENT_CHARACTER),
        }
    }
    text
}

/// The text that a terminal would show after all of `bytes`.
pub(crate) fn shown_by_terminal(bytes: &[u8]) -> String {
    let mut screen = Screen::default();
    printable(&[screen.push(bytes), screen.take()].concat())
}

/// Skips what follows an escape character. A broken sequence hides at most the rest of its line.
fn skip_escape_sequence(chars: &mut Peekable<Chars<'_>>) {
    if chars.next_if_eq(&']').is_some() {
        // A title or a link. It ends with a bell, or with another escape sequence.
        while chars.next_if(|char| !char.is_control()).is_some() {}
        chars.next_if_eq(&BELL);
    } else {
        let last_parameter = if chars.next_if_eq(&'[').is_some() { '?' } else { '/' };
        while chars.next_if(|char| (' '..=last_parameter).contains(char)).is_some() {}
        chars.next_if(char::is_ascii_graphic);
    }
}

/// How many bytes at the end of `bytes` are the start of a character whose rest has yet to come.
pub(super) fn unfinished_len(bytes: &[u8]) -> usize {
    let is_unfinished = |len: &usize| {
        let error = str::from_utf8(&bytes[bytes.len() - len..]).err();
        error.is_some_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
    };
    (1..=bytes.len().min(3)).find(is_unfinished).unwrap_or(0)
}

/// How many bytes at the start of `bytes` are the rest of a character that began earlier.
pub(super) fn continuation_len(bytes: &[u8]) -> usize {
    bytes.iter().take(3).take_while(|&byte| byte & 0xC0 == 0x80).count()
}
