//! Finding, opening and deleting saved sessions.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent_config::{Environment, Folders};
use agent_loop::Timestamp;
use agent_session::checkpoint::prune;
use agent_session::store::{
    self, FileStore, Header, ListQuery, Log, SessionId, Store, StoreError, Summary, export,
};
use agent_session::sub_agent::owner_of_children;
use agent_session::{Session, SessionBuilder, SessionError};

use crate::builder::Opening;
use crate::warnings::Warnings;
use crate::{CoderError, Person, WarningKind};

const MAX_IMPORT_BYTES: u64 = 1 << 30;

/// Records take about four times this in memory. Older ones are read from the file when asked for.
const MAX_HELD_BYTES: u64 = 1024 * 1024;

/// A saved session.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WhichSession {
    /// The latest of the working folder.
    Latest,
    /// The one, of any folder, whose id starts with this.
    Prefix(SessionId),
    /// The one with just this id. If there is none, [resuming](crate::CoderBuilder::resume) it
    /// starts it.
    Exact(SessionId),
}

/// The sessions in a data folder, as seen from one working folder.
#[derive(Clone)]
pub struct SavedSessions {
    /// A session belongs to the folder in which it began.
    owner: String,
    folders: Folders,
    store: Arc<FileStore>,
}

impl SavedSessions {
    /// `data_folder` is the one given to [`save_in`](crate::CoderBuilder::save_in), or a user's
    /// [`Folders::data`]. If it is relative, it counts from `working_folder`. It need not exist.
    pub fn new(working_folder: &Path, data_folder: &Path) -> Result<Self, CoderError> {
        let real = working_folder.canonicalize().unwrap_or_else(|_| working_folder.into());
        let folders = Folders::find(&real, &Environment::new([("AGENT_HOME", data_folder)]))?;
        let store = Arc::new(FileStore::new(folders.sessions()));
        Ok(Self { owner: real.display().to_string(), folders, store })
    }

    pub(crate) fn log_path(&self, id: &SessionId) -> PathBuf {
        self.store.path_of(id)
    }

    /// Those of the working folder, the latest first.
    pub async fn list(&self, limit: usize) -> Result<Vec<Summary>, CoderError> {
        self.owned_by(Some(self.owner.clone()), limit).await
    }

    /// Those of every folder, the latest first.
    pub async fn list_all(&self, limit: usize) -> Result<Vec<Summary>, CoderError> {
        self.owned_by(None, limit).await
    }

    /// All that a session holds. It may be open elsewhere meanwhile.
    pub async fn read(&self, which: &WhichSession) -> Result<Log, CoderError> {
        Ok(self.store.read(&self.find(which).await?.id).await?)
    }

    /// Saves the session that was [exported](export::jsonl) to `file` as one of the working folder,
    /// under `id` or else its own. It replaces none. Its checkpoints do not come with it.
    pub async fn import(
        &self,
        file: &Path,
        id: Option<SessionId>,
    ) -> Result<SessionId, CoderError> {
        let mut log = read_export(file)
            .map_err(|why| CoderError::Import { path: file.into(), why: why.to_string() })?;
        let id = id.unwrap_or(log.header.id);
        (log.header.id, log.header.owner) = (id.clone(), self.owner.clone());
        let mut lease = match self.store.create(&log.header).await {
            Err(StoreError::Conflict(id)) => return Err(CoderError::IdTaken(id)),
            lease => lease?,
        };
        let written = lease.append(&log.records).await.and(lease.sync().await);
        if let Err(error) = written.and(lease.release().await) {
            // A part of the session would stand in the way of the next try.
            let _ = self.store.delete(&id).await;
            return Err(error.into());
        }
        Ok(id)
    }

    /// Deletes for good the sessions with these ids or id prefixes, their sub-agents' logs and
    /// their checkpoints. `on_deleted` is called for each, so an error hides none that is gone.
    pub async fn delete(
        &self,
        ids: &[SessionId],
        mut on_deleted: impl FnMut(&SessionId),
    ) -> Result<(), CoderError> {
        for id in ids {
            let id = self.find(&WhichSession::Prefix(id.clone())).await?.id;
            self.store.delete(&id).await?;
            for child in self.owned_by(Some(owner_of_children(&id)), usize::MAX).await? {
                self.store.delete(&child.header.id).await?;
            }
            on_deleted(&id);
        }
        prune(&self.folders.checkpoints(), &*self.store).await.map_err(CoderError::Prune)?;
        Ok(())
    }

