//! How code outside the engine hears of the two moments for which a hook has no method.

use std::sync::Arc;

use agent_loop::{Entry, Hook, HookError, Turn};
use async_trait::async_trait;

/// The engine finds one in a turn's typed context, as `Arc<dyn Observer>`.
#[async_trait]
pub(crate) trait Observer: Send + Sync {
    /// A compaction is about to be logged. `focus` is set if the user asked for it.
    async fn before_compaction(&self, turn: &Turn, focus: Option<&str>);

    /// A sub-agent has given this answer. Returning any entries makes it go on.
    async fn on_sub_agent_stop(
        &self,
        turn: &Turn,
        name: &str,
        answer: &str,
    ) -> Result<Vec<Entry>, HookError>;
}

pub(crate) fn of(turn: &Turn) -> Option<&Arc<dyn Observer>> {
    turn.get()
}

/// The hook in a sub-agent's run that reports its answer. It holds the sub-agent's name.
pub(crate) struct ReportStop(pub(crate) String);

#[async_trait]
impl Hook for ReportStop {
    async fn on_stop(&self, turn: &Turn, answer: &str) -> Result<Vec<Entry>, HookError> {
        match of(turn) {
            Some(observer) => observer.on_sub_agent_stop(turn, &self.0, answer).await,
            None => Ok(Vec::new()),
        }
    }
}
