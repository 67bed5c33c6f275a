//! How checkpoints are written in a session's log, and which of them lie between two turns.

use std::path::PathBuf;

use agent_loop::Entry;
use serde::{Deserialize, Serialize};

use super::survey::Scope;
use super::{Checkpoints, Snapshot};
use crate::journal::Journal;
use crate::store::{Body, Log, StoreError};
use crate::{SessionError, TurnInfo};

const KIND: &str = "checkpoint";
/// How long the call of a killed run is assumed to have gone on changing files.
const KILLED_CALL_MILLIS: u64 = 10 * 60 * 1000;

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
    fn all(log: &Log) -> impl Iterator<Item = (u32, Self)> + use<> {
        let parse = |(turn, data)| Some((turn, serde_json::from_value(data).ok()?));
        log.notes(KIND).into_iter().filter_map(parse)
    }
}

/// Every snapshot that `log` names, on any branch and in a note of any release.
pub(super) fn snapshots(log: &Log) -> impl Iterator<Item = Snapshot> + use<> {
    log.notes(KIND)
        .into_iter()
        .filter_map(|(_, data)| Snapshot::deserialize(&data["snapshot"]).ok())
}

/// Takes the closing snapshot of the last run, if that was killed before it could. A file that
/// changed after the run must have ended is left out, so that an undo does not touch it.
pub(super) async fn end_killed_run(
    checkpoints: &Checkpoints,
    journal: &Journal,
) -> Result<(), SessionError> {
    let Some(scope) = journal.with_log(|log| killed_run(log)) else { return Ok(()) };
    let using = checkpoints.run(|operation| operation.objects.lock_shared());
    let _in_use = using.await.map_err(SessionError::Checkpoint)?;
    let snapshot = checkpoints.capture(scope).await.map_err(SessionError::Checkpoint)?;
    Ok(Note::Late { snapshot }.save(journal).await?)
}

fn killed_run(log: &Log) -> Option<Scope> {
    let latest_first = || log.records.iter().rev();
    let last_note = latest_first().find_map(|record| match &record.body {
        Body::Note(kind, data) if kind == KIND => Some(data),
        _ => None,
    })?;
    let Note::Start { snapshot } = Note::deserialize(last_note).ok()? else { return None };
    let last = latest_first().find(|record| matches!(record.body, Body::Entry(_)))?;
    let was_in_call = matches!(last.body, Body::Entry(Entry::CallStarted { .. }));
    let until =
        last.time.as_millis().saturating_add(if was_in_call { KILLED_CALL_MILLIS } else { 0 });
    Some(Scope { earlier: Some(snapshot.0), until: Some(until) })
}

/// The changes to files that lead from the end of one turn to the end of another.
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
        let (mut back, mut forward) = (lineage(&turns, from), lineage(&turns, to));
        while !back.is_empty() && back.last() == forward.last() {
            back.pop();
            forward.pop();
        }
        let mut by_turn = Self::of_each_turn(log, turns.len());
        let mut route = Self::default();
        for turn in back {
            let mut part = std::mem::take(&mut by_turn[turn as usize]);
            part.steps = part.steps.into_iter().rev().map(|(start, end)| (end, start)).collect();
            route.append(part);
        }
        for turn in forward.into_iter().rev() {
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
                        "Turn {started_in} was cut off, so a change made soon after it may count as its own."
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
