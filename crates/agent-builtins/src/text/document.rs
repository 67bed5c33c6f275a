//! A file's bytes together with their text: replacing some of the text changes only the bytes
//! that stand for it.
//!
//! There are three views of one file. The *bytes* decode to the *original*, which has the file's
//! own line endings, and the *text* is the original with `\n` for each of them.

use std::borrow::Cow;
use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, capture_diff_slices_deadline};

use super::encoding::Encoding;
use super::{Format, has_cr_endings, with_line_feeds};

/// After this long, lines are paired by position and not by content.
const PAIRING_TIME_LIMIT: Duration = Duration::from_secs(1);

pub(crate) struct Document<'a> {
    bytes: &'a [u8],
    format: Format,
    original: Cow<'a, str>,
    /// The text, if it differs from the original.
    normalised: Option<String>,
    /// Where the text has a `\n` that stands for CRLF, in order.
    crlfs: Vec<usize>,
    has_cr_endings: bool,
}

/// New characters for a range of the original.
struct Patch {
    range: Range<usize>,
    insert: String,
}

impl<'a> Document<'a> {
    pub(crate) fn new(bytes: &'a [u8], format: Format) -> Self {
        let original = format.original_of(bytes);
        let normalised = match with_line_feeds(Cow::Borrowed(&original)) {
            Cow::Borrowed(_) => None,
            Cow::Owned(text) => Some(text),
        };
        let crlfs = memchr::memmem::find_iter(original.as_bytes(), "\r\n").enumerate();
        let crlfs = crlfs.map(|(earlier, at)| at - earlier).collect();
        let has_cr_endings = has_cr_endings(&original);
        Self { bytes, format, original, normalised, crlfs, has_cr_endings }
    }

    /// What the model reads and names.
    pub(crate) fn text(&self) -> &str {
        self.normalised.as_deref().unwrap_or(&self.original)
    }

    /// The bytes after each of `spans` of the text, which are in order, has become `new`.
    ///
    /// A `\n` in `new` takes the ending of the line that it replaces or joins; a `\r\n` is kept as
    /// it is. The error says why the encoding cannot hold the result.
    pub(crate) fn replace(&self, spans: &[Range<usize>], new: &str) -> Result<Vec<u8>, String> {
        self.replace_each(spans.iter().map(|span| (span, new)))
    }

    /// As [`Self::replace`], with a text of its own for each span.
    pub(crate) fn replace_each<'r>(
        &self,
        replacements: impl Iterator<Item = (&'r Range<usize>, &'r str)>,
    ) -> Result<Vec<u8>, String> {
        let patches: Vec<_> =
            replacements.flat_map(|(span, new)| self.patches(span, new)).collect();
        let encoding = self.format.encoding;
        let mut offsets = ByteOffsets { document: self, byte: self.format.mark_len, original: 0 };
        let mut bytes = Vec::with_capacity(self.bytes.len());
        let mut copied = 0;
        for patch in &patches {
            let insert = encoding.encode(&patch.insert).map_err(|one| {
                let (name, code) = (encoding.name(), u32::from(one));
                format!("it is in {name}, which cannot hold {one:?} (U+{code:04X})")
            })?;
            bytes.extend(&self.bytes[copied..offsets.advance_to(patch.range.start)]);
            bytes.extend(&*insert);
            copied = offsets.advance_to(patch.range.end);
        }
        bytes.extend(&self.bytes[copied..]);

        // A stray byte can join the one after it to form another character.
        if self.format.original_of(&bytes) != self.patched(&patches) {
            return Err(format!("a byte next to the change is not valid {}", encoding.name()));
        }
        Ok(bytes)
    }

    fn patched(&self, patches: &[Patch]) -> String {
        let mut patched = String::with_capacity(self.original.len());
        let mut copied = 0;
        for patch in patches {
            patched += &self.original[copied..patch.range.start];
            patched += &patch.insert;
            copied = patch.range.end;
        }
        patched + &self.original[copied..]
    }

    /// Goes line by line, so that what `new` merely repeats keeps its bytes and its line endings.
    fn patches(&self, span: &Range<usize>, new: &str) -> Vec<Patch> {
        let mut patches = Vec::new();
        let mut at = span.start;
        for (old_line, new_line) in pair_lines(&self.text()[span.clone()], new) {
            let (prefix, suffix) = shared_ends(old_line, new_line);
            let range = at + prefix..at + old_line.len() - suffix;
            let mut insert = new_line[prefix..new_line.len() - suffix].to_owned();
            if insert.ends_with('\n') && !new_line.ends_with("\r\n") {
                insert.pop();
                insert += self.ending_at(at.min(span.end.saturating_sub(1)).max(span.start));
            }
            if !range.is_empty() || !insert.is_empty() {
                let range = self.in_original(range.start)..self.in_original(range.end);
                patches.push(Patch { range, insert });
            }
            at += old_line.len();
        }
        patches
    }

    fn in_original(&self, in_text: usize) -> usize {
        in_text + self.crlfs.partition_point(|&crlf| crlf < in_text)
    }

    /// The ending of the line around this offset of the text or, if it has none, of the line before.
    fn ending_at(&self, offset: usize) -> &'static str {
        if self.crlfs.is_empty() {
            return if self.has_cr_endings { "\r" } else { "\n" };
        }
        let (before, after) = self.text().as_bytes().split_at(offset);
        let next = memchr::memchr(b'\n', after).map(|distance| offset + distance);
        match next.or_else(|| memchr::memrchr(b'\n', before)) {
            Some(end) if self.crlfs.binary_search(&end).is_ok() => "\r\n",
            _ => "\n",
        }
    }
}

