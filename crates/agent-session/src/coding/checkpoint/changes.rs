//! Comparing snapshots with each other and with the disk, path by path.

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

/// For each path that changes in some step, from what to what, in the order of the steps. A folder
/// sorts before what is in it.
pub(super) type Changes = BTreeMap<PathBuf, Vec<(State, State)>>;

/// Whether both states are the same, ignoring hard links and the entries of a folder.
pub(super) fn is_same(a: State, b: State) -> bool {
    let comparable = |state: State| match state {
        Some(Node::File { mode, content, .. }) => {
            Some(Node::File { mode, content, shared_inode: 0 })
        }
        Some(Node::Folder { mode, .. }) => Some(Node::Folder { mode, listing: ObjectId::NONE }),
        other => other,
    };
    comparable(a) == comparable(b)
}

pub(super) fn changes(
    operation: &Operation,
    steps: &[(Snapshot, Snapshot)],
) -> io::Result<Changes> {
    let mut changes = Changes::new();
    for (from, to) in steps {
        if from != to && !(operation.objects.has(from.0) && operation.objects.has(to.0)) {
            let why = "that turn ran in another folder, or its checkpoint was deleted";
            return Err(io::Error::new(ErrorKind::NotFound, why));
        }
        compare(operation, Path::new(""), [Some(from.0), Some(to.0)], &mut changes)?;
    }
    Ok(changes)
}

fn compare(
    operation: &Operation,
    folder: &Path,
    listings: [Option<ObjectId>; 2],
    changes: &mut Changes,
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
    for (name, [from, to]) in pairs.into_iter().filter(|(_, [from, to])| from != to) {
        let path = folder.join(name);
        // What was in a folder that is left out on one side is unknown, not absent.
        if ![from, to].iter().any(|state| matches!(state, Some(Node::LeftOut { .. }))) {
            compare(
                operation,
                &path,
                [from, to].map(|state| state.and_then(Node::listing)),
                changes,
            )?;
        }
        if !is_same(from, to) {
            changes.entry(path).or_default().push((from, to));
        }
    }
    Ok(())
}

/// What is at `path` of the workspace now. A path through a link counts as absent.
pub(super) fn on_disk(root: &Path, path: &Path) -> State {
    let unreadable = Some(Node::LeftOut { reason: Reason::Unreadable, stamp: 0 });
    if obstacle(root, path).is_some() {
        return None;
    }
    let path = root.join(path);
    let metadata = match fs::symlink_metadata(&path) {
        Ok(metadata) => metadata,
        Err(error) if error.kind() == ErrorKind::NotFound => return None,
        Err(_) => return unreadable,
    };
    if metadata.is_symlink() {
        let link =
            |to: PathBuf| Some(Node::Link { target: ObjectId::of(to.as_os_str().as_bytes()) });
        return fs::read_link(&path).map_or(unreadable, link);
    }
    Some(if metadata.is_dir() {
        Node::Folder { mode: mode_of(&metadata), listing: ObjectId::NONE }
    } else if !metadata.is_file() {
        Node::left_out(Reason::Special, &path, &metadata)
    } else if metadata.len() > MAX_FILE_BYTES {
        Node::left_out(Reason::TooLarge, &path, &metadata)
    } else {
        match read_file(&path) {
            Ok(bytes) => Node::file(&metadata, ObjectId::of(&bytes)),
            Err(reason) => Node::left_out(reason, &path, &metadata),
        }
    })
}

/// A link or a file that stands where `path` needs a folder.
pub(super) fn obstacle<'a>(root: &Path, path: &'a Path) -> Option<&'a Path> {
    let is_obstacle =
        |folder: &Path| root.join(folder).symlink_metadata().is_ok_and(|it| !it.is_dir());
    path.ancestors().skip(1).find(|folder| !folder.as_os_str().is_empty() && is_obstacle(folder))
}

/// If `snapshot` does not hold the file at the absolute `path`: its name to show, and the reason.
pub(super) fn why_not_saved(
    operation: &Operation,
    snapshot: Snapshot,
    path: &Path,
) -> io::Result<Option<(String, String)>> {
    let Ok(real) = path.canonicalize() else { return Ok(None) };
    let Ok(inside) = real.strip_prefix(&operation.root) else {
        return Ok(Some((real.display().to_string(), "outside the workspace".into())));
    };
    let mut folder = snapshot.0;
    for name in inside {
        match listing::load(&operation.objects, folder)?
            .into_iter()
            .find(|(other, _)| other == name)
        {
            Some((_, Node::Folder { listing, .. })) => folder = listing,
            Some((_, Node::LeftOut { reason, .. })) => {
                return Ok(Some((inside.display().to_string(), reason.to_string())));
            }
            _ => break,
        }
    }
    Ok(None)
}
