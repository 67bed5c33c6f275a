//! Which content each file had when last seen, so that a snapshot reads only the files that changed.
//!
//! The file is a run of records: a hash of a path and its metadata (8 bytes), and an object id (32).
//! It is only a shortcut. If it is lost, or two processes race to replace it, files are read again.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::objects::{ObjectId, write_private};

const RECORD_BYTES: usize = 40;
/// A file could change again within one tick of the file system's clock and keep its times, so one
/// that is younger than a tick is not cached. This is longer than the kernel's tick.
const FINE_TICK: Duration = Duration::from_millis(100);
/// The tick of file systems that keep whole seconds; FAT keeps only even ones.
const COARSE_TICK: Duration = Duration::from_secs(3);

pub(super) struct StatCache {
    path: PathBuf,
    known: HashMap<u64, ObjectId>,
    /// The records of the files that are there now.
    next: Vec<u8>,
    has_new_entries: bool,
    loaded_at: Duration,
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
            let (hash, id) = record.split_first_chunk()?;
            Some((u64::from_le_bytes(*hash), ObjectId(id.try_into().ok()?)))
        }));
        Self {
            path,
            known,
            next: Vec::with_capacity(bytes.len()),
            has_new_entries: false,
            loaded_at,
        }
    }

    pub(super) fn key(&self, path: &Path, of: &Metadata) -> Key {
        let mut hasher = DefaultHasher::new();
        path.as_os_str().hash(&mut hasher);
        // Unlike the time of modification, the time of change cannot be set back.
        let (modified, changed) = ((of.mtime(), of.mtime_nsec()), (of.ctime(), of.ctime_nsec()));
        (of.ino(), of.len(), modified, changed).hash(&mut hasher);

        let tick = if of.ctime_nsec() == 0 { COARSE_TICK } else { FINE_TICK };
        let settled = self.loaded_at.saturating_sub(tick);
        let settled = (settled.as_secs().cast_signed(), settled.subsec_nanos().into());
        Key { hash: hasher.finish(), is_cacheable: changed < settled }
    }

    pub(super) fn get(&self, key: Key) -> Option<ObjectId> {
        self.known.get(&key.hash).copied()
    }

    pub(super) fn keep(&mut self, key: Key, content: ObjectId) {
        if key.is_cacheable {
            self.has_new_entries = self.has_new_entries || !self.known.contains_key(&key.hash);
            self.next.extend_from_slice(&key.hash.to_le_bytes());
            self.next.extend_from_slice(&content.0);
        }
    }

    pub(super) fn save(self) -> io::Result<()> {
        if self.has_new_entries { write_private(&self.path, &self.next) } else { Ok(()) }
    }
}
