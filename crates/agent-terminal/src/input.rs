//! Standard input as text, in any common encoding: all of it, or line by line.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use agent_builtins::decode_text;

use crate::os::read_some;

/// The most that one prompt may hold: all of a pipe, one line, or one paste.
pub(crate) const MAX_INPUT_BYTES: usize = 16 * 1024 * 1024;

/// Why stdin gave no prompt.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StdinError {
    /// There is more than one prompt may hold.
    #[error(
        "the input is over the limit of {} MB for one prompt; save it to a file and name the file instead",
        MAX_INPUT_BYTES >> 20
    )]
    TooLarge,
    /// Reading failed.
    #[error("cannot read stdin: {0}")]
    Unreadable(#[from] io::Error),
}

/// All of stdin, decoded as [`decode_text`] does. It stops reading as soon as 16 MB are passed.
pub async fn read_stdin() -> Result<String, StdinError> {
    let mut bytes = Vec::new();
    while read_some(&mut bytes).await? > 0 {
        if bytes.len() > MAX_INPUT_BYTES {
            return Err(StdinError::TooLarge);
        }
    }
    Ok(decode_text(&bytes))
}

/// All of a file or a named pipe, decoded and limited as [`read_stdin`] does.
#[doc(hidden)]
pub fn read_prompt_file(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(MAX_INPUT_BYTES as u64 + 1).read_to_end(&mut bytes)? > MAX_INPUT_BYTES
    {
        return Err(io::Error::other(format!(
            "it is over the limit of {} MB for one prompt",
            MAX_INPUT_BYTES >> 20
        )));
    }
    Ok(decode_text(&bytes))
}

/// The first line of stdin, which is empty if there is none. It does not wait for the rest.
#[doc(hidden)]
pub async fn read_stdin_line() -> Result<String, StdinError> {
    Ok(StdinLines::default().next().await?.unwrap_or_default())
}

/// How an encoding begins a text and ends a line.
#[derive(Clone, Copy)]
struct Framing {
    mark: &'static [u8],
    newline: &'static [u8],
}

const BYTES: Framing = Framing { mark: b"", newline: b"\n" };
const UTF16_LE: Framing = Framing { mark: b"\xff\xfe", newline: b"\n\0" };
const UTF16_BE: Framing = Framing { mark: b"\xfe\xff", newline: b"\0\n" };
const UTF32_LE: Framing = Framing { mark: b"\xff\xfe\0\0", newline: b"\n\0\0\0" };
const UTF32_BE: Framing = Framing { mark: b"\0\0\xfe\xff", newline: b"\0\0\0\n" };

impl Framing {
    /// `head` reaches at least to the first line feed byte, unless the input has none.
    fn of(head: &[u8]) -> Self {
        let marked = [UTF32_LE, UTF32_BE, UTF16_LE, UTF16_BE];
        if let Some(framing) = marked.into_iter().find(|it| head.starts_with(it.mark)) {
            return framing;
        }
        let first_break = head.chunks(2).find(|unit| unit.contains(&b'\n'));
        let has_wide_break = |framing: &Self| first_break == Some(framing.newline);
        [UTF16_LE, UTF16_BE].into_iter().find(has_wide_break).unwrap_or(BYTES)
    }

    fn decode(self, line: &[u8]) -> String {
        let line = line.strip_prefix(self.mark).unwrap_or(line);
        decode_text(&[self.mark, line].concat()).trim_end_matches(['\r', '\n']).into()
    }
}

/// The lines of stdin.
#[derive(Default)]
pub(crate) struct StdinLines {
    bytes: Vec<u8>,
    /// Where the next line starts, and how far it is known to have no end.
    start: usize,
    searched: usize,
    framing: Option<Framing>,
}

impl StdinLines {
    /// The next line, or `None` at the end. This is cancel-safe.
    pub(crate) async fn next(&mut self) -> Result<Option<String>, StdinError> {
        loop {
            if let Some(line) = self.whole_line() {
                return Ok(Some(line));
            }
            self.bytes.drain(..self.start);
            self.searched -= std::mem::take(&mut self.start);
            if self.bytes.len() > MAX_INPUT_BYTES {
                return Err(StdinError::TooLarge);
            }
            if read_some(&mut self.bytes).await? == 0 {
                let Self { bytes, framing, .. } = std::mem::take(self);
                return Ok((!bytes.is_empty()).then(|| framing.unwrap_or(BYTES).decode(&bytes)));
            }
        }
    }

    fn whole_line(&mut self) -> Option<String> {
        if self.framing.is_none() {
            let has_break = self.bytes[self.searched..].contains(&b'\n');
            self.searched = if has_break { 0 } else { self.bytes.len() };
            self.framing = has_break.then(|| Framing::of(&self.bytes));
        }
        let framing = self.framing?;
        for unit in self.bytes[self.searched..].chunks_exact(framing.newline.len()) {
            self.searched += unit.len();
            if unit == framing.newline {
                let start = std::mem::replace(&mut self.start, self.searched);
                return Some(framing.decode(&self.bytes[start..self.searched]));
            }
        }
        None
    }
}
