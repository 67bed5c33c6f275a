//! An entry that is kept beside the log until its final form is known.
//!
//! The log only grows, so a result that a hook may yet take a secret out of cannot go there.

use std::fs::{self, File};
use std::io::{self, Read, Write};

use agent_loop::Entry;

use super::disk::{self, MAX_RECORD_BYTES, SessionPaths};
use crate::store::{Body, Log, Record};

/// Saves `entry`, as of a log with this many `records`.
pub(super) fn save(paths: &SessionPaths, records: u64, entry: &Entry) -> io::Result<()> {
    let record = Record::new(records, None, Body::Entry(entry.clone()));
    disk::make_folder(&paths.extras)?;
    disk::replace(&paths.draft())?.write_all(record.to_line().as_bytes())
}

/// The record to append to `log`, if a whole draft was left and no entry has come after it.
pub(super) fn left_for(paths: &SessionPaths, log: &Log) -> Option<Record> {
    let (file, mut line) =
        (disk::open(&paths.draft(), File::options().read(true)).ok()?, String::new());
    file.take(MAX_RECORD_BYTES).read_to_string(&mut line).ok()?;
    let draft = Record::from_line(&line).ok()?;
    // The records may begin at a resume point. A draft from before that is of an earlier turn.
    let start = log.records.first().map_or(0, |first| first.seq);
    let later = log.records.get(usize::try_from(draft.seq.checked_sub(start)?).ok()?..)?;
    let seq = start + log.records.len() as u64;
    (!has_entry(later)).then(|| Record::new(seq, seq.checked_sub(1), draft.body))
}

pub(super) fn has_entry(records: &[Record]) -> bool {
    records.iter().any(|record| matches!(record.body, Body::Entry(_)))
}

/// A draft that cannot be removed does no harm, since the entry after it makes it void.
pub(super) fn remove(paths: &SessionPaths) {
    let _ = fs::remove_file(paths.draft());
}
