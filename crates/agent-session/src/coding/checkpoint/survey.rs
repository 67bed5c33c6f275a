//! The first half of a snapshot: listing the workspace and deciding what to save. It reads no
//! content, so a workspace that is past the limits costs no storage.

use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::ignores::Ignores;
use super::listing::{self, Listing, Node, Reason, mode_of};
use super::objects::ObjectId;
use super::stat_cache::{Key, StatCache};
use super::{MAX_FILE_BYTES, Operation};

/// The most files and folders that a workspace may have, not counting those in ignored folders.
const MAX_ENTRIES: usize = 200_000;
/// The most that one snapshot holds. Past it, the largest files are left out.
const MAX_TOTAL_BYTES: u64 = 1024 * 1024 * 1024;
/// A folder that lies deeper is left out.
const MAX_DEPTH: usize = 100;
const VERSION_CONTROL: [&str; 4] = [".git", ".hg", ".jj", ".svn"];
/// Build tools mark their output folders with this file, as Cargo does with `target`.
const CACHE_MARKER: &str = "CACHEDIR.TAG";

/// What is at a path, before its content is saved.
pub(super) enum Found {
    File { metadata: Box<Metadata>, key: Key },
    Link,
    Folder { mode: u32, entries: Vec<(OsString, Found)> },
    LeftOut(Node),
}

pub(super) struct Survey<'a> {
    operation: &'a Operation,
    cache: &'a StatCache,
    /// The device and inode of each folder that is no part of the workspace.
    excluded: Vec<(u64, u64)>,
    until: Option<u64>,
    entries: usize,
    sizes: Vec<u64>,
}

/// What a snapshot is compared with, and which moment it stands for.
#[derive(Clone, Copy)]
pub(super) struct Scope {
    pub(super) earlier: Option<ObjectId>,
    /// Files that changed after this time, in milliseconds since 1970, are left out.
    pub(super) until: Option<u64>,
}

/// A folder that is being listed.
struct Folder<'a> {
    path: &'a Path,
    depth: usize,
    is_ignored: bool,
    /// Its listing in the earlier snapshot. What was saved then is saved again, ignored or not.
    earlier: Option<ObjectId>,
}

impl<'a> Survey<'a> {
    /// The entries of the workspace, and the size of the largest file that is to be saved.
    pub(super) fn run(
        operation: &'a Operation,
        cache: &'a StatCache,
        Scope { earlier, until }: Scope,
    ) -> io::Result<(Vec<(OsString, Found)>, u64)> {
        let excluded = operation.excluded.iter().filter_map(|folder| fs::metadata(folder).ok());
        let excluded = excluded.map(|folder| (folder.dev(), folder.ino())).collect();
        let mut survey = Self { operation, cache, excluded, until, entries: 0, sizes: Vec::new() };
        let root = Folder { path: &operation.root, depth: 0, is_ignored: false, earlier };
        let listed = list(&operation.root)?;
        let entries = survey.entries_of(&root, listed, &Ignores::above(&operation.root))?;
        Ok((entries, largest_that_fits(survey.sizes, MAX_TOTAL_BYTES)))
    }

    fn entries_of(
        &mut self,
        folder: &Folder,
        listed: Vec<(OsString, Metadata)>,
        above: &Ignores,
    ) -> io::Result<Vec<(OsString, Found)>> {
        self.entries += listed.len();
        if self.entries > MAX_ENTRIES {
            let why =
                format!("the workspace has over {MAX_ENTRIES} files; list some in a .gitignore");
            return Err(io::Error::new(io::ErrorKind::QuotaExceeded, why));
        }
        let rules = above.within(folder.path, |name| find(&listed, name.as_ref()).is_some());
        let mut earlier = EarlierListing { id: folder.earlier, listing: None };
        let mut entries = Vec::with_capacity(listed.len());
        for (name, metadata) in listed {
            self.operation.check_cancelled()?;
            if metadata.is_dir() && self.excluded.contains(&(metadata.dev(), metadata.ino())) {
                continue;
            }
            let path = folder.path.join(&name);
            let is_ignored = folder.is_ignored || rules.ignores(&path, metadata.is_dir());
            let saved =
                (is_ignored || metadata.is_dir()).then(|| earlier.saved(self.operation, &name));
            let found = match saved.flatten() {
                _ if VERSION_CONTROL.iter().any(|known| name == *known) => {
                    left_out(Reason::VersionControl, &path, &metadata)
                }
                None if is_ignored => left_out(Reason::Ignored, &path, &metadata),
                saved if metadata.is_dir() => {
                    let earlier = saved.and_then(Node::listing);
                    let folder =
                        Folder { path: &path, depth: folder.depth + 1, is_ignored, earlier };
                    self.folder(&folder, &metadata, &rules)?
                }
                _ => self.leaf(&path, metadata),
            };
            entries.push((name, found));
        }
        Ok(entries)
    }

