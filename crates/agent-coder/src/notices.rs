//! What the model is told of where it may work. It is told in messages, since a changed system
//! prompt would cost the cache.

use std::path::PathBuf;

use agent_loop::{Entry, Hook, HookError, Message, Turn, async_trait};
use agent_permissions::{Mode, Policy};

use crate::sandbox;

/// Names the folders that count as the workspace beside the first.
pub(crate) struct AddedFolders(pub(crate) Vec<PathBuf>);

#[async_trait]
impl Hook for AddedFolders {
    async fn before_request(&self, turn: &Turn) -> Result<Vec<Entry>, HookError> {
        let folders: Vec<_> = self.0.iter().map(|folder| folder.display().to_string()).collect();
        let now = (!folders.is_empty()).then(|| {
            format!("These folders are part of the workspace too: {}", folders.join(", "))
        });
        Ok(if_changed(turn, "context:folders", now, "The workspace is one folder again."))
    }
}

/// Says what the sandbox allows when commands begin to run in it, and when they no longer do.
pub(crate) struct SandboxNotice(pub(crate) Policy);

#[async_trait]
impl Hook for SandboxNotice {
    async fn before_request(&self, turn: &Turn) -> Result<Vec<Entry>, HookError> {
        let now = (self.0.mode() == Mode::Auto).then(sandbox::notice).flatten().map(String::from);
        Ok(if_changed(
            turn,
            "context:sandbox",
            now,
            "The mode has changed: new commands do not run in the sandbox.",
        ))
    }
}

/// A notice of `now`, or of `ended` once there is nothing to tell, unless that is what the model
/// last heard. The history says what it heard, so this is right after a resume or a rewind too.
fn if_changed(turn: &Turn, topic: &str, now: Option<String>, ended: &str) -> Vec<Entry> {
    let last = turn.history().last_notice(topic).map(Message::text);
    let now = now.as_deref().unwrap_or(ended);
    match now == last.as_deref().unwrap_or(ended) {
        true => Vec::new(),
        false => vec![Message::notice(topic, now).into()],
    }
}
