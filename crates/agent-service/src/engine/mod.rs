//! Where conversations are kept, and how copies of a service keep out of each other's way.
//!
//! [`LocalEngine`] serves one process, and `agent-store-postgres` has an engine for many. An engine
//! holds no policy: to it, a conversation's state and the signals between copies are just text.

mod local;
mod state_files;

use std::sync::Arc;

use agent_session::store::{Lease, ListQuery, SessionId, Store, StoreError, Summary};
use async_trait::async_trait;
use futures_util::stream::BoxStream;
use serde::{Deserialize, Serialize};

pub use self::local::LocalEngine;

/// Keeps a state beside each session of a store, and hands out the conversations that have work.
///
/// Use one of the engines that exist: the methods may change in any release.
#[async_trait]
pub trait Engine: Send + Sync + 'static {
    /// The store of the sessions.
    #[doc(hidden)]
    fn store(&self) -> Arc<dyn Store>;

    /// A conversation, without its log. Any session of the store is one.
    #[doc(hidden)]
    async fn load(&self, id: &SessionId) -> Result<Row, StoreError>;

    /// A page of conversations, in the order of [`Store::list`].
    #[doc(hidden)]
    async fn list(&self, query: &ListQuery) -> Result<Vec<Row>, StoreError>;

    /// Like [`Self::list`], but only those that [wait for approval](Change::is_waiting).
    #[doc(hidden)]
    async fn list_waiting(&self, query: &ListQuery) -> Result<Vec<Row>, StoreError>;

    /// Stores a change durably, unless another came first. Returns whether it did.
    #[doc(hidden)]
    async fn save(&self, change: &Change) -> Result<bool, StoreError>;

    /// Claims the conversation whose [turn](Change::turn) has waited longest, of the first tenant
    /// by name after `after` that has an unclaimed one and fewer than `tenant_limit` claimed.
    #[doc(hidden)]
    async fn claim_next(
        &self,
        after: Option<&str>,
        tenant_limit: u32,
    ) -> Result<Option<Box<dyn Claim>>, StoreError>;

    /// Claims this conversation, unless it is held or `tenant` has `tenant_limit` claimed.
    #[doc(hidden)]
    async fn claim(
        &self,
        tenant: &str,
        id: &SessionId,
        tenant_limit: u32,
    ) -> Result<Option<Box<dyn Claim>>, StoreError>;

    /// Sends text of any length to every listener. It may get lost, but only as a whole.
    #[doc(hidden)]
    async fn publish(&self, text: &str) -> Result<(), StoreError>;

    /// What is published from now on, by this process too. The stream outlasts any failure.
    /// An empty text says that it has just connected, and so may have missed some.
    #[doc(hidden)]
    fn listen(&self) -> BoxStream<'static, String>;
}

/// The sole right to run a conversation's turn. Dropping it gives that up, as does the holder's
/// death.
#[async_trait]
#[doc(hidden)]
pub trait Claim: Send + Sync + 'static {
    /// The conversation's tenant.
    fn tenant(&self) -> &str;

    /// The conversation.
    fn id(&self) -> &SessionId;

    /// A lease on its log that is good for as long as the claim, and what
    /// [`Store::open_without_reading`] says of any repair.
    async fn lease(&self) -> Result<(Box<dyn Lease>, Option<String>), StoreError>;

    /// Stores a change, unless another came first or the claim is lost. Returns whether it did.
    async fn save(&self, change: &Change) -> Result<bool, StoreError>;

    /// Like [`Self::save`], and if it stores the change, gives up the claim in the same step.
    async fn finish(&self, change: &Change) -> Result<bool, StoreError>;
}

/// A conversation as an engine has it.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Row {
    /// Its session.
    pub summary: Summary,
    /// The version of its latest [`Change`], or 0.
    pub version: u64,
    /// The state of that change, or nothing.
    pub state: String,
    /// Whether somebody has claimed it, or holds its session's lease.
    pub is_held: bool,
    /// How many records its log has, if the engine knows without reading it.
    pub records: Option<u64>,
}

impl Row {
    /// A session that has no state yet.
    pub fn new(summary: Summary) -> Self {
        Self { summary, version: 0, state: String::new(), is_held: false, records: None }
    }
}

/// A conversation's next state, and what an engine needs to know about it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Change {
    /// The conversation.
    pub id: SessionId,
    /// Its tenant.
    pub tenant: String,
    /// One more than the version that this replaces.
    pub version: u64,
    /// The state. It has no NUL.
    pub state: String,
    /// The turn that needs a worker, if one does. It keeps its place in the queue for as long as
    /// this stays the same.
    pub turn: Option<u64>,
    /// Whether calls wait for a decision.
    pub is_waiting: bool,
}
