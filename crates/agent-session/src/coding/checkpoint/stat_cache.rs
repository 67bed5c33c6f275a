//! Which content each file had when last seen, so that a snapshot reads only the files that changed.
//!
//! The file is a run of records: a hash of a path and its metadata (8 bytes), an object id (32),
//! and whether git has it (1). It is only a shortcut. If it is lost, or two processes race to
//! replace it, files are read again.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;

use super::objects::{ObjectId, write_private};

const RECORD_BYTES: usize = 41;
/// A file could change again within one tick of the file system's clock and keep its times, so one
/// that is younger than a tick is not cached. This is longer than the kernel's tick.
const FINE_TICK: Duration = Duration::from_millis(100);
/// The tick of file systems that keep whole seconds; FAT keeps only even ones.
const COARSE_TICK: Duration = Duration::from_secs(3);

pub(super) struct StatCache {
    path: PathBuf,
    /// Each with whether it is still true of some file.
    known: HashMap<u64, (Saved, AtomicBool)>,
    added: Mutex<Vec<(u64, Saved)>>,
    loaded_at: Duration,
}

/// Content that is safe, and where.
#[derive(Clone, Copy)]
pub(super) struct Saved {
    pub(super) content: ObjectId,
    pub(super) is_in_git: bool,
}

/// One state of one file.
#[derive(Clone, Copy)]
pub(super) struct Key {
    hash: u64,
    is_cacheable: bool,
}

impl StatCache {
    /// Load it before taking the metadata of any file.
    pub(super) fn load(path: PathBuf) -> Self {
        let loaded_at = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let bytes = fs::read(&path).unwrap_or_default();
        let mut known = HashMap::with_capacity(bytes.len() / RECORD_BYTES);
        known.extend(bytes.chunks_exact(RECORD_BYTES).filter_map(|record| {
            let (hash, rest) = record.split_first_chunk()?;
            let (id, flag) = rest.split_first_chunk()?;
            let saved = Saved { content: ObjectId(*id), is_in_git: flag == [1] };
            Some((u64::from_le_bytes(*hash), (saved, false.into())))
        }));
        Self { path, known, added: Mutex::default(), loaded_at }
    }

    pub(super) fn key(&self, path: &Path, of: &Metadata) -> Key {
        let mut hasher = DefaultHasher::new();
        path.as_os_str().hash(&mut hasher);
        // Unlike the time of modification, the time of change cannot be set back.
        let times = [of.mtime(), of.mtime_nsec(), of.ctime(), of.ctime_nsec()];
        ([of.ino(), of.len()], times).hash(&mut hasher);

        let tick = if of.ctime_nsec() == 0 { COARSE_TICK } else { FINE_TICK };
        let settled = self.loaded_at.saturating_sub(tick);
        let settled = (settled.as_secs().cast_signed(), settled.subsec_nanos().into());
        Key { hash: hasher.finish(), is_cacheable: (of.ctime(), of.ctime_nsec()) < settled }
    }

    /// What is asked for stays in the cache.
    pub(super) fn get(&self, key: Key) -> Option<Saved> {
        let (saved, is_used) = self.known.get(&key.hash)?;
        is_used.store(true, Ordering::Relaxed);
        Some(*saved)
    }

    pub(super) fn add(&self, key: Key, saved: Saved) {
        if key.is_cacheable {
            self.added.lock().push((key.hash, saved));
        }
    }

    /// Call this only once all that was added is stored.
    pub(super) fn save(self) -> io::Result<()> {
        let added = self.added.into_inner();
        if added.is_empty() {
            return Ok(());
        }
        let mut bytes = Vec::with_capacity((self.known.len() + added.len()) * RECORD_BYTES);
        let used = self.known.into_iter().filter(|(_, (_, used))| used.load(Ordering::Relaxed));
        for (hash, saved) in used.map(|(hash, (saved, _))| (hash, saved)).chain(added) {
            bytes.extend_from_slice(&hash.to_le_bytes());
            bytes.extend_from_slice(&saved.content.0);
            bytes.push(saved.is_in_git.into());
        }
        write_private(&self.path, &bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_could_change_again_unnoticed_is_not_cached() {
        let folder = tempfile::tempdir().unwrap();
        let (cache, file) = (StatCache::load(folder.path().join("cache")), folder.path().join("a"));
        fs::write(&file, "").unwrap();
        assert!(!cache.key(&file, &file.metadata().unwrap()).is_cacheable);
    }
}
