//! Recording one call: a look at what it may change before it runs, and another afterwards.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::capture::capture;
use super::changes::{Author, State, compare, is_same, save_from_disk, stored};
use super::listing::{self, Node, PathList, Reason};
use super::objects::ObjectId;
use super::presence::{Claim, Trace};
use super::{Operation, Snapshot, git, real_path};

/// As many links in a row as Linux follows.
const MAX_LINKS: usize = 40;

/// What the changes between two looks are put down to.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Watched {
    /// A call that names the files it writes.
    Files,
    /// A call that may change anything.
    Command,
    /// The time between calls, while background jobs run.
    Jobs,
}

/// The first of two looks.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Opening {
    /// Names the call's [`Presence`](super::presence::Presence), and pairs its two notes.
    pub(super) id: String,
    pub(super) watched: Watched,
    /// A path list: of the files, or of each folder with its listing.
    pub(super) snapshot: Snapshot,
    pub(super) began: SystemTime,
}

/// How a call ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ended {
    Alone,
    WhileJobsRan,
    /// Some time ago, with nobody there to take the second look.
    CutOff,
}

/// The outcome of the second look.
pub(super) struct Closing {
    /// A path list of the changes, if there are any.
    pub(super) changes: Option<Snapshot>,
    /// Whether the agent changed any of the user's files.
    pub(super) has_changed_files: bool,
    /// The second look, which can be the first of another pair.
    pub(super) look: Snapshot,
}

/// The files that a write to these paths may change: each link on the way, where it leads, and the
/// folders that are missing.
pub(super) fn claim_files(written: &[PathBuf]) -> Claim {
    let mut files = BTreeSet::new();
    for path in written {
        let in_real_folder = |path: &Path| Some(real_path(path.parent()?).join(path.file_name()?));
        let follow =
            |link: &PathBuf| in_real_folder(&link.parent()?.join(fs::read_link(link).ok()?));
        for path in std::iter::successors(in_real_folder(path), follow).take(MAX_LINKS) {
            let missing = path.ancestors().skip(1).take_while(|it| it.symlink_metadata().is_err());
            files.extend(missing.map(Path::to_owned));
            files.insert(path);
        }
    }
    Claim { files: files.into_iter().collect(), folders: Vec::new() }
}

pub(super) fn look_at_files(operation: &Operation, files: &[PathBuf]) -> io::Result<Snapshot> {
    let names = files.iter().map(|path| operation.name_of(path));
    let saved = names.map(|name| Ok((name.into(), 0, [save_from_disk(operation, name)?])));
    store(operation, &saved.collect::<io::Result<_>>()?)
}

pub(super) fn look_at_workspace(operation: &Operation) -> io::Result<Snapshot> {
    // A repository that lies outside comes first, so that its objects can stand for copies.
    let repositories = operation.folders.iter().filter_map(|it| git::common_folder(it));
    let outside: BTreeSet<_> = repositories.filter(|it| !operation.covers(it)).collect();
    let mut look = Vec::new();
    for top in outside.iter().chain(&operation.folders) {
        look.push((operation.name_of(top).into(), 0, [folder_state(operation, top, None)?]));
    }
    store(operation, &look)
}

/// A look at the workspace in the form of [`look_at_workspace`], from a bare listing of it.
pub(super) fn look_from_listing(operation: &Operation, listing: Snapshot) -> io::Result<Snapshot> {
    let root = Node::Folder { mode: 0, listing: stored(operation, listing)? };
    store(operation, &vec![(PathBuf::new(), 0, [Some(root)])])
}

fn folder_state(operation: &Operation, top: &Path, earlier: State) -> io::Result<State> {
    if !top.try_exists()? {
        return Ok(None);
    }
    let listing = capture(operation, top, earlier.and_then(Node::listing))?;
    Ok(Some(Node::Folder { mode: 0, listing }))
}

fn store(operation: &Operation, look: &PathList<1>) -> io::Result<Snapshot> {
    let id = listing::store_paths(&operation.objects, look)?;
    operation.objects.publish().map(|()| Snapshot(id))
}

