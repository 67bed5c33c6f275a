//! A second provider for when the first one fails.

use std::fmt;
use std::sync::Arc;

use agent_protocol::{
    ErrorKind, Model, Provider, ProviderError, ReplyStream, Request, StreamEvent,
};
use futures_util::{StreamExt, stream};

/// Asks one provider and, if that fails, another. Nest it for a longer chain.
///
/// Every request starts at the first provider. The switch shows as a [`StreamEvent::Restart`], and
/// the reply names its origin, so neither model is ever sent the other's reasoning. A full context
/// window or stale reasoning is no reason to switch: the loop can mend those.
///
/// Under a cost limit, give both models their prices: a second that has none is counted at the
/// first's.
#[derive(Clone)]
pub struct Fallback {
    first: Arc<dyn Provider>,
    second: Arc<dyn Provider>,
}

impl Fallback {
    /// Uses `second` for each request that `first` fails.
    pub fn new(first: impl Provider, second: impl Provider) -> Self {
        Self { first: Arc::new(first), second: Arc::new(second) }
    }
}

impl Provider for Fallback {
    fn model(&self) -> &Model {
        self.first.model()
    }

    fn stream(&self, request: Request) -> ReplyStream {
        let second = self.second.clone();
        let attempt = self.first.stream(request.clone());
        attempt
            .flat_map(move |item| match item {
                Err(error)
                    if error.kind != ErrorKind::ContextOverflow && !error.stale_reasoning =>
                {
                    second_attempt(&second, request.clone(), error).left_stream()
                }
                item => stream::iter([item]).right_stream(),
            })
            .boxed()
    }
}

fn second_attempt(second: &impl Provider, request: Request, first: ProviderError) -> ReplyStream {
    let model = second.model().clone();
    let restart = StreamEvent::Restart(format!("falling back to {}: {first}", model.id));
    let events = second.stream(request).map(move |item| match item {
        Ok(event) => Ok(with_origin_and_cost(event, &model)),
        Err(second) => Err(combine_errors(&first, second)),
    });
    stream::iter([Ok(restart)]).chain(events).boxed()
}

/// The loop knows only the first model, so the second one's name and prices go into its events.
fn with_origin_and_cost(mut event: StreamEvent, model: &Model) -> StreamEvent {
    match &mut event {
        StreamEvent::Done(reply) if reply.origin.is_none() => reply.origin = Some(model.id.clone()),
        StreamEvent::Usage(usage) => usage.estimate_cost(model.prices),
        _ => {}
    }
    event
}

/// One error for two failures. It takes the second's kind, unless only the first can be retried.
fn combine_errors(first: &ProviderError, second: ProviderError) -> ProviderError {
    let message = format!("{first} The fallback failed too: {second}");
    let mut error = if first.transient && !second.transient { first.clone() } else { second };
    error.message = message;
    error
}

impl fmt::Debug for Fallback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (first, second) = (&self.first.model().id, &self.second.model().id);
        f.debug_tuple("Fallback").field(first).field(second).finish()
    }
}
