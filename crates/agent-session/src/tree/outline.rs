//! The shape of a log without its content: which turn and which branch each record belongs to.

use std::ops::RangeInclusive;

use serde_json::Value;

use super::{Earlier, Origin, TURN, TurnInfo, note};
use crate::store::{Body, Record};

/// Is given a log's records in order, from its start or from the end of an [`Earlier`]. It takes
/// memory for each turn, and not for each record.
pub(crate) struct Outline {
    origin: Origin,
    /// The `seq` of the next record.
    end: u64,
    stretches: Vec<Stretch>,
    /// Those that began after the origin.
    pub(crate) turns: Vec<TurnInfo>,
    kinds: &'static [&'static str],
    /// The notes of those kinds on every branch, oldest first, each with its turn and its kind.
    pub(crate) notes: Vec<(u32, &'static str, Value)>,
}

/// Neighbouring records of one turn, of which each follows the one before it.
struct Stretch {
    start: u64,
    parent: Option<u64>,
    turn: u32,
}

/// Which records make up one branch.
pub(crate) struct Ranges(Vec<RangeInclusive<u64>>);

impl Ranges {
    pub(crate) fn contains(&self, seq: u64) -> bool {
        let at = self.0.partition_point(|range| *range.end() < seq);
        self.0.get(at).is_some_and(|range| range.contains(&seq))
    }
}

impl Outline {
    /// An outline that keeps the notes of these kinds.
    pub(crate) fn after(earlier: &Earlier, kinds: &'static [&'static str]) -> Self {
        let (origin, end) = (earlier.origin, earlier.origin.end);
        let (stretches, turns, notes) = Default::default();
        let mut outline = Self { origin, end, stretches, turns, kinds, notes };
        earlier.notes.iter().for_each(|(turn, record)| outline.keep_note(*turn, record));
        outline
    }

    pub(crate) fn add(&mut self, record: &Record) {
        // A parent must come earlier, so a damaged log cannot make a cycle.
        let (start, parent) = (self.end, record.parent.filter(|&parent| parent < self.end));
        let (mut turn, beginning) = (self.turn_of(parent), note(record, TURN));
        if let Some(note) = beginning {
            let (number, prompt) = (self.turn_count().saturating_add(1), note["prompt"].as_str());
            let prompt = prompt.unwrap_or_default().into();
            self.turns.push(TurnInfo { number, parent: turn, prompt, time: record.time });
            turn = number;
        }
        if beginning.is_some() || self.stretches.is_empty() || parent != start.checked_sub(1) {
            self.stretches.push(Stretch { start, parent, turn });
        }
        self.end += 1;
        self.keep_note(turn, record);
    }

    fn keep_note(&mut self, turn: u32, record: &Record) {
        if let Body::Note(kind, data) = &record.body
            && let Some(kind) = self.kinds.iter().find(|wanted| *wanted == kind)
        {
            self.notes.push((turn, kind, data.clone()));
        }
    }

    /// Whether it begins with the log's first record.
    pub(crate) fn is_whole(&self) -> bool {
        self.origin.end == 0
    }

    /// How many turns have begun, on any branch.
    pub(crate) fn turn_count(&self) -> u32 {
        self.origin.turns.saturating_add(self.turns.len() as u32)
    }

    /// This turn, if it began after the origin.
    pub(crate) fn turn(&self, number: u32) -> Option<&TurnInfo> {
        self.turns.get(number.checked_sub(self.origin.turns)?.checked_sub(1)? as usize)
    }

    pub(crate) fn current_turn(&self) -> u32 {
        self.turn_of(self.last())
    }

    /// Whether it has the end of `turn`, and all that has happened since.
    pub(crate) fn reaches(&self, turn: u32) -> bool {
        turn == self.origin.turn || turn > self.origin.turns
    }

    /// The last record of a turn that it [reaches](Self::reaches). At the start there may be none.
    pub(crate) fn end_of(&self, turn: u32) -> Option<u64> {
        let Some(at) = self.stretches.iter().rposition(|it| it.turn == turn) else {
            return self.origin.tip;
        };
        Some(self.stretches.get(at + 1).map_or(self.end, |next| next.start) - 1)
    }

    /// The record at which the current branch ends.
    pub(crate) fn last(&self) -> Option<u64> {
        if self.stretches.is_empty() { self.origin.tip } else { Some(self.end - 1) }
    }

    /// The branch that ends at `tip`, back to the origin.
    pub(crate) fn branch_to(&self, mut tip: Option<u64>) -> Ranges {
        let mut ranges = Vec::new();
        while let Some((seq, stretch)) = tip.zip(self.stretch_of(tip)) {
            ranges.push(stretch.start..=seq);
            tip = stretch.parent;
        }
        ranges.reverse();
        Ranges(ranges)
    }

    /// The origin of whatever comes after its records and follows `tip`.
    pub(super) fn origin_at(&self, tip: Option<u64>) -> Origin {
        Origin { end: self.end, tip, turn: self.turn_of(tip), turns: self.turn_count() }
    }

    pub(super) fn turn_of(&self, seq: Option<u64>) -> u32 {
        self.stretch_of(seq).map_or(self.origin.turn, |stretch| stretch.turn)
    }

    fn stretch_of(&self, seq: Option<u64>) -> Option<&Stretch> {
        let after = self.stretches.partition_point(|stretch| Some(stretch.start) <= seq);
        self.stretches[..after].last()
    }
}
