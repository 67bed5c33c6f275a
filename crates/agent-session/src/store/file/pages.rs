//! Reads a session file a page at a time. It takes only an unbroken run of good lines, and leaves
//! any damage to the reader of whole files.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use memchr::memmem;

use super::disk::{MAX_RECORD_BYTES, SessionPaths, failed};
use super::read;
use super::resume_point::{self, seq_of};
use crate::store::{Extent, Header, Log, Record, StoreError};

const PAGE_BYTES: usize = 256 * 1024;
/// A short line that has this may stand for a large record.
const BLOB: &[u8] = br#"{"blob":"#;

pub(super) struct Pages {
    paths: SessionPaths,
    header: Header,
    lines: Lines,
    is_done: bool,
}

impl Pages {
    pub(super) fn open(paths: SessionPaths, extent: Extent) -> Result<Self, StoreError> {
        let (header, lines) = Lines::open(&paths, extent)?;
        Ok(Self { paths, header, lines, is_done: false })
    }

    /// The last page may be empty.
    pub(super) fn next(&mut self) -> Result<Option<Log>, StoreError> {
        if self.is_done {
            return Ok(None);
        }
        let (first, mut records, mut bytes) = (self.lines.seq, Vec::new(), 0);
        while bytes < PAGE_BYTES as u64 && !self.is_done {
            match self.lines.advance().map_err(failed("read", &self.paths.file))? {
                Step::End => self.is_done = true,
                Step::Line => {
                    let Some(record) = self.lines.record(&self.paths) else {
                        return self.salvage_from(first).map(Some);
                    };
                    let has_blob = memmem::find(&self.lines.line, BLOB).is_some();
                    bytes +=
                        if has_blob { record.json_bytes() } else { self.lines.line.len() as u64 };
                    records.push(record);
                }
                Step::Irregular => return self.salvage_from(first).map(Some),
            }
        }
        Ok(Some(Log::new(self.header.clone(), records)))
    }

    fn salvage_from(&mut self, seq: u64) -> Result<Log, StoreError> {
        self.is_done = true;
        let extent = if self.lines.first_seq > 0 { Extent::Recent } else { Extent::Whole };
        let file = self.paths.open_to_read()?;
        let mut log = read::contents(&self.paths, &file, extent)?.into_log(None);
        // A first page may begin wherever that did.
        if seq > self.lines.first_seq {
            // A writer has added a resume point meanwhile.
            if log.records.first().is_some_and(|first| first.seq > seq) {
                log = read::contents(&self.paths, &file, Extent::Whole)?.into_log(None);
            }
            log.records.retain(|record| record.seq >= seq);
        }
        Ok(log)
    }
}

/// How many records the file has, if its end needs no repair.
pub(super) fn count_if_intact(paths: &SessionPaths) -> Result<Option<u64>, StoreError> {
    let (_, mut lines) = Lines::open(paths, Extent::Recent)?;
    loop {
        match lines.advance().map_err(failed("read", &paths.file))? {
            Step::Line => {}
            Step::Irregular => return Ok(None),
            Step::End => return Ok(lines.record(paths).map(|_| lines.seq)),
        }
    }
}

struct Lines {
    reader: BufReader<File>,
    /// The latest line.
    line: Vec<u8>,
    first_seq: u64,
    /// The `seq` that the next line must have.
    seq: u64,
    has_header: bool,
}

enum Step {
    /// A whole line that begins with the right `seq`.
    Line,
    Irregular,
    End,
}

impl Lines {
    fn open(paths: &SessionPaths, extent: Extent) -> Result<(Header, Self), StoreError> {
        let mut reader = BufReader::with_capacity(64 * 1024, paths.open_to_read()?);
        let (header, has_header) = read::header(paths, &mut reader)?;
        let mut seq = 0;
        let cannot_read = failed("read", &paths.file);
        if let Some(point) =
            resume_point::start_of(extent, reader.get_ref()).map_err(&cannot_read)?
        {
            reader.seek(SeekFrom::Start(point.offset)).map_err(&cannot_read)?;
            seq = point.seq;
        }
        Ok((header, Self { reader, line: Vec::new(), first_seq: seq, seq, has_header }))
    }

    fn advance(&mut self) -> io::Result<Step> {
        if !self.has_header {
            return Ok(Step::Irregular);
        } else if self.reader.fill_buf()?.is_empty() {
            return Ok(Step::End);
        }
        self.line.clear();
        self.reader.by_ref().take(MAX_RECORD_BYTES).read_until(b'\n', &mut self.line)?;
        if !self.line.ends_with(b"\n") || seq_of(&self.line) != Some(self.seq) {
            return Ok(Step::Irregular);
        }
        self.seq += 1;
        Ok(Step::Line)
    }

    /// The record on the latest line, if nothing of it is lost.
    fn record(&self, paths: &SessionPaths) -> Option<Record> {
        let (record, lost_blobs) = read::parse_record(self.line.trim_ascii(), paths).ok()?;
        let is_good = lost_blobs == 0 && !record.is_garbled_entry() && record.seq == self.seq - 1;
        is_good.then_some(record)
    }
}
