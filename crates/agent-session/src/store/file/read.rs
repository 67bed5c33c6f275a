//! Reads a session file, whatever state it is in. Nothing here changes it.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use super::blobs;
use super::disk::{self, MAX_HEADER_BYTES, MAX_RECORD_BYTES, SessionPaths, failed};
use super::resume_point::{self, ResumePoint};
use super::salvage::Salvage;
use crate::store::line::{HEADER_START, LineError};
use crate::store::{Extent, Header, Log, Record, StoreError, Summary};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// What was found in a file.
pub(super) struct Contents {
    pub(super) header: Header,
    salvage: Salvage,
    paths: SessionPaths,
    /// Where the last good line ends; 0 if even the header is cut.
    pub(super) good_bytes: u64,
    /// How many bytes follow it.
    pub(super) tail_bytes: u64,
    pub(super) lacks_line_break: bool,
}

impl Contents {
    /// The log, with a description of what is missing. `tail_kept_in` is the file to which a torn
    /// last line was moved.
    pub(super) fn into_log(self, tail_kept_in: Option<&Path>) -> Log {
        let (records, mut losses) = self.salvage.finish();
        let has_gaps = !losses.is_empty();
        if self.good_bytes == 0 {
            losses.push("the file was cut inside its header, so the session is empty".into());
        }
        if self.tail_bytes > 0 {
            let kept_in = tail_kept_in.map(|path| format!(" (kept in {})", path.display()));
            let (bytes, kept_in) = (self.tail_bytes, kept_in.unwrap_or_default());
            losses.push(format!("dropped a torn last entry of {bytes} bytes{kept_in}"));
        }
        let path = self.paths.file.display();
        let dropped = (!losses.is_empty()).then(|| format!("{path}: {}.", losses.join("; ")));
        Log { dropped, has_gaps, ..Log::new(self.header, records) }
    }
}

/// Reads the header alone.
pub(super) fn summary(paths: &SessionPaths) -> Result<Summary, StoreError> {
    let file = paths.open_to_read()?;
    let line = first_line(paths, &mut BufReader::with_capacity(1024, &file))?;
    let header = match Header::parse_any_version(text_of(&line)) {
        Some(header) => header,
        None => parse_header(paths, &line)?.unwrap_or_else(|| Header::new("")),
    };
    let changed = file.metadata().and_then(|it| it.modified());
    Ok(Summary::new(
        with_current_id_and_title(header, paths),
        changed.map_err(failed("read", &paths.file))?.into(),
    ))
}

/// Reads the first line. Also tells whether that is a whole header with its line break.
pub(super) fn header(
    paths: &SessionPaths,
    reader: &mut impl BufRead,
) -> Result<(Header, bool), StoreError> {
    let line = first_line(paths, reader)?;
    let header = parse_header(paths, &line)?;
    let is_whole = header.is_some() && line.ends_with(b"\n");
    Ok((with_current_id_and_title(header.unwrap_or_else(|| Header::new("")), paths), is_whole))
}

/// Reads the file. It reads all of it if there is damage in `extent` before the last record.
pub(super) fn contents(
    paths: &SessionPaths,
    file: &File,
    extent: Extent,
) -> Result<Contents, StoreError> {
    if let Some(point) =
        resume_point::start_of(extent, file).map_err(failed("read", &paths.file))?
    {
        let recent = contents_from(paths, file, Some(point))?;
        if recent.salvage.is_unbroken() {
            return Ok(recent);
        }
    }
    contents_from(paths, file, None)
}

fn contents_from(
    paths: &SessionPaths,
    file: &File,
    point: Option<ResumePoint>,
) -> Result<Contents, StoreError> {
    let mut reader = BufReader::with_capacity(64 * 1024, file);
    reader.rewind().map_err(failed("read", &paths.file))?;
    let mut line = first_line(paths, &mut reader)?;
    let header = parse_header(paths, &line)?;
    let has_header = header.is_some();
    let mut contents = Contents {
        header: with_current_id_and_title(header.unwrap_or_else(|| Header::new("")), paths),
        salvage: Salvage::default(),
        paths: paths.clone(),
        good_bytes: 0,
        tail_bytes: 0,
        lacks_line_break: false,
    };
    contents.advance(&line, has_header);
    if let Some(ResumePoint { offset, seq }) = point {
        reader.seek(SeekFrom::Start(offset)).map_err(failed("read", &paths.file))?;
        (contents.salvage, contents.good_bytes) = (Salvage::from_seq(seq), offset);
    }
    for number in 2.. {
        line.clear();
        let read = reader.by_ref().take(MAX_RECORD_BYTES).read_until(b'\n', &mut line);
        if read.map_err(failed("read", &paths.file))? == 0 {
            break;
        }
        if !has_header && !text_of(&line).is_empty() {
            return Err(unreadable(paths, LineError::Malformed("it has no header".into())));
        }
        let is_good = contents.take_line(number, &line)?;
        contents.advance(&line, is_good && has_header);
    }
    Ok(contents)
}

