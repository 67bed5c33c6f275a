//! The hook that saves a turn, entry by entry.

use agent_loop::{Entry, Hook, HookError, Input, Start, StopReason, Toolset, Turn};
use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::json;

use crate::headline;
use crate::journal::Journal;
use crate::store::Body;
use crate::tree::TURN;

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

    /// Returns the start of the prompt, if this is the moment at which the turn is marked.
    fn mark_turn(&self) -> Option<String> {
        let mut progress = self.progress.lock();
        let Progress::Prompted(prompt) = &*progress else { return None };
        let prompt = prompt.clone();
        self.journal.with_log(|log| log.push(Body::Note(TURN.into(), json!({ "prompt": prompt }))));
        *progress = Progress::Marked;
        Some(prompt)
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
        let mut progress = self.progress.lock();
        if matches!(*progress, Progress::AwaitingPrompt) {
            *progress = Progress::Prompted(headline(input));
        }
        Ok(Vec::new())
    }

    async fn on_entry(&self, turn: &Turn, entry: &Entry) -> Result<(), HookError> {
        let prompt = self.mark_turn();
        self.journal.with_log(|log| log.push(Body::Entry(entry.clone())));
        // Before the save, so that a session which that creates has its title in its header.
        if let Some(prompt) = prompt
            && self.journal.with_log(|log| log.header.title.is_empty())
        {
            self.journal.set_title(&prompt).await?;
        }
        if self.journal.is_used() {
            self.journal.save().await?;
        }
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
