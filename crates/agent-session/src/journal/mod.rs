//! One session's log in memory, and the work of keeping its store in step.
//!
//! With a limit, it lets go of records once they are saved, and reads them back when asked.

mod holding;
mod pass;
mod past;
mod resume_point;
mod stored;

use std::sync::Arc;

use agent_loop::Entry;
use parking_lot::Mutex;
use serde_json::Value;

use self::holding::Holding;
#[doc(hidden)]
pub use self::stored::last_note;
use crate::store::{Body, Header, Lease, Log, Record, SessionId, Store, StoreError};

/// A handle to the log. Hooks and tools of this crate find it in the turn's typed context.
#[derive(Clone)]
pub(crate) struct Journal(Arc<Shared>);

/// A sub-agent's own log, in its typed context. The plain [`Journal`] there stays the parent's, so
/// that what hooks note about the sub-agent's calls belongs to the parent's turn.
pub(crate) struct ChildJournal(pub(crate) Journal);

struct Shared {
    log: Mutex<Log>,
    store: Option<Arc<dyn Store>>,
    writer: tokio::sync::Mutex<Writer>,
    /// `None` if every record stays in memory. It is locked after `log`, if both are.
    holding: Mutex<Option<Holding>>,
}

enum Writer {
    /// Nothing is to be saved.
    Off,
    /// The session is made in its store by the first save, so that unused ones leave no trace.
    NotCreated(Arc<dyn Store>),
    Open {
        lease: Box<dyn Lease>,
        saved: u64,
    },
    Closed,
}

impl Journal {
    /// A log that is not in the store yet. Once it is, at most `limit` bytes of it are held.
    pub(crate) fn new(store: Option<Arc<dyn Store>>, log: Log, limit: Option<u64>) -> Self {
        let writer = store.clone().map_or(Writer::Off, Writer::NotCreated);
        Self::from_parts(log, store, writer, limit.map(Holding::new))
    }

    /// Opens a session, and holds all of it.
    pub(crate) async fn open(store: Arc<dyn Store>, id: &SessionId) -> Result<Self, StoreError> {
        let (lease, log) = store.open(id).await?;
        Ok(Self::from_lease(store, lease, log, None))
    }

    fn from_lease(
        store: Arc<dyn Store>,
        lease: Box<dyn Lease>,
        mut log: Log,
        holding: Option<Holding>,
    ) -> Self {
        let saved = log.end();
        log.rebase_if_damaged();
        Self::from_parts(log, Some(store), Writer::Open { lease, saved }, holding)
    }

    fn from_parts(
        log: Log,
        store: Option<Arc<dyn Store>>,
        writer: Writer,
        holding: Option<Holding>,
    ) -> Self {
        let (log, writer, holding) = (log.into(), writer.into(), holding.into());
        Self(Arc::new(Shared { log, store, writer, holding }))
    }

    /// An empty log that is saved in the same store as this one, and has the same limit.
    pub(crate) fn new_in_same_store(&self, header: Header) -> Self {
        let limit = self.0.holding.lock().map(|holding| holding.limit);
        Self::new(self.0.store.clone(), Log::new(header, Vec::new()), limit)
    }

    /// Only a journal with a store lets go of records, and so has to ask for it.
    fn store(&self) -> Result<&dyn Store, StoreError> {
        self.0.store.as_deref().ok_or_else(|| StoreError::NotFound(self.id().to_string()))
    }

    pub(crate) fn id(&self) -> SessionId {
        self.with_log(|log| log.header.id.clone())
    }

    /// Reads or changes the log in memory. A change reaches the store with the next save.
    pub(crate) fn with_log<T>(&self, act: impl FnOnce(&mut Log) -> T) -> T {
        act(&mut self.0.log.lock())
    }

    /// Whether it holds anything but rebases. A turn logs one before any hook has seen the prompt,
    /// so a refused prompt would otherwise leave a session behind.
    pub(crate) fn has_content(&self) -> bool {
        let is_rebase = |body: &Body| matches!(body, Body::Entry(Entry::Rebase(_)));
        self.with_log(|log| log.start() > 0 || log.records.iter().any(|it| !is_rebase(&it.body)))
    }

    pub(crate) async fn append(&self, body: Body) -> Result<(), StoreError> {
        self.with_log(|log| log.push(body));
        self.save().await
    }

