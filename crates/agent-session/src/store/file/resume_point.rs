//! Finds the last resume point in a session file, without parsing any line.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use memchr::memmem;

use crate::store::Extent;

const BLOCK_BYTES: usize = 256 * 1024;
/// How a resume point's line goes on after its position, which takes under `MAX_POSITION_BYTES`.
const RESUME_POINT: &[u8] = br#","kind":"resume_point","#;
const MAX_POSITION_BYTES: usize = 128;

/// Where `extent` begins, unless that is at the first record.
pub(super) fn start_of(extent: Extent, file: &File) -> io::Result<Option<ResumePoint>> {
    if extent == Extent::Recent { last_resume_point(file) } else { Ok(None) }
}

/// The `seq` that a line begins with.
pub(super) fn seq_of(line: &[u8]) -> Option<u64> {
    let digits = line.strip_prefix(br#"{"seq":"#)?.split(|&byte| byte == b',').next()?;
    // No file has that many lines, and counting on from it could overflow.
    str::from_utf8(digits).ok()?.parse().ok().filter(|&seq| seq < u64::MAX / 2)
}

pub(super) struct ResumePoint {
    pub(super) offset: u64,
    pub(super) seq: u64,
}

/// Searches from the end of the file, in blocks that overlap by the start of a line.
fn last_resume_point(file: &File) -> io::Result<Option<ResumePoint>> {
    let (mut end, finder) = (file.metadata()?.len(), memmem::Finder::new(RESUME_POINT));
    let mut buffer = vec![0; BLOCK_BYTES.min(end as usize)];
    loop {
        let start = end.saturating_sub(BLOCK_BYTES as u64);
        let block = &mut buffer[..(end - start) as usize];
        file.read_exact_at(block, start)?;
        let as_point = |found: usize| {
            let from = found.saturating_sub(MAX_POSITION_BYTES);
            let line = from + memchr::memrchr(b'\n', &block[from..found])? + 1;
            // The same words can stand deeper in a record, such as in a call's arguments.
            let seq = seq_of(&block[line..]).filter(|_| !block[line + 1..found].contains(&b'{'))?;
            Some(ResumePoint { offset: start + line as u64, seq })
        };
        match finder.find_iter(block).filter_map(as_point).last() {
            None if start > 0 => end = start + (MAX_POSITION_BYTES + RESUME_POINT.len()) as u64,
            point => return Ok(point),
        }
    }
}