/// Takes the second look. `last_alive` bounds a call that was cut off and left no trace.
pub(super) fn close(
    operation: &Operation,
    opening: &Opening,
    ended: Ended,
    last_alive: SystemTime,
) -> io::Result<Closing> {
    let mut look =
        listing::load_paths::<1>(&operation.objects, stored(operation, opening.snapshot)?)?;
    let mut changed: Vec<(PathBuf, [State; 2])> = Vec::new();
    for (path, _, [state]) in &mut look {
        let before = *state;
        if opening.watched == Watched::Files {
            *state = save_from_disk(operation, path)?;
            changed.extend((!is_same(before, *state)).then(|| (path.clone(), [before, *state])));
        } else {
            // Joining an empty path would add a slash.
            let top: PathBuf = operation.root.join(&path).components().collect();
            *state = folder_state(operation, &top, before)?;
            let listings = [before, *state].map(|state| state.and_then(Node::listing));
            compare(operation, path, listings, &mut |path, states| {
                changed.push((operation.name_of(&path).into(), states));
            })?;
        }
    }

    // Read only now, so that it tells of all that the second look can have seen.
    let trace = Trace::read(&operation.calls, &opening.id);
    let trace = trace.unwrap_or(Trace { others: Claim::default(), last_alive });
    let judge = Attribution::new(operation, opening, ended, &trace, &changed);
    let (mut changes, mut has_changed_files) = (PathList::new(), false);
    for (path, states) in &changed {
        let author = judge.author(path, *states);
        has_changed_files |= author.is_the_agent() && is_users_file(path, *states);
        let contents = states.iter().flatten().filter_map(|node| node.content());
        contents.for_each(|id| operation.objects.mark_as_recent(id));
        changes.push((path.clone(), author as u32, *states));
    }
    let stored = (!changes.is_empty()).then(|| listing::store_paths(&operation.objects, &changes));
    let changes = stored.transpose()?.map(Snapshot);
    Ok(Closing { changes, has_changed_files, look: store(operation, &look)? })
}

/// Whether a change is to a file or link that is neither git's own nor made by a build.
pub(super) fn is_users_file(path: &Path, states: [State; 2]) -> bool {
    let is_file = |node: &Node| match node {
        Node::LeftOut { reason, .. } => *reason == Reason::TooLarge,
        node => node.content().is_some(),
    };
    git::repository_of(path).is_none() && states.iter().flatten().any(is_file)
}

/// Tells who made each change of one call.
struct Attribution<'a> {
    operation: &'a Operation,
    opening: &'a Opening,
    ended: Ended,
    trace: &'a Trace,
    claimed_by_others: HashSet<&'a Path>,
    /// Those of the changed files before the call. A file that has one was moved from a saved path.
    inodes: HashSet<u64>,
    contents: HashSet<ObjectId>,
}

impl<'a> Attribution<'a> {
    fn new(
        operation: &'a Operation,
        opening: &'a Opening,
        ended: Ended,
        trace: &'a Trace,
        changed: &[(PathBuf, [State; 2])],
    ) -> Self {
        let files = changed.iter().filter_map(|(_, [before, _])| match *before {
            Some(Node::File { inode, content, .. }) => Some((inode, content)),
            _ => None,
        });
        let (inodes, contents) = files.unzip();
        let claimed_by_others = trace.others.files.iter().map(PathBuf::as_path).collect();
        Self { operation, opening, ended, trace, claimed_by_others, inodes, contents }
    }

    fn author(&self, name: &Path, [before, after]: [State; 2]) -> Author {
        let path = self.operation.root.join(name);
        let metadata = || path.symlink_metadata().ok().filter(|it| !it.is_dir());
        let is_shared = self.claimed_by_others.contains(&*path);
        let is_later = self.ended == Ended::CutOff
            && metadata().is_some_and(|it| time_of_change(&it) > self.trace.last_alive);
        let has_company = self.ended == Ended::WhileJobsRan
            || self.trace.others.folders.iter().any(|folder| path.starts_with(folder));
        match self.opening.watched {
            Watched::Jobs => Author::Job,
            _ if is_later => Author::Later,
            Watched::Files if is_shared => Author::FileToolAmongOthers,
            Watched::Files if !self.operation.covers(&path) => Author::FileToolOutside,
            Watched::Files => Author::FileTool,
            Watched::Command if is_shared => Author::AnotherAgent,
            Watched::Command if self.is_moved_in(before, after, metadata) => Author::MovedIn,
            Watched::Command if has_company => Author::CommandAmongOthers,
            Watched::Command => Author::Command,
        }
    }

    /// A file that is older than the call, and that the first look did not save under any name.
    fn is_moved_in(
        &self,
        before: State,
        after: State,
        metadata: impl Fn() -> Option<Metadata>,
    ) -> bool {
        let Some(Node::File { inode, content, has_other_names: false, .. }) = after else {
            return false;
        };
        let is_known = self.inodes.contains(&inode) || self.contents.contains(&content);
        // The first format has no inodes, so there an edit cannot be told from a move.
        if is_known || matches!(before, Some(Node::File { inode: 0, .. } | Node::LeftOut { .. })) {
            return false;
        }
        metadata().is_some_and(|file| {
            let tick = Duration::from_secs(if file.ctime_nsec() == 0 { 2 } else { 0 });
            let born = file.created().or_else(|_| file.modified());
            born.is_ok_and(|born| born + tick < self.opening.began)
        })
    }
}

fn time_of_change(file: &Metadata) -> SystemTime {
    UNIX_EPOCH + Duration::new(file.ctime().unsigned_abs(), file.ctime_nsec() as u32)
}
