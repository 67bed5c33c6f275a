//! The log of a claimed conversation. It stands between the session and the store, to wait out a
//! short outage, to learn the id of each stored event, and to keep the lease after the session.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use agent_loop::{CancellationToken, Entry, Event, PendingCall};
use agent_session::store::{
    Body, Extent, Header, Lease, ListQuery, Log, Record, SessionId, Store, StoreError, Summary,
};
use async_trait::async_trait;
use futures_util::stream::{self, BoxStream, StreamExt};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::progress::Progress;
use crate::engine::Claim;
use crate::notes::{self, Note};
use crate::signals::Live;
use crate::{Update, recent, replay};

/// How long a write is tried again, so that a restart of the database loses no call's result.
const RETRY_TIME: Duration = Duration::from_secs(30);
const RETRY_PAUSE: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub(super) struct ClaimedLog(Arc<Shared>);

struct Shared {
    store: Arc<dyn Store>,
    /// These three are as they were when it was claimed.
    summary: Summary,
    pending: Vec<PendingCall>,
    /// The session takes this when it opens, which saves a second read.
    recent: Mutex<Option<Log>>,
    lease: tokio::sync::Mutex<Option<Box<dyn Lease>>>,
    /// Fires when nothing more may be written.
    sealed: CancellationToken,
    written: Mutex<Written>,
}

struct Written {
    progress: Progress,
    /// The entries whose events the run has yet to send, with the ids of those.
    unsent: VecDeque<(u64, Entry)>,
    last_sent: u64,
    /// The first write that failed for good.
    failure: Option<String>,
}

impl ClaimedLog {
    pub(super) async fn open(
        store: Arc<dyn Store>,
        claim: &dyn Claim,
        turn: u64,
    ) -> Result<Self, StoreError> {
        let (lease, repaired) = claim.lease().await?;
        // A resume point comes before a prompt, so all of the turn and its pending calls follow it.
        let has_last_event = |records: &[Record]| replay::last_event_id(records) > 0;
        let mut log = recent::read(&*store, claim.id(), has_last_event).await?;
        log.dropped = repaired.or(log.dropped);
        let progress = Progress::of(turn, &log.records);
        let last_sent = progress.last_event;
        let written = Written { progress, unsent: VecDeque::new(), last_sent, failure: None };
        let updated = log.records.last().map_or(log.header.created, |last| last.time);
        Ok(Self(Arc::new(Shared {
            store,
            summary: Summary::new(log.header.clone(), updated),
            pending: log.history().pending().to_vec(),
            recent: Some(log).into(),
            lease: Some(lease).into(),
            sealed: CancellationToken::new(),
            written: written.into(),
        })))
    }

    pub(super) fn pending_when_claimed(&self) -> &[PendingCall] {
        &self.0.pending
    }

    fn is_claimed(&self, id: &SessionId) -> bool {
        *id == self.0.summary.header.id
    }

    pub(super) fn progress(&self) -> Progress {
        self.0.written.lock().progress.clone()
    }

    pub(super) fn failure(&self) -> Option<String> {
        self.0.written.lock().failure.clone()
    }

    /// Refuses all further writes, so that the log stays as a crash would leave it.
    pub(super) fn seal(&self) {
        self.0.sealed.cancel();
    }

    /// Lets go of the lease. It is dropped and not released, since it is part of the claim.
    pub(super) async fn close(&self) {
        self.0.lease.lock().await.take();
    }

    /// Adds a note while no session is open.
    pub(super) async fn add_note(&mut self, note: &Note) -> Result<(), StoreError> {
        let seq = self.0.written.lock().progress.records;
        let body = Body::Note(notes::KIND.into(), note.to_json());
        self.append(&[Record::new(seq, seq.checked_sub(1), body)]).await?;
        self.sync().await
    }

    /// Gives an event of the run its place among the stored ones.
    pub(super) fn place(&self, event: Event) -> Live {
        let mut written = self.0.written.lock();
        let at = written.unsent.iter().position(|(_, entry)| stands_for(entry, &event));
        let (mut after, mut id) = (written.last_sent, None);
        for (stored, _) in written.unsent.drain(..at.map_or(0, |at| at + 1)) {
            after = id.replace(stored).unwrap_or(after);
        }
        written.last_sent = id.unwrap_or(after);
        Live { after, update: Update { id, event } }
    }

