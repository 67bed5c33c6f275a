//! Tells the model when its background jobs end.

use std::sync::Arc;

use agent_builtins::Shell;
use agent_loop::{Entry, Hook, HookError, Message, Turn};
use async_trait::async_trait;

type Redact = dyn Fn(&str) -> Option<String> + Send + Sync;

/// A hook that reports each ended job of a [`Shell`] in a message before the next request. A job
/// that ends during the final answer causes another round.
#[derive(Clone)]
pub struct JobNotices {
    shell: Shell,
    redact: Arc<Redact>,
}

impl JobNotices {
    /// Reports the jobs of `shell`.
    pub fn new(shell: &Shell) -> Self {
        Self { shell: shell.clone(), redact: Arc::new(|_| None) }
    }

    /// A notice quotes the end of the job's output. Where `redact` returns a text, that is sent.
    #[doc(hidden)]
    #[must_use]
    pub fn redacting(
        self,
        redact: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        Self { redact: Arc::new(redact), ..self }
    }

    fn take(&self) -> Vec<Entry> {
        self.shell
            .take_ended_jobs()
            .into_iter()
            .map(|text| Message::notice("job", (self.redact)(&text).unwrap_or(text)).into())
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
