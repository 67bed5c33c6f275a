//! The hook that keeps the account, and makes the receipt when a turn ends.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use agent_builtins::Shell;
use agent_loop::{
    CommandRun, Entry, FileChange, Hook, HookError, ProviderError, Recovery, StopReason, ToolCall,
    ToolResult, Toolset, Turn,
};
use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::sleep;

use super::notes::{Calls, Note, merge};
use super::{ChangedFile, EndedCommand, Receipt};
use crate::checkpoint::{Checkpoints, Summary};
use crate::journal::Journal;
use crate::session::RunStart;

/// The most files that a receipt lists. The rest are counted.
const MAX_FILES: usize = 200;
const MAX_JOB_FILES_NAMED: usize = 10;
/// How long a turn that was stopped waits for its lines to be counted.
const TIME_AFTER_ABORT: Duration = Duration::from_secs(1);
const COMMANDS_UNKNOWN: &str = "There is no checkpoint to tell which files the commands changed.";

/// The [`Hook`] that makes a [`Receipt`] for each turn of a session, and notes how the turn ended
/// for [`Session::finish_turn`](crate::Session::finish_turn). Add it before other hooks. Clones
/// share the receipt, so give each session its own.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Receipts {
    workspace: PathBuf,
    shell: Option<Shell>,
    run: Arc<Mutex<RunState>>,
}

#[derive(Debug, Default)]
struct RunState {
    receipt: Receipt,
    has_noted_start: bool,
    /// The latest request failed.
    has_provider_fault: bool,
    /// A job's end counts once, however often it is looked at.
    ended_jobs: HashSet<u64>,
}

impl Receipts {
    /// Paths are given from `workspace`. The jobs of `shell` count as commands when they end.
    pub fn new(workspace: impl Into<PathBuf>, shell: Option<&Shell>) -> Self {
        Self { workspace: workspace.into(), shell: shell.cloned(), run: Arc::default() }
    }

    /// The receipt of the latest run, once that has ended. It covers the whole of its turn.
    pub fn latest(&self) -> Receipt {
        self.run.lock().receipt.clone()
    }

    /// `None` if it still runs, or is a job whose end has been counted.
    fn take_end(&self, command: &CommandRun) -> Option<EndedCommand> {
        let ended = EndedCommand::of(command)?;
        command.job.is_none_or(|job| self.run.lock().ended_jobs.insert(job)).then_some(ended)
    }

    fn take_ended_jobs(&self) -> Vec<EndedCommand> {
        let jobs = self.shell.iter().flat_map(Shell::job_commands);
        jobs.filter_map(|job| self.take_end(&job)).collect()
    }

    async fn note_ended_jobs(&self, journal: &Journal) -> Result<(), HookError> {
        for command in self.take_ended_jobs() {
            Note::Job { command }.save(journal).await?;
        }
        Ok(())
    }

    fn changed_file(
        &self,
        FileChange { path, change, added, removed, .. }: &FileChange,
    ) -> ChangedFile {
        let path = text_of(path.strip_prefix(&self.workspace).unwrap_or(path));
        ChangedFile { path, change: *change, added: *added, removed: *removed }
    }
}

/// The session's log, if this run is part of a turn. Compaction is not, nor is a refused prompt.
fn journal_of(turn: &Turn) -> Option<&Journal> {
    let (journal, start) = (turn.get::<Journal>()?, turn.get::<RunStart>()?);
    start.is_part_of_turn(journal).then_some(journal)
}

#[async_trait]
impl Hook for Receipts {
    async fn on_start(&self, _: &Turn) -> Result<Toolset, HookError> {
        // Jobs that ended between two runs belong to neither.
        self.take_ended_jobs();
        let mut run = self.run.lock();
        *run = RunState { ended_jobs: std::mem::take(&mut run.ended_jobs), ..RunState::default() };
        Ok(Toolset::new())
    }

    async fn before_request(&self, turn: &Turn) -> Result<Vec<Entry>, HookError> {
        let is_first = {
            let mut run = self.run.lock();
            run.has_provider_fault = false;
            !std::mem::replace(&mut run.has_noted_start, true)
        };
        if is_first && let Some(journal) = journal_of(turn) {
            Note::Start.save(journal).await?;
        }
        Ok(Vec::new())
    }

