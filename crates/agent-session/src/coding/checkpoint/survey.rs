//! The first half of a snapshot: listing a folder and deciding what to save. It reads no content,
//! so a workspace that is past the limits costs no storage.

use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use super::Operation;
use super::git::{self, Index};
use super::ignores::{Ignores, is_build_output};
use super::listing::{self, Listing, Node, Reason, mode_of};
use super::objects::ObjectId;
use super::stat_cache::{Key, Saved, StatCache};

/// The most files and folders that a workspace may have, not counting those left out.
const MAX_ENTRIES: usize = 200_000;
/// An ignored folder with more entries than this is left out.
const MAX_IGNORED_ENTRIES: usize = 200;
/// A folder that lies deeper is left out.
const MAX_DEPTH: usize = 100;
const OTHER_VERSION_CONTROL: [&str; 3] = [".hg", ".jj", ".svn"];
/// Build tools mark their output folders with this file, as Cargo does with `target`.
const CACHE_MARKER: &str = "CACHEDIR.TAG";

/// What is at a path, before its content is saved.
pub(super) enum Found {
    /// A file that the cache knows.
    Saved {
        node: Node,
        len: u64,
        zone: Zone,
        is_in_git: bool,
    },
    File(Box<NewFile>),
    Link,
    Folder {
        mode: u32,
        entries: Entries,
    },
    /// A folder of git's objects that the cache does not know.
    GitObjects {
        mode: u32,
        key: Key,
    },
    /// There is nothing to do about it.
    Settled(Node),
}

pub(super) type Entries = Vec<(OsString, Found)>;

pub(super) struct NewFile {
    pub(super) path: PathBuf,
    pub(super) metadata: Metadata,
    pub(super) key: Key,
    pub(super) zone: Zone,
    pub(super) tracked: Option<git::Tracked>,
}

/// Which rules decide about a path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Zone {
    Project,
    /// Ignored, but small enough to save.
    Ignored,
    /// In an ignored folder that is left out, except for what git tracks or was saved earlier.
    Skipped(Reason),
    Repository,
}

pub(super) struct Survey<'a> {
    operation: &'a Operation,
    cache: &'a StatCache,
    index: &'a Index<'a>,
    /// The device and inode of each folder or file that is no part of the workspace.
    excluded: Vec<(u64, u64)>,
    entries: AtomicUsize,
}

/// A folder that is being listed.
struct Folder<'a> {
    path: &'a Path,
    depth: usize,
    zone: Zone,
    /// Its listing in the earlier snapshot. What was saved then is saved again, ignored or not.
    earlier: Option<ObjectId>,
    earlier_entries: OnceLock<Listing>,
}

impl<'a> Folder<'a> {
    fn new(path: &'a Path, depth: usize, zone: Zone, earlier: Option<ObjectId>) -> Self {
        Self { path, depth, zone, earlier, earlier_entries: OnceLock::new() }
    }

    fn saved_earlier(&self, operation: &Operation, name: &OsStr) -> Option<Node> {
        let id = self.earlier?;
        let load = || listing::load(&operation.objects, id).unwrap_or_default();
        let node = *find(self.earlier_entries.get_or_init(load), name)?;
        (!matches!(node, Node::LeftOut { .. })).then_some(node)
    }
}

impl<'a> Survey<'a> {
    pub(super) fn run(
        operation: &'a Operation,
        cache: &'a StatCache,
        index: &'a Index<'a>,
        top: &Path,
        earlier: Option<ObjectId>,
    ) -> io::Result<Entries> {
        let excluded = operation.excluded.iter().filter_map(|path| fs::metadata(path).ok());
        let excluded = excluded.map(|it| (it.dev(), it.ino())).collect();
        let survey = Self { operation, cache, index, excluded, entries: 0.into() };
        let is_repository =
            top != operation.root && git::repository_of(&top.join("HEAD")).is_some();
        let zone = if is_repository { Zone::Repository } else { Zone::Project };
        survey.entries_of(&Folder::new(top, 0, zone, earlier), list(top)?, &Ignores::above(top))
    }

    fn entries_of(
        &self,
        folder: &Folder,
        listed: Vec<(OsString, Metadata)>,
        above: &Ignores,
    ) -> io::Result<Entries> {
        self.operation.check_cancelled()?;
        self.operation.progress.listed.fetch_add(listed.len(), Ordering::Relaxed);
        if self.entries.fetch_add(listed.len(), Ordering::Relaxed) + listed.len() > MAX_ENTRIES {
            let why =
                format!("the workspace has over {MAX_ENTRIES} files; list some in a .gitignore");
            return Err(io::Error::new(io::ErrorKind::QuotaExceeded, why));
        }
        let rules = above.within(folder.path, |name| find(&listed, name.as_ref()).is_some());
        let is_wanted = |(name, it): &(OsString, Metadata)| {
            let is_lock = !it.is_dir() && name.as_encoded_bytes().ends_with(b".lock");
            let is_gits_lock = is_lock && folder.zone == Zone::Repository;
            !is_gits_lock && !self.excluded.contains(&(it.dev(), it.ino()))
        };
        let look_at = |(name, metadata): (OsString, Metadata)| {
            self.entry(folder, &name, metadata, &rules).map(|found| (name, found))
        };
        match listed.iter().any(|(_, metadata)| metadata.is_dir()) {
            true => listed.into_par_iter().filter(is_wanted).map(look_at).collect(),
            false => listed.into_iter().filter(is_wanted).map(look_at).collect(),
        }
    }

