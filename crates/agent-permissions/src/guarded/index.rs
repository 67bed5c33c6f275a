//! Finds the files that a pattern or a protected name matches. This is done before each command,
//! so a folder is read again only when it has changed.

use std::collections::{HashMap, HashSet, VecDeque};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{fs, io, mem};

use parking_lot::Mutex;

use crate::places::is_protected_name;
use crate::rule::Kind;
use crate::settings::Settings;

/// How many folders are looked in, the shallowest first.
const MAX_FOLDERS: usize = 50_000;
/// File times are coarse, so a folder that changed this recently can change again unnoticed.
const SETTLING_TIME: Duration = Duration::from_secs(2);
/// Large folders that tools fill and empty. They are searched only for what deny rules name.
const GENERATED: [&str; 6] = [".tox", ".venv", "__pycache__", "node_modules", "target", "venv"];

/// What each folder held, under one set of rules.
#[derive(Clone, Debug, Default)]
pub(crate) struct Index(Arc<Mutex<HashMap<PathBuf, Listing>>>);

#[derive(Debug, Default)]
struct Listing {
    /// The folder's inode and time of change, if those can be relied on.
    stamp: Option<(u64, i64, i64)>,
    matches: Vec<PathBuf>,
    folders: Vec<PathBuf>,
}

impl Index {
    /// The matches, and whether the search was cut short.
    pub(super) fn find(&self, settings: &Settings) -> (Vec<PathBuf>, bool) {
        let patterns =
            || [Kind::Read, Kind::Edit].into_iter().flat_map(|it| settings.deny.paths(it));
        let has_globs = patterns().any(|pattern| !pattern.glob_bases().is_empty());
        // A bare name matches from the root, but only the workspace is searched for it.
        let bases =
            patterns().flat_map(|it| it.glob_bases()).filter(|base| base.parent().is_some());
        let mut waiting: VecDeque<_> = settings.places.roots().chain(bases).cloned().collect();

        let mut index = self.0.lock();
        let (mut earlier, mut found) = (mem::take(&mut *index), HashSet::new());
        while let Some(folder) = waiting.pop_front_if(|_| index.len() < MAX_FOLDERS) {
            if index.contains_key(&folder) {
                continue;
            }
            let stamp = stamp_of(&folder);
            let kept = earlier.remove(&folder).filter(|it| stamp.is_some() && it.stamp == stamp);
            let listing =
                kept.unwrap_or_else(|| Listing { stamp, ..list(&folder, settings, has_globs) });
            found.extend(listing.matches.iter().cloned());
            waiting.extend(listing.folders.iter().cloned());
            index.insert(folder, listing);
        }
        (found.into_iter().collect(), !waiting.is_empty())
    }
}

/// Unlike the time of modification, the time of change cannot be set back.
fn stamp_of(folder: &Path) -> Option<(u64, i64, i64)> {
    let metadata = folder.metadata().ok()?;
    let changed = SystemTime::UNIX_EPOCH + Duration::from_secs(metadata.ctime().try_into().ok()?);
    let has_settled = changed.elapsed().is_ok_and(|age| age > SETTLING_TIME);
    has_settled.then(|| (metadata.ino(), metadata.ctime(), metadata.ctime_nsec()))
}

fn list(folder: &Path, settings: &Settings, has_globs: bool) -> Listing {
    let mut listing = Listing::default();
    let entries = match fs::read_dir(folder) {
        Ok(entries) => entries,
        // Read-only, it cannot be opened up by a command that knows what it holds.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            return Listing { matches: vec![folder.into()], ..listing };
        }
        Err(_) => return listing,
    };
    let is_generated = |path: &Path| GENERATED.iter().any(|name| path.ends_with(name));
    let workspace = &settings.places.workspace;
    let is_in_generated =
        folder.strip_prefix(workspace).unwrap_or(folder).ancestors().any(is_generated);
    for entry in entries.flatten() {
        let is_protected = !is_in_generated && is_protected_name(&entry.file_name());
        let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
        if !(is_protected || is_folder || has_globs) {
            continue;
        }
        let path = entry.path();
        let is_hidden = has_globs && settings.denies_reading(&path).is_some();
        // What may only not be edited can still hold what may not be read.
        let is_read_only =
            has_globs && settings.denies_editing(&path) && !settings.denies_editing(folder);
        if is_hidden || is_protected || is_read_only {
            listing.matches.push(path.clone());
        }
        if is_folder && !is_hidden && !path.ends_with(".git") && (has_globs || !is_generated(&path))
        {
            listing.folders.push(path);
        }
    }
    listing
}
