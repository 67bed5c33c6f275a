//! Stored bytes, named by their SHA-256. Objects never change, so any number of processes can add
//! them at once. Only deleting them needs an exclusive lock.

use std::collections::HashSet;
use std::fmt;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct ObjectId(pub(super) [u8; 32]);

impl ObjectId {
    /// A placeholder, for a record that has no object.
    pub(super) const NONE: Self = Self([0; 32]);

    pub(super) fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    pub(super) fn parse(hex: &str) -> Option<Self> {
        let byte_at = |at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok();
        let bytes: Option<Vec<u8>> = (0..hex.len()).step_by(2).map(byte_at).collect();
        bytes?.try_into().ok().map(Self)
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

/// A lock on a storage folder, which ends when this is dropped.
pub(super) struct StorageLock(File);

impl Drop for StorageLock {
    fn drop(&mut self) {
        // Closing is not enough: a child process that is just starting shares the handle.
        _ = self.0.unlock();
    }
}

/// The storage folder of one workspace.
pub(super) struct Objects {
    folder: PathBuf,
}

impl Objects {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { folder }
    }

    /// Keeps the storage from being pruned, after waiting for a pruning that has begun.
    pub(super) fn lock_shared(&self) -> io::Result<StorageLock> {
        let file = self.lock_file()?;
        // If the file system has no locks, pruning fails too, so there is nothing to guard against.
        _ = file.lock_shared();
        Ok(StorageLock(file))
    }

    /// Takes the storage for a pruning, unless it is in use.
    pub(super) fn try_lock_exclusive(&self) -> io::Result<Option<StorageLock>> {
        let file = self.lock_file()?;
        match file.try_lock() {
            Ok(()) => Ok(Some(StorageLock(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    fn lock_file(&self) -> io::Result<File> {
        let mut options = File::options();
        options.read(true).append(true).create(true).mode(0o600);
        let open =
            make_private_folder(&self.folder).and_then(|()| options.open(self.folder.join("lock")));
        open.map_err(|error| cannot_write(&self.folder, &error))
    }

    pub(super) fn has(&self, id: ObjectId) -> bool {
        !matches!(self.path_of(id).try_exists(), Ok(false))
    }

    /// The files of all other objects than `wanted`, and any drafts that a crash left among them.
    pub(super) fn files_except(&self, wanted: &HashSet<ObjectId>) -> io::Result<Vec<PathBuf>> {
        let (objects, mut files) = (self.folder.join("objects"), Vec::new());
        if !objects.is_dir() {
            return Ok(files);
        }
        for folder in fs::read_dir(objects)? {
            let folder = folder?;
            if !folder.file_type()?.is_dir() {
                continue;
            }
            for file in fs::read_dir(folder.path())? {
                let file = file?;
                let hex = format!("{}{}", folder.file_name().display(), file.file_name().display());
                if !ObjectId::parse(&hex).is_some_and(|id| wanted.contains(&id)) {
                    files.push(file.path());
                }
            }
        }
        Ok(files)
    }

    pub(super) fn put(&self, bytes: &[u8]) -> io::Result<ObjectId> {
        let id = ObjectId::of(bytes);
        let path = self.path_of(id);
        // A power cut can leave an object short.
        if !fs::metadata(&path).is_ok_and(|stored| stored.len() == bytes.len() as u64) {
            write_private(&path, bytes)?;
        }
        Ok(id)
    }

    pub(super) fn get(&self, id: ObjectId) -> io::Result<Vec<u8>> {
        let path = self.path_of(id);
        match fs::read(&path) {
            Ok(bytes) if ObjectId::of(&bytes) == id => return Ok(bytes),
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        // Remove the bad copy and the cache, so that the next snapshot stores the content again.
        _ = fs::remove_file(&path);
        _ = fs::remove_file(self.stat_cache_path());
        Err(io::Error::other(format!("its saved copy {} is missing or damaged", path.display())))
    }

    pub(super) fn stat_cache_path(&self) -> PathBuf {
        self.folder.join("stat-cache")
    }

    fn path_of(&self, id: ObjectId) -> PathBuf {
        let hex = id.to_string();
        self.folder.join(format!("objects/{}/{}", &hex[..2], &hex[2..]))
    }
}

/// Puts a file in place in one step. It and any new folders are for their owner alone.
pub(super) fn write_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    let write = || {
        let mut draft = NamedTempFile::new_in(folder).or_else(|_| {
            make_private_folder(folder)?;
            NamedTempFile::new_in(folder)
        })?;
        draft.as_file_mut().write_all(bytes)?;
        draft.persist(path).map(drop).map_err(io::Error::from)
    };
    write().map_err(|error| cannot_write(folder, &error))
}

fn make_private_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

fn cannot_write(folder: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write to {}: {error}", folder.display()))
}
