//! Tells the model when its background jobs end.

use agent_builtins::Shell;
use agent_loop::{Entry, Hook, HookError, Message, Turn};
use async_trait::async_trait;

/// A hook that reports each ended job of a [`Shell`] in a message before the next request. A job
/// that ends during the final answer causes another round.
#[derive(Clone)]
pub struct JobNotices(Shell);

impl JobNotices {
    /// Reports the jobs of `shell`.
    pub fn new(shell: &Shell) -> Self {
        Self(shell.clone())
    }

    fn take(&self) -> Vec<Entry> {
        self.0
            .take_ended_jobs()
            .into_iter()
            .map(|text| Message::notice("job", text).into())
            .collect()
    }
}

#[async_trait]
impl Hook for JobNotices {
    async fn before_request(&self, _: &Turn) -> Result<Vec<Entry>, HookError> {
        Ok(self.take())
    }

    async fn on_stop(&self, _: &Turn, _answer: &str) -> Result<Vec<Entry>, HookError> {
        Ok(self.take())
    }
}
