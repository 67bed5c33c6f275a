//! Decoding a file of any size in constant memory.

use std::io::{self, BufRead, Read};

use super::encoding::Encoding;
use super::{Format, has_cr_endings};

const BLOCK_BYTES: usize = 256 * 1024;

/// Appends up to `limit` bytes of `source` to `bytes`, and says whether that was all of it.
pub(crate) fn read_up_to(source: impl Read, limit: usize, bytes: &mut Vec<u8>) -> io::Result<bool> {
    Ok(source.take(limit as u64).read_to_end(bytes)? < limit)
}

/// Gives the text of a file as UTF-8 with `\n` line endings.
pub(crate) struct TextReader<R> {
    source: R,
    encoding: Encoding,
    /// While there has been nothing but ASCII, the encoding is still open.
    is_undecided: bool,
    has_cr_endings: bool,
    undecoded: Vec<u8>,
    /// A CR at the end of a block may be the first half of a CRLF.
    holds_cr: bool,
    text: String,
    consumed: usize,
    has_ended: bool,
}

impl<R: Read> TextReader<R> {
    /// Reads `head`, in which `format` was detected, and then the rest from `source`.
    pub(crate) fn new(format: Format, head: &[u8], source: R) -> Self {
        let body = &head[format.mark_len..];
        Self {
            source,
            encoding: format.encoding,
            is_undecided: format.encoding == Encoding::Utf8 && head.is_ascii(),
            has_cr_endings: has_cr_endings(&format.encoding.decode(body)),
            undecoded: body.to_vec(),
            holds_cr: false,
            text: String::new(),
            consumed: 0,
            has_ended: false,
        }
    }

    fn decode_next_block(&mut self) -> io::Result<()> {
        self.has_ended = read_up_to(&mut self.source, BLOCK_BYTES, &mut self.undecoded)?;
        if self.is_undecided && !self.undecoded.is_ascii() {
            self.encoding = Encoding::of_unmarked_start(&self.undecoded);
            self.is_undecided = false;
        }
        let whole = match self.has_ended {
            true => self.undecoded.len(),
            false => self.encoding.whole_characters_len(&self.undecoded),
        };
        let mut text = String::from(if self.holds_cr { "\r" } else { "" });
        text += &self.encoding.decode(&self.undecoded[..whole]);
        self.undecoded.drain(..whole);
        self.holds_cr = !self.has_ended && text.ends_with('\r');
        text.truncate(text.len() - usize::from(self.holds_cr));

        if text.contains('\r') {
            text = text.replace("\r\n", "\n");
        }
        self.text = if self.has_cr_endings { text.replace('\r', "\n") } else { text };
        self.consumed = 0;
        Ok(())
    }
}

impl<R: Read> BufRead for TextReader<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.consumed == self.text.len() && !self.has_ended {
            self.decode_next_block()?;
        }
        Ok(&self.text.as_bytes()[self.consumed..])
    }

    fn consume(&mut self, amount: usize) {
        self.consumed += amount;
    }
}

impl<R: Read> Read for TextReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let amount = self.fill_buf()?.read(buffer)?;
        self.consume(amount);
        Ok(amount)
    }
}
