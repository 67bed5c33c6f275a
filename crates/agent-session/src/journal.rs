//! One session's log in memory, and the work of keeping its store in step.

use std::sync::Arc;

use agent_loop::Entry;
use parking_lot::Mutex;
use serde_json::Value;

use crate::store::{Body, Header, Lease, Log, SessionId, Store, StoreError};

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
}

enum Writer {
    /// Nothing is to be saved.
    Off,
    /// The session is made in its store by the first save, so that unused ones leave no trace.
    NotCreated(Arc<dyn Store>),
    Open {
        lease: Box<dyn Lease>,
        saved: usize,
    },
    Closed,
}

impl Journal {
    /// A log that is not in the store yet.
    pub(crate) fn new(store: Option<Arc<dyn Store>>, log: Log) -> Self {
        Self::from_parts(log, store.clone(), store.map_or(Writer::Off, Writer::NotCreated))
    }

    pub(crate) fn opened(store: Arc<dyn Store>, lease: Box<dyn Lease>, log: Log) -> Self {
        let saved = log.records.len();
        Self::from_parts(log, Some(store), Writer::Open { lease, saved })
    }

    fn from_parts(log: Log, store: Option<Arc<dyn Store>>, writer: Writer) -> Self {
        Self(Arc::new(Shared { log: Mutex::new(log), store, writer: writer.into() }))
    }

    /// An empty log that is saved in the same store as this one.
    pub(crate) fn new_in_same_store(&self, header: Header) -> Self {
        Self::new(self.0.store.clone(), Log::new(header, Vec::new()))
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
        self.with_log(|log| log.records.iter().any(|record| !is_rebase(&record.body)))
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
                let unsaved = self.with_log(|log| log.records[*saved..].to_vec());
                if !unsaved.is_empty() {
                    lease.append(&unsaved).await?;
                    *saved += unsaved.len();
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

    /// Gives up the lease, after a last try at anything unsaved.
    pub(crate) async fn close(&self) -> Result<(), StoreError> {
        let records = self.with_log(|log| log.records.len());
        let has_unsaved = match &*self.0.writer.lock().await {
            Writer::Open { saved, .. } => *saved < records,
            Writer::NotCreated(_) => records > 0,
            Writer::Off | Writer::Closed => return Ok(()),
        };
        let synced = if has_unsaved { self.sync().await } else { Ok(()) };
        match std::mem::replace(&mut *self.0.writer.lock().await, Writer::Closed) {
            Writer::Open { lease, .. } => synced.and(lease.release().await),
            _ => synced,
        }
    }
}
