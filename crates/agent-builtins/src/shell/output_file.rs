//! The files that hold output which is too long for a result.

use std::fs::{self, DirBuilder, File, Metadata, OpenOptions};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// The most that one file holds.
const MAX_FILE_BYTES: usize = 16 << 20;
/// How many files a shell keeps. The oldest is deleted to make room.
const MAX_FILES: u64 = 16;
/// A folder is kept this long after its last change, since a saved conversation names its files.
const MAX_IDLE: Duration = Duration::from_secs(24 * 60 * 60);
const PREFIX: &str = "agent-output-";

/// One shell's private folder of numbered files.
pub(super) struct OutputFolder {
    path: PathBuf,
    files_made: AtomicU64,
}

impl OutputFolder {
    pub(super) fn under(parent: &Path) -> Self {
        let name = format!("{PREFIX}{:016x}", RandomState::new().hash_one(parent));
        Self { path: parent.join(name), files_made: AtomicU64::new(0) }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    fn create_file(&self) -> io::Result<(PathBuf, File)> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.path)?;
        // Sandboxed commands and other users can write to the parent, and so could plant a link.
        if !is_own_folder(&fs::symlink_metadata(&self.path)?) {
            return Err(io::Error::other(format!("{} has been replaced", self.path.display())));
        }
        let path_of = |number: u64| self.path.join(format!("{number}.log"));
        let number = self.files_made.fetch_add(1, Ordering::Relaxed) + 1;
        if number == 1 {
            self.remove_old_folders();
        }
        if number > MAX_FILES {
            let _ = fs::remove_file(path_of(number - MAX_FILES));
        }
        let path = path_of(number);
        let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path)?;
        Ok((path, file))
    }

    /// Removes the folders of this user's earlier shells.
    fn remove_old_folders(&self) {
        let is_ours = |name: &str| {
            let id = name.strip_prefix(PREFIX).unwrap_or_default();
            id.len() == 16 && id.bytes().all(|byte| byte.is_ascii_hexdigit())
        };
        let is_idle = |folder: Metadata| {
            let age = folder.modified().ok().and_then(|time| time.elapsed().ok());
            is_own_folder(&folder) && age.is_some_and(|age| age > MAX_IDLE)
        };
        let Some(Ok(entries)) = self.path.parent().map(fs::read_dir) else { return };
        for entry in entries.flatten() {
            if entry.file_name().to_str().is_some_and(is_ours)
                && entry.metadata().is_ok_and(is_idle)
            {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
    }
}

fn is_own_folder(metadata: &Metadata) -> bool {
    metadata.is_dir() && metadata.uid() == rustix::process::geteuid().as_raw()
}

/// All the output of one command. Most commands print little, so it starts in memory.
pub(super) enum OutputFile {
    InMemory { folder: Arc<OutputFolder>, so_far: Vec<u8>, threshold: usize },
    Open { path: PathBuf, file: File, room: usize },
    Full { path: PathBuf },
    Failed(io::Error),
}

impl OutputFile {
    /// A file that is created once there are more than `threshold` bytes.
    pub(super) fn with_threshold(threshold: usize, folder: Arc<OutputFolder>) -> Self {
        Self::InMemory { folder, so_far: Vec::new(), threshold }
    }

    /// After a failure, such as a full disk, nothing more is saved, but the command goes on.
    pub(super) fn push(&mut self, bytes: &[u8]) {
        if let Err(error) = self.try_push(bytes) {
            *self = Self::Failed(error);
        }
    }

    fn try_push(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::InMemory { folder, so_far, threshold } => {
                so_far.extend(bytes);
                if so_far.len() > *threshold {
                    let (path, mut file) = folder.create_file()?;
                    file.write_all(so_far)?;
                    *self = Self::Open { path, file, room: MAX_FILE_BYTES - so_far.len() };
                }
            }
            Self::Open { file, room, .. } if bytes.len() <= *room => {
                file.write_all(bytes)?;
                *room -= bytes.len();
            }
            Self::Open { path, file, room } => {
                file.write_all(&bytes[..*room])?;
                *self = Self::Full { path: path.clone() };
            }
            Self::Full { .. } | Self::Failed(_) => {}
        }
        Ok(())
    }

    /// Tells the model where to find what a result leaves out.
    pub(super) fn location_note(&self) -> Option<String> {
        Some(match self {
            Self::InMemory { .. } => return None,
            Self::Open { path, .. } => format!("[The whole output is in {} ]", path.display()),
            Self::Full { path } => {
                format!("[The first {} MiB are in {} ]", MAX_FILE_BYTES >> 20, path.display())
            }
            Self::Failed(error) => format!("[The whole output could not be saved: {error}]"),
        })
    }
}
