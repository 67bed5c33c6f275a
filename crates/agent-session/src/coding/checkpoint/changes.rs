//! What changed between two states of a workspace, path by path, and who changed it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::capture::read_file;
use super::listing::{self, Node, Reason, mode_of};
use super::objects::ObjectId;
use super::{MAX_FILE_BYTES, Operation, Snapshot};

/// What one path holds, or `None` for nothing.
pub(super) type State = Option<Node>;

/// For each path, its changes in order. A folder sorts before what is in it.
pub(super) type Changes = BTreeMap<PathBuf, Vec<Change>>;

#[derive(Clone, Copy)]
pub(super) struct Change {
    pub(super) from: State,
    pub(super) to: State,
    pub(super) author: Author,
}

/// Who made a change, as far as that is known. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Author {
    FileTool = 0,
    /// A command, or anybody else while it ran.
    Command = 1,
    /// The same, while a job or another agent's command ran too.
    CommandAmongOthers = 2,
    /// A command moved the file here, from a place that is not saved.
    MovedIn = 3,
    FileToolOutside = 4,
    /// A file tool, while another agent was changing the same file.
    FileToolAmongOthers = 5,
    AnotherAgent = 6,
    /// A background job, or anybody else while it ran.
    Job = 7,
    /// Somebody, after the call had been cut off.
    Later = 8,
    /// Anybody, between two snapshots of the whole workspace.
    Unrecorded = 9,
}

impl Author {
    const ALL: [Self; 10] = [
        Self::FileTool,
        Self::Command,
        Self::CommandAmongOthers,
        Self::MovedIn,
        Self::FileToolOutside,
        Self::FileToolAmongOthers,
        Self::AnotherAgent,
        Self::Job,
        Self::Later,
        Self::Unrecorded,
    ];

    /// Whether the change counts as the turn's.
    pub(super) fn is_the_agent(self) -> bool {
        !matches!(self, Self::AnotherAgent | Self::Job | Self::Later)
    }

    /// Why a restore leaves such a change as it is.
    pub(super) fn reason_to_stay(self) -> Option<&'static str> {
        Some(match self {
            Self::MovedIn => "moved from a place that is not saved, so it may be the only copy",
            Self::FileToolOutside => "outside the workspace",
            Self::FileToolAmongOthers | Self::AnotherAgent => "another agent changed it meanwhile",
            Self::Job => "changed while a background job ran, by it or by someone else",
            Self::Later => "changed since",
            _ => return None,
        })
    }
}

/// One stretch of the way between two states of a workspace.
#[derive(Clone, Copy)]
pub(super) enum Step {
    Between(Snapshot, Snapshot),
    /// The stored changes of one call.
    Forward(Snapshot),
    Backward(Snapshot),
}

impl Step {
    pub(super) fn reversed(self) -> Self {
        match self {
            Self::Between(from, to) => Self::Between(to, from),
            Self::Forward(changes) => Self::Backward(changes),
            Self::Backward(changes) => Self::Forward(changes),
        }
    }
}

/// Whether both states are the same, ignoring inodes and the entries of a folder.
pub(super) fn is_same(a: State, b: State) -> bool {
    let comparable = |state: State| match state {
        Some(Node::File { mode, content, .. }) => {
            Some(Node::File { mode, content, inode: 0, has_other_names: false })
        }
        other => without_entries(other),
    };
    comparable(a) == comparable(b)
}

fn without_entries(state: State) -> State {
    match state {
        Some(Node::Folder { mode, .. }) => Some(Node::Folder { mode, listing: ObjectId::NONE }),
        other => other,
    }
}

pub(super) fn changes(operation: &Operation, steps: &[Step]) -> io::Result<Changes> {
    let mut changes = Changes::new();
    let mut add = |path, from, to, author| {
        changes.entry(path).or_default().push(Change { from, to, author });
    };
    for &step in steps {
        operation.check_cancelled()?;
        match step {
            Step::Between(from, to) if from == to => {}
            Step::Between(from, to) => {
                let listings = [Some(stored(operation, from)?), Some(stored(operation, to)?)];
                compare(operation, Path::new(""), listings, &mut |path, [from, to]| {
                    add(path, from, to, Author::Unrecorded);
                })?;
            }
            Step::Forward(id) | Step::Backward(id) => {
                let paths = listing::load_paths(&operation.objects, stored(operation, id)?)?;
                for (path, author, [before, after]) in paths {
                    let author = *Author::ALL.get(author as usize).unwrap_or(&Author::Later);
                    match step {
                        Step::Forward(_) => add(path, before, after, author),
                        _ => add(path, after, before, author),
                    }
                }
            }
        }
    }
    Ok(changes)
}

