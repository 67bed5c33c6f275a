//! Stored bytes, named by their SHA-256. Objects never change, so any number of processes can add
//! them at once.

use std::fmt;
use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ObjectId(pub(super) [u8; 32]);

impl ObjectId {
    /// Stands where there is no object to name.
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

/// The storage folder of one workspace.
pub(super) struct Objects {
    folder: PathBuf,
}

impl Objects {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { folder }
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
        // Without these two, the next snapshot stores the content afresh.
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
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            NamedTempFile::new_in(folder)
        })?;
        draft.as_file_mut().write_all(bytes)?;
        draft.persist(path).map(drop).map_err(io::Error::from)
    };
    write().map_err(|error| {
        io::Error::new(error.kind(), format!("cannot write to {}: {error}", folder.display()))
    })
}
