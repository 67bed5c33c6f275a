//! How checkpoints are written in a session's log, and which of them lie between two turns.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Snapshot;
use crate::TurnInfo;
use crate::journal::Journal;
use crate::store::{Log, StoreError};

const KIND: &str = "checkpoint";

#[derive(Serialize, Deserialize)]
#[serde(tag = "at", rename_all = "snake_case")]
pub(super) enum Note {
    /// Before the first call that may change a file.
    Start { snapshot: Snapshot },
    /// At the end of the run, with the files that its tools wrote and no snapshot covers.
    End { snapshot: Snapshot, unsaved: Vec<(String, String)> },
    /// Some time after a run that was killed before its end.
    Late { snapshot: Snapshot },
    /// There is no snapshot of the start.
    Failed { why: String },
}

impl Note {
    pub(super) async fn save(&self, journal: &Journal) -> Result<(), StoreError> {
        journal.note(KIND, serde_json::json!(self)).await
    }

    /// Every note that this release knows, with its turn.
    pub(super) fn all(log: &Log) -> impl DoubleEndedIterator<Item = (u32, Self)> + use<> {
        let parse = |(turn, data)| Some((turn, serde_json::from_value(data).ok()?));
        log.notes(KIND).into_iter().filter_map(parse)
    }
}

/// The start of the last run, if it still has no end.
pub(super) fn unended(log: &Log) -> Option<Snapshot> {
    match Note::all(log).rfind(|(_, note)| !matches!(note, Note::Failed { .. })) {
        Some((_, Note::Start { snapshot })) => Some(snapshot),
        _ => None,
    }
}

/// What lies between the ends of two turns.
#[derive(Default)]
pub(super) struct Route {
    pub(super) steps: Vec<(Snapshot, Snapshot)>,
    pub(super) unsaved: Vec<(PathBuf, String)>,
    pub(super) warnings: Vec<String>,
}

impl Route {
    /// Back from turn `from` to where the branches meet, and on to turn `to`.
    pub(super) fn between(log: &Log, from: u32, to: u32) -> Self {
        let turns = log.turns();
        let (mut back, mut forth) = (lineage(&turns, from), lineage(&turns, to));
        while !back.is_empty() && back.last() == forth.last() {
            back.pop();
            forth.pop();
        }
        let mut by_turn = Self::of_each_turn(log, turns.len());
        let mut route = Self::default();
        for turn in back {
            let mut part = std::mem::take(&mut by_turn[turn as usize]);
            part.steps = part.steps.into_iter().rev().map(|(start, end)| (end, start)).collect();
            route.append(part);
        }
        for turn in forth.into_iter().rev() {
            route.append(std::mem::take(&mut by_turn[turn as usize]));
        }
        route
    }

    /// A turn that paused and was resumed has a step for each of its runs.
    fn of_each_turn(log: &Log, turns: usize) -> Vec<Self> {
        let mut by_turn: Vec<Self> = (0..=turns).map(|_| Self::default()).collect();
        let mut open = None;
        for (turn, note) in Note::all(log) {
            let (Note::Start { snapshot } | Note::End { snapshot, .. } | Note::Late { snapshot }) =
                note
            else {
                let warning =
                    format!("Turn {turn} has no checkpoint, so its changes to files stay.");
                by_turn[turn as usize].warnings.push(warning);
                continue;
            };
            if let Some((started_in, start)) = open.take() {
                let route: &mut Self = &mut by_turn[started_in as usize];
                route.steps.push((start, snapshot));
                match &note {
                    Note::End { unsaved, .. } => {
                        route
                            .unsaved
                            .extend(unsaved.iter().map(|(path, why)| (path.into(), why.clone())));
                    }
                    _ => route.warnings.push(format!(
                        "Turn {started_in} was cut off, so changes made after it count as its own."
                    )),
                }
            }
            open = matches!(note, Note::Start { .. }).then_some((turn, snapshot));
        }
        by_turn
    }

    fn append(&mut self, other: Self) {
        self.steps.extend(other.steps);
        self.unsaved.extend(other.unsaved);
        self.warnings.extend(other.warnings);
    }
}

/// The turn before this one, or 0 if there is none.
pub(super) fn parent_of(turns: &[TurnInfo], turn: u32) -> u32 {
    turn.checked_sub(1).and_then(|at| turns.get(at as usize)).map_or(0, |turn| turn.parent)
}

/// `turn` and the turns that led to it, latest first.
fn lineage(turns: &[TurnInfo], turn: u32) -> Vec<u32> {
    let ancestors = std::iter::successors(Some(turn), |&turn| Some(parent_of(turns, turn)));
    ancestors.take_while(|&turn| turn != 0).collect()
}