    fn entry(
        &self,
        parent: &Folder,
        name: &OsStr,
        metadata: Metadata,
        rules: &Ignores,
    ) -> io::Result<Found> {
        let (path, is_folder) = (parent.path.join(name), metadata.is_dir());
        let is_lfs =
            parent.zone == Zone::Repository && parent.path.ends_with(".git") && name == "lfs";
        if is_lfs || OTHER_VERSION_CONTROL.iter().any(|known| name == *known) {
            return Ok(left_out(Reason::VersionControl, &path, &metadata));
        }
        let earlier = || parent.saved_earlier(self.operation, name);
        let zone = match parent.zone {
            Zone::Repository => Zone::Repository,
            Zone::Project | Zone::Ignored if name == ".git" => Zone::Repository,
            Zone::Project if !rules.ignores(&path, is_folder) => Zone::Project,
            _ if !is_folder && self.is_tracked(&path) => Zone::Project,
            Zone::Skipped(reason) => Zone::Skipped(reason),
            _ if is_build_output(&path, is_folder) => Zone::Skipped(Reason::BuildOutput),
            Zone::Project if is_folder && !is_small(&path) => Zone::Skipped(Reason::Ignored),
            _ => Zone::Ignored,
        };
        match zone {
            Zone::Skipped(reason)
                if earlier().is_none() && !(is_folder && self.is_tracked(&path)) =>
            {
                Ok(left_out(reason, &path, &metadata))
            }
            Zone::Repository if is_folder && git::is_object_folder(&path) => {
                Ok(self.git_objects(&path, &metadata))
            }
            _ if is_folder => {
                let folder =
                    Folder::new(&path, parent.depth + 1, zone, earlier().and_then(Node::listing));
                self.folder(&folder, &metadata, rules)
            }
            _ => Ok(self.leaf(path, metadata, zone)),
        }
    }

    /// The answer is cached for as long as the index stays the same, since reading that is slow.
    fn is_tracked(&self, path: &Path) -> bool {
        let Some(index) = &self.index.metadata else { return false };
        let key = self.cache.key(&path.join(""), index);
        self.cache.get(key).map(|answer| answer.is_in_git).unwrap_or_else(|| {
            let is_in_git = self.index.tracks(path);
            self.cache.add(key, Saved { content: ObjectId::NONE, is_in_git });
            is_in_git
        })
    }

    fn folder(&self, folder: &Folder, metadata: &Metadata, above: &Ignores) -> io::Result<Found> {
        if folder.depth > MAX_DEPTH {
            return Ok(left_out(Reason::TooLarge, folder.path, metadata));
        }
        let Ok(listed) = list(folder.path) else {
            return Ok(left_out(Reason::Unreadable, folder.path, metadata));
        };
        if folder.earlier.is_none() && find(&listed, CACHE_MARKER.as_ref()).is_some() {
            return Ok(left_out(Reason::BuildOutput, folder.path, metadata));
        }
        Ok(Found::Folder {
            mode: mode_of(metadata),
            entries: self.entries_of(folder, listed, above)?,
        })
    }

    /// Objects never change, so a folder that gained and lost none need not be listed.
    fn git_objects(&self, path: &Path, metadata: &Metadata) -> Found {
        let (mode, key) = (mode_of(metadata), self.cache.key(path, metadata));
        match self.cache.get(key) {
            Some(saved) => Found::Settled(Node::Folder { mode, listing: saved.content }),
            None => Found::GitObjects { mode, key },
        }
    }

    fn leaf(&self, path: PathBuf, metadata: Metadata, zone: Zone) -> Found {
        if metadata.is_symlink() {
            return Found::Link;
        }
        if !metadata.is_file() {
            return left_out(Reason::Special, &path, &metadata);
        }
        let key = self.cache.key(&path, &metadata);
        match self.cache.get(key) {
            Some(Saved { content, is_in_git }) => Found::Saved {
                node: Node::file(&metadata, content),
                len: metadata.len(),
                zone,
                is_in_git,
            },
            None => Found::File(NewFile { path, metadata, key, zone, tracked: None }.into()),
        }
    }
}

/// Whether an ignored folder has few enough entries to be saved.
fn is_small(folder: &Path) -> bool {
    let (mut folders, mut count) = (vec![folder.to_owned()], 0);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            count += 1;
            if count > MAX_IGNORED_ENTRIES {
                return false;
            }
            folders.extend(entry.file_type().is_ok_and(|it| it.is_dir()).then(|| entry.path()));
        }
    }
    true
}

fn left_out(reason: Reason, path: &Path, metadata: &Metadata) -> Found {
    Found::Settled(Node::left_out(reason, path, metadata))
}

fn find<'a, T>(sorted: &'a [(OsString, T)], name: &OsStr) -> Option<&'a T> {
    sorted.binary_search_by(|(other, _)| other.as_os_str().cmp(name)).ok().map(|at| &sorted[at].1)
}

/// The entries of a folder in order of name, links not followed. It stops just past the limit.
pub(super) fn list(folder: &Path) -> io::Result<Vec<(OsString, Metadata)>> {
    let entries = fs::read_dir(folder)?.take(MAX_ENTRIES + 1);
    let named = entries.map(|entry| entry.map(|entry| (entry.file_name(), entry)));
    let mut entries = named.collect::<io::Result<Vec<_>>>()?;
    entries.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
    let mut listed = Vec::with_capacity(entries.len());
    for (name, entry) in entries {
        match entry.metadata() {
            Ok(metadata) => listed.push((name, metadata)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
    }
    Ok(listed)
}
