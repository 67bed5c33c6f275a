//! A log read as a tree: its branches and its turns. There is no I/O here.
//!
//! The current branch ends at the last record. A rewind is a record whose parent is an earlier
//! one, so nothing is ever rewritten, and every branch stays reachable.
//!
//! A log may hold only its later records. An [`Earlier`] then stands in for the rest.

mod earlier;
mod outline;

use agent_loop::{Entry, History, Rebase, Timestamp, Usage};
use serde_json::{Value, json};

pub(crate) use self::earlier::{Branch, Earlier, Folding, Origin};
pub(crate) use self::outline::Outline;
use crate::store::{Body, Log, Record};

/// The note that begins a turn.
pub(crate) const TURN: &str = "turn";
/// The note that moves the conversation to the end of another turn.
pub(crate) const REWIND: &str = "rewind";
/// The notes around a call that may change files.
pub(crate) const CHECKPOINT: &str = "checkpoint";
/// The note from which a session can be opened without the records before it.
pub(crate) const RESUME_POINT: &str = "resume_point";
/// The notes that follow a resume point, and hold its history.
pub(crate) const RESUME_HISTORY: &str = "resume_history";
/// The note that says how many records of its branch were lost when it was written.
const DAMAGE: &str = "damage";
const DAMAGED: &str = "part of the saved session is damaged";

/// One turn of a session, on any branch.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TurnInfo {
    /// Turns count from 1, in the order in which they were asked.
    pub number: u32,
    /// The turn that it follows, or 0 if it starts the conversation.
    pub parent: u32,
    /// The start of its prompt, on one line.
    pub prompt: String,
    /// When it began.
    pub time: Timestamp,
}

impl Log {
    /// The records of the current branch, oldest first.
    pub fn branch(&self) -> Vec<&Record> {
        let mut branch: Vec<_> =
            std::iter::successors(self.records.last(), |record| self.parent_of(record)).collect();
        branch.reverse();
        branch
    }

    /// The conversation on the current branch, as the model would be sent it.
    pub fn history(&self) -> History {
        self.fold_branch().history
    }

    pub(crate) fn fold_branch(&self) -> Branch {
        let mut branch = self.earlier.branch.clone();
        self.branch().into_iter().for_each(|record| branch.follow(record));
        branch
    }

    /// What the replies used, on every branch.
    pub(crate) fn usage(&self) -> Usage {
        let mut total = self.earlier.usage;
        self.records.iter().filter_map(earlier::usage_of).for_each(|usage| total += usage);
        total
    }

    /// The notes of the current turn.
    pub(crate) fn current_turn_notes(&self) -> Vec<&Record> {
        let Earlier { origin, notes, .. } = &*self.earlier;
        let carried = notes.iter().filter(|(turn, _)| *turn == origin.turn).map(|(_, note)| note);
        let mut notes: Vec<_> = carried.chain(self.branch()).collect();
        notes.retain(|record| matches!(record.body, Body::Note(..)));
        notes.split_off(notes.iter().rposition(|record| begins_turn(record)).unwrap_or(0))
    }

    /// The earlier notes that are still needed, and then its records.
    #[cfg(feature = "coding")]
    pub(crate) fn held(&self) -> impl DoubleEndedIterator<Item = &Record> {
        self.earlier.notes.iter().map(|(_, note)| note).chain(&self.records)
    }

    /// How many records, on any branch, could not be read.
    #[cfg(feature = "coding")]
    pub(crate) fn lost_records(&self) -> usize {
        self.records.iter().filter(|record| record.is_lost()).count()
    }

    /// The entries of the current branch, those that were compacted away included.
    pub(crate) fn entries(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.branch().into_iter().filter_map(|record| match &record.body {
            Body::Entry(entry) => Some(entry),
            Body::Note(..) => None,
        })
    }

    /// Every turn, on every branch.
    pub fn turns(&self) -> Vec<TurnInfo> {
        self.outline(&[]).turns
    }

