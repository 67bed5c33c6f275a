//! Where sessions are kept.
//!
//! A stored session is a [`Header`] and an append-only list of [`Record`]s. Only the holder of its
//! [`Lease`] can add to it. [`FileStore`] and [`MemoryStore`] are here, and `agent-store-postgres`
//! has a third.
//!
//! A store of your own keeps the text of [`Header::to_line`] and [`Record::to_line`], and passes
//! [`conformance::run`].

pub mod conformance;
pub mod export;

mod file;
mod line;
mod memory;
mod record;

use async_trait::async_trait;
use futures_util::stream::{self, BoxStream, StreamExt};

pub use self::file::FileStore;
pub(crate) use self::line::json_bytes;
pub use self::memory::MemoryStore;
pub use self::record::{Body, Header, InvalidSessionId, Log, Record, SessionId};
#[doc(hidden)]
pub use crate::journal::last_note;
use crate::tree::{RESUME_POINT, note};
use agent_loop::{Entry, Timestamp};

/// Keeps sessions.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// Makes an empty session, and takes its lease.
    async fn create(&self, header: &Header) -> Result<Box<dyn Lease>, StoreError>;

    /// Takes a session's lease, and reads it.
    async fn open(&self, id: &SessionId) -> Result<(Box<dyn Lease>, Log), StoreError>;

    /// Reads a session without its lease, even while another writes to it.
    async fn read(&self, id: &SessionId) -> Result<Log, StoreError>;

    /// Takes a session's lease. It also returns, in words for the user, what had to be left out so
    /// that the session can be added to. The default reads all of it.
    #[doc(hidden)]
    async fn open_without_reading(
        &self,
        id: &SessionId,
    ) -> Result<(Box<dyn Lease>, Option<String>), StoreError> {
        self.open(id).await.map(|(lease, log)| (lease, log.dropped))
    }

    /// Like [`Self::read`], but in one or more pages, so that a long session need not fit in memory.
    /// Each has the header, and the records that follow those of the page before. Only the last may
    /// have none, or tell of damage. The default reads all of it, and gives one page.
    #[doc(hidden)]
    fn read_pages(&self, id: &SessionId, extent: Extent) -> BoxStream<'_, Result<Log, StoreError>> {
        let id = id.clone();
        let page = async move {
            let mut log = self.read(&id).await?;
            if extent == Extent::Recent && !log.has_gaps {
                let point = log.records.iter().rposition(|it| note(it, RESUME_POINT).is_some());
                log.records.drain(..point.unwrap_or(0));
            }
            Ok(log)
        };
        stream::once(page).boxed()
    }

    /// A session as a list would show it. The default reads all of it: do better if you can.
    async fn describe(&self, id: &SessionId) -> Result<Summary, StoreError> {
        Ok(Summary::of(&self.read(id).await?))
    }

    /// One page of sessions, the latest to change first.
    async fn list(&self, query: &ListQuery) -> Result<Vec<Summary>, StoreError>;

    /// Why each session that has changed since `time`, and is too damaged to be listed, cannot be
    /// read. The default suits a store that has no such sessions.
    async fn unreadable(&self, _time: Timestamp) -> Result<Vec<StoreError>, StoreError> {
        Ok(Vec::new())
    }

    /// Removes a session for good, unless somebody holds its lease.
    async fn delete(&self, id: &SessionId) -> Result<(), StoreError>;
}

/// The sole right to write to one session. Dropping it gives that up, as does the holder's death.
#[async_trait]
pub trait Lease: Send + 'static {
    /// Adds records so that they survive the death of this process. Their `seq` must count on from
    /// the number stored so far; otherwise this is a [`StoreError::Conflict`]. After any other
    /// error, or if the future was dropped, the same records can be offered again.
    async fn append(&mut self, records: &[Record]) -> Result<(), StoreError>;

    /// Keeps `entry` outside the log until the next entry is appended, and then forgets it. If the
    /// holder dies first, the next [`Store::open`] appends it. The default keeps nothing.
    #[doc(hidden)]
    async fn keep_draft(&mut self, _entry: &Entry) -> Result<(), StoreError> {
        Ok(())
    }

    /// Makes what was appended survive a power cut.
    async fn sync(&mut self) -> Result<(), StoreError>;

    /// Changes the title that lists show.
    async fn set_title(&mut self, title: &str) -> Result<(), StoreError>;

    /// Gives up the lease, and returns once another can take it.
    async fn release(self: Box<Self>) -> Result<(), StoreError>;
}

/// How much of a session to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(hidden)]
pub enum Extent {
    /// Every record.
    Whole,
    /// The records from the last note of the kind `resume_point` on. It is the whole session if
    /// there is no such note, or if there is damage. A session that is given more than that takes
    /// the log for one without resume points, and writes another.
    Recent,
}

/// Which sessions to list.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ListQuery {
    /// Only those of this owner.
    pub owner: Option<String>,
    /// Only those whose id starts with this.
    pub id_prefix: String,
    /// Only those that come after this one, the last of the page before.
    pub after: Option<(Timestamp, SessionId)>,
    /// The most to list.
    pub limit: usize,
}

impl ListQuery {
    /// The latest `limit` sessions of any owner.
    pub fn new(limit: usize) -> Self {
        Self { owner: None, id_prefix: String::new(), after: None, limit }
    }
}

/// A session as lists show it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// Its header, with its present title.
    pub header: Header,
    /// When it last changed.
    pub updated: Timestamp,
}

impl Summary {
    /// Describes a session.
    pub fn new(header: Header, updated: Timestamp) -> Self {
        Self { header, updated }
    }

    fn of(log: &Log) -> Self {
        // A fork is newer than the records that it copied.
        let created = log.header.created;
        let updated = log.records.last().map_or(created, |last| last.time.max(created));
        Self::new(log.header.clone(), updated)
    }
}

/// Why a store failed or refused.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// No session has this id, or an id with this prefix.
    #[error("there is no session `{0}`; list the sessions to see their ids")]
    NotFound(String),
    /// Several ids have this prefix.
    #[error("several sessions start with `{0}`; give more of the id")]
    Ambiguous(String),
    /// Somebody else holds the lease.
    #[error("session {0} is open elsewhere; close it there, or go on in a copy with --fork")]
    Locked(SessionId),
    /// The session is not as this writer left it: it exists already, or the lease was lost.
    #[error("session {0} was changed by another writer; open it again")]
    Conflict(SessionId),
    /// What is stored is not a session that this release can read. It was left untouched.
    #[error("{0}")]
    Unreadable(String),
    /// The disk or the database failed. The message names the place and the cause.
    #[error("{0}")]
    Failed(String),
}

/// The session with this id, or else the only one whose id starts with `prefix`.
pub async fn find(store: &dyn Store, prefix: &str) -> Result<Summary, StoreError> {
    let Ok(id) = prefix.parse() else { return Err(StoreError::NotFound(prefix.into())) };
    match store.describe(&id).await {
        Err(StoreError::NotFound(_)) => {}
        exact => return exact,
    }
    let query = ListQuery { id_prefix: prefix.into(), ..ListQuery::new(2) };
    let mut found = store.list(&query).await?;
    match (found.pop(), found.is_empty()) {
        (Some(only), true) => Ok(only),
        (Some(_), false) => Err(StoreError::Ambiguous(prefix.into())),
        (None, _) => Err(StoreError::NotFound(prefix.into())),
    }
}
