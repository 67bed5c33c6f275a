//! Makes an unbroken list of records out of those that could be read. There is no I/O here.

use serde_json::Value;

use crate::store::record::LOST;
use crate::store::{Body, Record};

/// The most records that one file may lack. A `seq` that implies more counts as damaged.
const MAX_LOST_RECORDS: u64 = 100_000;
const MAX_LINES_NAMED: usize = 5;

/// Takes the lines of a file in order.
#[derive(Default)]
pub(super) struct Salvage {
    /// The `seq` that the first line should have.
    first_seq: u64,
    /// In rising order of `seq`, perhaps with gaps.
    records: Vec<Record>,
    /// The number of the line that holds the last record.
    last_line: u64,
    /// The first few lines that were left out.
    skipped: Vec<u64>,
    lost_blobs: usize,
}

impl Salvage {
    pub(super) fn from_seq(first_seq: u64) -> Self {
        Self { first_seq, ..Self::default() }
    }

    /// Takes a record, unless its `seq` is out of place. Returns whether it was taken.
    pub(super) fn add(&mut self, line: u64, record: Record, lost_blobs: usize) -> bool {
        if self.shows_last_seq_too_high(record.seq) {
            self.records.pop();
            self.skip(self.last_line);
        }
        let is_next =
            self.records.last().map_or(record.seq >= self.first_seq, |last| last.seq < record.seq);
        if !is_next || record.seq - self.seq_if_none_is_lost() > MAX_LOST_RECORDS {
            self.skip(line);
            return false;
        }
        if record.is_garbled_entry() {
            self.skip(line);
        }
        self.records.push(record);
        self.last_line = line;
        self.lost_blobs += lost_blobs;
        true
    }

    fn seq_if_none_is_lost(&self) -> u64 {
        self.first_seq + self.records.len() as u64
    }

    /// Whether it has a record, and nothing is wrong before the last.
    pub(super) fn is_unbroken(&self) -> bool {
        self.records.last().is_some_and(|last| last.seq == self.seq_if_none_is_lost() - 1)
            && self.lost_blobs == 0
            && self.skipped.iter().all(|&line| line > self.last_line)
    }

    /// Notes that a line is left out of the conversation.
    pub(super) fn skip(&mut self, line: u64) {
        if self.skipped.len() <= MAX_LINES_NAMED {
            self.skipped.push(line);
        }
    }

    /// The records with every gap filled, and what is missing before the last one, in words.
    pub(super) fn finish(mut self) -> (Vec<Record>, Vec<String>) {
        let mut losses = Vec::new();
        self.skipped.retain(|&line| line <= self.last_line);
        if !self.skipped.is_empty() {
            let mut lines: Vec<String> = self.skipped.iter().map(u64::to_string).collect();
            if let Some(one_too_many) = lines.get_mut(MAX_LINES_NAMED) {
                *one_too_many = "and more".into();
            }
            losses.push(format!("skipped damaged line {} (still in the file)", lines.join(", ")));
        }
        if self.lost_blobs > 0 {
            let count = self.lost_blobs;
            losses.push(format!("{count} of the outputs or images beside it cannot be read"));
        }
        let expected = self.records.last().map_or(self.first_seq, |last| last.seq + 1);
        let missing = expected - self.seq_if_none_is_lost();
        if missing > 0 {
            losses.push(format!("{missing} of its {expected} entries cannot be found"));
            self.records = fill_gaps(self.records);
        }
        (self.records, losses)
    }

    /// Whether `seq` shows that the last record's own `seq` is damaged: too high for its place.
    fn shows_last_seq_too_high(&self, seq: u64) -> bool {
        match &self.records[..] {
            [.., before, last] => before.seq < seq && seq < last.seq,
            [only] => seq < only.seq,
            [] => false,
        }
    }
}

/// Puts a note in place of each lost record. Its parent is assumed to be the record before it,
/// which is true of every record but a rewind.
fn fill_gaps(records: Vec<Record>) -> Vec<Record> {
    let mut whole = Vec::new();
    for record in records {
        for seq in whole.len() as u64..record.seq {
            let lost = Record::new(seq, seq.checked_sub(1), Body::Note(LOST.into(), Value::Null));
            whole.push(Record { time: record.time, ..lost });
        }
        whole.push(record);
    }
    whole
}
