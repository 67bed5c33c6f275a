//! One segment of a text, with line numbers and a pointer to the next.

use std::fmt::Write;
use std::io::{self, BufRead, ErrorKind, Read};

use agent_tools::MAX_OUTPUT_BYTES;

/// The most that a tool shows at once. The rest of the output cap is room for its notes.
pub(crate) const PAGE_BYTES: usize = MAX_OUTPUT_BYTES - 2000;
const DEFAULT_LINES: usize = 2000;
/// A longer line is cut, unless it is read by itself.
const MAX_LINE_BYTES: usize = 16_000;
/// The page ends at a line longer than this, since skipping to its end could take too long.
const MAX_SKIPPED_LINE_BYTES: u64 = 32 * 1024 * 1024;

/// The lines that were asked for.
#[derive(Clone, Copy)]
pub(super) struct Segment {
    first: usize,
    count: usize,
}

impl Segment {
    /// Models send 0 for an argument that they mean to leave out.
    pub(super) fn new(offset: Option<usize>, limit: Option<usize>) -> Self {
        let count = limit.filter(|&limit| limit > 0).unwrap_or(DEFAULT_LINES);
        Self { first: offset.unwrap_or(1).max(1), count }
    }
}

/// A segment of `text`, which is UTF-8. If the `whole` of it is at hand, its lines are counted.
pub(super) fn page(
    mut text: impl BufRead,
    segment: Segment,
    whole: Option<&str>,
) -> io::Result<String> {
    if text.fill_buf()?.is_empty() {
        return Ok("[The file is empty.]".into());
    }
    skip_to(&mut text, segment.first)?;

    let line_limit = if segment.count == 1 { PAGE_BYTES } else { MAX_LINE_BYTES };
    let mut page = String::with_capacity(whole.map_or(0, |all| all.len().min(PAGE_BYTES) * 9 / 8));
    let mut line = Vec::new();
    let mut number = segment.first;
    while number - segment.first < segment.count {
        line.clear();
        if text.by_ref().take(line_limit as u64 + 1).read_until(b'\n', &mut line)? == 0 {
            return Ok(page);
        }
        if !page.is_empty() && page.len() + line.len() > PAGE_BYTES {
            return Ok(page + &continuation_note(segment.first, number, whole));
        }
        let is_cut = line.pop_if(|last| *last == b'\n').is_none() && line.len() > line_limit;
        // Only a cut can make the line invalid, and then only its last character.
        let start = || line.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let valid = str::from_utf8(&line).unwrap_or_else(|_| start());
        // `writeln!` would take longer than all the rest of this loop.
        page.extend([itoa::Buffer::new().format(number), "\t", valid, "\n"]);
        number += 1;
        if is_cut && !skip_rest_of_line(&mut text, &mut page)? {
            return Ok(page);
        }
    }
    if !text.fill_buf()?.is_empty() {
        page += &continuation_note(segment.first, number, whole);
    }
    Ok(page)
}

fn skip_to(text: &mut impl BufRead, first: usize) -> io::Result<()> {
    for skipped in 1..first {
        text.skip_until(b'\n')?;
        if text.fill_buf()?.is_empty() {
            let why = format!("offset {first} is past the end; the last line is {skipped}");
            return Err(io::Error::new(ErrorKind::InvalidInput, why));
        }
    }
    Ok(())
}

/// Notes on the page what is left out, and says whether the end of the line was reached.
fn skip_rest_of_line(text: &mut impl BufRead, page: &mut String) -> io::Result<bool> {
    let skipped = text.take(MAX_SKIPPED_LINE_BYTES).skip_until(b'\n')? as u64;
    let has_ended = skipped < MAX_SKIPPED_LINE_BYTES;
    let about = if has_ended { "about" } else { "over" };
    _ = writeln!(page, "[Line cut: {about} {skipped} more bytes. Use grep to look inside it.]");
    Ok(has_ended)
}

fn continuation_note(first: usize, next: usize, whole: Option<&str>) -> String {
    let of_all = whole.map(|all| format!(" of {}", all.lines().count())).unwrap_or_default();
    format!("[Lines {first}-{}{of_all}. Continue with offset={next}.]", next - 1)
}
