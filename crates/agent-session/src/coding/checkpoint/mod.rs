//! Checkpoints of a workspace, so that a turn can be taken back on disk as well.
//!
//! [`SessionBuilder::checkpoints`](crate::SessionBuilder::checkpoints) joins [`Checkpoints`] to a
//! session, which then records what each call changed. Git is not needed, but saves copying.
//!
//! To read the code, follow one call: `hook` has the `tracker` take two looks (`record`), each of
//! them a `survey` and a `capture`. An undo finds the calls in the `notes`, turns their `changes`
//! into a plan (`restore`), and carries that out (`apply`).

mod apply;
mod capture;
mod changes;
pub(crate) mod commands;
mod diff;
mod git;
mod hook;
mod ignores;
mod listing;
mod notes;
mod objects;
mod presence;
mod prune;
mod record;
mod restore;
mod rewind;
mod space;
mod stat_cache;
mod summary;
mod survey;
mod tracker;

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fmt, io};

use agent_builtins::Shell;
use agent_loop::CancellationToken;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::listener::Listener;
use changes::Step;
use git::Git;
pub(crate) use hook::Checkpointer;
#[doc(hidden)]
pub use hook::announce_edits;
pub(crate) use notes::Recorded;
use objects::{ObjectId, Objects};
pub use prune::prune;
pub use restore::Restore;
pub(crate) use summary::Summary;

/// Where, in the storage of all workspaces, running calls tell each other what they may change.
const CALLS_FOLDER: &str = "calls";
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
    included: Vec<PathBuf>,
    excluded: Vec<PathBuf>,
    /// Another storage, whose agents are told of this one's calls.
    neighbour: Option<PathBuf>,
    shell: Option<Shell>,
    git_variables: Arc<[(OsString, OsString)]>,
    progress: Arc<Progress>,
    failure_listener: Listener,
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
            included: Vec::new(),
            neighbour: None,
            shell: None,
            git_variables: Arc::default(),
            progress: Arc::default(),
            failure_listener: Listener::default(),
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

    /// Neither saves nor restores this folder or file, should it lie inside the workspace. Name the
    /// folder that holds the sessions.
    #[must_use]
    pub fn excluding(mut self, folder: impl Into<PathBuf>) -> Self {
        self.excluded.push(folder.into());
        self
    }

    /// Also saves and restores this folder, as a part of the workspace.
    #[must_use]
    pub fn including(mut self, folder: impl Into<PathBuf>) -> Self {
        self.included.push(folder.into());
        self
    }

    /// Lets temporary checkpoints tell their own changes from those of the agents that keep theirs
    /// in `storage`, and the other way round. Agents that share a storage do so anyway.
    #[must_use]
    #[doc(hidden)]
    pub fn beside(self, storage: impl Into<PathBuf>) -> Self {
        Self { neighbour: Some(storage.into()), ..self }
    }

    /// Notes what changes between calls while this shell has jobs, so that an undo can name it.
    #[must_use]
    #[doc(hidden)]
    pub fn watching_jobs(self, shell: &Shell) -> Self {
        Self { shell: Some(shell.clone()), ..self }
    }

    /// Sets who hears of the first checkpoint that fails in a turn, in the words that the user is told.
    #[must_use]
    #[doc(hidden)]
    pub fn with_failure_listener(self, listen: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { failure_listener: Listener::new(listen), ..self }
    }

    /// Sets where git and the user's settings for it are found. Of these variables only `PATH`,
    /// `HOME` and `XDG_CONFIG_HOME` are used. Without any, git is sought in the system's folders.
    #[must_use]
    pub fn with_environment(
        self,
        variables: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Self {
        let is_used =
            |name: &OsString| ["PATH", "HOME", "XDG_CONFIG_HOME"].iter().any(|it| name == it);
        let git_variables = variables.into_iter().filter(|(name, _)| is_used(name)).collect();
        Self { git_variables, ..self }
    }

    /// Saves the workspace. What the `earlier` snapshot holds is saved even if it is now ignored,
    /// so that the two can be compared in full.
    ///
    /// # Errors
    ///
    /// If the storage cannot be written, or the workspace cannot be read or has too many files.
    #[doc(hidden)]
    pub async fn snapshot(&self, earlier: Option<Snapshot>) -> io::Result<Snapshot> {
        let earlier = earlier.map(|snapshot| snapshot.0);
        self.run(move |it| capture::capture(it, &it.root, earlier).map(Snapshot)).await
    }

    /// Plans the change of each `(from, to)` step, in order. A step skips a path whose content is
    /// not what `from` holds, and the plan lists that path as left alone.
    ///
    /// # Errors
    ///
    /// If a snapshot is no longer in the storage.
    #[doc(hidden)]
    pub async fn plan(&self, steps: &[(Snapshot, Snapshot)]) -> io::Result<Restore> {
        let steps: Vec<_> = steps.iter().map(|&(from, to)| Step::Between(from, to)).collect();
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
        let steps: Vec<_> = steps.iter().map(|&(from, to)| Step::Between(from, to)).collect();
        self.run(move |operation| diff::diff(operation, &steps)).await
    }

    fn has_running_jobs(&self) -> bool {
        self.shell.as_ref().is_some_and(|shell| shell.running_jobs() > 0)
    }

    fn calls_folder(&self) -> PathBuf {
        let shared = self.neighbour.as_ref().map(|storage| storage.join(CALLS_FOLDER));
        shared.filter(|folder| folder.is_dir()).unwrap_or_else(|| self.storage.join(CALLS_FOLDER))
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Operation) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let (this, git) =
            (self.clone(), Git { variables: self.git_variables.clone(), ..Git::default() });
        let _cancel_on_drop = git.cancel.clone().drop_guard();
        tokio::task::spawn_blocking(move || work(&Operation::new(&this, git))).await?
    }
}

