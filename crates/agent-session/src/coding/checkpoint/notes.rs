//! How checkpoints are written in a session's log, and which of them lie between two turns.

use std::collections::HashMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use agent_loop::{CallId, Entry};
use serde::{Deserialize, Serialize};

use super::Snapshot;
use super::changes::Step;
use super::record::{Opening, Watched};
use crate::journal::Journal;
use crate::store::{Body, Log, Record, StoreError};
use crate::tree::{CHECKPOINT, Outline};

/// What an outline must keep, for a [`Route`] to be made from it.
pub(super) const KINDS: &[&str] = &[CHECKPOINT];
/// How long a killed call of the first format is assumed to have gone on changing files.
const KILLED_CALL_TIME: Duration = Duration::from_secs(10 * 60);
/// The id under which a killed run of the first format is closed.
pub(super) const WHOLE_RUN: &str = "run";

#[derive(Serialize, Deserialize)]
#[serde(tag = "at", rename_all = "snake_case")]
pub(super) enum Note {
    /// Before a call that may change files.
    Before(Opening),
    /// After it, or some time after it was cut off.
    After {
        id: String,
        /// The changes, if there were any.
        snapshot: Option<Snapshot>,
        /// The call, unless it was cut off.
        call: Option<CallId>,
        has_changed_files: bool,
    },
    /// A call ran without a first look.
    Failed {
        why: String,
    },

    // The first format, which is only read: snapshots of the whole workspace around a run.
    Start {
        snapshot: Snapshot,
    },
    /// With the files that the run's tools wrote and no snapshot covers.
    End {
        snapshot: Snapshot,
        unsaved: Vec<(String, String)>,
    },
    /// Some time after a run that was killed before its end.
    Late {
        snapshot: Snapshot,
    },
}

impl Note {
    pub(super) async fn save(&self, journal: &Journal) -> Result<(), StoreError> {
        journal.note(CHECKPOINT, serde_json::json!(self)).await
    }

    fn of(record: &Record) -> Option<Self> {
        match &record.body {
            Body::Note(kind, data) if kind == CHECKPOINT => Self::deserialize(data).ok(),
            _ => None,
        }
    }

    /// Every note that this release knows, with its turn.
    fn all(outline: &Outline) -> impl Iterator<Item = (u32, Self)> {
        outline
            .notes
            .iter()
            .filter_map(|(turn, _, data)| Some((*turn, Self::deserialize(data).ok()?)))
    }
}

/// What a record says of one call's changes.
pub(crate) struct Recorded {
    /// `None` if it was cut off.
    pub(crate) call: Option<CallId>,
    pub(crate) has_changed_files: bool,
}

impl Recorded {
    pub(crate) fn of(record: &Record) -> Option<Self> {
        let Note::After { call, has_changed_files, .. } = Note::of(record)? else { return None };
        Some(Self { call, has_changed_files })
    }
}

/// Every snapshot that `log` names, on any branch and in a note of any release.
pub(super) fn snapshots(log: &Log) -> impl Iterator<Item = Snapshot> + use<> {
    let notes = log.outline(KINDS).notes.into_iter();
    notes.filter_map(|(.., data)| Snapshot::deserialize(&data["snapshot"]).ok())
}

/// The first looks that have no second one yet.
pub(super) fn open_looks(log: &Log) -> Vec<Opening> {
    let mut open = Vec::new();
    for note in log.held().filter_map(Note::of) {
        match note {
            Note::Before(opening) => open.push(opening),
            Note::After { id, .. } => open.retain(|opening| opening.id != id),
            _ => {}
        }
    }
    open
}

/// If the last run is of the first format and was killed: its snapshot, and when it must have ended.
pub(super) fn killed_run(log: &Log) -> Option<(Snapshot, SystemTime)> {
    let latest_first = || log.records.iter().rev();
    let Note::Start { snapshot } = latest_first().find_map(Note::of)? else { return None };
    let last = latest_first().find(|record| matches!(record.body, Body::Entry(_)))?;
    let was_in_call = matches!(last.body, Body::Entry(Entry::CallStarted { .. }));
    let logged = Duration::from_millis(last.time.as_millis());
    let extra = if was_in_call { KILLED_CALL_TIME } else { Duration::ZERO };
    Some((snapshot, UNIX_EPOCH.checked_add(logged + extra)?))
}

