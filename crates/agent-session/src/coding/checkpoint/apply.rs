//! Carrying out a restore. A path that fails is named, and the others go ahead.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown, symlink};
use std::path::Path;

use super::Job;
use super::changes::{State, is_alike, obstacle, present};
use super::listing::Node;
use super::restore::{CHANGED_SINCE, Move, Restore, one_line};

type Pass = fn(&Job, &Move) -> io::Result<()>;

pub(super) fn apply(job: &Job, mut restore: Restore) -> Restore {
    // Each pass starts from the end opposite to the one before: folders are emptied from the inside
    // out, filled from the outside in, and only then given a mode that may forbid both.
    for pass in [check, clear, place, set_folder_mode] as [Pass; 4] {
        restore.moves.retain(|one| {
            let failure = pass(job, one).err();
            restore
                .left_alone
                .extend(failure.iter().map(|why| (one.path.clone(), why.to_string())));
            failure.is_none()
        });
        restore.moves.reverse();
    }
    restore.left_alone.sort();
    restore
}

fn is_folder(state: State) -> bool {
    matches!(state, Some(Node::Folder { .. }))
}

/// The user may have gone on working while looking at the plan.
fn check(job: &Job, one: &Move) -> io::Result<()> {
    if !is_alike(present(&job.root, &one.path), one.from) {
        return Err(io::Error::other(CHANGED_SINCE));
    }
    match one.from {
        Some(Node::Folder { mode, .. }) if mode & 0o700 != 0o700 => {
            set_mode(&job.root.join(&one.path), mode | 0o700)
        }
        _ => Ok(()),
    }
}

/// Removes what is to go, or to give way to something that cannot be renamed over it.
fn clear(job: &Job, one: &Move) -> io::Result<()> {
    let path = job.root.join(&one.path);
    match (one.from, one.to) {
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

fn place(job: &Job, one: &Move) -> io::Result<()> {
    let Some(node) = one.to else { return Ok(()) };
    if let Some(obstacle) = obstacle(&job.root, &one.path) {
        return Err(io::Error::other(format!("{} is no longer a folder", one_line(obstacle))));
    }
    let path = job.root.join(&one.path);
    let folder = path.parent().unwrap_or(&job.root);
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::Builder::new();
    draft.prefix(".agent-");
    match node {
        Node::Folder { .. } => fs::create_dir_all(path),
        Node::Link { target } => {
            let target = job.objects.get(target)?;
            let link = draft.make_in(folder, |at| symlink(OsStr::from_bytes(&target), at))?;
            Ok(link.persist(path)?)
        }
        Node::File { mode, content, shared_inode } => {
            let bytes = job.objects.get(content)?;
            let existing = path.symlink_metadata().ok().filter(fs::Metadata::is_file);
            // Hard links that it had then, and still has, are to show the old content too.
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

fn set_folder_mode(job: &Job, one: &Move) -> io::Result<()> {
    match one.to {
        Some(Node::Folder { mode, .. }) => set_mode(&job.root.join(&one.path), mode),
        _ => Ok(()),
    }
}

fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}
