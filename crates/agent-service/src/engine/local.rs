//! The engine for one process, on any store.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::ops::Bound::{Excluded, Unbounded};
use std::path::PathBuf;
use std::sync::Arc;

use agent_session::store::{Lease, ListQuery, SessionId, Store, StoreError, Summary};
use async_trait::async_trait;
use futures_util::stream::{self, BoxStream, StreamExt};
use parking_lot::Mutex;
use tokio::sync::broadcast::{self, error::RecvError};

use super::state_files::StateFiles;
use super::{Change, Claim, Engine, Row};

/// How many published texts a listener may fall behind.
const BACKLOG: usize = 64;

/// Runs the conversations of a store in one process. Clones are the same engine.
#[derive(Clone)]
pub struct LocalEngine(Arc<Shared>);

struct Shared {
    store: Arc<dyn Store>,
    /// Locked from the check of a change's version until the change is in `tables`.
    files: Arc<tokio::sync::Mutex<Option<StateFiles>>>,
    tables: Mutex<Tables>,
    published: broadcast::Sender<String>,
}

#[derive(Default)]
struct Tables {
    latest: HashMap<SessionId, Change>,
    /// For each tenant that has any, the conversations with a turn, the longest waiting first.
    queues: BTreeMap<String, Vec<SessionId>>,
    /// The tenant of each claimed conversation.
    claimed: HashMap<SessionId, String>,
}

impl Tables {
    fn put(&mut self, change: Change) {
        if self.latest.get(&change.id).and_then(|old| old.turn) != change.turn {
            let queue = self.queues.entry(change.tenant.clone()).or_default();
            queue.retain(|id| *id != change.id);
            queue.extend(change.turn.map(|_| change.id.clone()));
            if queue.is_empty() {
                self.queues.remove(&change.tenant);
            }
        }
        self.latest.insert(change.id.clone(), change);
    }

    /// Drops a conversation whose session was deleted, with any turn that it had.
    fn forget(&mut self, id: &SessionId) {
        if let Some(change) = self.latest.get(id) {
            self.put(Change { turn: None, ..change.clone() });
            self.latest.remove(id);
        }
    }

    fn has_room(&self, tenant: &str, limit: u32) -> bool {
        self.claimed.values().filter(|other| *other == tenant).count() < limit as usize
    }
}

impl LocalEngine {
    /// Keeps inboxes in memory, so unfinished turns end with the process.
    pub fn in_memory(store: Arc<dyn Store>) -> Self {
        Self::new(store, None, Vec::new())
    }

    /// Keeps inboxes in `folder`, so that the next process goes on with unfinished turns. It fails
    /// while another process has the folder.
    pub fn open(store: Arc<dyn Store>, folder: impl Into<PathBuf>) -> Result<Self, StoreError> {
        let (files, changes) = StateFiles::open(folder.into())?;
        Ok(Self::new(store, Some(files), changes))
    }

    fn new(store: Arc<dyn Store>, files: Option<StateFiles>, changes: Vec<Change>) -> Self {
        let mut tables = Tables::default();
        changes.into_iter().for_each(|change| tables.put(change));
        let (files, published) = (Arc::new(files.into()), broadcast::Sender::new(BACKLOG));
        Self(Arc::new(Shared { store, files, tables: tables.into(), published }))
    }

    fn row(&self, summary: Summary) -> Row {
        let (tables, mut row) = (self.0.tables.lock(), Row::new(summary));
        row.is_held = tables.claimed.contains_key(&row.summary.header.id);
        if let Some(change) = tables.latest.get(&row.summary.header.id) {
            (row.version, row.state) = (change.version, change.state.clone());
        }
        row
    }

    /// Stores a change. `also` acts on the tables in the same step.
    async fn save_and(
        &self,
        change: &Change,
        also: impl FnOnce(&mut Tables) + Send + 'static,
    ) -> Result<bool, StoreError> {
        let (shared, change) = (self.0.clone(), change.clone());
        let files = shared.files.clone().lock_owned().await;
        // On a thread of its own, this keeps file and tables alike even if the caller is dropped.
        let saved = tokio::task::spawn_blocking(move || {
            let stored = shared.tables.lock().latest.get(&change.id).map_or(0, |old| old.version);
            if stored + 1 != change.version {
                return Ok(false);
            }
            files.as_ref().map(|files| files.write(&change)).transpose()?;
            let mut tables = shared.tables.lock();
            tables.put(change);
            also(&mut tables);
            Ok(true)
        });
        saved.await.map_err(|error| StoreError::Failed(error.to_string()))?
    }

