//! What is noted in a session's log, so that the account of a turn survives a crash.

use agent_loop::{CallId, ChangeKind, StopReason};
use serde::{Deserialize, Serialize};

use super::{ChangedFile, EndedCommand};
use crate::checkpoint::Recorded;
use crate::journal::Journal;
use crate::store::{Body, Log, Record, StoreError};

const KIND: &str = "account";

#[derive(Serialize, Deserialize)]
#[serde(tag = "at", rename_all = "snake_case")]
pub(super) enum Note {
    /// A run of the turn makes its first request.
    Start,
    /// What a call said that it did. A sub-agent's calls are noted in its parent's log.
    Call { call: CallId, files: Vec<ChangedFile>, command: Option<EndedCommand> },
    /// A background job has ended, and no call reported that.
    Job { command: EndedCommand },
    /// The run is over. It was cut if an abort or a fault of the provider ended it.
    End { stop: StopReason, is_cut: bool },
}

impl Note {
    pub(super) async fn save(&self, journal: &Journal) -> Result<(), StoreError> {
        journal.note(KIND, serde_json::json!(self)).await
    }

    pub(super) fn of(record: &Record) -> Option<Self> {
        match &record.body {
            Body::Note(kind, data) if kind == KIND => Self::deserialize(data).ok(),
            _ => None,
        }
    }
}

/// What the calls of the current turn did, by their own word.
#[derive(Default)]
pub(super) struct Calls {
    /// Each with whether a checkpoint recorded its call.
    pub(super) files: Vec<(ChangedFile, bool)>,
    /// Those since the last change.
    pub(super) commands: Vec<EndedCommand>,
    pub(super) has_run_commands: bool,
}

impl Calls {
    pub(super) fn of_current_turn(log: &Log) -> Self {
        let mut calls = Self::default();
        // A call's checkpoint is noted right after the call, of which these are the counts.
        let mut latest: Option<(CallId, usize, usize)> = None;
        for record in log.current_turn_notes() {
            if let Some(Note::Call { call, files, command }) = Note::of(record) {
                if !files.is_empty() {
                    calls.commands.clear();
                }
                latest = Some((call, files.len(), command.iter().len()));
                calls.has_run_commands |= command.is_some();
                calls.files.extend(files.into_iter().map(|file| (file, false)));
                calls.commands.extend(command);
            } else if let Some(Note::Job { command }) = Note::of(record) {
                calls.has_run_commands = true;
                calls.commands.push(command);
            } else if let Some(Recorded { call, has_changed_files }) = Recorded::of(record) {
                let own = latest.take().filter(|(id, ..)| Some(id) == call.as_ref());
                let (files, commands) =
                    own.map_or((0, 0), |(_, files, commands)| (files, commands));
                calls.files.iter_mut().rev().take(files).for_each(|file| file.1 = true);
                if has_changed_files {
                    calls.commands.drain(..calls.commands.len() - commands);
                    calls.commands.iter_mut().for_each(|command| command.changed_files = true);
                }
            }
        }
        calls
    }
}

/// Adds a later change to a list of files.
pub(super) fn merge(files: &mut Vec<ChangedFile>, later: ChangedFile) {
    let Some(at) = files.iter().position(|file| file.path == later.path) else {
        return files.push(later);
    };
    let file = &mut files[at];
    (file.added, file.removed) = (file.added + later.added, file.removed + later.removed);
    match (file.change, later.change) {
        (ChangeKind::Created, ChangeKind::Deleted) => _ = files.remove(at),
        (ChangeKind::Created, _) => {}
        (_, ChangeKind::Deleted) => file.change = ChangeKind::Deleted,
        _ => file.change = ChangeKind::Modified,
    }
}
