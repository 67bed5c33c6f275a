//! The hook that saves a turn, entry by entry.

use agent_loop::{Entry, Hook, HookError, Input, Start, StopReason, Toolset, Turn};
use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::json;

use crate::journal::Journal;
use crate::prompt_excerpt;
use crate::store::Body;
use crate::tree::TURN;

/// Saves one run.
pub(crate) struct Recorder {
    journal: Journal,
    progress: Mutex<Progress>,
}

/// The note that begins a turn is written together with the turn's first entry, so a prompt that a
/// hook refuses leaves no turn in the log.
enum Progress {
    AwaitingPrompt,
    Prompted(String),
    Noted,
}

impl Recorder {
    pub(crate) fn new(journal: Journal, start: &Start) -> Self {
        let progress = match start {
            Start::Prompt(_) => Progress::AwaitingPrompt,
            _ => Progress::Noted,
        };
        Self { journal, progress: progress.into() }
    }

    /// Writes the note that begins the turn, if that is due, and then returns the prompt's excerpt.
    fn note_turn_start(&self, turn: &Turn) -> Option<String> {
        let mut progress = self.progress.lock();
        let Progress::Prompted(prompt) = &*progress else { return None };
        let prompt = prompt.clone();
        let mut note = json!({ "prompt": prompt });
        if let Some(address) = &turn.provider().model().address {
            note["address"] = json!(address);
        }
        self.journal.with_log(|log| log.push(Body::Note(TURN.into(), note)));
        *progress = Progress::Noted;
        Some(prompt)
    }
}

#[async_trait]
impl Hook for Recorder {
    async fn on_start(&self, turn: &Turn) -> Result<Toolset, HookError> {
        if let Some(dropped) = self.journal.with_log(|log| log.dropped.take()) {
            turn.notify(dropped).await;
        }
        if matches!(*self.progress.lock(), Progress::AwaitingPrompt) {
            // If the store fails, saving the prompt says so, and keeps the prompt for a later save.
            let _ = self.journal.write_due_resume_point().await;
        }
        Ok(Toolset::new())
    }

    async fn on_input(&self, _: &Turn, input: &Input) -> Result<Vec<Entry>, HookError> {
        let mut progress = self.progress.lock();
        if matches!(*progress, Progress::AwaitingPrompt) {
            *progress = Progress::Prompted(prompt_excerpt(input));
        }
        Ok(Vec::new())
    }

    async fn on_entry(&self, turn: &Turn, entry: &Entry) -> Result<(), HookError> {
        let prompt = self.note_turn_start(turn);
        self.journal.with_log(|log| log.push(Body::Entry(entry.clone())));
        // Set the title first: the save may create the session, and writes the header only once.
        if let Some(prompt) = prompt
            && self.journal.with_log(|log| log.header.title.is_empty())
        {
            self.journal.set_title(&prompt).await?;
        }
        if self.journal.has_content() {
            self.journal.save().await?;
        }
        // If a power cut lost this entry, the approved call would be pending again, and could run
        // twice.
        if matches!(entry, Entry::CallStarted { call_id, .. } if turn.is_approved(call_id)) {
            self.journal.sync().await?;
        }
        Ok(())
    }

    async fn on_end(&self, _: &Turn, _: StopReason) -> Result<(), HookError> {
        Ok(self.journal.sync().await?)
    }
}
