//! The log of a claimed conversation. It stands between the session and the store, to wait out a
//! short outage, to learn the id of each stored event, and to keep the lease after the session.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use agent_loop::{CancellationToken, Entry, Event};
use agent_session::store::{
    Body, Header, Lease, ListQuery, Log, Record, SessionId, Store, StoreError, Summary,
};
use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::progress::Progress;
use crate::notes::{self, Note};
use crate::signals::Live;
use crate::{Update, replay};

/// How long a write is tried again, so that a restart of the database loses no call's result.
const RETRY_TIME: Duration = Duration::from_secs(30);
const RETRY_PAUSE: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub(super) struct ClaimedLog(Arc<Shared>);

struct Shared {
    store: Arc<dyn Store>,
    /// The log as it was when it was claimed.
    opened: Log,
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
    pub(super) fn new(store: Arc<dyn Store>, lease: Box<dyn Lease>, log: Log, turn: u64) -> Self {
        let progress = Progress::of(turn, &log.records);
        let last_sent = progress.last_event;
        let written = Written { progress, unsent: VecDeque::new(), last_sent, failure: None };
        let (lease, sealed) = (Some(lease).into(), CancellationToken::new());
        Self(Arc::new(Shared { store, opened: log, lease, sealed, written: written.into() }))
    }

    pub(super) fn as_opened(&self) -> &Log {
        &self.0.opened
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
        if *id != self.0.opened.header.id {
            return self.0.store.open(id).await;
        }
        Ok((Box::new(self.clone()), self.0.opened.clone()))
    }

    async fn describe(&self, id: &SessionId) -> Result<Summary, StoreError> {
        let header = &self.0.opened.header;
        if *id != header.id {
            return self.0.store.describe(id).await;
        }
        let updated = self.0.opened.records.last().map_or(header.created, |last| last.time);
        Ok(Summary::new(header.clone(), updated))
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