    fn folder(
        &mut self,
        folder: &Folder,
        metadata: &Metadata,
        above: &Ignores,
    ) -> io::Result<Found> {
        if folder.depth > MAX_DEPTH {
            return Ok(left_out(Reason::TooLarge, folder.path, metadata));
        }
        let Ok(listed) = list(folder.path) else {
            return Ok(left_out(Reason::Unreadable, folder.path, metadata));
        };
        if folder.earlier.is_none() && find(&listed, CACHE_MARKER.as_ref()).is_some() {
            return Ok(left_out(Reason::Ignored, folder.path, metadata));
        }
        Ok(Found::Folder {
            mode: mode_of(metadata),
            entries: self.entries_of(folder, listed, above)?,
        })
    }

    fn leaf(&mut self, path: &Path, metadata: Metadata) -> Found {
        let changed_at = metadata.ctime().saturating_mul(1000) + metadata.ctime_nsec() / 1_000_000;
        if self.until.is_some_and(|until| changed_at > until.cast_signed()) {
            left_out(Reason::TooRecent, path, &metadata)
        } else if metadata.is_symlink() {
            Found::Link
        } else if !metadata.is_file() {
            left_out(Reason::Special, path, &metadata)
        } else if metadata.len() > MAX_FILE_BYTES {
            left_out(Reason::TooLarge, path, &metadata)
        } else {
            self.sizes.push(metadata.len());
            Found::File { key: self.cache.key(path, &metadata), metadata: metadata.into() }
        }
    }
}

/// A folder's listing in the earlier snapshot, which is loaded only if it is needed.
struct EarlierListing {
    id: Option<ObjectId>,
    listing: Option<Listing>,
}

impl EarlierListing {
    fn saved(&mut self, operation: &Operation, name: &OsStr) -> Option<Node> {
        let id = self.id?;
        let load = || listing::load(&operation.objects, id).unwrap_or_default();
        let node = *find(self.listing.get_or_insert_with(load), name)?;
        (!matches!(node, Node::LeftOut { .. })).then_some(node)
    }
}

fn left_out(reason: Reason, path: &Path, metadata: &Metadata) -> Found {
    Found::LeftOut(Node::left_out(reason, path, metadata))
}

fn find<'a, T>(sorted: &'a [(OsString, T)], name: &OsStr) -> Option<&'a T> {
    sorted.binary_search_by(|(other, _)| other.as_os_str().cmp(name)).ok().map(|at| &sorted[at].1)
}

/// The entries of a folder in order of name, links not followed. It stops just past the limit.
fn list(folder: &Path) -> io::Result<Vec<(OsString, Metadata)>> {
    let mut listed = Vec::new();
    for entry in fs::read_dir(folder)?.take(MAX_ENTRIES + 1) {
        let entry = entry?;
        match entry.metadata() {
            Ok(metadata) => listed.push((entry.file_name(), metadata)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
    }
    listed.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
    Ok(listed)
}

/// The greatest size such that all the files up to it fit in `total` together.
fn largest_that_fits(mut sizes: Vec<u64>, total: u64) -> u64 {
    sizes.sort_unstable();
    let mut sum = 0;
    let first_too_many = sizes.into_iter().find(|size| {
        sum += size;
        sum > total
    });
    first_too_many.map_or(MAX_FILE_BYTES, |size| size - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_the_total_the_largest_files_are_left_out() {
        assert_eq!(largest_that_fits(vec![50, 1, 9, 40], 100), MAX_FILE_BYTES);
        assert_eq!(largest_that_fits(vec![50, 1, 9, 41], 100), 49);
        assert_eq!(largest_that_fits(vec![60, 60, 1], 100), 59);
    }
}