/// The changes to files that lead from the end of one turn to the end of another.
#[derive(Default)]
pub(super) struct Route {
    pub(super) steps: Vec<Step>,
    pub(super) unsaved: Vec<(String, String)>,
    /// The turns in which a call was cut off.
    pub(super) cut_off: Vec<u32>,
    /// The turns in which a call has no checkpoint.
    pub(super) unrecorded: Vec<u32>,
}

impl Route {
    /// Back from turn `from` to where the branches meet, and on to turn `to`.
    pub(super) fn between(outline: &Outline, from: u32, to: u32) -> Self {
        let (mut back, mut forward) = (lineage(outline, from), lineage(outline, to));
        while !back.is_empty() && back.last() == forward.last() {
            back.pop();
            forward.pop();
        }
        let mut by_turn = Self::of_each_turn(outline);
        let mut route = Self::default();
        for turn in back {
            let mut part = by_turn.remove(&turn).unwrap_or_default();
            part.steps = part.steps.into_iter().rev().map(Step::reversed).collect();
            route.append(part);
        }
        for turn in forward.into_iter().rev() {
            route.append(by_turn.remove(&turn).unwrap_or_default());
        }
        route.cut_off.dedup();
        route.unrecorded.dedup();
        route
    }

    pub(super) fn of_current_turn(log: &Log) -> Self {
        let outline = log.outline(KINDS);
        let turn = outline.current_turn();
        Self::between(&outline, parent_of(&outline, turn), turn)
    }

    fn of_each_turn(outline: &Outline) -> HashMap<u32, Self> {
        let mut by_turn = HashMap::<u32, Self>::new();
        let (mut calls, mut run) = (Vec::<(u32, String)>::new(), None);
        for (turn, note) in Note::all(outline) {
            match note {
                // What jobs change belongs to the turn in which it is seen.
                Note::Before(Opening { watched: Watched::Jobs, .. }) => {}
                Note::Before(Opening { id, .. }) => calls.push((turn, id)),
                Note::After { id, snapshot, call, has_changed_files } => {
                    let at = calls.iter().position(|(_, open)| *open == id);
                    let turn = at.map_or(turn, |at| calls.remove(at).0);
                    run = run.filter(|_| id != WHOLE_RUN);
                    let route = by_turn.entry(turn).or_default();
                    route.steps.extend(snapshot.map(Step::Forward));
                    route.cut_off.extend((call.is_none() && has_changed_files).then_some(turn));
                }
                Note::Failed { .. } => by_turn.entry(turn).or_default().unrecorded.push(turn),
                Note::Start { snapshot } | Note::End { snapshot, .. } | Note::Late { snapshot } => {
                    let next = matches!(note, Note::Start { .. }).then_some((turn, snapshot));
                    let Some((turn, start)) = std::mem::replace(&mut run, next) else { continue };
                    let route = by_turn.entry(turn).or_default();
                    route.steps.push(Step::Between(start, snapshot));
                    match note {
                        Note::End { unsaved, .. } => route.unsaved.extend(unsaved),
                        _ => route.cut_off.push(turn),
                    }
                }
            }
        }
        for turn in calls.into_iter().map(|(turn, _)| turn).chain(run.map(|(turn, _)| turn)) {
            by_turn.entry(turn).or_default().unrecorded.push(turn);
        }
        by_turn
    }

    fn append(&mut self, other: Self) {
        self.steps.extend(other.steps);
        self.unsaved.extend(other.unsaved);
        self.cut_off.extend(other.cut_off);
        self.unrecorded.extend(other.unrecorded);
    }
}

/// The turn before this one, or 0 if the outline has none.
fn parent_of(outline: &Outline, turn: u32) -> u32 {
    outline.turn(turn).map_or(0, |turn| turn.parent)
}

/// `turn` and the turns that led to it, latest first.
fn lineage(outline: &Outline, turn: u32) -> Vec<u32> {
    let ancestors = std::iter::successors(Some(turn), |&turn| Some(parent_of(outline, turn)));
    ancestors.take_while(|&turn| turn != 0).collect()
}
