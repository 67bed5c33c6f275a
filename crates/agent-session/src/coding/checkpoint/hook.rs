//! The hook that takes a checkpoint around a run, if that may change the workspace.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use agent_loop::{
    Effect, Hook, HookError, PreparedCall, StopReason, ToolCall, ToolResult, Toolset, Turn, Verdict,
};
use agent_permissions::Policy;
use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::notes::{Note, end_killed_run};
use super::objects::StorageLock;
use super::{Checkpoints, Snapshot, changes};
use crate::journal::Journal;

/// The user is told of a snapshot that takes longer than this.
const ANNOUNCE_AFTER: Duration = Duration::from_millis(300);
/// How long an aborted turn waits for its last snapshot. Past that, it counts as cut off.
const TIME_AFTER_ABORT: Duration = Duration::from_millis(500);
/// For how many written files it is checked whether the snapshot holds them.
const MAX_WRITTEN_PATHS: usize = 1000;

/// Watches one run.
pub(crate) struct Checkpointer {
    checkpoints: Checkpoints,
    journal: Journal,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    has_tried_snapshot: bool,
    start: Option<Snapshot>,
    /// Held to the end of the run, so that no snapshot is pruned before the log names it.
    in_use: Option<StorageLock>,
    written: BTreeSet<PathBuf>,
}

/// The files that a call declared it would write. It is kept with the call until that has run.
struct DeclaredWrites(Vec<PathBuf>);

impl Checkpointer {
    pub(crate) fn new(checkpoints: Checkpoints, journal: Journal) -> Self {
        Self { checkpoints, journal, state: Mutex::default() }
    }

    fn may_change_files(&self, effect: &Effect) -> bool {
        match effect {
            // The calls of a sub-agent come here one by one.
            Effect::Read(_) | Effect::Network(_) | Effect::Internal | Effect::Delegate => false,
            Effect::WorkingFolder(_) => false,
            // With no rules, the default mode allows exactly the commands that only read.
            Effect::Command(line) | Effect::SandboxedCommand(line) => {
                let policy = Policy::builder(&self.checkpoints.workspace).build();
                let ruling = policy.judge("bash", &Effect::Command(line.clone()).into());
                ruling != agent_permissions::Ruling::Allow
            }
            _ => true,
        }
    }

    /// A checkpoint that fails does not stop the turn, but the user hears of it.
    async fn begin(&self, turn: &Turn) -> Result<(), HookError> {
        let taken = self.snapshot(turn, None).await;
        let note = match &taken {
            Ok(snapshot) => Note::Start { snapshot: *snapshot },
            Err(error) => {
                turn.notify(format!("No checkpoint, so /undo will not restore files: {error}"))
                    .await;
                Note::Failed { why: error.to_string() }
            }
        };
        self.state.lock().start = taken.ok();
        Ok(note.save(&self.journal).await?)
    }

    async fn finish(&self, turn: &Turn, start: Snapshot) -> io::Result<Note> {
        let snapshot = self.snapshot(turn, Some(start)).await?;
        let written = std::mem::take(&mut self.state.lock().written);
        let checking = self.checkpoints.run(move |operation| {
            let unsaved =
                |path: &PathBuf| changes::why_not_saved(operation, snapshot, path).transpose();
            written.iter().filter_map(unsaved).collect()
        });
        Ok(Note::End { snapshot, unsaved: checking.await? })
    }

    async fn snapshot(&self, turn: &Turn, earlier: Option<Snapshot>) -> io::Result<Snapshot> {
        let mut taking = pin!(async {
            let in_use = self.checkpoints.run(|operation| operation.objects.lock_shared()).await?;
            self.state.lock().in_use = Some(in_use);
            self.checkpoints.snapshot(earlier).await
        });
        if let Ok(taken) = timeout(ANNOUNCE_AFTER, &mut taking).await {
            return taken;
        }
        turn.waiting_for("checkpoint").await;
        taking.await
    }
}

#[async_trait]
impl Hook for Checkpointer {
    async fn on_start(&self, _: &Turn) -> Result<Toolset, HookError> {
        // If this fails, the next snapshot ends the killed run instead.
        _ = end_killed_run(&self.checkpoints, &self.journal).await;
        Ok(Toolset::new())
    }

    async fn before_tool(&self, turn: &Turn, call: &PreparedCall) -> Result<Verdict, HookError> {
        let writes = call.effects().iter().filter_map(|effect| match effect {
            Effect::Write(path) => Some(path.clone()),
            _ => None,
        });
        turn.set_for_call(&call.call().id, DeclaredWrites(writes.collect()));
        let is_first = {
            let mut state = self.state.lock();
            let is_first = !state.has_tried_snapshot
                && call.effects().iter().any(|it| self.may_change_files(it));
            state.has_tried_snapshot |= is_first;
            is_first
        };
        if is_first {
            self.begin(turn).await?;
        }
        Ok(Verdict::Allow)
    }

    async fn after_tool(
        &self,
        turn: &Turn,
        call: &ToolCall,
        result: &mut ToolResult,
    ) -> Result<(), HookError> {
        let mut state = self.state.lock();
        if let Some(DeclaredWrites(paths)) = turn.take_for_call(&call.id)
            && !result.is_error()
            && state.written.len() < MAX_WRITTEN_PATHS
        {
            state.written.extend(paths);
        }
        Ok(())
    }

    async fn on_end(&self, turn: &Turn, _: StopReason) -> Result<(), HookError> {
        let Some(start) = self.state.lock().start else { return Ok(()) };
        let out_of_time = async {
            turn.cancellation().cancelled().await;
            sleep(TIME_AFTER_ABORT).await;
        };
        tokio::select! {
            finished = self.finish(turn, start) => match finished {
                Ok(note) => note.save(&self.journal).await?,
                Err(error) => turn.notify(format!("No checkpoint after this turn: {error}")).await,
            },
            () = out_of_time => {}
        }
        Ok(())
    }
}
