//! When a journal lets go of saved records, and when it writes a resume point.

use agent_loop::Entry;

use super::resume_point::Draft;
use crate::store::{Body, Log, Record};

/// A resume point waits until the log has grown by this many times its size. So resume points are
/// at most a quarter of a log.
const GROWTH_PER_RESUME_POINT: u64 = 3;

/// Counts saved records, by about how many bytes they have as JSON.
#[derive(Clone, Copy)]
pub(super) struct Holding {
    pub(super) limit: u64,
    held: u64,
    /// What the next opening would have to read.
    since_resume_point: u64,
    /// Working out a resume point is of no use before that count is here.
    due_at: u64,
}

impl Holding {
    pub(super) fn new(limit: u64) -> Self {
        Self { limit, held: 0, since_resume_point: 0, due_at: limit }
    }

    pub(super) fn count(&mut self, record: &Record) {
        let bytes = record.json_bytes();
        self.held += bytes;
        self.since_resume_point = self.since_resume_point.saturating_add(bytes);
        // The history may have shrunk.
        if matches!(record.body, Body::Entry(Entry::Rebase(_))) {
            self.due_at = self.limit;
        }
    }

    /// All of `log` must be saved.
    pub(super) fn keep_to_limit(&mut self, log: &mut Log) {
        if self.held > self.limit && log.release_records() {
            self.held = 0;
        }
    }

    /// The resume point to write at the end of `log`, if one is due. All of `log` must be saved.
    pub(super) fn due_resume_point(&mut self, log: &mut Log) -> Option<Draft> {
        if !self.may_be_due() || !log.release_records() {
            return None;
        }
        self.held = 0;
        // Whoever decides on a pending call reads the call from the records after the resume point.
        if !log.earlier.branch.history.pending().is_empty() {
            return None;
        }
        let draft = Draft::of(&log.earlier)?;
        self.due_at = self.limit.max(draft.bytes * GROWTH_PER_RESUME_POINT);
        self.may_be_due().then_some(draft)
    }

    pub(super) fn may_be_due(&self) -> bool {
        self.since_resume_point > self.due_at
    }

    pub(super) fn resume_point_is_written(&mut self) {
        (self.since_resume_point, self.due_at) = (0, self.limit);
    }

    /// For when opening the session would be slow until there is a new one.
    pub(super) fn ask_for_resume_point(&mut self) {
        self.since_resume_point = u64::MAX;
    }
}
