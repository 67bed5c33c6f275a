//! Checkpoints of a workspace, so that a turn can be taken back on disk as well.
//!
//! [`Checkpoints`] saves and restores files. It knows nothing of conversations, and needs no git.
//! [`SessionBuilder::checkpoints`](crate::SessionBuilder::checkpoints) joins it to a session, which
//! then notes a snapshot in its log before and after each turn that may change files.

mod apply;
mod capture;
mod changes;
pub(crate) mod commands;
mod diff;
mod hook;
mod ignores;
mod listing;
mod notes;
mod objects;
mod prune;
mod restore;
mod rewind;
mod stat_cache;
mod survey;

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent_loop::CancellationToken;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

pub(crate) use hook::Checkpointer;
use objects::{ObjectId, Objects};
pub use prune::prune;
pub use restore::Restore;
use survey::Scope;

/// A larger file is left out.
const MAX_FILE_BYTES: u64 = 10 * 1024 * 1024;

/// The saved state of a workspace at one moment. It serialises as a short string.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub struct Snapshot(ObjectId);

impl Serialize for Snapshot {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for Snapshot {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let id = ObjectId::parse(&String::deserialize(deserializer)?);
        id.map(Self).ok_or_else(|| de::Error::custom("a snapshot is 64 hex digits"))
    }
}

/// Saves and restores the files of one workspace. Any number of sessions and processes can use the
/// same storage at once.
// Embedders use it through a session; the hidden methods are public for tests. Dropping a method's
// future stops its work, except for `apply`.
#[derive(Clone, Debug)]
pub struct Checkpoints {
    workspace: PathBuf,
    storage: PathBuf,
    excluded: Vec<PathBuf>,
    _temporary: Option<Arc<DeleteOnDrop>>,
}

#[derive(Debug)]
struct DeleteOnDrop(PathBuf);

impl Drop for DeleteOnDrop {
    fn drop(&mut self) {
        _ = std::fs::remove_dir_all(&self.0);
    }
}

impl Checkpoints {
    /// Checkpoints of `workspace`, kept in a folder of its own under `storage`. This does no I/O.
    pub fn new(workspace: impl Into<PathBuf>, storage: impl Into<PathBuf>) -> Self {
        let storage = storage.into();
        Self {
            workspace: workspace.into(),
            excluded: vec![storage.clone()],
            storage,
            _temporary: None,
        }
    }

    /// Checkpoints for a session that is not saved. They are kept in a new folder under `parent`,
    /// which is deleted when the last clone is dropped. This does no I/O.
    pub fn temporary(workspace: impl Into<PathBuf>, parent: impl AsRef<Path>) -> Self {
        let storage = parent.as_ref().join(format!("agent-checkpoints-{:016x}", fastrand::u64(..)));
        let delete = Arc::new(DeleteOnDrop(storage.clone()));
        Self { _temporary: Some(delete), ..Self::new(workspace, storage) }
    }

    /// Neither saves nor restores this folder, should it lie inside the workspace. Name the one that
    /// holds the sessions.
    #[must_use]
    pub fn excluding(mut self, folder: impl Into<PathBuf>) -> Self {
        self.excluded.push(folder.into());
        self
    }

    /// Saves the workspace. What the `earlier` snapshot holds is saved even if it is now ignored,
    /// so that the two can be compared in full.
    ///
    /// # Errors
    ///
    /// If the storage cannot be written, or the workspace cannot be read or has too many files.
    #[doc(hidden)]
    pub async fn snapshot(&self, earlier: Option<Snapshot>) -> io::Result<Snapshot> {
        self.capture(Scope { earlier: earlier.map(|it| it.0), until: None }).await
    }

    /// Plans the change of each `(from, to)` step, in order. A step skips a path whose content is
    /// not what `from` holds, and the plan lists that path as left alone.
    ///
    /// # Errors
    ///
    /// If a snapshot is no longer in the storage.
    #[doc(hidden)]
    pub async fn plan(&self, steps: &[(Snapshot, Snapshot)]) -> io::Result<Restore> {
        let steps = steps.to_vec();
        self.run(move |operation| restore::plan(operation, &steps)).await
    }

    /// Carries out a plan, to its end even if this future is dropped, and returns what was done.
    /// A path that has changed since the plan, or cannot be written, is left alone and named.
    ///
    /// # Errors
    ///
    /// If the workspace is gone.
    #[doc(hidden)]
    pub async fn apply(&self, plan: Restore) -> io::Result<Restore> {
        self.run(move |operation| Ok(apply::apply(operation, plan))).await
    }

    /// The changes of all the `(from, to)` steps together, as a unified diff.
    ///
    /// # Errors
    ///
    /// If a snapshot is no longer in the storage.
    #[doc(hidden)]
    pub async fn diff(&self, steps: &[(Snapshot, Snapshot)]) -> io::Result<String> {
        let steps = steps.to_vec();
        self.run(move |operation| diff::diff(operation, &steps)).await
    }

    async fn capture(&self, scope: Scope) -> io::Result<Snapshot> {
        self.run(move |operation| capture::capture(operation, scope).map(Snapshot)).await
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Operation) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let Self { workspace, storage, excluded, .. } = self.clone();
        let dropped = CancellationToken::new();
        let _cancel_on_drop = dropped.clone().drop_guard();
        let working = tokio::task::spawn_blocking(move || {
            let root = workspace.canonicalize()?;
            let name = ObjectId::of(root.as_os_str().as_bytes()).to_string();
            let objects = Objects::new(storage.join(&name[..16]));
            work(&Operation { root, objects, excluded, dropped })
        });
        working.await?
    }
}

/// One operation, on a thread that may block.
struct Operation {
    root: PathBuf,
    objects: Objects,
    excluded: Vec<PathBuf>,
    /// Fires when the future that waits for the operation is dropped.
    dropped: CancellationToken,
}

impl Operation {
    fn check_cancelled(&self) -> io::Result<()> {
        match self.dropped.is_cancelled() {
            true => Err(io::ErrorKind::Interrupted.into()),
            false => Ok(()),
        }
    }
}
