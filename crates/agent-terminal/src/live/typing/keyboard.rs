//! Decodes bytes from the terminal into keys and pastes.
//!
//! No parser crate is used. `termina` buffers a paste without limit, swallows Ctrl+C after an
//! unfinished paste or Alt+], and reads some terminals' Alt+arrow as Esc; `terminput` and
//! `anstyle-parse` would leave splitting keys, pastes and time-outs here, which is most of this file.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use crate::input::MAX_INPUT_BYTES;
use crate::os::read_some;

const ESC: u8 = 0x1b;
const PASTE_END: &[u8] = b"\x1b[201~";
/// An Esc that nothing follows for this long is the key, and not the start of a sequence.
const ESC_WAIT: Duration = Duration::from_millis(25);
/// A paste that never ends must not swallow Ctrl+C for good.
const PASTE_WAIT: Duration = Duration::from_secs(2);
/// Input this soon after an unmarked paste is more of it.
const UNMARKED_PASTE_GAP: Duration = Duration::from_millis(30);
const MAX_SEQUENCE_BYTES: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Key {
    Char(char),
    /// Ctrl with this lower-case letter, or with `_`.
    Ctrl(char),
    Paste(String),
    OversizePaste,
    Enter,
    NewLine,
    Tab,
    ShiftTab,
    Esc,
    Backspace,
    Delete,
    Left,
    Right,
    Up,
    Down,
    Home,
    End,
    WordLeft,
    WordRight,
    DeleteWordLeft,
    DeleteWordRight,
}

#[derive(Default)]
pub(crate) struct Keyboard {
    /// What has been read and makes no whole key yet.
    bytes: Vec<u8>,
    paste: Option<Vec<u8>>,
    last_read: Option<Instant>,
    last_unmarked_paste: Option<Instant>,
}

impl Keyboard {
    /// The next keys, or `None` once the terminal is gone. This is cancel-safe.
    pub(crate) async fn next(&mut self) -> Option<Vec<Key>> {
        loop {
            let wait = match (&self.paste, &self.bytes[..]) {
                (None, []) => None,
                (None, [ESC]) => Some(ESC_WAIT),
                (None, _) => Some(ESC_WAIT * 10),
                (Some(_), _) => Some(PASTE_WAIT),
            };
            let reading = read_some(&mut self.bytes);
            let read = match self.last_read.zip(wait) {
                Some((last, wait)) => timeout_at(last + wait, reading).await,
                None => Ok(reading.await),
            };
            let keys = match read {
                Ok(Ok(0) | Err(_)) => return None,
                Ok(Ok(_)) => self.decode(Instant::now()),
                Err(_) => self.flush_incomplete(),
            };
            if !keys.is_empty() {
                return Some(keys);
            }
        }
    }

    fn flush_incomplete(&mut self) -> Vec<Key> {
        let rest = std::mem::take(&mut self.bytes);
        match self.paste.take() {
            Some(paste) => vec![paste_key(&[paste, rest].concat())],
            None if rest == [ESC] => vec![Key::Esc],
            None => Vec::new(),
        }
    }

    fn decode(&mut self, now: Instant) -> Vec<Key> {
        self.last_read = Some(now);
        let (mut keys, mut at) = (Vec::new(), 0);
        loop {
            let rest = &self.bytes[at..];
            if let Some(paste) = &mut self.paste {
                let end = rest.windows(PASTE_END.len()).position(|window| window == PASTE_END);
                let text = &rest[..end.unwrap_or(rest.len().saturating_sub(PASTE_END.len()))];
                if paste.len() <= MAX_INPUT_BYTES {
                    paste.extend_from_slice(text);
                }
                at += text.len();
                if end.is_none() {
                    break;
                }
                at += PASTE_END.len();
                keys.extend(self.paste.take().as_deref().map(paste_key));
                continue;
            }
            let Some((token, length)) = next_token(rest) else { break };
            at += length;
            match token {
                Token::Key(key) => keys.push(key),
                Token::PasteStart => self.paste = Some(Vec::new()),
                Token::Unknown => {}
            }
        }
        self.bytes.drain(..at);
        self.join_unmarked_paste(keys, now)
    }

