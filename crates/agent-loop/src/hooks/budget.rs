//! Limits on the time, tokens and money of a turn.

use std::time::Duration;

use agent_protocol::{Entry, Model, ModelId, Usage};
use agent_tools::Toolset;
use async_trait::async_trait;

use crate::{Hook, HookError, StopReason, Turn};

/// A hook that stops each turn with [`StopReason::Budget`] once it reaches a limit.
///
/// The time limit interrupts whatever is running. Tokens and cost are known only after a request,
/// so they are checked before the next one, and a turn can overshoot by one request, and by a
/// compaction that comes before it.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Budget {
    time: Option<Duration>,
    tokens: Option<u64>,
    cost: Option<f64>,
}

/// A cost limit was set for a model whose price is not known.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a cost limit needs a price, and {0} has none; set the prices of this model")]
pub struct NoPrice(ModelId);

impl Budget {
    /// No limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// Limits the time on the clock.
    pub fn time(self, limit: Duration) -> Self {
        Self { time: Some(limit), ..self }
    }

    /// Limits input and output tokens together, summed over all requests.
    pub fn tokens(self, limit: u64) -> Self {
        Self { tokens: Some(limit), ..self }
    }

    /// Limits the cost, in US dollars.
    pub fn cost(self, limit: f64) -> Self {
        Self { cost: Some(limit), ..self }
    }

    /// Whether these limits can be enforced on `model`. Each turn checks this as it starts.
    pub fn check(&self, model: &Model) -> Result<(), NoPrice> {
        if self.cost.is_some() && model.prices.is_none() && !model.reports_cost {
            return Err(NoPrice(model.id.clone()));
        }
        Ok(())
    }

    /// Whether a limit cannot be enforced, given the `usage` that a turn's replies have reported.
    #[doc(hidden)]
    pub fn lacks_usage(&self, usage: Usage) -> bool {
        self.tokens.is_some() && usage.total() == 0 || self.cost.is_some() && usage.cost.is_none()
    }
}

#[async_trait]
impl Hook for Budget {
    async fn on_start(&self, turn: &Turn) -> Result<Toolset, HookError> {
        self.check(turn.provider().model())?;
        if let Some(limit) = self.time {
            let elapsed = turn.take_over.as_ref().map_or(Duration::ZERO, |so_far| so_far.elapsed);
            turn.stop_after(
                limit.saturating_sub(elapsed),
                StopReason::Budget,
                format!("stopped at the time limit of {limit:?}"),
            );
        }
        Ok(Toolset::new())
    }

    async fn before_request(&self, turn: &Turn) -> Result<Vec<Entry>, HookError> {
        let usage = turn.usage();
        if let Some(limit) = self.tokens.filter(|&limit| usage.total() >= limit) {
            let why =
                format!("stopped at the budget of {limit} tokens, with {} used", usage.total());
            turn.stop(StopReason::Budget, why);
        }
        if let Some((limit, spent)) =
            self.cost.zip(usage.cost).filter(|(limit, spent)| spent >= limit)
        {
            turn.stop(
                StopReason::Budget,
                format!("stopped at the cost limit of ${limit}, with ${spent:.4} spent"),
            );
        }
        if self.lacks_usage(usage) && turn.round() == 2 {
            turn.notify("the provider reported no usage, so the budget cannot be enforced").await;
        }
        Ok(Vec::new())
    }

    async fn before_sub_agent_request(&self, turn: &Turn) -> Result<(), HookError> {
        self.before_request(turn).await.map(drop)
    }
}