    /// Records something that the model never sees.
    pub(crate) async fn note(&self, kind: &str, data: Value) -> Result<(), StoreError> {
        self.append(Body::Note(kind.into(), data)).await
    }

    /// Writes every record that the store lacks. What a failed save left out goes with the next,
    /// so a session catches up once its disk has room again.
    pub(crate) async fn save(&self) -> Result<(), StoreError> {
        let mut writer = self.0.writer.lock().await;
        if let Writer::NotCreated(store) = &*writer {
            let header = self.with_log(|log| log.header.clone());
            *writer = Writer::Open { lease: store.create(&header).await?, saved: 0 };
        }
        match &mut *writer {
            Writer::Open { lease, saved } => {
                let unsaved = self.with_log(|log| log.records_from(*saved).to_vec());
                if !unsaved.is_empty() {
                    lease.append(&unsaved).await?;
                    *saved += unsaved.len() as u64;
                    self.count_saved(&unsaved, *saved);
                }
                Ok(())
            }
            Writer::Closed => {
                Err(StoreError::Failed(format!("session {} is closed; open it again", self.id())))
            }
            Writer::Off | Writer::NotCreated(_) => Ok(()),
        }
    }

    /// Has the store keep `entry`, in case this process dies before it logs the next one.
    #[cfg(feature = "coding")]
    pub(crate) async fn keep_draft(&self, entry: &Entry) -> Result<(), StoreError> {
        match &mut *self.0.writer.lock().await {
            Writer::Open { lease, .. } => lease.keep_draft(entry).await,
            _ => Ok(()),
        }
    }

    fn count_saved(&self, records: &[Record], saved: u64) {
        self.with_log(|log| {
            let Some(holding) = &mut *self.0.holding.lock() else { return };
            records.iter().for_each(|record| holding.count(record));
            if saved == log.end() {
                holding.keep_to_limit(log);
            }
        });
    }

    /// Writes a resume point, if the log has grown enough since the last. Call it before a prompt,
    /// so that the whole of the latest turn always comes after one.
    pub(crate) async fn write_due_resume_point(&self) -> Result<(), StoreError> {
        if !self.0.holding.lock().is_some_and(|holding| holding.may_be_due()) {
            return Ok(());
        }
        self.save().await?;
        let Writer::Open { saved, .. } = *self.0.writer.lock().await else { return Ok(()) };
        let draft = self.with_log(|log| {
            self.0.holding.lock().as_mut().filter(|_| saved == log.end())?.due_resume_point(log)
        });
        let Some(draft) = draft else { return Ok(()) };
        for (seq, note) in (saved..).zip(draft.into_notes()) {
            // Another note has come between. Readers pass over a resume point that is cut short.
            if !self.with_log(|log| (log.end() == seq).then(|| log.push(note)).is_some()) {
                return Ok(());
            }
            self.save().await?;
        }
        self.0.holding.lock().iter_mut().for_each(Holding::resume_point_is_written);
        Ok(())
    }

    /// Saves so that a power cut loses nothing. An unused session is still not created.
    pub(crate) async fn sync(&self) -> Result<(), StoreError> {
        if self.has_content() {
            self.save().await?;
        }
        match &mut *self.0.writer.lock().await {
            Writer::Open { lease, .. } => lease.sync().await,
            _ => Ok(()),
        }
    }

    pub(crate) async fn set_title(&self, title: &str) -> Result<(), StoreError> {
        self.with_log(|log| log.header.title = title.into());
        match &mut *self.0.writer.lock().await {
            Writer::Open { lease, .. } => lease.set_title(title).await,
            _ => Ok(()),
        }
    }

    async fn has_unsaved(&self) -> bool {
        let saved = match &*self.0.writer.lock().await {
            Writer::Open { saved, .. } => *saved,
            Writer::NotCreated(_) => 0,
            Writer::Off | Writer::Closed => return false,
        };
        saved < self.with_log(|log| log.end())
    }

    /// Gives up the lease, after a last try at anything unsaved.
    pub(crate) async fn close(&self) -> Result<(), StoreError> {
        if self.0.store.is_none() {
            return Ok(());
        }
        let synced = if self.has_unsaved().await { self.sync().await } else { Ok(()) };
        match std::mem::replace(&mut *self.0.writer.lock().await, Writer::Closed) {
            Writer::Open { lease, .. } => synced.and(lease.release().await),
            _ => synced,
        }
    }
}
