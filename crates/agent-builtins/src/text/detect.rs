//! Telling the encoding of bytes, and whether they are text at all.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};

use super::encoding::{Encoding, Endian};

/// How much of the start is looked at for signs of UTF-16 or of binary data.
const HEAD_BYTES: usize = 8 * 1024;
/// How much is looked at to guess a legacy encoding, from the first line that is not ASCII.
const GUESS_BYTES: usize = 64 * 1024;
/// With no more characters than this, statistics cannot tell the East Asian encodings apart.
const FEW_CHARACTERS: usize = 8;

/// UTF-32LE comes before UTF-16LE, whose mark it starts with.
const MARKS: [(&[u8], Encoding); 5] = [
    (b"\xef\xbb\xbf", Encoding::Utf8),
    (b"\xff\xfe\0\0", Encoding::Utf32(Endian::Little)),
    (b"\0\0\xfe\xff", Encoding::Utf32(Endian::Big)),
    (b"\xff\xfe", Encoding::Utf16(Endian::Little)),
    (b"\xfe\xff", Encoding::Utf16(Endian::Big)),
];

/// How a file's bytes stand for text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Format {
    pub(crate) encoding: Encoding,
    /// The length of its byte-order mark, or 0.
    pub(crate) mark_len: usize,
    /// Whether the bytes are better not shown as text.
    pub(crate) is_binary: bool,
}

impl Format {
    /// The format of a whole file.
    pub(crate) fn detect(bytes: &[u8]) -> Self {
        Self::detect_in(bytes, true)
    }

    /// The format of a file of which `bytes` are only the start.
    pub(crate) fn detect_from_start(bytes: &[u8]) -> Self {
        Self::detect_in(bytes, false)
    }

    fn detect_in(bytes: &[u8], is_whole: bool) -> Self {
        if let Some((mark, encoding)) = MARKS.iter().find(|(mark, _)| bytes.starts_with(mark)) {
            let head = encoding.decode(head_of(&bytes[mark.len()..]));
            let is_binary = looks_binary(head.as_bytes());
            return Self { encoding: *encoding, mark_len: mark.len(), is_binary };
        }
        if let Some(encoding) = unmarked_utf16(head_of(bytes)) {
            return Self { encoding, mark_len: 0, is_binary: false };
        }
        let is_binary = looks_binary(head_of(bytes));
        let encoding = if is_binary { Encoding::Utf8 } else { utf8_or_legacy(bytes, is_whole) };
        Self { encoding, mark_len: 0, is_binary }
    }
}

impl Encoding {
    /// The encoding of text that is neither UTF-16 nor UTF-32, and goes on after `bytes`.
    pub(crate) fn of_unmarked_start(bytes: &[u8]) -> Self {
        utf8_or_legacy(bytes, false)
    }
}

fn head_of(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.len().min(HEAD_BYTES)]
}

/// A control character that text has no use for. Bell to carriage return, and escape, are used.
fn is_odd_control(byte: u8) -> bool {
    byte < b' ' && !matches!(byte, 0x07..=0x0d | 0x1b)
}

/// One NUL in a page of text does not make it binary.
fn looks_binary(head: &[u8]) -> bool {
    memchr::memchr(0, head).is_some()
        && head.iter().filter(|byte| is_odd_control(**byte)).count() * 100 > head.len()
}

/// Detects UTF-16 by the zero byte in each ASCII character. Most text has some, if only line
/// endings.
fn unmarked_utf16(head: &[u8]) -> Option<Encoding> {
    memchr::memchr(0, head)?;
    let is_utf8_with_nuls =
        str::from_utf8(head).is_ok() && head.iter().all(|&byte| byte == 0 || !is_odd_control(byte));
    let least_ascii = if is_utf8_with_nuls { head.len() / 4 + 1 } else { 1 };

    let ascii_count = |encoding: Encoding| {
        let text = encoding.decode(head);
        // The head may end inside a character.
        let text = text.strip_suffix(char::REPLACEMENT_CHARACTER).unwrap_or(&text);
        let is_odd = |one: char| u8::try_from(one).is_ok_and(is_odd_control) || one >= '\u{fffd}';
        let is_text = !text.chars().any(|one| one.len_utf16() == 1 && is_odd(one));
        is_text.then(|| text.bytes().filter(u8::is_ascii).count())
    };
    [Encoding::Utf16(Endian::Big), Encoding::Utf16(Endian::Little)]
        .into_iter()
        .filter_map(|encoding| Some((encoding, ascii_count(encoding)?)))
        .filter(|(_, ascii)| *ascii >= least_ascii)
        .max_by_key(|(_, ascii)| *ascii)
        .map(|(encoding, _)| encoding)
}

fn utf8_or_legacy(bytes: &[u8], is_whole: bool) -> Encoding {
    // Ending inside a character is invalid only if `bytes` is the whole file.
    if !str::from_utf8(bytes).is_err_and(|error| is_whole || error.error_len().is_some()) {
        return Encoding::Utf8;
    }
    let ascii = encoding_rs::Encoding::ascii_valid_up_to(bytes);
    let rest = &bytes[ascii.saturating_sub(HEAD_BYTES)..];
    let sample = &rest[..rest.len().min(GUESS_BYTES)];
    let runs = || sample.split(u8::is_ascii).filter(|run| !run.is_empty());

    // Double-byte text is often valid UTF-8 in places, by chance.
    let is_double_byte = runs().all(|run| {
        run.len().is_multiple_of(2) && run.iter().all(|byte| (0xa1..=0xfe).contains(byte))
    });
    if !is_double_byte && is_mostly_utf8(bytes) {
        return Encoding::Utf8;
    }
    let is_short_chinese = is_double_byte
        && runs().any(|run| run.len() > 2)
        && runs().map(<[u8]>::len).sum::<usize>() <= FEW_CHARACTERS * 2
        && runs().flat_map(|run| run.iter().step_by(2)).all(|lead| leads_common_chinese(*lead));
    if is_short_chinese {
        return Encoding::Legacy(encoding_rs::GBK);
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(sample, is_whole && sample.len() == rest.len());
    Encoding::Legacy(detector.guess(None, Utf8Detection::Deny))
}

/// Whether the valid UTF-8 beyond ASCII outweighs the stray bytes.
fn is_mostly_utf8(bytes: &[u8]) -> bool {
    let (mut valid, mut stray) = (0, 0);
    for chunk in bytes.utf8_chunks() {
        valid += chunk.valid().bytes().filter(|byte| !byte.is_ascii()).count();
        stray += chunk.invalid().len();
    }
    valid >= stray
}

/// In GBK these bytes start punctuation and the 3,755 commonest characters.
fn leads_common_chinese(byte: u8) -> bool {
    matches!(byte, 0xa1..=0xa3 | 0xb0..=0xd7)
}
