//! What a session is made from, and the three ways to get one: new, opened or forked.

use std::fmt;
use std::sync::Arc;

use agent_loop::{Agent, Provider, RunOptions};

use crate::journal::Journal;
use crate::plugin::Plugins;
use crate::store::{Header, Log, SessionId, Store, StoreError};
use crate::{Session, SessionError};

/// The settings of a [`Session`]. It is cheap to clone: a service keeps one for all conversations.
#[derive(Clone)]
#[must_use]
pub struct SessionBuilder {
    provider: Arc<dyn Provider>,
    pub(crate) options: RunOptions,
    pub(crate) plugins: Plugins,
    pub(crate) store: Option<Arc<dyn Store>>,
    pub(crate) owner: Option<String>,
    opens_any_owner: bool,
    max_held_bytes: Option<u64>,
    pub(crate) on_reset: Vec<Arc<dyn Fn() + Send + Sync>>,
}

impl SessionBuilder {
    pub(crate) fn new(provider: Arc<dyn Provider>) -> Self {
        Self {
            provider,
            options: RunOptions::new(),
            plugins: Plugins::default(),
            store: None,
            owner: None,
            opens_any_owner: false,
            max_held_bytes: None,
            on_reset: Vec::new(),
        }
    }

    /// Adds tools, hooks, typed context and limits for every turn.
    pub fn options(self, options: RunOptions) -> Self {
        Self { options: self.options.and(options), ..self }
    }

    /// Saves sessions in `store`. Without one, nothing is saved.
    pub fn store(self, store: Arc<dyn Store>) -> Self {
        Self { store: Some(store), ..self }
    }

    /// Keeps the memory flat however long a session grows. Once its saved records come to `bytes`
    /// of JSON, it lets go of them and keeps what the next request needs. It also notes resume points
    /// in the log, from which it opens without reading the rest. The model is sent the same requests.
    ///
    /// [`Session::log`] and [`Session::turns`] then give only what is still held, and
    /// [`Self::read`] gives all. Without a store, this changes nothing. A store of your own is still
    /// read whole for a moment, to open the session or to look back in it.
    pub fn max_held_bytes(self, bytes: u64) -> Self {
        Self { max_held_bytes: Some(bytes), ..self }
    }

    /// Makes new sessions belong to `owner`. Those of any other owner are reported as not found.
    pub fn owner(self, owner: impl Into<String>) -> Self {
        Self { owner: Some(owner.into()), ..self }
    }

    /// Lets a session of any owner be opened by its id. Use it when the owners are not tenants but
    /// one person's folders. Lists, new sessions and forks still belong to [`Self::owner`].
    pub fn open_to_any_owner(self) -> Self {
        Self { opens_any_owner: true, ..self }
    }

    /// Calls `reset` whenever the history is replaced: by a clear, a rewind or another session.
    /// Tools that remember what the model has seen should forget it then.
    pub fn on_reset(mut self, reset: impl Fn() + Send + Sync + 'static) -> Self {
        self.on_reset.push(Arc::new(reset));
        self
    }

    /// Starts a new session. It reaches the store with its first entry, or on [`Session::save`].
    pub fn build(self) -> Result<Session, SessionError> {
        let journal = self.new_journal();
        self.finish(journal)
    }

    /// As [`Self::build`], with an id that the caller has chosen. If the store has a session with
    /// that id, saving fails.
    pub fn build_with_id(self, id: SessionId) -> Result<Session, SessionError> {
        let journal = self.new_journal();
        journal.with_log(|log| log.header.id = id);
        self.finish(journal)
    }

    /// Goes on with a stored session, and holds its lease until it is closed or dropped.
    pub async fn open(self, id: &SessionId) -> Result<Session, SessionError> {
        let journal = self.open_journal(id).await?;
        self.finish(journal)
    }

    /// Goes on in a copy of a stored session, which may be open elsewhere.
    pub async fn fork(self, id: &SessionId) -> Result<Session, SessionError> {
        let journal = match (&self.store, self.max_held_bytes) {
            (Some(store), Some(limit)) => {
                let header = store.describe(id).await?.header;
                self.check_owner(&header)?;
                Journal::fork_within(store.clone(), id, &self.header_of_fork(header), limit).await?
            }
            _ => {
                let mut log = self.read(id).await?;
                log.header = self.header_of_fork(log.header);
                log.rebase_if_damaged();
                Journal::new(self.store.clone(), log, None)
            }
        };
        // `sync` alone would not create the copy of an empty session.
        journal.save().await?;
        journal.sync().await?;
        self.finish(journal)
    }

    /// Reads a stored session without taking its lease.
    pub async fn read(&self, id: &SessionId) -> Result<Log, SessionError> {
        let log = self.store.as_ref().ok_or(SessionError::NoStore)?.read(id).await?;
        self.check_owner(&log.header)?;
        Ok(log)
    }

    pub(crate) fn new_journal(&self) -> Journal {
        let header = Header::new(self.owner.clone().unwrap_or_default());
        Journal::new(self.store.clone(), Log::new(header, Vec::new()), self.max_held_bytes)
    }

    pub(crate) async fn open_journal(&self, id: &SessionId) -> Result<Journal, SessionError> {
        let store = self.store.as_ref().ok_or(SessionError::NoStore)?;
        // Check the owner first, so that another tenant can neither take the lease nor learn that
        // it is taken.
        if self.owner.is_some() {
            self.check_owner(&store.describe(id).await?.header)?;
        }
        Ok(match self.max_held_bytes {
            Some(limit) => Journal::open_within(store.clone(), id, limit).await?,
            None => Journal::open(store.clone(), id).await?,
        })
    }

    fn header_of_fork(&self, source: Header) -> Header {
        let copy = source.forked();
        Header { owner: self.owner.clone().unwrap_or(copy.owner), ..copy }
    }

    fn check_owner(&self, header: &Header) -> Result<(), StoreError> {
        match &self.owner {
            Some(owner) if *owner != header.owner && !self.opens_any_owner => {
                Err(StoreError::NotFound(header.id.to_string()))
            }
            _ => Ok(()),
        }
    }

    fn finish(self, journal: Journal) -> Result<Session, SessionError> {
        // This agent is built only to validate the options. The session passes them to each run.
        Agent::builder(self.provider.clone()).options(self.options.clone()).build()?;
        let history = journal.with_log(|log| log.history());
        let agent = Agent::builder(self.provider.clone()).history(history).build()?;
        Ok(Session::new(agent, journal, self))
    }
}

impl fmt::Debug for SessionBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SessionBuilder")
            .field("model", &self.provider.model().id)
            .field("owner", &self.owner)
            .finish_non_exhaustive()
    }
}
