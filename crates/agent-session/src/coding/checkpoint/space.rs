//! Keeping a workspace's storage within its bound, and the last part of the disk free.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use agent_loop::Timestamp;
use serde::{Deserialize, Serialize};

use super::objects::{Objects, unless_absent, write_private};

const GIB: u64 = 1024 * 1024 * 1024;
/// The most that is stored for one workspace.
const MAX_STORED_BYTES: u64 = 4 * GIB;
/// Past the first size, the oldest copies are deleted until the second is reached.
const TIDY_ABOVE_BYTES: u64 = 3 * GIB;
const TIDY_DOWN_TO_BYTES: u64 = 2 * GIB;
/// This much of the disk stays free, or a tenth of it if that is less.
const KEPT_FREE_BYTES: u64 = GIB;
/// A linked object begins to take room when git deletes its own, which only measuring shows.
const MEASURE_EVERY_MILLIS: u64 = 24 * 3600 * 1000;
const BLOCK_BYTES: u64 = 4096;
const USAGE_FILE: &str = "usage";

/// The size of a storage when it was last measured, plus what was added since.
#[derive(Default, Serialize, Deserialize)]
struct Usage {
    bytes: u64,
    measured_at: u64,
}

impl Usage {
    fn load(storage: &Path) -> Self {
        let saved = fs::read(storage.join(USAGE_FILE)).unwrap_or_default();
        serde_json::from_slice(&saved).unwrap_or_default()
    }

    fn save(&self, storage: &Path) -> io::Result<()> {
        write_private(&storage.join(USAGE_FILE), &serde_json::to_vec(self)?)
    }
}

/// How much one operation may add to a storage.
pub(super) struct Allowance {
    storage: PathBuf,
    /// The bytes, and what limits them.
    room: OnceLock<(u64, &'static str)>,
    taken: AtomicU64,
    recorded: AtomicU64,
}

impl Allowance {
    pub(super) fn new(storage: &Path) -> Self {
        Self { storage: storage.into(), room: OnceLock::new(), taken: 0.into(), recorded: 0.into() }
    }

    /// Counts a file of this size, or fails if there is no room for it.
    pub(super) fn take(&self, bytes: u64) -> io::Result<()> {
        let &(room, limit) = self.room.get_or_init(|| self.measure_room());
        let add = |taken: u64| Some(taken + bytes.next_multiple_of(BLOCK_BYTES));
        let fits = |taken| add(taken).filter(|&total| total <= room);
        match self.taken.fetch_update(Ordering::Relaxed, Ordering::Relaxed, fits) {
            Ok(_) => Ok(()),
            Err(_) => Err(io::Error::new(ErrorKind::StorageFull, limit)),
        }
    }

    fn measure_room(&self) -> (u64, &'static str) {
        let on_disk = rustix::fs::statvfs(&self.storage).map_or(u64::MAX, |disk| {
            let [free, all] =
                [disk.f_bavail, disk.f_blocks].map(|n| n.saturating_mul(disk.f_frsize));
            free.saturating_sub(KEPT_FREE_BYTES.min(all / 10))
        });
        let in_bound = MAX_STORED_BYTES.saturating_sub(Usage::load(&self.storage).bytes);
        (on_disk, "the disk is nearly full; free some of it")
            .min((in_bound, "this folder's checkpoints would pass 4 GiB; delete old sessions"))
    }

