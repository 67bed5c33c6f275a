//! Carrying out a restore. A path that fails is named, and the others go ahead.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown, symlink};
use std::path::Path;

use agent_builtins::FileLock;

use super::Operation;
use super::changes::{State, is_same, obstacle, on_disk, save_from_disk};
use super::listing::Node;
use super::presence::{Claim, Presence};
use super::restore::{CHANGED_SINCE, PathChange, Restore, one_line};

const HOLDS_OTHER_FILES: &str = "it holds other files";

type Pass = fn(&Operation, &PathChange) -> io::Result<()>;

enum Order {
    ParentsFirst,
    ChildrenFirst,
}

pub(super) fn apply(operation: &Operation, mut restore: Restore) -> Restore {
    // To other agents this is an edit of these files, which their own undo must spare.
    let files = restore.changed().map(|path| operation.root.join(path)).collect();
    let presence = Presence::announce(&operation.calls, &Claim { files, folders: Vec::new() });
    let _in_use = operation.objects.lock_shared();

    let folder_to_file =
        |it: &&PathChange| is_folder(it.from) && it.to.is_some() && !is_folder(it.to);
    let in_the_way: HashSet<_> =
        restore.changes.iter().filter(folder_to_file).map(|it| it.path.clone()).collect();
    let is_in_the_way = |it: &PathChange| {
        is_folder(it.to) || it.path.ancestors().any(|folder| in_the_way.contains(folder))
    };
    // Deleting comes after writing where it can, so that a file which was moved stays where it is
    // if it cannot be put back. Folders get their mode last, since that may forbid writing.
    let mut run = |pass, order, is_due: &dyn Fn(&PathChange) -> bool| {
        run_pass(operation, &mut restore, pass, order, is_due);
    };
    run(prepare, Order::ParentsFirst, &|_| true);
    run(remove_old, Order::ChildrenFirst, &is_in_the_way);
    run(write_new, Order::ParentsFirst, &|_| true);
    run(remove_old, Order::ChildrenFirst, &|it| it.to.is_none() && !is_in_the_way(it));
    run(set_folder_mode, Order::ChildrenFirst, &|_| true);

    presence.into_iter().for_each(|presence| presence.withdraw(&operation.calls));
    restore.sort();
    restore
}

fn run_pass(
    operation: &Operation,
    restore: &mut Restore,
    pass: Pass,
    order: Order,
    is_due: &dyn Fn(&PathChange) -> bool,
) {
    let (mut changes, mut stranded) = (std::mem::take(&mut restore.changes), HashSet::new());
    changes.sort_by(|a, b| match order {
        Order::ParentsFirst => a.path.cmp(&b.path),
        Order::ChildrenFirst => b.path.cmp(&a.path),
    });
    for change in changes {
        match is_due(&change).then(|| pass(operation, &change)) {
            Some(Err(error)) => {
                let why = error.to_string();
                restore.has_failed |= why != CHANGED_SINCE && why != HOLDS_OTHER_FILES;
                restore.leave(&change.path, why);
                stranded.extend(change.written());
            }
            _ => restore.changes.push(change),
        }
    }
    // A path that was written has nothing left to keep.
    let is_done = |it: &mut PathChange| {
        !stranded.is_empty() && !is_same(on_disk(&operation.root, &it.path), it.from)
    };
    let done: Vec<_> = restore.changes.extract_if(.., is_done).collect();
    restore.keep_last_copies(stranded);
    restore.changes.extend(done);
}

fn is_folder(state: State) -> bool {
    matches!(state, Some(Node::Folder { .. }))
}

/// The user or another agent may have gone on working since the plan was made. Returns a lock that
/// keeps other agents' edits out until the path is replaced.
fn check_unchanged(operation: &Operation, change: &PathChange) -> io::Result<Option<FileLock>> {
    let is_file = matches!(change.from, Some(Node::File { .. }));
    let lock = is_file.then(|| FileLock::acquire(&operation.root.join(&change.path))).transpose();
    match is_same(on_disk(&operation.root, &change.path), change.from) {
        true => lock,
        false => Err(io::Error::other(CHANGED_SINCE)),
    }
}

/// Makes sure that there are sound copies, both of what is to be written and of what it replaces.
fn prepare(operation: &Operation, change: &PathChange) -> io::Result<()> {
    check_unchanged(operation, change)?;
    change.written().map(|id| operation.objects.get(id)).transpose()?;
    if change.removed().is_some_and(|id| operation.objects.get(id).is_err()) {
        save_from_disk(operation, &change.path)?;
        operation.objects.publish()?;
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
                ErrorKind::DirectoryNotEmpty => io::Error::other(HOLDS_OTHER_FILES),
                _ => error,
            })
        }
        (_, None | Some(Node::Folder { .. })) => {
            let _lock = check_unchanged(operation, change)?;
            fs::remove_file(path)
        }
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
    let is_replaced = !is_folder(change.from) && !is_folder(change.to);
    let _lock = is_replaced.then(|| check_unchanged(operation, change)).transpose()?;
    let mut draft = tempfile::Builder::new();
    draft.prefix(".agent-");
    match node {
        Node::Folder { .. } => fs::create_dir_all(path),
        Node::Link { target } => {
            let target = operation.objects.get(target)?;
            let link = draft.make_in(folder, |at| symlink(OsStr::from_bytes(&target), at))?;
            Ok(link.persist(path)?)
        }
        Node::GitObject => operation.objects.pool.restore(&path),
        Node::File { mode, content, inode, has_other_names } => {
            let bytes = operation.objects.get(content)?;
            let existing = path.symlink_metadata().ok().filter(fs::Metadata::is_file);
            // Write into the same inode, so that its other hard links get the old content too.
            if has_other_names
                && existing.as_ref().is_some_and(|it| it.nlink() > 1 && it.ino() == inode)
            {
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
