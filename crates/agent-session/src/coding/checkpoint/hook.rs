//! The hooks that look at the workspace around each call that may change it.

use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use agent_loop::{
    Effect, Effects, Hook, HookError, PreparedCall, StopReason, ToolCall, ToolResult, Toolset,
    Turn, Verdict,
};
use agent_permissions::Policy;
use async_trait::async_trait;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::notes::Note;
use super::objects::StorageLock;
use super::presence::Presence;
use super::tracker::{OpenCall, Tracker};
use super::{CALLS_FOLDER, Checkpoints, record, space};
use crate::SessionError;
use crate::journal::Journal;

/// The user is told of a look that takes longer than this, and then of its progress.
const ANNOUNCE_AFTER: Duration = Duration::from_millis(300);
const REPORT_EVERY: Duration = Duration::from_secs(1);
/// How long an aborted turn waits for a second look. Past that, the look is taken later.
const TIME_AFTER_ABORT: Duration = Duration::from_millis(500);

/// Watches one run.
pub(crate) struct Checkpointer {
    tracker: Tracker,
    /// Held to the end of the run, so that nothing is pruned before the log names it.
    in_use: OnceCell<StorageLock>,
    /// A look at the whole workspace has failed, and would only fail again as slowly.
    has_given_up_on_commands: AtomicBool,
    has_warned: AtomicBool,
}

impl Checkpointer {
    pub(crate) fn new(checkpoints: Checkpoints, journal: Journal) -> Self {
        Self {
            tracker: Tracker { checkpoints, journal },
            in_use: OnceCell::new(),
            has_given_up_on_commands: false.into(),
            has_warned: false.into(),
        }
    }

    async fn begin(&self, written: Option<Vec<PathBuf>>) -> Result<OpenCall, SessionError> {
        let lock = || {
            self.tracker.checkpoints.run(|operation| {
                _ = space::tidy(&operation.objects);
                operation.objects.lock_shared()
            })
        };
        self.in_use.get_or_try_init(lock).await.map_err(SessionError::Checkpoint)?;
        self.tracker.begin(written).await
    }

    async fn showing_progress<T>(&self, turn: &Turn, work: impl Future<Output = T>) -> T {
        let (mut work, progress) = (pin!(work), &self.tracker.checkpoints.progress);
        progress.reset();
        let (mut wait, mut is_announced) = (ANNOUNCE_AFTER, false);
        loop {
            if let Ok(done) = timeout(wait, &mut work).await {
                return done;
            }
            let what =
                if is_announced { format!("checkpoint ({progress})") } else { "checkpoint".into() };
            turn.waiting_for(what).await;
            (wait, is_announced) = (REPORT_EVERY, true);
        }
    }

    /// Runs `work`, which an abort does not drop by itself, for only a moment past an abort.
    async fn finish(
        &self,
        turn: &Turn,
        work: impl Future<Output = Result<(), SessionError>>,
    ) -> Result<(), HookError> {
        let out_of_time = async {
            turn.cancellation().cancelled().await;
            sleep(TIME_AFTER_ABORT).await;
        };
        tokio::select! {
            finished = self.showing_progress(turn, work) => match finished {
                Err(SessionError::Checkpoint(error)) => self.warn(turn, &error).await,
                finished => finished?,
            },
            () = out_of_time => {}
        }
        Ok(())
    }

    /// A checkpoint that fails does not stop the turn, but the user hears of it.
    async fn warn(&self, turn: &Turn, error: &std::io::Error) {
        if !self.has_warned.swap(true, Ordering::Relaxed) {
            let text = format!("No checkpoint, so /undo will not restore all files: {error}");
            self.tracker.checkpoints.failure_listener.tell(&text);
            turn.notify(text).await;
        }
    }
}

#[async_trait]
impl Hook for Checkpointer {
    async fn on_start(&self, turn: &Turn) -> Result<Toolset, HookError> {
        self.finish(turn, self.tracker.settle()).await?;
        Ok(Toolset::new())
    }