    pub(crate) async fn last_note(
        &self,
        which: &WhichSession,
        kind: &str,
    ) -> Result<Option<serde_json::Value>, CoderError> {
        Ok(store::last_note(&*self.store, &self.find(which).await?.id, kind).await?)
    }

    pub(crate) fn folders(&self) -> &Folders {
        &self.folders
    }

    /// A new, resumed or forked session that is saved here.
    pub(crate) async fn open(
        &self,
        recipe: SessionBuilder,
        opening: &Opening,
        person: &dyn Person,
        warnings: &Warnings,
    ) -> Result<Session, CoderError> {
        let recipe = recipe.store(self.store.clone()).owner(&self.owner).open_to_any_owner();
        let recipe = recipe.max_held_bytes(MAX_HELD_BYTES);
        let (Opening::Resume(which) | Opening::Fork(which)) = opening else {
            return Ok(recipe.build()?);
        };
        if *which == WhichSession::Latest {
            self.warn_of_later_damaged(warnings).await?;
        }
        let Header { id, owner, .. } = match (self.find(which).await, opening) {
            (
                Err(CoderError::Session(SessionError::Store(StoreError::NotFound(_)))),
                Opening::Resume(WhichSession::Exact(id)),
            ) => return Ok(recipe.build_with_id(id.clone())?),
            (found, _) => found?,
        };
        // A file that was cut inside its header has no owner.
        if owner != self.owner && !owner.is_empty() {
            person.warn(&format!("session {id} began elsewhere ({owner}), and goes on here"));
        }
        let session = match opening {
            Opening::Fork(_) => recipe.fork(&id).await?,
            _ => recipe.open(&id).await?,
        };
        session.take_dropped().iter().for_each(|dropped| person.warn(dropped));
        Ok(session)
    }

    /// A session with a damaged header has no known folder, so it may be the one that is meant.
    async fn warn_of_later_damaged(&self, warnings: &Warnings) -> Result<(), CoderError> {
        let since = self.list(1).await?.pop().map_or(Timestamp::from_millis(0), |it| it.updated);
        let unreadable = self.store.unreadable(since).await?.into_iter().map(|it| it.to_string());
        let ownerless = self.owned_by(Some(String::new()), 1).await?.into_iter();
        let cut = ownerless.filter(|it| it.updated >= since);
        let cut = cut.map(|it| format!("{} was cut inside its header", it.header.id));
        for why in unreadable.chain(cut) {
            let message = format!("a later session is damaged, and was passed over: {why}");
            warnings.warn(WarningKind::Session, &message);
        }
        Ok(())
    }

    async fn find(&self, which: &WhichSession) -> Result<Header, CoderError> {
        let found = match which {
            WhichSession::Prefix(start) => store::find(&*self.store, start.as_str()).await?,
            WhichSession::Exact(id) => self.store.describe(id).await?,
            WhichSession::Latest => self.list(1).await?.pop().ok_or(CoderError::NoSavedSession)?,
        };
        Ok(found.header)
    }

    async fn owned_by(
        &self,
        owner: Option<String>,
        limit: usize,
    ) -> Result<Vec<Summary>, CoderError> {
        let mut query = ListQuery::new(limit);
        query.owner = owner;
        Ok(self.store.list(&query).await?)
    }
}

fn read_export(file: &Path) -> Result<Log, Box<dyn std::error::Error>> {
    let mut text = String::new();
    if File::open(file)?.take(MAX_IMPORT_BYTES).read_to_string(&mut text)? as u64
        == MAX_IMPORT_BYTES
    {
        return Err("it holds 1 GiB or more".into());
    }
    Ok(export::from_jsonl(&text)?)
}

impl fmt::Debug for SavedSessions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SavedSessions").field("data", &self.folders.data()).finish_non_exhaustive()
    }
}
