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
use super::{Job, MAX_FILE_BYTES, Snapshot};

/// What one path holds, or `None` for nothing.
pub(super) type State = Option<Node>;

/// For each path that changes in some step, from what to what, in the order of the steps. A folder
/// sorts before what is in it.
pub(super) type Changes = BTreeMap<PathBuf, Vec<(State, State)>>;

/// Whether the path itself is the same in both. What a folder holds is a matter of other paths.
pub(super) fn is_alike(a: State, b: State) -> bool {
    let essence = |state: State| match state {
        Some(Node::File { mode, content, .. }) => {
            Some(Node::File { mode, content, shared_inode: 0 })
        }
        Some(Node::Folder { mode, .. }) => Some(Node::Folder { mode, listing: ObjectId::NONE }),
        other => other,
    };
    essence(a) == essence(b)
}

pub(super) fn changes(job: &Job, steps: &[(Snapshot, Snapshot)]) -> io::Result<Changes> {
    let mut changes = Changes::new();
    for (from, to) in steps {
        if from != to && !(job.objects.has(from.0) && job.objects.has(to.0)) {
            let why = "that turn ran in another folder, or its checkpoint was deleted";
            return Err(io::Error::new(ErrorKind::NotFound, why));
        }
        compare(job, Path::new(""), [Some(from.0), Some(to.0)], &mut changes)?;
    }
    Ok(changes)
}

fn compare(
    job: &Job,
    folder: &Path,
    listings: [Option<ObjectId>; 2],
    changes: &mut Changes,
) -> io::Result<()> {
    if listings[0] == listings[1] {
        return Ok(());
    }
    job.check_is_wanted()?;
    let mut pairs = BTreeMap::<OsString, [State; 2]>::new();
    for (side, id) in listings.into_iter().enumerate() {
        let listing = id.map(|id| listing::load(&job.objects, id)).transpose()?;
        for (name, node) in listing.unwrap_or_default() {
            pairs.entry(name).or_default()[side] = Some(node);
        }
    }
    for (name, [from, to]) in pairs.into_iter().filter(|(_, [from, to])| from != to) {
        let path = folder.join(name);
        // What was in a folder that is left out on one side is unknown, not absent.
        if ![from, to].iter().any(|state| matches!(state, Some(Node::LeftOut { .. }))) {
            compare(job, &path, [from, to].map(|state| state.and_then(Node::listing)), changes)?;
        }
        if !is_alike(from, to) {
            changes.entry(path).or_default().push((from, to));
        }
    }
    Ok(())
}

/// What is at `path` of the workspace now. No link is followed: behind one there is nothing.
pub(super) fn present(root: &Path, path: &Path) -> State {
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

/// The name of the absolute `path` and the reason, if `snapshot` could tell nothing of it.
pub(super) fn beyond(
    job: &Job,
    snapshot: Snapshot,
    path: &Path,
) -> io::Result<Option<(String, String)>> {
    let Ok(real) = path.canonicalize() else { return Ok(None) };
    let Ok(inside) = real.strip_prefix(&job.root) else {
        return Ok(Some((real.display().to_string(), "outside the workspace".into())));
    };
    let mut folder = snapshot.0;
    for name in inside {
        match listing::load(&job.objects, folder)?.into_iter().find(|(other, _)| other == name) {
            Some((_, Node::Folder { listing, .. })) => folder = listing,
            Some((_, Node::LeftOut { reason, .. })) => {
                return Ok(Some((inside.display().to_string(), reason.to_string())));
            }
            _ => break,
        }
    }
    Ok(None)
}