    async fn write(&self, write: Write<'_>) -> Result<(), StoreError> {
        let mut lease = self.0.lease.lock().await;
        let deadline = Instant::now() + RETRY_TIME;
        loop {
            let Some(lease) = lease.as_mut().filter(|_| !self.0.sealed.is_cancelled()) else {
                return Err(StoreError::Failed("this worker has given up the turn".into()));
            };
            let written = match write {
                Write::Records(records) => lease.append(records).await,
                Write::Title(title) => lease.set_title(title).await,
                Write::Sync => lease.sync().await,
            };
            match written {
                Ok(()) => return Ok(()),
                Err(StoreError::Failed(_)) if Instant::now() < deadline => sleep(RETRY_PAUSE).await,
                Err(error) => {
                    self.0.written.lock().failure.get_or_insert(error.to_string());
                    self.seal();
                    return Err(error);
                }
            }
        }
    }
}

#[derive(Clone, Copy)]
enum Write<'a> {
    Records(&'a [Record]),
    Title(&'a str),
    Sync,
}

fn stands_for(entry: &Entry, event: &Event) -> bool {
    match (entry, event) {
        (Entry::Message(stored), Event::Message { message, .. }) => stored.id() == message.id(),
        (Entry::CallStarted { call_id, .. }, Event::ToolStarted { call, .. }) => {
            *call_id == call.id
        }
        (Entry::CallFinished(result), Event::ToolFinished { call, .. }) => {
            result.call_id == call.id
        }
        _ => false,
    }
}

#[async_trait]
impl Lease for ClaimedLog {
    async fn append(&mut self, records: &[Record]) -> Result<(), StoreError> {
        self.write(Write::Records(records)).await?;
        let mut written = self.0.written.lock();
        for record in records {
            written.progress.add(record);
            if let (Some(id), Body::Entry(entry)) = (replay::event_id(record), &record.body) {
                written.unsent.push_back((id, entry.clone()));
            }
        }
        Ok(())
    }

    async fn sync(&mut self) -> Result<(), StoreError> {
        self.write(Write::Sync).await
    }

    async fn set_title(&mut self, title: &str) -> Result<(), StoreError> {
        self.write(Write::Title(title)).await
    }

    async fn release(self: Box<Self>) -> Result<(), StoreError> {
        Ok(())
    }
}

/// Other sessions, such as those of sub-agents, go straight to the store.
#[async_trait]
impl Store for ClaimedLog {
    async fn open(&self, id: &SessionId) -> Result<(Box<dyn Lease>, Log), StoreError> {
        let (lease, _) = self.open_without_reading(id).await?;
        Ok((lease, self.read(id).await?))
    }

    async fn open_without_reading(
        &self,
        id: &SessionId,
    ) -> Result<(Box<dyn Lease>, Option<String>), StoreError> {
        if !self.is_claimed(id) {
            return self.0.store.open_without_reading(id).await;
        }
        Ok((Box::new(self.clone()), None))
    }

    fn read_pages(&self, id: &SessionId, extent: Extent) -> BoxStream<'_, Result<Log, StoreError>> {
        match self.0.recent.lock().take_if(|_| self.is_claimed(id) && extent == Extent::Recent) {
            Some(log) => stream::iter([Ok(log)]).boxed(),
            None => self.0.store.read_pages(id, extent),
        }
    }

    async fn describe(&self, id: &SessionId) -> Result<Summary, StoreError> {
        if !self.is_claimed(id) {
            return self.0.store.describe(id).await;
        }
        Ok(self.0.summary.clone())
    }

    async fn create(&self, header: &Header) -> Result<Box<dyn Lease>, StoreError> {
        self.0.store.create(header).await
    }

    async fn read(&self, id: &SessionId) -> Result<Log, StoreError> {
        self.0.store.read(id).await
    }

    async fn list(&self, query: &ListQuery) -> Result<Vec<Summary>, StoreError> {
        self.0.store.list(query).await
    }

    async fn delete(&self, id: &SessionId) -> Result<(), StoreError> {
        self.0.store.delete(id).await
    }
}