    /// If two processes race here one addition is missed, until the next measurement.
    pub(super) fn record_use(&self) {
        let taken = self.taken.load(Ordering::Relaxed);
        let added = taken - self.recorded.swap(taken, Ordering::Relaxed);
        if added > 0 {
            let usage = Usage::load(&self.storage);
            _ = Usage { bytes: usage.bytes.saturating_add(added), ..usage }.save(&self.storage);
        }
    }
}

/// Deletes what a crash left behind, and the oldest copies if the storage is near its bound. It
/// does nothing while another turn uses the storage.
pub(super) fn tidy(objects: &Objects) -> io::Result<()> {
    let (usage, now) = (Usage::load(&objects.folder), Timestamp::now().as_millis());
    let has_drafts = fs::read_dir(objects.drafts_folder()).is_ok_and(|mut it| it.next().is_some());
    let is_stale = now.abs_diff(usage.measured_at) > MEASURE_EVERY_MILLIS;
    if !(has_drafts || is_stale || usage.bytes > TIDY_ABOVE_BYTES) {
        return Ok(());
    }
    let Some(_lock) = objects.try_lock_exclusive()? else { return Ok(()) };
    unless_absent(fs::remove_dir_all(objects.drafts_folder()))?;
    let bytes = shrink(objects, TIDY_ABOVE_BYTES, TIDY_DOWN_TO_BYTES)?;
    Usage { bytes, measured_at: now }.save(&objects.folder)
}

/// Makes the next [`tidy`] measure the storage again.
pub(super) fn forget_usage(objects: &Objects) -> io::Result<()> {
    unless_absent(fs::remove_file(objects.folder.join(USAGE_FILE)))
}

/// Returns the size that is left.
fn shrink(objects: &Objects, above: u64, down_to: u64) -> io::Result<u64> {
    let own = files_under(&objects.folder.join("objects")).into_iter();
    let own = own.map(|(path, it)| (it.mtime(), it.len(), path));
    // A link takes no room while git has the file too. Its time of change is when git let go.
    let linked = files_under(&objects.pool.objects_folder()).into_iter();
    let orphans =
        linked.filter(|(_, it)| it.nlink() == 1).map(|(path, it)| (it.ctime(), it.len(), path));
    let mut files: Vec<_> = own.chain(orphans).collect();
    let mut total: u64 = files.iter().map(|(_, len, _)| len.next_multiple_of(BLOCK_BYTES)).sum();
    if total > above {
        objects.forget_caches()?;
        files.sort_unstable_by(|a, b| b.cmp(a));
        while total > down_to
            && let Some((_, len, oldest)) = files.pop()
        {
            unless_absent(fs::remove_file(oldest))?;
            total -= len.next_multiple_of(BLOCK_BYTES);
        }
    }
    Ok(total)
}

/// Every file below `folder` that can be listed.
pub(super) fn files_under(folder: &Path) -> Vec<(PathBuf, Metadata)> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        match entry.metadata() {
            Ok(metadata) if metadata.is_dir() => files.extend(files_under(&entry.path())),
            Ok(metadata) => files.push((entry.path(), metadata)),
            Err(_) => {}
        }
    }
    files
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use super::*;
    use crate::checkpoint::git::Git;

    #[tokio::test]
    async fn a_full_storage_loses_the_copies_that_were_needed_longest_ago() {
        let storage = tempfile::tempdir().unwrap();
        let objects = Objects::new(storage.path().into(), Git::default());
        let ids = [b"a", b"b", b"c"].map(|bytes| objects.put(bytes).unwrap());
        objects.publish().unwrap();
        for (path, _) in files_under(&storage.path().join("objects")) {
            fs::File::open(path).unwrap().set_modified(UNIX_EPOCH).unwrap();
        }
        objects.mark_as_recent(ids[1]);
        assert_eq!(shrink(&objects, 3 * BLOCK_BYTES, 0).unwrap(), 3 * BLOCK_BYTES);
        assert_eq!(shrink(&objects, 2 * BLOCK_BYTES, BLOCK_BYTES).unwrap(), BLOCK_BYTES);
        assert_eq!(ids.map(|id| objects.has(id)), [false, true, false]);
    }

    #[tokio::test]
    async fn work_that_passes_the_bound_is_refused_and_leaves_nothing() {
        let storage = tempfile::tempdir().unwrap();
        let usage = Usage { bytes: MAX_STORED_BYTES - BLOCK_BYTES, measured_at: 0 };
        usage.save(storage.path()).unwrap();
        let objects = Objects::new(storage.path().into(), Git::default());
        objects.put(b"fits").unwrap();
        assert_eq!(objects.put(b"does not").unwrap_err().kind(), ErrorKind::StorageFull);
        drop(objects);
        let left: Vec<_> = files_under(storage.path()).into_iter().map(|(path, _)| path).collect();
        assert_eq!(left, [storage.path().join(USAGE_FILE)]);
    }

    #[tokio::test]
    async fn use_is_added_up_and_measured_again_after_a_day() {
        let storage = tempfile::tempdir().unwrap();
        let objects = Objects::new(storage.path().into(), Git::default());
        let used = || Usage::load(storage.path()).bytes / BLOCK_BYTES;
        let now = Timestamp::now().as_millis();
        Usage { bytes: 5 * BLOCK_BYTES, measured_at: now }.save(storage.path()).unwrap();
        for bytes in [b"a", b"b"] {
            objects.put(bytes).unwrap();
            objects.publish().unwrap();
        }
        tidy(&objects).unwrap();
        assert_eq!(used(), 7);
        for (bytes, age) in [(0, 2 * MEASURE_EVERY_MILLIS), (MAX_STORED_BYTES, 0)] {
            Usage { bytes, measured_at: now - age }.save(storage.path()).unwrap();
            tidy(&objects).unwrap();
            assert_eq!(used(), 2);
        }
    }

    #[tokio::test]
    async fn drafts_that_a_crash_left_are_deleted_once_no_turn_runs() {
        let storage = tempfile::tempdir().unwrap();
        let objects = Objects::new(storage.path().into(), Git::default());
        tidy(&objects).unwrap();
        let left = objects.scratch_folder().unwrap().keep();
        let turn = objects.lock_shared().unwrap();
        tidy(&objects).unwrap();
        assert!(left.exists());
        drop(turn);
        tidy(&objects).unwrap();
        assert!(!left.exists());
    }
}
