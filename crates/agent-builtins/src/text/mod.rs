//! Text as people really save it: any common encoding, with or without a byte-order mark, and with
//! any line endings.

mod detect;
mod document;
mod encoding;
mod reader;

use std::borrow::Cow;
use std::io::{self, Read};
use std::path::Path;

pub(crate) use detect::Format;
pub(crate) use document::Document;
pub(crate) use reader::{TextReader, read_up_to};

use crate::regular_file;

/// The text in `bytes`, with `\n` line endings and no byte-order mark. It never fails.
///
/// UTF-8, UTF-16 and UTF-32 are told by their mark, and the first two without one as well. Other
/// bytes are in a legacy encoding such as GBK or Windows-1252, which is guessed. A byte that makes
/// no sense in its encoding becomes U+FFFD.
///
/// ```
/// assert_eq!(agent_builtins::decode_text(b"\xff\xfeh\0i\0\r\0\n\0"), "hi\n");
/// ```
pub fn decode_text(bytes: &[u8]) -> String {
    Format::detect(bytes).text_of(bytes).into_owned()
}

/// What [`read_text`] found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileText {
    /// The text, as [`decode_text`] gives it.
    pub text: String,
    /// Whether the file goes on past the limit.
    pub is_cut: bool,
}

/// Reads at most `max_bytes` bytes of a file and decodes them as [`decode_text`] does. A character
/// that the limit splits is left out.
///
/// # Errors
///
/// If the file cannot be read, or is not a regular file: it never waits on a pipe or a device.
pub fn read_text(path: impl AsRef<Path>, max_bytes: usize) -> io::Result<FileText> {
    let (file, _) = regular_file::open(path.as_ref())?;
    let mut bytes = Vec::new();
    file.take((max_bytes as u64).saturating_add(1)).read_to_end(&mut bytes)?;
    if bytes.len() <= max_bytes {
        return Ok(FileText { text: decode_text(&bytes), is_cut: false });
    }
    bytes.truncate(max_bytes);
    let format = Format::detect_from_start(&bytes);
    let text = format.text_of(&bytes).trim_end_matches([char::REPLACEMENT_CHARACTER, '\r']).into();
    Ok(FileText { text, is_cut: true })
}

impl Format {
    /// The text of a file that starts with `bytes`.
    pub(crate) fn text_of(self, bytes: &[u8]) -> Cow<'_, str> {
        with_line_feeds(self.original_of(bytes))
    }

    /// The same, but with the file's own line endings.
    pub(crate) fn original_of(self, bytes: &[u8]) -> Cow<'_, str> {
        self.encoding.decode(&bytes[self.mark_len..])
    }
}

/// Whether lines end in a bare CR, as on the classic Mac OS. In a text that has any LF, a bare CR
/// is an ordinary character.
pub(crate) fn has_cr_endings(text: &str) -> bool {
    !text.contains('\n') && text.contains('\r')
}

/// `text` with every line ending turned into `\n`.
pub(crate) fn with_line_feeds(text: Cow<'_, str>) -> Cow<'_, str> {
    match memchr::memchr(b'\r', text.as_bytes()) {
        None => text,
        Some(_) if has_cr_endings(&text) => text.replace('\r', "\n").into(),
        Some(_) => text.replace("\r\n", "\n").into(),
    }
}
