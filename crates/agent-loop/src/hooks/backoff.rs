//! Retries a failed request after a wait, if the fault is transient.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use agent_protocol::{Entry, ErrorKind, ModelId, ProviderError, Rebase, Role};
use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{Hook, HookError, Recovery, Turn};

const DEFAULT_RETRIES: u32 = 4;
const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// A provider that asks for more than this is reported, unless outages are waited out for longer.
const LONGEST_ASKED_WAIT: Duration = Duration::from_secs(120);

/// How long one request is tried again. Clones share the knowledge of who has answered.
#[derive(Clone)]
pub(crate) struct Retries {
    count: u32,
    /// How long to go on after those, if the provider is known to be there.
    outage_limit: Option<Duration>,
    answered: Arc<Mutex<HashSet<ModelId>>>,
}

impl Retries {
    pub(crate) fn at_most(count: u32) -> Self {
        Self { count, outage_limit: None, answered: Arc::default() }
    }

    pub(crate) fn through_outages(limit: Duration) -> Self {
        Self { outage_limit: Some(limit), ..Self::default() }
    }

    /// How long `error` is waited out. A provider that has never answered may be a wrong address.
    fn limit_for(&self, error: &ProviderError, model: &ModelId) -> Option<Duration> {
        self.outage_limit.filter(|_| match error.kind {
            ErrorKind::RateLimit => true,
            ErrorKind::Server | ErrorKind::Network => self.answered.lock().contains(model),
            _ => false,
        })
    }
}

impl Default for Retries {
    fn default() -> Self {
        Self::at_most(DEFAULT_RETRIES)
    }
}

pub(crate) struct Backoff {
    retries: Retries,
    /// The latest round in which a request failed, and when it first did.
    first_failure: Mutex<Option<(u32, Instant)>>,
}

impl Backoff {
    pub(crate) fn new(retries: Retries) -> Self {
        Self { retries, first_failure: Mutex::default() }
    }

    fn failing_for(&self, round: u32) -> Duration {
        let mut first_failure = self.first_failure.lock();
        first_failure.take_if(|(earlier, _)| *earlier != round);
        first_failure.get_or_insert((round, Instant::now())).1.elapsed()
    }
}

#[async_trait]
impl Hook for Backoff {
    async fn on_entry(&self, turn: &Turn, entry: &Entry) -> Result<(), HookError> {
        if matches!(entry, Entry::Message(message) if message.role() == Role::Assistant) {
            self.retries.answered.lock().insert(turn.provider().model().id.clone());
        }
        Ok(())
    }

    async fn on_provider_error(
        &self,
        turn: &Turn,
        error: &ProviderError,
        attempt: u32,
    ) -> Result<Option<Recovery>, HookError> {
        // A rebase drops all reasoning, so this happens at most once for a request.
        let history = turn.history();
        let this_epoch = &history.messages()[history.epoch_start()..];
        if error.stale_reasoning && this_epoch.iter().any(|it| it.role() == Role::Assistant) {
            return Ok(Some(Recovery::rebased(Rebase::new(
                "the provider rejected earlier reasoning",
            ))));
        }
        if !error.transient {
            return Ok(None);
        }
        let failing_for = self.failing_for(turn.round());
        let limit = self.retries.limit_for(error, &turn.provider().model().id);
        let asked = error.retry_after.unwrap_or_default();
        if asked > limit.unwrap_or_default().max(LONGEST_ASKED_WAIT) {
            let advice = format!("It asks for a wait of {} s; retry after that.", asked.as_secs());
            return Err(with_remark(error, &advice));
        }
        let wait = asked.max(backoff(attempt));
        match limit {
            Some(limit) if failing_for.saturating_add(asked) > limit && attempt > 1 => {
                Err(with_remark(error, &format!("Gave up after {} s.", failing_for.as_secs())))
            }
            Some(limit) => {
                if attempt == self.retries.count + 1 {
                    let seconds = limit.as_secs();
                    turn.notify(format!("waiting up to {seconds} s in all for the provider")).await;
                }
                Ok(Some(Recovery::after(wait)))
            }
            None => Ok((attempt <= self.retries.count).then(|| Recovery::after(wait))),
        }
    }
}

fn with_remark(error: &ProviderError, remark: &str) -> HookError {
    let mut error = error.clone();
    error.message += &format!(" {remark}");
    error.into()
}

/// Doubles with each attempt, less up to a quarter so that clients do not all retry at once.
fn backoff(attempt: u32) -> Duration {
    let doubled = FIRST_WAIT.saturating_mul(2u32.saturating_pow(attempt - 1));
    doubled.min(LONGEST_BACKOFF).mul_f64(1.0 - fastrand::f64() / 4.0)
}
