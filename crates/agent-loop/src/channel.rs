//! How events travel: losslessly to the run's own stream, and by broadcast to subscribers.

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, broadcast, mpsc};
use tokio_util::sync::CancellationToken;

use crate::Event;

/// How many events may wait unread before the run waits too.
const UNREAD_EVENTS: usize = 64;
/// How far a subscriber may fall behind before it misses events.
const SUBSCRIBER_BACKLOG: usize = 1024;

/// Makes the channel through which [`query`](crate::query()) reports.
pub fn event_channel() -> (EventSender, Events) {
    let (queue, mut unread) = mpsc::unbounded_channel();
    let room = Arc::new(Semaphore::new(UNREAD_EVENTS));
    let events = stream::poll_fn(move |cx| unread.poll_recv(cx)).map(|(event, _room)| event);
    (EventSender { queue, room, subscribers: Subscribers::default() }, Events(events.boxed()))
}

/// The sending end of [`event_channel`]. Once the other end is dropped, it discards events.
#[derive(Clone, Debug)]
pub struct EventSender {
    // The bound is the semaphore and not the queue, so that an aborted run can skip the wait
    // without losing its last few events.
    queue: mpsc::UnboundedSender<(Event, Option<OwnedSemaphorePermit>)>,
    room: Arc<Semaphore>,
    subscribers: Subscribers,
}

impl EventSender {
    pub(crate) fn with_subscribers(self, subscribers: Subscribers) -> Self {
        Self { subscribers, ..self }
    }

    /// Sends once there is room, or at once if the run has been aborted.
    pub(crate) async fn send(&self, event: Event, abort: &CancellationToken) {
        let room = match self.room.clone().try_acquire_owned() {
            Ok(room) => Some(room),
            Err(_) => {
                let waited = abort.run_until_cancelled(self.room.clone().acquire_owned()).await;
                waited.and_then(Result::ok)
            }
        };
        self.push(event, room);
    }

    pub(crate) fn send_last(self, event: Event) {
        self.push(event, None);
    }

    fn push(&self, event: Event, room: Option<OwnedSemaphorePermit>) {
        if let Some(subscribers) = self.subscribers.0.get() {
            let _ = subscribers.send(event.clone());
        }
        let _ = self.queue.send((event, room));
    }
}

/// The backlog is allocated by the first subscriber, since most agents never have one.
#[derive(Clone, Debug, Default)]
pub(crate) struct Subscribers(Arc<OnceLock<broadcast::Sender<Event>>>);

impl Subscribers {
    pub(crate) fn subscribe(&self) -> Events {
        let receiver =
            self.0.get_or_init(|| broadcast::Sender::new(SUBSCRIBER_BACKLOG)).subscribe();
        let events = stream::unfold(receiver, |mut receiver| async {
            match receiver.recv().await {
                Ok(event) => Some((event, receiver)),
                Err(RecvError::Lagged(missed)) => Some((Event::Lagged { missed }, receiver)),
                Err(RecvError::Closed) => None,
            }
        });
        Events(events.fuse().boxed())
    }
}

/// A stream of events.
pub struct Events(BoxStream<'static, Event>);

impl Events {
    /// The next event, or `None` once nobody is left to send one. This is cancel-safe.
    pub async fn next(&mut self) -> Option<Event> {
        self.0.next().await
    }
}

impl Stream for Events {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        self.0.poll_next_unpin(cx)
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Events")
    }
}