    /// Turns keys into one paste, for terminals that do not mark pastes. The sign of one is Enter
    /// followed by more text in the same read, which nobody can type.
    fn join_unmarked_paste(&mut self, keys: Vec<Key>, now: Instant) -> Vec<Key> {
        let after_enter = keys.iter().skip_while(|key| **key != Key::Enter);
        let is_paste = after_enter.into_iter().any(|key| matches!(key, Key::Char(_)))
            || self.last_unmarked_paste.is_some_and(|last| now < last + UNMARKED_PASTE_GAP);
        let as_text = |key: &Key| match key {
            Key::Char(one) => Some(*one),
            Key::Enter => Some('\r'),
            Key::NewLine => Some('\n'),
            Key::Tab => Some('\t'),
            _ => None,
        };
        match keys.iter().map(as_text).collect::<Option<String>>() {
            Some(text) if is_paste && !text.is_empty() => {
                self.last_unmarked_paste = Some(now);
                vec![paste_key(text.as_bytes())]
            }
            _ => keys,
        }
    }
}

fn paste_key(bytes: &[u8]) -> Key {
    if bytes.len() > MAX_INPUT_BYTES {
        return Key::OversizePaste;
    }
    Key::Paste(String::from_utf8_lossy(bytes).replace("\r\n", "\n").replace('\r', "\n"))
}

enum Token {
    Key(Key),
    PasteStart,
    Unknown,
}

/// The first token and its length, or `None` if more bytes are needed to tell.
fn next_token(bytes: &[u8]) -> Option<(Token, usize)> {
    let (key, length) = match bytes {
        [] | [ESC] => return None,
        [ESC, b'[' | b'O', body @ ..] => {
            let Some(end) = body.iter().position(|byte| !(0x20..0x40).contains(byte)) else {
                return (body.len() > MAX_SEQUENCE_BYTES).then_some((Token::Unknown, bytes.len()));
            };
            return Some((escape_sequence(&body[..end], body[end]), end + 3));
        }
        // Some terminals send Alt with an arrow as Esc and then the arrow. It must not stop a turn.
        [ESC, ESC, b'[' | b'O', ..] => match next_token(&bytes[1..])? {
            (Token::Key(Key::Left), length) => (Key::WordLeft, 1 + length),
            (Token::Key(Key::Right), length) => (Key::WordRight, 1 + length),
            (Token::PasteStart, _) => (Key::Esc, 1),
            (other, length) => return Some((other, 1 + length)),
        },
        [ESC, b'\r' | b'\n', ..] => (Key::NewLine, 2),
        [ESC, b'b', ..] => (Key::WordLeft, 2),
        [ESC, b'f', ..] => (Key::WordRight, 2),
        [ESC, b'd', ..] => (Key::DeleteWordRight, 2),
        [ESC, 0x7f | 0x08, ..] => (Key::DeleteWordLeft, 2),
        [ESC, b' '..=b'~', ..] => return Some((Token::Unknown, 2)),
        [ESC, ..] => (Key::Esc, 1),
        [b'\r', ..] => (Key::Enter, 1),
        [b'\n', ..] => (Key::NewLine, 1),
        [b'\t', ..] => (Key::Tab, 1),
        [0x7f | 0x08, ..] => (Key::Backspace, 1),
        [code @ 1..=26, ..] => (control(char::from(b'a' + code - 1)), 1),
        [0x1f, ..] => (Key::Ctrl('_'), 1),
        [0..0x20, ..] => return Some((Token::Unknown, 1)),
        _ => return character(&bytes[..bytes.len().min(4)]),
    };
    Some((Token::Key(key), length))
}

fn character(head: &[u8]) -> Option<(Token, usize)> {
    match head.utf8_chunks().next()?.valid().chars().next() {
        Some(one) => Some((Token::Key(Key::Char(one)), one.len_utf8())),
        None => Some((Token::Unknown, str::from_utf8(head).err()?.error_len()?)),
    }
}

/// Ctrl with a letter. The Emacs movement keys work as they do in shells.
fn control(letter: char) -> Key {
    match letter {
        'a' => Key::Home,
        'e' => Key::End,
        'b' => Key::Left,
        'f' => Key::Right,
        'p' => Key::Up,
        'n' => Key::Down,
        _ => Key::Ctrl(letter),
    }
}

