//! Following a conversation from any copy: live events, with the log to fill every gap.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use agent_loop::{Event, History, Timestamp};
use agent_session::store::{Record, SessionId, StoreError};
use futures_util::stream::{self, Stream};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::broadcast::{Receiver, error::RecvError};
use tokio::time::{Instant, sleep_until};

use crate::conversations::Conversation;
use crate::error::{Result, ServiceError};
use crate::service::Shared;
use crate::signals::{Live, Subscription};
use crate::{recent, replay};

/// An event of a conversation.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Update {
    /// Set for an event that is stored: a message, the start or end of a call, or a result. Ids
    /// rise, and [`Service::follow`](crate::Service::follow) goes on after one.
    pub id: Option<u64>,
    /// What happened.
    pub event: Event,
}

/// A conversation at one moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Snapshot {
    /// Its messages and pending calls.
    pub history: History,
    /// The id of the last event that it includes, to follow from.
    pub last_event: u64,
    /// Whether a turn is running or queued.
    pub is_live: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Until {
    FirstResult,
    NoTurnIsLeft,
    Dropped,
}

/// The events of a conversation. Each stored one comes once, in order. A follower never slows a
/// turn: one that falls 1,024 events behind gets [`Event::Lagged`], and misses only deltas and the
/// like.
pub struct Follower {
    shared: Arc<Shared>,
    tenant: String,
    id: SessionId,
    _subscription: Arc<Subscription>,
    live: Receiver<Arc<Live>>,
    until: Until,
    /// The id of the last stored event that was put in `ready`.
    last_event: u64,
    ready: VecDeque<Update>,
    /// The conversation's version and time when its log was last read.
    read_at: Option<(u64, Timestamp)>,
    next_poll: Instant,
    /// Whether no turn was left when the conversation was last loaded.
    is_at_rest: bool,
    has_given_result: bool,
}

impl Follower {
    /// Subscribes before anything is read, so that no event falls between the two.
    pub(crate) fn new(shared: Arc<Shared>, tenant: &str, id: &SessionId, until: Until) -> Self {
        let subscription = shared.signals.subscribe(id);
        Self {
            tenant: tenant.into(),
            id: id.clone(),
            live: subscription.live(),
            _subscription: subscription,
            until,
            last_event: 0,
            ready: VecDeque::new(),
            read_at: None,
            next_poll: Instant::now() + shared.settings.poll_interval,
            is_at_rest: false,
            has_given_result: false,
            shared,
        }
    }

    /// Begins after the event of this id, or with `None` after the latest.
    pub(crate) async fn begin(&mut self, now: &Conversation, after: Option<u64>) -> Result<()> {
        let has_last_seen = |records: &[Record]| {
            records.iter().find_map(replay::event_id).is_some_and(|id| id <= after.unwrap_or(id))
        };
        let log =
            recent::read(&*self.shared.settings.engine.store(), &self.id, has_last_seen).await?;
        let start = recent::start(&log.records);
        let after = after.unwrap_or(start + log.records.len() as u64);
        let seen = usize::try_from(after - start).ok().and_then(|count| log.records.get(..count));
        self.last_event = replay::last_event_id(seen.ok_or(ServiceError::UnknownEvent(after))?);
        self.take_stored(now, &log.records);
        self.is_at_rest &= self.until != Until::FirstResult;
        Ok(())
    }

    /// Makes it wait for later turns, instead of ending once no turn is left.
    #[must_use]
    pub fn endless(self) -> Self {
        Self { until: Until::Dropped, ..self }
    }

    /// The next event, or `None` after the last. It waits while the store is out of reach.
    pub async fn next(&mut self) -> Result<Option<Update>, ServiceError> {
        loop {
            if self.until == Until::FirstResult && self.has_given_result {
                return Ok(None);
            }
            if let Some(update) = self.ready.pop_front() {
                self.has_given_result |= matches!(update.event, Event::Result(_));
                return Ok(Some(update));
            }
            match self.until {
                Until::NoTurnIsLeft if self.is_at_rest => return Ok(None),
                Until::FirstResult if self.is_at_rest => {
                    let why = "the turn's result could not be stored; its status has the cause";
                    return Err(StoreError::Failed(why.into()).into());
                }
                _ => {}
            }
            match self.wait_for_more().await {
                Err(ServiceError::Store(StoreError::Failed(error))) => {
                    tracing::warn!(error, "could not read a followed conversation");
                }
                waited => waited?,
            }
        }
    }

    /// The events as a stream, which ends after an error.
    pub fn into_stream(self) -> impl Stream<Item = Result<Update, ServiceError>> + Send + 'static {
        stream::try_unfold(self, |mut follower| async {
            Ok(follower.next().await?.map(|update| (update, follower)))
        })
    }

    async fn wait_for_more(&mut self) -> Result<()> {
        let received = tokio::select! {
            biased;
            received = self.live.recv() => Some(received),
            () = self.shared.stopped.cancelled() => return Err(ServiceError::ShutDown),
            () = sleep_until(self.next_poll) => None,
        };
        self.next_poll = Instant::now() + self.shared.settings.poll_interval;
        match received {
            Some(Ok(live)) => self.take_live(&live).await,
            Some(Err(RecvError::Lagged(missed))) => {
                let event = replay::event(json!({ "type": "lagged", "missed": missed }));
                self.ready.push_back(Update { id: None, event });
                Ok(())
            }
            Some(Err(RecvError::Closed)) | None => self.poll().await,
        }
    }

    async fn take_live(&mut self, live: &Live) -> Result<()> {
        if live.after > self.last_event {
            self.read_at = None;
            self.poll().await?;
        }
        // Otherwise the log has given this event already, or the message that it is a piece of.
        if live.after == self.last_event {
            self.last_event = live.update.id.unwrap_or(self.last_event);
            self.ready.push_back(live.update.clone());
            if self.until == Until::NoTurnIsLeft && matches!(live.update.event, Event::Result(_)) {
                // The log may be further on, and then the signals of that are on their way.
                let state = self.load().await?.state;
                self.is_at_rest = state.turn.is_none() && state.records == self.last_event;
            }
        }
        Ok(())
    }

    async fn poll(&mut self) -> Result<()> {
        // In this order, the log holds all of every turn that the state has left behind.
        let now = self.load().await?;
        if self.read_at != Some((now.row.version, now.row.summary.updated)) {
            let (store, last_event) = (self.shared.settings.engine.store(), self.last_event);
            let has_all_unseen = |records: &[Record]| recent::start(records) <= last_event;
            let log = recent::read(&*store, &self.id, has_all_unseen).await?;
            self.take_stored(&now, &log.records);
        }
        Ok(())
    }

    async fn load(&self) -> Result<Conversation> {
        self.shared.conversations.load(&self.tenant, &self.id).await
    }

    fn take_stored(&mut self, now: &Conversation, records: &[Record]) {
        let records = replay::visible(records, now.state.turn_id());
        self.ready.extend(replay::events(records, self.last_event));
        self.last_event = self.last_event.max(replay::last_event_id(records));
        self.read_at = Some((now.row.version, now.row.summary.updated));
        self.is_at_rest = now.state.turn.is_none();
    }
}

impl fmt::Debug for Follower {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Follower").field("id", &self.id).finish_non_exhaustive()
    }
}