/// Turns rising offsets in the original into offsets in the bytes.
struct ByteOffsets<'a> {
    document: &'a Document<'a>,
    byte: usize,
    original: usize,
}

impl ByteOffsets<'_> {
    fn advance_to(&mut self, target: usize) -> usize {
        let Document { bytes, format, original, .. } = self.document;
        if format.encoding == Encoding::Utf8 && matches!(original, Cow::Borrowed(_)) {
            return format.mark_len + target;
        }
        let mut character = String::new();
        while self.original < target && self.byte < bytes.len() {
            character.clear();
            self.byte += format.encoding.decode_first(&bytes[self.byte..], &mut character);
            self.original += character.len();
        }
        self.byte
    }
}

/// Each line of `old` with the line of `new` that takes its place. Either may be empty.
fn pair_lines<'a>(old: &'a str, new: &'a str) -> Vec<(&'a str, &'a str)> {
    let bodies = |text: &'a str| text.lines().collect::<Vec<_>>();
    let deadline = Some(Instant::now() + PAIRING_TIME_LIMIT);
    let mut pairs = Vec::new();
    let (mut old_lines, mut new_lines) = (old.split_inclusive('\n'), new.split_inclusive('\n'));
    for step in capture_diff_slices_deadline(Algorithm::Myers, &bodies(old), &bodies(new), deadline)
    {
        let mut olds = old_lines.by_ref().take(step.old_range().len());
        let mut news = new_lines.by_ref().take(step.new_range().len());
        for _ in 0..step.old_range().len().max(step.new_range().len()) {
            pairs.push((olds.next().unwrap_or_default(), news.next().unwrap_or_default()));
        }
    }
    pairs
}

/// How many bytes two lines share at the start and, beyond those, at the end. An explicit CRLF in
/// `new` is shared with nothing, since it replaces whatever ending `old` has.
fn shared_ends(old: &str, new: &str) -> (usize, usize) {
    fn shared(old: impl Iterator<Item = char>, new: impl Iterator<Item = char>) -> usize {
        old.zip(new).take_while(|(old, new)| old == new).map(|(old, _)| old.len_utf8()).sum()
    }
    if let Some(body) = new.strip_suffix("\r\n") {
        return (shared(old.chars(), body.chars()), 0);
    }
    let prefix = shared(old.chars(), new.chars());
    (prefix, shared(old[prefix..].chars().rev(), new[prefix..].chars().rev()))
}
