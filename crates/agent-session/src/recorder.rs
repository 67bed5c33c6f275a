//! The hook that saves a turn, entry by entry.

use std::sync::Mutex;

use agent_loop::{Entry, Hook, HookError, Input, Start, StopReason, Toolset, Turn};
use async_trait::async_trait;
use serde_json::json;

use crate::journal::Journal;
use crate::store::Body;
use crate::tree::TURN;
use crate::{excerpt, lock};

/// Saves one run.
pub(crate) struct Recorder {
    journal: Journal,
    progress: Mutex<Progress>,
}

/// A turn is marked in the log with its first entry, so a prompt that a hook refuses leaves none.
enum Progress {
    AwaitingPrompt,
    Prompted(String),
    Marked,
}

impl Recorder {
    pub(crate) fn new(journal: Journal, start: &Start) -> Self {
        let progress = match start {
            Start::Prompt(_) => Progress::AwaitingPrompt,
            _ => Progress::Marked,
        };
        Self { journal, progress: progress.into() }
    }

    fn mark_turn(&self) {
        let mut progress = lock(&self.progress);
        if let Progress::Prompted(prompt) = &*progress {
            self.journal
                .with_log(|log| log.push(Body::Note(TURN.into(), json!({ "prompt": prompt }))));
            *progress = Progress::Marked;
        }
    }
}

#[async_trait]
impl Hook for Recorder {
    async fn on_start(&self, turn: &Turn) -> Result<Toolset, HookError> {
        if let Some(dropped) = self.journal.with_log(|log| log.dropped.take()) {
            turn.notify(dropped).await;
        }
        Ok(Toolset::new())
    }

    async fn on_input(&self, _: &Turn, input: &Input) -> Result<Vec<Entry>, HookError> {
        let mut progress = lock(&self.progress);
        if matches!(*progress, Progress::AwaitingPrompt) {
            *progress = Progress::Prompted(excerpt(&input.text()));
        }
        Ok(Vec::new())
    }

    async fn on_entry(&self, turn: &Turn, entry: &Entry) -> Result<(), HookError> {
        self.mark_turn();
        self.journal.append(Body::Entry(entry.clone())).await?;
        // If a power cut lost this entry, the call would be pending again and could run twice.
        if matches!(entry, Entry::CallStarted { call_id, .. } if turn.is_approved(call_id)) {
            self.journal.sync().await?;
        }
        Ok(())
    }

    async fn on_end(&self, _: &Turn, _: StopReason) -> Result<(), HookError> {
        Ok(self.journal.sync().await?)
    }
}
