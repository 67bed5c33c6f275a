//! Where one session's files are, and how to open them: for their owner alone, without blocking.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::ops::Deref;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;

use crate::store::{SessionId, StoreError};

/// The longest header or title, and so the most that a list reads of either.
pub(super) const MAX_HEADER_BYTES: u64 = 16 * 1024;
/// The longest record. The bound keeps a damaged file from filling the memory.
pub(super) const MAX_RECORD_BYTES: u64 = 256 * 1024 * 1024;
const NON_BLOCKING: i32 = OFlags::NONBLOCK.union(OFlags::NOCTTY).bits() as i32;

/// The paths of one session.
#[derive(Clone)]
pub(super) struct SessionPaths {
    pub(super) id: SessionId,
    /// The store's folder.
    pub(super) folder: PathBuf,
    pub(super) file: PathBuf,
    /// The folder `ID.files`, for blobs, a changed title, a draft and any torn end of the file.
    pub(super) extras: PathBuf,
}

impl SessionPaths {
    pub(super) fn new(folder: &Path, id: &SessionId) -> Self {
        let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
        Self {
            id: id.clone(),
            folder: folder.into(),
            file: folder.join(format!("{id}.jsonl")),
            extras: folder.join(format!("{id}.files")),
        }
    }

    pub(super) fn title(&self) -> PathBuf {
        self.extras.join("title")
    }

    pub(super) fn draft(&self) -> PathBuf {
        self.extras.join("draft")
    }

    pub(super) fn open_to_read(&self) -> Result<File, StoreError> {
        self.open(File::options().read(true))
    }

    pub(super) fn open(&self, options: &mut OpenOptions) -> Result<File, StoreError> {
        open(&self.file, options).map_err(|error| match error.kind() {
            ErrorKind::NotFound => StoreError::NotFound(self.id.to_string()),
            _ => failed("open", &self.file)(error),
        })
    }

    pub(super) fn lock_to_append(&self) -> Result<Locked, StoreError> {
        self.lock(self.open(File::options().read(true).append(true))?)
    }

    pub(super) fn lock(&self, file: File) -> Result<Locked, StoreError> {
        match file.try_lock() {
            Ok(()) if self.leads_to(&file) => Ok(Locked(file)),
            // It was deleted between our opening it and our locking it.
            Ok(()) => Err(StoreError::NotFound(self.id.to_string())),
            Err(TryLockError::WouldBlock) => Err(StoreError::Locked(self.id.clone())),
            Err(TryLockError::Error(error)) => Err(failed("lock", &self.file)(error)),
        }
    }

    /// Whether the session's path still leads to `file`.
    pub(super) fn leads_to(&self, file: &File) -> bool {
        let (Ok(named), Ok(open)) = (fs::metadata(&self.file), file.metadata()) else {
            return false;
        };
        (named.dev(), named.ino()) == (open.dev(), open.ino())
    }
}

/// A file whose lock we hold.
pub(super) struct Locked(File);

impl Deref for Locked {
    type Target = File;

    fn deref(&self) -> &File {
        &self.0
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        // Closing is not enough: a child process that is just starting shares the handle.
        let _ = self.0.unlock();
    }
}

/// Opens a regular file, or makes one that only its owner can read. A FIFO is an error, not a wait.
pub(super) fn open(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    let file = options.mode(0o600).custom_flags(NON_BLOCKING).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("not a regular file")) }
}

/// How many names `file` has, and how many bytes.
pub(super) fn links_and_length(file: &File) -> io::Result<(u64, u64)> {
    // `metadata` asks for the file's times too. From Linux 6.13, the next write must then update
    // them, and takes 50% longer.
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{AtFlags, StatxFlags, statx};
        let wanted = StatxFlags::NLINK | StatxFlags::SIZE;
        if let Ok(stat) = statx(file, "", AtFlags::EMPTY_PATH, wanted) {
            return Ok((stat.stx_nlink.into(), stat.stx_size));
        }
    }
    file.metadata().map(|metadata| (metadata.nlink(), metadata.len()))
}

/// Opens a file to be written from its start.
pub(super) fn replace(path: &Path) -> io::Result<File> {
    open(path, File::options().write(true).create(true).truncate(true))
}

/// Makes `folder` and those above it, for their owner alone. Returns the folders that gained an
/// entry, which must be synced for the new ones to outlast a power cut.
pub(super) fn make_folder(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let missing = folder.ancestors().take_while(|it| !it.as_os_str().is_empty() && !it.is_dir());
    let changed: Vec<PathBuf> = missing.map(|new| new.join("..")).collect();
    if !changed.is_empty() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    Ok(changed)
}

/// Flushes a file or a folder to the disk.
pub(super) fn sync_path(path: &Path) -> io::Result<()> {
    let file = File::options().read(true).custom_flags(NON_BLOCKING).open(path)?;
    match file.sync_all() {
        // Some network and shared file systems cannot sync a folder, and have no need to.
        Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => {
            Ok(())
        }
        synced => synced,
    }
}

/// Makes the error that names what was tried, the path and the cause.
pub(super) fn failed(verb: &str, path: &Path) -> impl Fn(io::Error) -> StoreError {
    move |cause| StoreError::Failed(format!("cannot {verb} {}: {cause}", path.display()))
}

/// Runs work that may take long off the async runtime.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, StoreError> + Send + 'static,
) -> Result<T, StoreError> {
    let stopped = |error| StoreError::Failed(format!("the file store was stopped: {error}"));
    tokio::task::spawn_blocking(work).await.map_err(stopped)?
}
