//! Keeps two agents, in any processes, from saving one file at once and losing one of the changes.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

const LONGEST_WAIT: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(2);

/// The sole right to replace or delete one file, among those who ask for it. It is an advisory
/// lock on the file itself, so it holds for all of the file's names and ends with its process.
#[derive(Debug)]
#[doc(hidden)]
pub struct FileLock(File);

impl FileLock {
    /// Locks the file at `path`, blocking for at most 5 seconds. Check what the file holds after
    /// this, and keep the lock until the new content is in place.
    pub fn acquire(path: &Path) -> io::Result<Self> {
        let deadline = Instant::now() + LONGEST_WAIT;
        while Instant::now() < deadline {
            let (file, _) = crate::regular_file::open(path)?;
            // A file system without locks is no reason to refuse every change.
            if let Err(TryLockError::WouldBlock) = file.try_lock() {
                sleep(PAUSE);
                continue;
            }
            // The last holder may have put another file in this one's place.
            let lock = Self(file);
            let (locked, now) = (lock.0.metadata()?, fs::metadata(path)?);
            if (now.dev(), now.ino()) == (locked.dev(), locked.ino()) {
                return Ok(lock);
            }
        }
        Err(io::Error::other("another program keeps it locked. Try again later"))
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // Closing is not enough: a child process that is just starting shares the handle.
        _ = self.0.unlock();
    }
}
