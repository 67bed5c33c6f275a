//! Putting new bytes on disk so that all else about the file stays: its mode, owner, extended
//! attributes, and the links to it.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::{XattrFlags, fgetxattr, flistxattr, fsetxattr};
use tempfile::NamedTempFile;

use super::{Existing, FileLock};
use crate::text::read_up_to;

/// As many links in a row as Linux follows.
const MAX_LINKS: usize = 40;
/// The most that Linux allows for the list of attribute names, and for one value.
const MAX_ATTRIBUTE_BYTES: usize = 64 * 1024;

/// Makes the file at `path` hold `bytes`, and returns its new metadata.
pub(super) fn save(path: &Path, existing: Option<&Existing>, bytes: &[u8]) -> io::Result<Metadata> {
    let path = follow_links(path);
    match existing {
        None => create(&path, bytes),
        Some(existing) => replace(&path, existing, bytes),
    }?
    .metadata()
}

/// Deletes the file at `path`, unless it has changed. Of a link, only the link goes.
pub(super) fn delete(path: &Path, existing: &Existing) -> io::Result<()> {
    let _lock = FileLock::acquire(path)?;
    check_is_unchanged(path, existing)?;
    fs::remove_file(path)
}

/// Where `path` leads, even if there is nothing there yet.
fn follow_links(path: &Path) -> PathBuf {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else { break };
        path = folder_of(&path).join(target);
    }
    path
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn create(path: &Path, bytes: &[u8]) -> io::Result<File> {
    fs::create_dir_all(folder_of(path))?;
    // The umask narrows this mode, as for any new file.
    let mut temp = temp_beside(path, 0o666)?;
    temp.write_all(bytes)?;
    temp.as_file().sync_data()?;
    Ok(temp.persist_noclobber(path)?)
}

fn replace(path: &Path, existing: &Existing, bytes: &[u8]) -> io::Result<File> {
    let _lock = FileLock::acquire(path)?;
    // Opening for writing fails on a read-only file, which a rename would replace regardless.
    let original = File::options().write(true).open(path)?;
    let before = &existing.metadata;
    // A rename would also break hard links, so such a file is overwritten in place.
    let temp = match (before.nlink() == 1).then(|| temp_with_same_owner(path, before)) {
        Some(Err(error)) if error.kind() == ErrorKind::PermissionDenied => None,
        temp => temp.transpose()?,
    };
    let Some(mut temp) = temp else {
        check_is_unchanged(path, existing)?;
        return overwrite(&original, &existing.bytes, bytes).map(|()| original);
    };
    temp.write_all(bytes)?;
    copy_attributes(&original, temp.as_file());
    temp.as_file().set_permissions(before.permissions())?;
    temp.as_file().sync_data()?;
    check_is_unchanged(path, existing)?;
    Ok(temp.persist(path)?)
}

fn temp_beside(path: &Path, mode: u32) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".agent-").permissions(Permissions::from_mode(mode));
    builder.tempfile_in(folder_of(path))
}

/// A temporary file with the same owner and group. The folder or the owner may not allow one.
fn temp_with_same_owner(path: &Path, metadata: &Metadata) -> io::Result<NamedTempFile> {
    let temp = temp_beside(path, 0o600)?;
    let fresh = temp.as_file().metadata()?;
    if (fresh.uid(), fresh.gid()) != (metadata.uid(), metadata.gid()) {
        fchown(temp.as_file(), Some(metadata.uid()), Some(metadata.gid()))?;
    }
    Ok(temp)
}

/// Copies extended attributes, which hold access control lists too, as far as that is allowed.
fn copy_attributes(from: &File, to: &File) {
    let (mut names, mut value) = (vec![0; MAX_ATTRIBUTE_BYTES], vec![0; MAX_ATTRIBUTE_BYTES]);
    let Ok(len) = flistxattr(from, &mut names[..]) else { return };
    for name in names[..len].split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
        if let Ok(len) = fgetxattr(from, name, &mut value[..]) {
            _ = fsetxattr(to, name, &value[..len], XattrFlags::empty());
        }
    }
}

/// Compares the bytes, since two saves within one tick of the clock can leave the same metadata.
fn check_is_unchanged(path: &Path, existing: &Existing) -> io::Result<()> {
    let mut now = Vec::new();
    read_up_to(crate::regular_file::open(path)?.0, existing.bytes.len() + 1, &mut now)?;
    match now == existing.bytes {
        true => Ok(()),
        false => Err(io::Error::other("another program changed it just now. Read it again")),
    }
}

/// Writes in place. Any growth comes first, so that a full disk fails before a byte is lost.
fn overwrite(file: &File, old: &[u8], new: &[u8]) -> io::Result<()> {
    let (body, growth) = new.split_at(old.len().min(new.len()));
    let written = file
        .write_all_at(growth, old.len() as u64)
        .and_then(|()| file.write_all_at(body, 0))
        .and_then(|()| file.set_len(new.len() as u64))
        .and_then(|()| file.sync_data());
    if written.is_err() {
        _ = file.set_len(old.len() as u64).and_then(|()| file.write_all_at(old, 0));
    }
    written
}
