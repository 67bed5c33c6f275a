//! Tells the workers and followers of every copy what has just happened.
//!
//! Signals only save time. Whoever waits for one also polls, so any of them may be lost.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use agent_session::store::SessionId;
use futures_util::stream::{BoxStream, StreamExt};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, broadcast, watch};

use crate::Update;
use crate::engine::Engine;

/// How far a follower may fall behind before it misses live events.
const FOLLOWER_BACKLOG: usize = 1024;
/// The signals of this long are published together.
const BATCH_TIME: Duration = Duration::from_millis(20);
/// A signal that would make its batch larger than this does not reach other copies.
const MAX_BATCH_BYTES: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Signal {
    /// A turn needs a worker.
    Queued,
    /// The state has changed, perhaps by steering or an abort.
    Changed,
    Live(Arc<Live>),
}

/// An event of a running turn.
#[derive(Serialize, Deserialize)]
pub(crate) struct Live {
    /// The id of the last stored event before it, by which a follower knows a gap or a repeat.
    pub(crate) after: u64,
    pub(crate) update: Update,
}

pub(crate) struct Signals {
    engine: Arc<dyn Engine>,
    /// The first line of each batch, by which a copy knows its own.
    sender: String,
    /// A line for each signal: the conversation's id, a space, and JSON.
    batch: Mutex<String>,
    has_batch: Notify,
    /// Held while a batch is published, so that batches stay in order.
    publishing: tokio::sync::Mutex<()>,
    subscriptions: Mutex<HashMap<String, Weak<Subscription>>>,
    /// Wakes the dispatcher.
    pub(crate) may_claim: Notify,
}

/// The signals of one conversation, for as long as somebody on this copy holds this.
pub(crate) struct Subscription {
    signals: Arc<Signals>,
    id: String,
    pub(crate) changed: watch::Sender<()>,
    /// Allocated by the first follower, since many turns have none on this copy.
    live: OnceLock<broadcast::Sender<Arc<Live>>>,
}

impl Signals {
    pub(crate) fn new(engine: Arc<dyn Engine>) -> Self {
        Self {
            engine,
            sender: format!("{}\n", SessionId::random()),
            batch: Mutex::default(),
            has_batch: Notify::new(),
            publishing: ().into(),
            subscriptions: Mutex::default(),
            may_claim: Notify::new(),
        }
    }

    pub(crate) fn subscribe(self: &Arc<Self>, id: &SessionId) -> Arc<Subscription> {
        let mut subscriptions = self.subscriptions.lock();
        let slot = subscriptions.entry(id.to_string()).or_default();
        slot.upgrade().unwrap_or_else(|| {
            let (changed, live) = Default::default();
            let new = Subscription { signals: self.clone(), id: id.to_string(), changed, live };
            let new = Arc::new(new);
            *slot = Arc::downgrade(&new);
            new
        })
    }

    pub(crate) fn send(&self, id: &SessionId, signal: Signal) {
        if let Ok(json) = serde_json::to_string(&signal) {
            let mut batch = self.batch.lock();
            if batch.len() + json.len() <= MAX_BATCH_BYTES {
                batch.extend([id.as_str(), " ", &json, "\n"]);
                self.has_batch.notify_one();
            }
        }
        self.deliver(id.as_str(), signal);
    }

    fn deliver(&self, id: &str, signal: Signal) {
        let subscription = self.subscriptions.lock().get(id).and_then(Weak::upgrade);
        match (signal, subscription) {
            (Signal::Queued, _) => self.may_claim.notify_one(),
            (Signal::Changed, Some(subscription)) => subscription.changed.send_replace(()),
            (Signal::Live(live), Some(subscription)) => {
                if let Some(followers) = subscription.live.get() {
                    let _all_have_left = followers.send(live);
                }
            }
            (_, None) => {}
        }
    }

    /// Publishes this copy's signals, and delivers those that `incoming` brings. It never returns.
    pub(crate) async fn exchange(&self, mut incoming: BoxStream<'static, String>) {
        let publish = async {
            loop {
                self.has_batch.notified().await;
                self.flush().await;
                tokio::time::sleep(BATCH_TIME).await;
            }
        };
        let receive = async {
            while let Some(batch) = incoming.next().await {
                self.receive(&batch);
            }
        };
        tokio::join!(publish, receive);
    }

    pub(crate) async fn flush(&self) {
        let _publishing = self.publishing.lock().await;
        let lines = std::mem::take(&mut *self.batch.lock());
        if !lines.is_empty()
            && let Err(error) = self.engine.publish(&format!("{}{lines}", self.sender)).await
        {
            tracing::warn!(%error, "could not signal the other copies");
        }
    }

    fn receive(&self, batch: &str) {
        if batch.is_empty() {
            // In a deploy, a turn may be handed over before the new copy listens.
            self.may_claim.notify_one();
        }
        if batch.starts_with(&self.sender) {
            return;
        }
        for (id, json) in batch.lines().filter_map(|line| line.split_once(' ')) {
            // Most lines are the live events of turns that nobody follows here.
            let is_unwanted =
                json.starts_with(r#"{"live""#) && !self.subscriptions.lock().contains_key(id);
            if !is_unwanted && let Ok(signal) = serde_json::from_str(json) {
                self.deliver(id, signal);
            }
        }
    }
}

impl Subscription {
    pub(crate) fn live(&self) -> broadcast::Receiver<Arc<Live>> {
        self.live.get_or_init(|| broadcast::Sender::new(FOLLOWER_BACKLOG)).subscribe()
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut subscriptions = self.signals.subscriptions.lock();
        // A new subscription may have taken the slot already.
        if subscriptions.get(&self.id).is_some_and(|slot| slot.strong_count() == 0) {
            subscriptions.remove(&self.id);
        }
    }
}
