//! Retries a failed request after a wait, if the fault is transient.

use std::time::Duration;

use agent_protocol::{ProviderError, Rebase, Role};
use async_trait::async_trait;

use crate::{Hook, HookError, Recovery, Turn};

const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// A provider that asks for more than this is reported, not waited for.
const LONGEST_ASKED_WAIT: Duration = Duration::from_secs(120);

pub(crate) struct Backoff {
    pub(crate) max_retries: u32,
}

#[async_trait]
impl Hook for Backoff {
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
        let asked = error.retry_after.unwrap_or_default();
        if asked > LONGEST_ASKED_WAIT {
            let mut error = error.clone();
            error.message +=
                &format!(" It asks for a wait of {} s; retry after that.", asked.as_secs());
            return Err(error.into());
        }
        Ok((attempt <= self.max_retries).then(|| Recovery::after(asked.max(backoff(attempt)))))
    }
}

/// Doubles with each attempt, less up to a quarter so that clients do not all retry at once.
fn backoff(attempt: u32) -> Duration {
    let doubled = FIRST_WAIT.saturating_mul(2u32.saturating_pow(attempt - 1));
    doubled.min(LONGEST_BACKOFF).mul_f64(1.0 - fastrand::f64() / 4.0)
}