    async fn before_tool(&self, turn: &Turn, call: &PreparedCall) -> Result<Verdict, HookError> {
        let (workspace, effects) =
            (self.tracker.checkpoints.workspace.clone(), call.effects().clone());
        let written = written_by(&effects);
        let is_unbounded = !effects.is_read_only()
            // Reading a command looks at the disk.
            && spawn_blocking(move || may_change_anything(&workspace, &effects)).await?;
        let is_hopeless = is_unbounded && self.has_given_up_on_commands.load(Ordering::Relaxed);
        if is_hopeless || !is_unbounded && written.is_empty() {
            return Ok(Verdict::Allow);
        }
        match self.showing_progress(turn, self.begin((!is_unbounded).then_some(written))).await {
            Err(SessionError::Checkpoint(error)) => {
                self.has_given_up_on_commands.fetch_or(is_unbounded, Ordering::Relaxed);
                self.warn(turn, &error).await;
                Note::Failed { why: error.to_string() }.save(&self.tracker.journal).await?;
            }
            open => turn.set_for_call(&call.call().id, open?),
        }
        Ok(Verdict::Allow)
    }

    async fn after_tool(
        &self,
        turn: &Turn,
        call: &ToolCall,
        _: &mut ToolResult,
    ) -> Result<(), HookError> {
        match turn.take_for_call(&call.id) {
            // Boxed, or each call that only reads would allocate room for this too.
            Some(open) => Box::pin(self.finish(turn, self.tracker.end(open, &call.id))).await,
            None => Ok(()),
        }
    }

    async fn on_end(&self, turn: &Turn, _: StopReason) -> Result<(), HookError> {
        match turn.cancellation().is_cancelled() {
            true => Ok(()),
            false => self.finish(turn, self.tracker.settle()).await,
        }
    }
}

fn written_by(effects: &Effects) -> Vec<PathBuf> {
    let path_of = |effect: &Effect| match effect {
        Effect::Write(path) => Some(path.clone()),
        _ => None,
    };
    effects.iter().filter_map(path_of).collect()
}

/// Whether a call may change other files than those that it names.
fn may_change_anything(workspace: &Path, effects: &Effects) -> bool {
    effects.iter().any(|effect| match effect {
        Effect::Read(_) | Effect::Write(_) | Effect::Network(_) | Effect::Internal => false,
        Effect::WorkingFolder(_) => false,
        // The calls of a sub-agent come here one by one.
        Effect::Delegate => false,
        Effect::Command(_) | Effect::SandboxedCommand(_) => {
            !Policy::builder(workspace).build().only_reads(effects)
        }
        _ => true,
    })
}

/// A hook for an agent that takes no checkpoints. It tells the agents that keep theirs in `storage`
/// which files it edits, so that their undo spares those. It leaves nothing on disk.
#[doc(hidden)]
pub fn announce_edits(storage: impl AsRef<Path>) -> impl Hook {
    Announcer(storage.as_ref().join(CALLS_FOLDER))
}

struct Announcer(PathBuf);

/// Withdraws an edit's announcement when its call ends, in whatever way.
struct Announced(Option<Presence>, PathBuf);

impl Drop for Announced {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|presence| presence.withdraw(&self.1));
    }
}

#[async_trait]
impl Hook for Announcer {
    async fn before_tool(&self, turn: &Turn, call: &PreparedCall) -> Result<Verdict, HookError> {
        let (written, folder) = (written_by(call.effects()), self.0.clone());
        if !written.is_empty() && folder.is_dir() {
            let announce = move || {
                Announced(Presence::announce(&folder, &record::claim_files(&written)).ok(), folder)
            };
            turn.set_for_call(&call.call().id, spawn_blocking(announce).await?);
        }
        Ok(Verdict::Allow)
    }
}