fn escape_sequence(parameters: &[u8], last: u8) -> Token {
    if let Some(bytes) = super::modified_keys::classic_form(parameters, last) {
        return match &bytes[..] {
            [ESC] => Token::Key(Key::Esc),
            bytes => next_token(bytes).map_or(Token::Unknown, |(token, _)| token),
        };
    }
    let is_modified = parameters.contains(&b';');
    Token::Key(match (parameters, last) {
        (_, b'A') => Key::Up,
        (_, b'B') => Key::Down,
        (_, b'C') if is_modified => Key::WordRight,
        (_, b'D') if is_modified => Key::WordLeft,
        (_, b'C') => Key::Right,
        (_, b'D') => Key::Left,
        (_, b'H') | (b"1" | b"7", b'~') => Key::Home,
        (_, b'F') | (b"4" | b"8", b'~') => Key::End,
        (_, b'Z') => Key::ShiftTab,
        (b"3", b'~') => Key::Delete,
        (b"3;3" | b"3;5", b'~') => Key::DeleteWordRight,
        (b"", b'M') => Key::Enter,
        (b"200", b'~') => return Token::PasteStart,
        _ => return Token::Unknown,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(reads: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<Key> {
        let (mut keyboard, mut now) = (Keyboard::default(), Instant::now());
        let decode = |read: &[u8]| {
            now += Duration::from_secs(1);
            keyboard.bytes.extend(read);
            keyboard.decode(now)
        };
        let reads: Vec<Vec<u8>> = reads.into_iter().map(|read| read.as_ref().into()).collect();
        reads.iter().map(Vec::as_slice).flat_map(decode).collect()
    }

    #[test]
    fn it_does_not_matter_where_reads_end() {
        let bytes = "中\x1b[1;5D\x1b[200~a\r\n\x03b\x1b[201~\x1b[99z\x1bOA\x03\r".as_bytes();
        let paste = Key::Paste("a\n\x03b".into());
        let expected = [Key::Char('中'), Key::WordLeft, paste, Key::Up, Key::Ctrl('c'), Key::Enter];
        for size in 1..=bytes.len() {
            assert_eq!(keys(bytes.chunks(size)), expected, "in reads of {size}");
        }
    }

    #[test]
    fn lines_that_arrive_together_are_a_paste() {
        assert_eq!(keys(["a\rb\r"]), [Key::Paste("a\nb\n".into())]);
        assert_eq!(keys(["a\r"]), [Key::Char('a'), Key::Enter]);
    }

    #[test]
    fn alt_with_an_arrow_is_not_esc() {
        assert_eq!(
            keys(["\x1b\x1b[D\x1b\x1bOC\x1b\x1b[A"]),
            [Key::WordLeft, Key::WordRight, Key::Up]
        );
    }

    #[test]
    fn keys_mean_the_same_once_the_terminal_reports_modifiers() {
        let cases = [
            ("\x1b[13;2u", "\n"),
            ("\x1b[27;2;13~", "\n"),
            ("\x1b[13;129u", "\r"),
            ("\x1b[57414u", "\r"),
            ("\x1b[99;5u", "\x03"),
            ("\x1b[27;5;99~", "\x03"),
            ("\x1b[1089::99;5u", "\x03"),
            ("\x1b[45:95;6u", "\x1f"),
            ("\x1b[98;3u", "\x1bb"),
            ("\x1b[127;3u", "\x1b\x7f"),
            ("\x1b[9;2u", "\x1b[Z"),
            ("\x1b[27;2;65~", "A"),
            ("\x1b[1;129D", "\x1b[D"),
            ("\x1b[3;129~", "\x1b[3~"),
        ];
        for (reported, classic) in cases {
            assert_eq!(
                (keys([reported]), keys([classic]).len()),
                (keys([classic]), 1),
                "{reported:?}"
            );
        }
        assert_eq!(keys(["\x1b[27u\x1b[99;9u"]), [Key::Esc]);
    }

    #[test]
    fn invalid_bytes_are_skipped() {
        assert_eq!(keys([b"\xff\xe4a"]), [Key::Char('a')]);
    }

    #[test]
    fn an_oversize_paste_is_refused_and_typing_goes_on() {
        let flood = "x".repeat(MAX_INPUT_BYTES + 1);
        assert_eq!(keys(["\x1b[200~", &flood, "\x1b[201~a"]), [Key::OversizePaste, Key::Char('a')]);
    }
}