    fn new_claim(&self, tables: &mut Tables, tenant: String, id: SessionId) -> Box<dyn Claim> {
        tables.claimed.insert(id.clone(), tenant.clone());
        let held = Arc::new(Mutex::new(Some(id.clone())));
        Box::new(LocalClaim { engine: self.clone(), tenant, id, held })
    }
}

#[async_trait]
impl Engine for LocalEngine {
    fn store(&self) -> Arc<dyn Store> {
        self.0.store.clone()
    }

    async fn load(&self, id: &SessionId) -> Result<Row, StoreError> {
        let described = self.0.store.describe(id).await;
        if let Err(StoreError::NotFound(_)) = described {
            self.0.tables.lock().forget(id);
        }
        Ok(self.row(described?))
    }

    async fn list(&self, query: &ListQuery) -> Result<Vec<Row>, StoreError> {
        Ok(self.0.store.list(query).await?.into_iter().map(|summary| self.row(summary)).collect())
    }

    async fn list_waiting(&self, query: &ListQuery) -> Result<Vec<Row>, StoreError> {
        let mut all = query.clone();
        all.limit = usize::MAX;
        let mut summaries = self.0.store.list(&all).await?;
        let tables = self.0.tables.lock();
        summaries.retain(|it| tables.latest.get(&it.header.id).is_some_and(|it| it.is_waiting));
        drop(tables);
        Ok(summaries.into_iter().take(query.limit).map(|summary| self.row(summary)).collect())
    }

    async fn save(&self, change: &Change) -> Result<bool, StoreError> {
        self.save_and(change, |_| {}).await
    }

    async fn claim_next(
        &self,
        after: Option<&str>,
        tenant_limit: u32,
    ) -> Result<Option<Box<dyn Claim>>, StoreError> {
        let mut tables = self.0.tables.lock();
        let next = (tables.queues.range::<str, _>((after.map_or(Unbounded, Excluded), Unbounded)))
            .filter(|(tenant, _)| tables.has_room(tenant, tenant_limit))
            .find_map(|(tenant, queue)| {
                let id = queue.iter().find(|id| !tables.claimed.contains_key(id))?;
                Some((tenant.clone(), id.clone()))
            });
        Ok(next.map(|(tenant, id)| self.new_claim(&mut tables, tenant, id)))
    }

    async fn claim(
        &self,
        tenant: &str,
        id: &SessionId,
        tenant_limit: u32,
    ) -> Result<Option<Box<dyn Claim>>, StoreError> {
        let mut tables = self.0.tables.lock();
        let is_free = !tables.claimed.contains_key(id) && tables.has_room(tenant, tenant_limit);
        Ok(is_free.then(|| self.new_claim(&mut tables, tenant.into(), id.clone())))
    }

    async fn publish(&self, text: &str) -> Result<(), StoreError> {
        let _nobody_listens = self.0.published.send(text.into());
        Ok(())
    }

    fn listen(&self) -> BoxStream<'static, String> {
        let texts = stream::unfold(self.0.published.subscribe(), |mut texts| async {
            loop {
                match texts.recv().await {
                    Ok(text) => return Some((text, texts)),
                    Err(RecvError::Lagged(_)) => {}
                    Err(RecvError::Closed) => return None,
                }
            }
        });
        texts.boxed()
    }
}

struct LocalClaim {
    engine: LocalEngine,
    tenant: String,
    id: SessionId,
    /// Emptied when the claim is given up, so that a later claim is not given up with it.
    held: Arc<Mutex<Option<SessionId>>>,
}

fn give_up(held: &Mutex<Option<SessionId>>, tables: &mut Tables) {
    if let Some(id) = held.lock().take() {
        tables.claimed.remove(&id);
    }
}

#[async_trait]
impl Claim for LocalClaim {
    fn tenant(&self) -> &str {
        &self.tenant
    }

    fn id(&self) -> &SessionId {
        &self.id
    }

    async fn lease(&self) -> Result<(Box<dyn Lease>, Option<String>), StoreError> {
        self.engine.0.store.open_without_reading(&self.id).await
    }

    async fn save(&self, change: &Change) -> Result<bool, StoreError> {
        self.engine.save(change).await
    }

    async fn finish(&self, change: &Change) -> Result<bool, StoreError> {
        let held = self.held.clone();
        self.engine.save_and(change, move |tables| give_up(&held, tables)).await
    }
}

impl Drop for LocalClaim {
    fn drop(&mut self) {
        give_up(&self.held, &mut self.engine.0.tables.lock());
    }
}

impl fmt::Debug for LocalEngine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("LocalEngine")
    }
}
