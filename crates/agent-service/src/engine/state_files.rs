//! Keeps each conversation's latest change in a file, for an engine that must outlast its process.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use agent_session::store::StoreError;
use tempfile::NamedTempFile;

use super::Change;

pub(super) struct StateFiles {
    folder: PathBuf,
    /// The folder itself, locked against other processes.
    handle: File,
}

impl StateFiles {
    /// Locks the folder, and reads all that is in it.
    pub(super) fn open(folder: PathBuf) -> Result<(Self, Vec<Change>), StoreError> {
        let handle = fs::create_dir_all(&folder).and_then(|()| File::open(&folder));
        let handle = handle.map_err(failed("open", &folder))?;
        let locked = handle.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                io::Error::other("another process serves from it; stop that one, or use Postgres")
            }
            TryLockError::Error(error) => error,
        });
        locked.map_err(failed("lock", &folder))?;

        let mut changes = Vec::new();
        for entry in fs::read_dir(&folder).map_err(failed("list", &folder))? {
            let path = entry.map_err(failed("list", &folder))?.path();
            if path.extension().is_some_and(|extension| extension == "json") {
                let read = fs::read(&path).and_then(|json| Ok(serde_json::from_slice(&json)?));
                changes.push(read.map_err(failed("read", &path))?);
            }
        }
        Ok((Self { folder, handle }, changes))
    }

    /// Replaces the conversation's file, so that a power cut leaves the old or the new.
    pub(super) fn write(&self, change: &Change) -> Result<(), StoreError> {
        let path = self.folder.join(format!("{}.json", change.id));
        let write = || {
            let mut file = NamedTempFile::new_in(&self.folder)?;
            file.write_all(&serde_json::to_vec(change)?)?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            self.handle.sync_all()
        };
        write().map_err(failed("write", &path))
    }
}

fn failed(action: &str, path: &Path) -> impl Fn(io::Error) -> StoreError {
    move |error| StoreError::Failed(format!("cannot {action} {}: {error}", path.display()))
}