    /// Where the latest turn of the current branch was sent, if not to its provider's usual address.
    pub(crate) fn address(&self) -> Option<agent_loop::Address> {
        let turn = note(self.current_turn_notes().first()?, TURN)?;
        serde_json::from_value(turn.get("address")?.clone()).ok()
    }

    /// The turn that the next prompt would follow, or 0 at the start.
    pub fn current_turn(&self) -> u32 {
        self.outline(&[]).current_turn()
    }

    /// The outline of its records, with the notes of these kinds.
    pub(crate) fn outline(&self, kinds: &'static [&'static str]) -> Outline {
        let mut outline = Outline::after(&self.earlier, kinds);
        self.records.iter().for_each(|record| outline.add(record));
        outline
    }

    /// The `seq` of the first record that it holds, or would.
    pub(crate) fn start(&self) -> u64 {
        self.earlier.origin.end
    }

    /// The `seq` of the next record.
    pub(crate) fn end(&self) -> u64 {
        self.start() + self.records.len() as u64
    }

    /// The records that it holds, from this `seq` on.
    pub(crate) fn records_from(&self, seq: u64) -> &[Record] {
        self.records.get(seq.saturating_sub(self.start()) as usize..).unwrap_or_default()
    }

    /// Adds a record to the current branch.
    pub(crate) fn push(&mut self, body: Body) {
        let seq = self.end();
        self.records.push(Record::new(seq, seq.checked_sub(1), body));
    }

    /// Adds the record that leaves the turn `from`, and makes `tip` the end of the current branch.
    pub(crate) fn push_rewind(&mut self, from: u32, tip: Option<u64>) {
        let body = Body::Note(REWIND.into(), json!({ "from": from }));
        self.records.push(Record::new(self.end(), tip, body));
    }

    /// Logs a rebase if records are missing, since the model's reasoning is valid only after the
    /// exact requests that led to it. The damage is found at every opening, but is logged once.
    pub(crate) fn rebase_if_damaged(&mut self) {
        let branch = self.fold_branch();
        let is_new = !branch.is_damage_as_noted();
        if is_new {
            self.push(Body::Note(DAMAGE.into(), json!({ "lost": branch.lost })));
        }
        if is_new || (self.has_gaps && !branch.has_rebase_for_damage) {
            self.push(Body::Entry(Rebase::new(DAMAGED).into()));
        }
    }

    /// Lets go of its records, and keeps what the next turn needs of them. Returns whether it did.
    pub(crate) fn release_records(&mut self) -> bool {
        // A run with checkpoints of the first format is closed by looking at its entries.
        let last_checkpoint = self.records.iter().rev().find_map(|it| note(it, CHECKPOINT));
        if last_checkpoint.is_some_and(starts_a_run) {
            return false;
        }
        let outline = self.outline(&[]);
        let mut folding = Folding::new(std::mem::take(&mut self.earlier), &outline, outline.last());
        self.records.drain(..).for_each(|record| folding.add(&record));
        *self.earlier = folding.finish();
        true
    }

    /// A parent must come earlier, so a damaged log cannot make a cycle.
    fn parent_of(&self, record: &Record) -> Option<&Record> {
        let seq = record.parent.filter(|&parent| parent < record.seq)?;
        let at = usize::try_from(seq.checked_sub(self.records.first()?.seq)?).ok()?;
        self.records.get(at).filter(|parent| parent.seq == seq)
    }
}

pub(crate) fn begins_turn(record: &Record) -> bool {
    note(record, TURN).is_some()
}

/// Whether this is the checkpoint that the first format takes before a whole run.
pub(crate) fn starts_a_run(checkpoint: &Value) -> bool {
    checkpoint["at"] == "start"
}

/// Whether whoever wrote `record` had found damage. The first release logs only the rebase.
pub(crate) fn tells_of_damage(record: &Record) -> bool {
    matches!(&record.body, Body::Entry(Entry::Rebase(rebase)) if rebase.reason == DAMAGED)
        || note(record, DAMAGE).is_some()
}

pub(crate) fn note<'a>(record: &'a Record, wanted: &str) -> Option<&'a Value> {
    match &record.body {
        Body::Note(kind, data) if kind == wanted => Some(data),
        _ => None,
    }
}
