//! The handle of a running turn.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::future::BoxFuture;
use futures_util::{Stream, StreamExt};
use tokio_util::sync::DropGuard;

use crate::outcome::Stop;
use crate::{Event, Events, Outcome, RunError};

/// A turn that runs on a task of its own. Await it for the [`Outcome`], or first read its events,
/// of which [`Event::Result`] is the last.
///
/// No event is ever dropped, so a run whose events go unread soon waits. Dropping the handle
/// aborts the run; it still saves its work, and the agent's next run waits for that.
#[derive(Debug)]
#[must_use = "dropping a run aborts it"]
pub struct Run {
    events: Events,
    outcome: Option<Box<Outcome>>,
    _abort_on_drop: DropGuard,
}

impl Run {
    pub(super) fn new(events: Events, abort_on_drop: DropGuard) -> Self {
        Self { events, outcome: None, _abort_on_drop: abort_on_drop }
    }

    /// The next event, or `None` after the last. This is cancel-safe.
    pub async fn next(&mut self) -> Option<Event> {
        StreamExt::next(self).await
    }
}

impl Stream for Run {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        if self.outcome.is_some() {
            return Poll::Ready(None);
        }
        let event = ready!(self.events.poll_next_unpin(cx)).unwrap_or_else(|| {
            let lost = Stop::from(RunError::Crash("its runtime shut down".into()));
            Event::Result(Box::new(lost.into_outcome()))
        });
        if let Event::Result(outcome) = &event {
            self.outcome = Some(outcome.clone());
        }
        Poll::Ready(Some(event))
    }
}

impl IntoFuture for Run {
    type Output = Outcome;
    type IntoFuture = BoxFuture<'static, Outcome>;

    fn into_future(mut self) -> Self::IntoFuture {
        Box::pin(async move {
            loop {
                if let Some(outcome) = self.outcome.take() {
                    return *outcome;
                }
                self.next().await;
            }
        })
    }
}
