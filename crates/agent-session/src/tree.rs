//! A log read as a tree: its branches and its turns. There is no I/O here.
//!
//! The current branch ends at the last record. A rewind is a record whose parent is an earlier
//! one, so nothing is ever rewritten, and every branch stays reachable.

use agent_loop::{Entry, History, Rebase, Timestamp};
use serde_json::{Value, json};

use crate::store::{Body, Log, Record};

/// The note that begins a turn.
pub(crate) const TURN: &str = "turn";
/// The note that moves the conversation to the end of another turn.
pub(crate) const REWIND: &str = "rewind";

/// The note that says how many records of its branch were lost when it was written.
const DAMAGE: &str = "damage";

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
        let (mut history, mut damage) = (History::new(), Damage::default());
        for record in self.branch() {
            damage.follow(record);
            match &record.body {
                // Edits go by position. Counted among other messages, they would remove the wrong
                // ones, so all stay until the next compaction.
                Body::Entry(Entry::Rebase(rebase)) if !damage.is_as_noted() => {
                    let mut without_edits = rebase.clone();
                    without_edits.edits.clear();
                    history.apply(&without_edits.into());
                }
                Body::Entry(entry) => history.apply(entry),
                Body::Note(..) => {}
            }
        }
        history
    }

    /// The records of the current branch, from the start of its last turn.
    #[cfg(feature = "coding")]
    pub(crate) fn current_turn_records(&self) -> Vec<&Record> {
        let mut branch = self.branch();
        branch.split_off(branch.iter().rposition(|record| begins_turn(record)).unwrap_or(0))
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
        let turn_of = self.turn_of_each_record();
        let describe = |(record, &number): (&Record, &u32)| {
            let prompt = note(record, TURN)?["prompt"].as_str().unwrap_or_default().into();
            let parent = self.parent_of(record).map_or(0, |parent| turn_of[parent.seq as usize]);
            Some(TurnInfo { number, parent, prompt, time: record.time })
        };
        self.records.iter().zip(&turn_of).filter_map(describe).collect()
    }

    /// Where the latest turn of the current branch was sent, if not to its provider's usual address.
    pub(crate) fn address(&self) -> Option<agent_loop::Address> {
        let turn = self.branch().into_iter().rev().find_map(|record| note(record, TURN))?;
        serde_json::from_value(turn.get("address")?.clone()).ok()
    }

    /// The turn that the next prompt would follow, or 0 at the start.
    pub fn current_turn(&self) -> u32 {
        self.turn_of_each_record().last().copied().unwrap_or(0)
    }

    /// The notes of one kind on every branch, oldest first, each with the turn that it is part of.
    #[cfg(feature = "coding")]
    pub(crate) fn notes(&self, kind: &str) -> Vec<(u32, Value)> {
        let noted = |(record, turn)| Some((turn, note(record, kind)?.clone()));
        self.records.iter().zip(self.turn_of_each_record()).filter_map(noted).collect()
    }

    /// Adds a record to the current branch.
    pub(crate) fn push(&mut self, body: Body) {
        let seq = self.records.len() as u64;
        self.records.push(Record::new(seq, seq.checked_sub(1), body));
    }

    /// Logs a rebase if records are missing, since the model's reasoning is valid only after the
    /// exact requests that led to it. The damage is found at every opening, but is logged once.
    pub(crate) fn rebase_if_damaged(&mut self) {
        let mut damage = Damage::default();
        self.branch().into_iter().for_each(|record| damage.follow(record));
        let is_new = !damage.is_as_noted();
        if !self.has_gaps && !is_new {
            return;
        }
        let rebase = Entry::from(Rebase::new("part of the saved session is damaged"));
        if is_new {
            self.push(Body::Note(DAMAGE.into(), json!({ "lost": damage.lost })));
        }
        if is_new || !self.entries().any(|entry| *entry == rebase) {
            self.push(Body::Entry(rebase));
        }
    }

    /// Makes the end of `turn` the end of the current branch. Returns whether there is such a turn.
    pub(crate) fn rewind(&mut self, turn: u32) -> bool {
        let end = self.turn_of_each_record().iter().rposition(|&of| of == turn);
        if end.is_none() && turn != 0 {
            return false;
        }
        let body = Body::Note(REWIND.into(), json!({ "from": self.current_turn() }));
        self.records.push(Record::new(self.records.len() as u64, end.map(|at| at as u64), body));
        true
    }

    /// A parent must come earlier, so a damaged log cannot make a cycle.
    fn parent_of(&self, record: &Record) -> Option<&Record> {
        let at = record.parent.filter(|&parent| parent < record.seq)?;
        self.records.get(usize::try_from(at).ok()?).filter(|parent| parent.seq == at)
    }

    fn turn_of_each_record(&self) -> Vec<u32> {
        let mut turns = Vec::<u32>::with_capacity(self.records.len());
        let mut count = 0;
        for record in &self.records {
            if begins_turn(record) {
                count += 1;
                turns.push(count);
            } else {
                let inherited =
                    self.parent_of(record).and_then(|parent| turns.get(parent.seq as usize));
                turns.push(inherited.copied().unwrap_or(0));
            }
        }
        turns
    }
}

/// Tells, along a branch, whether the history is the one that its records were written on.
#[derive(Default)]
struct Damage {
    lost: u64,
    noted: u64,
}

impl Damage {
    fn follow(&mut self, record: &Record) {
        self.lost += u64::from(record.is_lost());
        self.noted = note(record, DAMAGE).and_then(|it| it["lost"].as_u64()).unwrap_or(self.noted);
    }

    fn is_as_noted(&self) -> bool {
        self.lost == self.noted
    }
}

pub(crate) fn begins_turn(record: &Record) -> bool {
    note(record, TURN).is_some()
}

fn note<'a>(record: &'a Record, wanted: &str) -> Option<&'a Value> {
    match &record.body {
        Body::Note(kind, data) if kind == wanted => Some(data),
        _ => None,
    }
}
