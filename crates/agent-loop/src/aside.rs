//! A hook's own question to the model, run as a separate turn whose events nobody reads.

use agent_protocol::{History, Input};
use futures_util::future::BoxFuture;

use crate::{Outcome, RunOptions, Turn, event_channel, query};

impl Turn {
    /// Asks the model one question on the side, with no tools and outside the history, as
    /// compaction does. It shares the turn's retries and abort, and its usage counts.
    pub fn ask_aside(&self, system: &str, prompt: impl Into<Input>) -> BoxFuture<'static, Outcome> {
        let mut options = RunOptions::new().system(system).max_rounds(1);
        options.retries = Some(self.retries.clone());
        options.cancel = Some(self.cancellation().clone());
        options.meter = Some(self.meter.clone());
        let (provider, prompt) = (self.provider.clone(), prompt.into());
        let (events, _) = event_channel();
        Box::pin(async move { query(&mut History::new(), provider, prompt, options, events).await })
    }
}