/// `path` with its links resolved, as far as it exists.
fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => real_path(folder).join(name),
        _ => path.into(),
    })
}

/// How far the present look has come.
#[derive(Debug, Default)]
struct Progress {
    listed: AtomicUsize,
    read: AtomicUsize,
}

impl Progress {
    fn reset(&self) {
        [&self.listed, &self.read].iter().for_each(|count| count.store(0, Ordering::Relaxed));
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [listed, read] = [&self.listed, &self.read].map(|count| count.load(Ordering::Relaxed));
        write!(f, "{listed} files listed, {read} read")
    }
}

/// One operation, on a thread that may block.
struct Operation {
    root: PathBuf,
    /// The root and the included folders, none of them inside another.
    folders: Vec<PathBuf>,
    excluded: Vec<PathBuf>,
    calls: PathBuf,
    objects: Objects,
    progress: Arc<Progress>,
    /// Fires when the future that waits for the operation is dropped.
    dropped: CancellationToken,
}

impl Operation {
    fn new(checkpoints: &Checkpoints, git: Git) -> Self {
        let root = real_path(&checkpoints.workspace);
        let mut folders: Vec<_> = checkpoints.included.iter().map(|it| real_path(it)).collect();
        folders.push(root.clone());
        folders.sort();
        folders.dedup_by(|inner, outer| inner.starts_with(outer));
        let name = ObjectId::sha256(root.as_os_str().as_bytes()).to_string();
        Self {
            root,
            folders,
            excluded: checkpoints.excluded.clone(),
            calls: checkpoints.calls_folder(),
            progress: checkpoints.progress.clone(),
            dropped: git.cancel.clone(),
            objects: Objects::new(real_path(&checkpoints.storage).join(&name[..16]), git),
        }
    }

    fn covers(&self, path: &Path) -> bool {
        self.folders.iter().any(|folder| path.starts_with(folder))
    }

    /// An absolute path as it is stored and shown: from the root, if it lies there.
    fn name_of<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.root).unwrap_or(path)
    }

    fn check_cancelled(&self) -> io::Result<()> {
        match self.dropped.is_cancelled() {
            true => Err(io::ErrorKind::Interrupted.into()),
            false => Ok(()),
        }
    }
}
