//! What a session remembers of the records that it no longer holds.

use std::panic::{RefUnwindSafe, UnwindSafe};

use agent_loop::{Entry, History, Source, Usage};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::outline::Ranges;
use super::{CHECKPOINT, DAMAGE, DAMAGED, Outline, RESUME_HISTORY, RESUME_POINT, note};
use crate::store::{Body, Record};

/// Stands in for a log's first records: it has all of them that the next turn needs. The default
/// stands in for none.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Earlier {
    pub(crate) origin: Origin,
    /// The branch that ends at the origin's tip.
    pub(crate) branch: Branch,
    /// What the replies used, on every branch.
    pub(crate) usage: Usage,
    /// The notes that are still [needed](Folding::carry), oldest first, each with its turn.
    pub(crate) notes: Vec<(u32, Record)>,
    /// The data of the latest note of each kind, on any branch.
    pub(crate) last_notes: Map<String, Value>,
}

// A `Log` has always been both. The one lock in here guards a history's cache, which is only ever
// filled or emptied whole.
impl UnwindSafe for Earlier {}
impl RefUnwindSafe for Earlier {}

/// Where the records that follow an [`Earlier`] begin.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Origin {
    /// The `seq` of the first of them.
    #[serde(skip)]
    pub(crate) end: u64,
    /// The only record before `end` that they may follow.
    #[serde(skip)]
    pub(crate) tip: Option<u64>,
    /// The turn of that record.
    pub(crate) turn: u32,
    /// How many turns began before `end`.
    pub(crate) turns: u32,
}

impl Origin {
    /// Whether `record` can be placed in the tree without the records before `end`.
    pub(crate) fn leads_to(&self, record: &Record) -> bool {
        let parent = record.parent.filter(|&parent| parent < record.seq);
        parent == self.tip || parent >= Some(self.end)
    }
}

/// What the records of one branch come to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Branch {
    #[serde(skip)]
    pub(crate) history: History,
    /// What its replies used, once there has been one.
    pub(crate) usage: Option<Usage>,
    /// The reason for the latest rebase after a reply.
    pub(crate) last_break: Option<String>,
    /// How many of its records are lost, and how many were when that was last noted.
    pub(super) lost: u64,
    noted_lost: u64,
    pub(super) has_rebase_for_damage: bool,
}

impl Branch {
    pub(super) fn follow(&mut self, record: &Record) {
        self.lost += u64::from(record.is_lost());
        let noted = note(record, DAMAGE).and_then(|it| it["lost"].as_u64());
        self.noted_lost = noted.unwrap_or(self.noted_lost);
        if let Some(usage) = usage_of(record) {
            *self.usage.get_or_insert_default() += usage;
        }
        let Body::Entry(entry) = &record.body else { return };
        let Entry::Rebase(rebase) = entry else { return self.history.apply(entry) };
        self.last_break = self.usage.map(|_| rebase.reason.clone());
        self.has_rebase_for_damage |= rebase.reason == DAMAGED;
        let mut rebase = rebase.clone();
        // Edits go by position. Counted among other messages, they would remove the wrong ones, so
        // all stay until the next compaction.
        if !self.is_damage_as_noted() {
            rebase.edits.clear();
        }
        self.history.apply(&rebase.into());
    }

    /// Whether the history is the one that the records were written on.
    pub(super) fn is_damage_as_noted(&self) -> bool {
        self.lost == self.noted_lost
    }
}

/// What the request used, if `record` is a model's reply.
pub(super) fn usage_of(record: &Record) -> Option<Usage> {
    let Body::Entry(Entry::Message(message)) = &record.body else { return None };
    let Source::Model { usage, .. } = message.source() else { return None };
    Some(*usage)
}

/// Adds to an [`Earlier`] the records of an [`Outline`], which it is given in order.
pub(crate) struct Folding<'a> {
    outline: &'a Outline,
    branch: Ranges,
    earlier: Earlier,
}

impl<'a> Folding<'a> {
    /// The result will be the session as it is at the record `tip`.
    pub(crate) fn new(mut earlier: Earlier, outline: &'a Outline, tip: Option<u64>) -> Self {
        earlier.origin = outline.origin_at(tip);
        let notes = std::mem::take(&mut earlier.notes);
        let mut folding = Self { outline, branch: outline.branch_to(tip), earlier };
        notes.iter().for_each(|(turn, record)| folding.carry(*turn, record));
        folding
    }

    pub(crate) fn add(&mut self, record: &Record) {
        if let Some(usage) = usage_of(record) {
            self.earlier.usage += usage;
        }
        if self.branch.contains(record.seq) {
            self.earlier.branch.follow(record);
        }
        if let Body::Note(kind, data) = &record.body
            && !matches!(kind.as_str(), RESUME_POINT | RESUME_HISTORY)
        {
            self.earlier.last_notes.insert(kind.clone(), data.clone());
            self.carry(self.outline.turn_of(Some(record.seq)), record);
        }
    }

    pub(crate) fn finish(self) -> Earlier {
        self.earlier
    }

    /// Keeps the notes of the current turn, and each checkpoint that still lacks its second note.
    /// The two notes of a checkpoint may be in different turns, and stay or go together.
    fn carry(&mut self, turn: u32, record: &Record) {
        let Body::Note(kind, data) = &record.body else { return };
        let (current, notes) = (self.earlier.origin.turn, &mut self.earlier.notes);
        let is_needed = match (kind.as_str(), data["at"].as_str()) {
            (CHECKPOINT, Some("before")) => true,
            (CHECKPOINT, Some("after")) if turn != current => {
                let is_its_first = |(_, first): &(u32, Record)| {
                    note(first, CHECKPOINT).is_some_and(|first| first["id"] == data["id"])
                };
                match notes.iter().rposition(is_its_first) {
                    Some(at) if notes[at].0 == current => true,
                    first => {
                        notes.drain(first.map_or(0..0, |at| at..at + 1));
                        false
                    }
                }
            }
            _ => turn == current,
        };
        if is_needed {
            notes.push((turn, record.clone()));
        }
    }
}
