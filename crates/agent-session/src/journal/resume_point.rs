//! An [`Earlier`] written in the log, so that a session opens without the records before it.
//!
//! It is notes, which repeat what the records before them say. A reader can always do without.

use agent_loop::{Entry, History, Usage};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::store::{Body, Record, json_bytes};
use crate::tree::{Branch, Earlier, Origin, RESUME_HISTORY, RESUME_POINT, note};

/// The history is written in parts of about this size, since each is copied a few times meanwhile.
const PART_BYTES: u64 = 128 * 1024;

#[derive(Serialize, Deserialize)]
struct Head {
    #[serde(flatten)]
    origin: Origin,
    branch: Branch,
    usage: Usage,
    notes: Vec<CarriedNote>,
    last_notes: Map<String, Value>,
    /// How many notes with the history follow.
    parts: u64,
}

#[derive(Serialize, Deserialize)]
struct CarriedNote {
    turn: u32,
    kind: String,
    data: Value,
}

/// A resume point that is yet to be written.
pub(super) struct Draft {
    head: Head,
    parts: Vec<Vec<Entry>>,
    /// About how much it will add to the log.
    pub(super) bytes: u64,
}

impl Draft {
    /// `None` if reading it back would not give the same messages.
    pub(super) fn of(earlier: &Earlier) -> Option<Self> {
        let Earlier { origin, branch, usage, notes, last_notes } = earlier.clone();
        let entries = branch.history.to_entries();
        if entries.iter().collect::<History>().messages() != branch.history.messages() {
            return None;
        }
        let (mut parts, mut bytes) = (Vec::<Vec<Entry>>::new(), 0);
        let mut part_ends_at = 0;
        for entry in entries {
            bytes += json_bytes(&entry);
            match parts.last_mut() {
                Some(part) if bytes <= part_ends_at => part.push(entry),
                _ => {
                    parts.push(vec![entry]);
                    part_ends_at = bytes + PART_BYTES;
                }
            }
        }
        let carried = |(turn, record): (u32, Record)| match record.body {
            Body::Note(kind, data) => Some(CarriedNote { turn, kind, data }),
            Body::Entry(_) => None,
        };
        let notes = notes.into_iter().filter_map(carried).collect();
        let head = Head { origin, branch, usage, notes, last_notes, parts: parts.len() as u64 };
        Some(Self { bytes: bytes + json_bytes(&head), head, parts })
    }

    /// The notes to write, with nothing between them.
    pub(super) fn into_notes(self) -> impl Iterator<Item = Body> {
        let parts = self.parts.into_iter().map(|it| Body::Note(RESUME_HISTORY.into(), json!(it)));
        std::iter::once(Body::Note(RESUME_POINT.into(), json!(self.head))).chain(parts)
    }
}

/// A resume point that is being read. Each step gives `None` if the record is not what it must be.
pub(super) struct Reading {
    earlier: Earlier,
    parts_left: u64,
}

impl Reading {
    pub(super) fn begin(record: &Record) -> Option<Self> {
        let Head { origin, branch, usage, notes, last_notes, parts } =
            Head::deserialize(note(record, RESUME_POINT)?).ok()?;
        let as_record = |CarriedNote { turn, kind, data }| {
            (turn, Record::new(record.seq, None, Body::Note(kind, data)))
        };
        let notes = notes.into_iter().map(as_record).collect();
        let earlier = Earlier { origin, branch, usage, notes, last_notes };
        (parts > 0 && origin.turn <= origin.turns).then_some(Self { earlier, parts_left: parts })
    }

    pub(super) fn add(mut self, record: &Record) -> Option<Self> {
        let entries = Vec::<Entry>::deserialize(note(record, RESUME_HISTORY)?).ok()?;
        let Earlier { origin, branch, .. } = &mut self.earlier;
        entries.iter().for_each(|entry| branch.history.apply(entry));
        (origin.tip, origin.end) = (Some(record.seq), record.seq + 1);
        self.parts_left -= 1;
        Some(self)
    }

    pub(super) fn is_complete(&self) -> bool {
        self.parts_left == 0
    }

    pub(super) fn finish(self) -> Earlier {
        self.earlier
    }
}
