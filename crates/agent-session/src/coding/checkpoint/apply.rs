//! Carrying out a restore. A path that fails is named, and the others go ahead.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown, symlink};
use std::path::Path;

use super::Operation;
use super::changes::{State, is_same, obstacle, on_disk};
use super::listing::Node;
use super::restore::{CHANGED_SINCE, PathChange, Restore, one_line};

type Pass = fn(&Operation, &PathChange) -> io::Result<()>;

pub(super) fn apply(operation: &Operation, mut restore: Restore) -> Restore {
    // The order of paths is reversed after each pass. So folders are emptied children first, filled
    // parents first, and only then given their mode, which may forbid writing.
    for pass in [check_unchanged, remove_old, write_new, set_folder_mode] as [Pass; 4] {
        restore.changes.retain(|change| {
            let failure = pass(operation, change).err();
            restore
                .left_alone
                .extend(failure.iter().map(|why| (change.path.clone(), why.to_string())));
            failure.is_none()
        });
        restore.changes.reverse();
    }
    restore.left_alone.sort();
    restore
}

fn is_folder(state: State) -> bool {
    matches!(state, Some(Node::Folder { .. }))
}

/// The user may have gone on working while looking at the plan.
fn check_unchanged(operation: &Operation, change: &PathChange) -> io::Result<()> {
    if !is_same(on_disk(&operation.root, &change.path), change.from) {
        return Err(io::Error::other(CHANGED_SINCE));
    }
    match change.from {
        Some(Node::Folder { mode, .. }) if mode & 0o700 != 0o700 => {
            set_mode(&operation.root.join(&change.path), mode | 0o700)
        }
        _ => Ok(()),
    }
}

/// Removes a path that is to be deleted, or that changes between folder and file.
fn remove_old(operation: &Operation, change: &PathChange) -> io::Result<()> {
    let path = operation.root.join(&change.path);
    match (change.from, change.to) {
        (None, _) => Ok(()),
        (from, to) if is_folder(from) && is_folder(to) => Ok(()),
        (Some(Node::Folder { .. }), _) => {
            fs::remove_dir(path).map_err(|error| match error.kind() {
                ErrorKind::DirectoryNotEmpty => io::Error::other("it holds other files"),
                _ => error,
            })
        }
        (_, None | Some(Node::Folder { .. })) => fs::remove_file(path),
        _ => Ok(()),
    }
}

fn write_new(operation: &Operation, change: &PathChange) -> io::Result<()> {
    let Some(node) = change.to else { return Ok(()) };
    if let Some(obstacle) = obstacle(&operation.root, &change.path) {
        return Err(io::Error::other(format!("{} is no longer a folder", one_line(obstacle))));
    }
    let path = operation.root.join(&change.path);
    let folder = path.parent().unwrap_or(&operation.root);
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::Builder::new();
    draft.prefix(".agent-");
    match node {
        Node::Folder { .. } => fs::create_dir_all(path),
        Node::Link { target } => {
            let target = operation.objects.get(target)?;
            let link = draft.make_in(folder, |at| symlink(OsStr::from_bytes(&target), at))?;
            Ok(link.persist(path)?)
        }
        Node::File { mode, content, shared_inode } => {
            let bytes = operation.objects.get(content)?;
            let existing = path.symlink_metadata().ok().filter(fs::Metadata::is_file);
            // Write into the same inode, so that its other hard links get the old content too.
            if existing.as_ref().is_some_and(|it| it.nlink() > 1 && it.ino() == shared_inode) {
                return fill(&File::create(path)?, &bytes, mode);
            }
            let draft = draft.tempfile_in(folder)?;
            if let Some(existing) = existing {
                _ = fchown(draft.as_file(), Some(existing.uid()), Some(existing.gid()));
            }
            fill(draft.as_file(), &bytes, mode)?;
            Ok(draft.persist(path).map(drop)?)
        }
        Node::LeftOut { reason, .. } => Err(io::Error::other(reason.to_string())),
    }
}

fn fill(mut file: &File, bytes: &[u8], mode: u32) -> io::Result<()> {
    file.write_all(bytes)?;
    file.set_permissions(Permissions::from_mode(mode))
}

fn set_folder_mode(operation: &Operation, change: &PathChange) -> io::Result<()> {
    match change.to {
        Some(Node::Folder { mode, .. }) => set_mode(&operation.root.join(&change.path), mode),
        _ => Ok(()),
    }
}

fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}