    async fn on_provider_error(
        &self,
        _: &Turn,
        _: &ProviderError,
        _: u32,
    ) -> Result<Option<Recovery>, HookError> {
        self.run.lock().has_provider_fault = true;
        Ok(None)
    }

    async fn after_tool(
        &self,
        turn: &Turn,
        call: &ToolCall,
        result: &mut ToolResult,
    ) -> Result<(), HookError> {
        let Some(journal) = turn.get::<Journal>() else { return Ok(()) };
        let Some(details) = &result.details else { return self.note_ended_jobs(journal).await };
        let files: Vec<_> = details.files.iter().map(|file| self.changed_file(file)).collect();
        let command = details.command.as_ref().and_then(|command| self.take_end(command));
        // A job that has ended by now did not check what this call changed, so it comes first.
        self.note_ended_jobs(journal).await?;
        if !files.is_empty() || command.is_some() {
            Note::Call { call: call.id.clone(), files, command }.save(journal).await?;
        }
        Ok(())
    }

    async fn on_end(&self, turn: &Turn, stop: StopReason) -> Result<(), HookError> {
        self.run.lock().receipt = Receipt::default();
        let Some(journal) = journal_of(turn) else { return Ok(()) };
        self.note_ended_jobs(journal).await?;
        let summary = summarise(turn, journal).await;
        let receipt = receipt(journal.with_log(|log| Calls::of_current_turn(log)), summary);
        let is_cut = {
            let mut run = self.run.lock();
            run.receipt = receipt;
            stop == StopReason::Aborted || stop == StopReason::Error && run.has_provider_fault
        };
        // A run that failed or was aborted before its first round leaves the turn as it was.
        if turn.round() > 0 || !matches!(stop, StopReason::Error | StopReason::Aborted) {
            Note::End { stop, is_cut }.save(journal).await?;
        }
        Ok(())
    }
}

async fn summarise(turn: &Turn, journal: &Journal) -> Option<Summary> {
    let out_of_time = async {
        turn.cancellation().cancelled().await;
        sleep(TIME_AFTER_ABORT).await;
    };
    let checkpoints = turn.get::<Checkpoints>()?;
    tokio::select! {
        summary = checkpoints.summarise(journal, MAX_FILES) => summary.ok(),
        () = out_of_time => None,
    }
}

/// Checkpoints know best what changed. For a call that has none, its own word is taken.
fn receipt(calls: Calls, summary: Option<Summary>) -> Receipt {
    let has_summary = summary.is_some();
    let Summary { files, files_left_out, changed_while_jobs_ran, is_whole } =
        summary.unwrap_or_default();
    let changed = |(path, change, added, removed): (PathBuf, _, _, _)| ChangedFile {
        path: text_of(&path),
        change,
        added,
        removed,
    };
    let mut files: Vec<_> = files.into_iter().map(changed).collect();
    let unrecorded =
        calls.files.into_iter().filter(|(_, is_recorded)| !(*is_recorded && has_summary));
    unrecorded.for_each(|(file, _)| merge(&mut files, file));
    files.sort_by(|a, b| a.path.cmp(&b.path));
    let files_left_out = files_left_out + files.len().saturating_sub(MAX_FILES);
    files.truncate(MAX_FILES);

    let mut caveats = Vec::new();
    if !changed_while_jobs_ran.is_empty() {
        let named = changed_while_jobs_ran.iter().take(MAX_JOB_FILES_NAMED);
        let names = named.map(|path| text_of(path)).collect::<Vec<_>>().join(", ");
        let more =
            if changed_while_jobs_ran.len() > MAX_JOB_FILES_NAMED { " and more" } else { "" };
        caveats.push(format!("Changed while a background job ran: {names}{more}."));
    }
    caveats.extend((calls.has_run_commands && !is_whole).then(|| COMMANDS_UNKNOWN.into()));
    Receipt { files, files_left_out, commands: calls.commands, caveats }
}

fn text_of(path: &Path) -> String {
    path.to_string_lossy().into()
}