impl Contents {
    /// Returns whether the line is a record, or a harmless blank after one.
    fn take_line(&mut self, number: u64, line: &[u8]) -> Result<bool, StoreError> {
        if line.trim_ascii().is_empty() {
            return Ok(self.tail_bytes == 0);
        }
        match parse_record(text_of(line), &self.paths) {
            Ok((record, lost_blobs)) => Ok(self.salvage.add(number, record, lost_blobs)),
            Err(newer @ LineError::Newer(_)) => Err(unreadable(&self.paths, newer)),
            Err(LineError::Malformed(_)) => {
                self.salvage.skip(number);
                Ok(false)
            }
        }
    }

    /// Moves the boundary between the good part of the file and its tail.
    fn advance(&mut self, line: &[u8], is_good: bool) {
        if is_good {
            let trailing_nuls = line.iter().rev().take_while(|&&byte| byte == 0).count();
            self.good_bytes += self.tail_bytes + (line.len() - trailing_nuls) as u64;
            self.tail_bytes = trailing_nuls as u64;
            self.lacks_line_break = !line.ends_with(b"\n");
        } else {
            self.tail_bytes += line.len() as u64;
        }
    }
}

/// The record on a line, and how many of its blobs are lost.
pub(super) fn parse_record(
    line: &[u8],
    paths: &SessionPaths,
) -> Result<(Record, usize), LineError> {
    let line = str::from_utf8(line).map_err(|error| LineError::Malformed(error.to_string()))?;
    if let Some(record) = Record::parse_exact(line) {
        return Ok((record, 0));
    }
    let mut value = serde_json::from_str(line)?;
    let lost_blobs = blobs::restore(&mut value, &paths.extras);
    Ok((Record::from_value(value)?, lost_blobs))
}

fn first_line(paths: &SessionPaths, reader: &mut impl BufRead) -> Result<Vec<u8>, StoreError> {
    let mut line = Vec::new();
    let read = reader.take(MAX_HEADER_BYTES).read_until(b'\n', &mut line);
    read.map(|_| line).map_err(failed("read", &paths.file))
}

/// The header, or `None` if the line is only the start of one.
fn parse_header(paths: &SessionPaths, line: &[u8]) -> Result<Option<Header>, StoreError> {
    let (text, start) = (text_of(line), HEADER_START.as_bytes());
    let is_cut = !line.ends_with(b"\n") && (start.starts_with(text) || text.starts_with(start));
    match Header::parse(text) {
        Ok(header) => Ok(Some(header)),
        Err(LineError::Malformed(_)) if is_cut => Ok(None),
        Err(error) => Err(unreadable(paths, error)),
    }
}

/// The file's name decides the id, so that a copy or an export can be put in under any name.
fn with_current_id_and_title(header: Header, paths: &SessionPaths) -> Header {
    let mut title = String::new();
    let renamed = disk::open(&paths.title(), File::options().read(true))
        .and_then(|file| file.take(MAX_HEADER_BYTES).read_to_string(&mut title));
    let title = if renamed.is_ok() { title } else { header.title };
    Header { id: paths.id.clone(), title, ..header }
}

/// A line without what an editor puts around it, or the NULs that a power cut leaves.
fn text_of(line: &[u8]) -> &[u8] {
    let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
    let is_text = |byte: &u8| *byte != 0 && !byte.is_ascii_whitespace();
    let start = line.iter().position(is_text).unwrap_or(0);
    let end = line.iter().rposition(is_text).map_or(0, |last| last + 1);
    &line[start..end]
}

fn unreadable(paths: &SessionPaths, why: LineError) -> StoreError {
    let path = paths.file.display();
    StoreError::Unreadable(format!("cannot open {path}: {why}. It was left untouched"))
}