pub(super) fn stored(operation: &Operation, snapshot: Snapshot) -> io::Result<ObjectId> {
    let why = "that turn ran in another folder, or its checkpoint was deleted";
    let is_there = operation.objects.has(snapshot.0);
    is_there.then_some(snapshot.0).ok_or_else(|| io::Error::new(ErrorKind::NotFound, why))
}

/// Reports each path below `folder` that differs between two of its listings.
pub(super) fn compare(
    operation: &Operation,
    folder: &Path,
    listings: [Option<ObjectId>; 2],
    report: &mut dyn FnMut(PathBuf, [State; 2]),
) -> io::Result<()> {
    if listings[0] == listings[1] {
        return Ok(());
    }
    operation.check_cancelled()?;
    let mut pairs = BTreeMap::<OsString, [State; 2]>::new();
    for (side, id) in listings.into_iter().enumerate() {
        let listing = id.map(|id| listing::load(&operation.objects, id)).transpose()?;
        for (name, node) in listing.unwrap_or_default() {
            pairs.entry(name).or_default()[side] = Some(node);
        }
    }
    for (name, states) in pairs.into_iter().filter(|(_, [from, to])| from != to) {
        let path = folder.join(name);
        // What was in a folder that is left out on one side is unknown, not absent.
        if !states.iter().any(|state| matches!(state, Some(Node::LeftOut { .. }))) {
            compare(operation, &path, states.map(|state| state.and_then(Node::listing)), report)?;
        }
        let [from, to] = states.map(|mut state| {
            if let Some(Node::File { content, .. } | Node::Link { target: content }) = &mut state {
                *content = operation.objects.current_id(*content);
            }
            without_entries(state)
        });
        if !is_same(from, to) {
            report(path, [from, to]);
        }
    }
    Ok(())
}

/// What is at `path` of the workspace now. A path through a link counts as absent.
pub(super) fn on_disk(root: &Path, path: &Path) -> State {
    read_state(root, path).0
}

/// As [`on_disk`], and stores the content.
pub(super) fn save_from_disk(operation: &Operation, path: &Path) -> io::Result<State> {
    let (state, bytes) = read_state(&operation.root, path);
    if let Some(id) = state.and_then(Node::content) {
        operation.objects.put_as(id, &bytes)?;
    }
    Ok(state)
}

fn read_state(root: &Path, path: &Path) -> (State, Vec<u8>) {
    let unreadable = Node::LeftOut { reason: Reason::Unreadable, stamp: 0 };
    let is_reachable = obstacle(root, path).is_none();
    let path = root.join(path);
    let metadata = match fs::symlink_metadata(&path) {
        _ if !is_reachable => return (None, Vec::new()),
        Ok(metadata) => metadata,
        Err(error) => {
            return ((error.kind() != ErrorKind::NotFound).then_some(unreadable), Vec::new());
        }
    };
    let node = if metadata.is_symlink() {
        let Ok(to) = fs::read_link(&path) else { return (Some(unreadable), Vec::new()) };
        let bytes = to.as_os_str().as_bytes();
        return (Some(Node::Link { target: ObjectId::of(bytes) }), bytes.into());
    } else if metadata.is_dir() {
        Node::Folder { mode: mode_of(&metadata), listing: ObjectId::NONE }
    } else if !metadata.is_file() {
        Node::left_out(Reason::Special, &path, &metadata)
    } else if metadata.len() > MAX_FILE_BYTES {
        Node::left_out(Reason::TooLarge, &path, &metadata)
    } else {
        match read_file(&path, MAX_FILE_BYTES) {
            Ok(bytes) => return (Some(Node::file(&metadata, ObjectId::of(&bytes))), bytes),
            Err(reason) => Node::left_out(reason, &path, &metadata),
        }
    };
    (Some(node), Vec::new())
}

/// A link or a file that stands where `path` needs a folder.
pub(super) fn obstacle<'a>(root: &Path, path: &'a Path) -> Option<&'a Path> {
    let is_obstacle =
        |folder: &Path| root.join(folder).symlink_metadata().is_ok_and(|it| !it.is_dir());
    path.ancestors().skip(1).find(|folder| !folder.as_os_str().is_empty() && is_obstacle(folder))
}
