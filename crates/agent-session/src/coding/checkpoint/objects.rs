//! Stored bytes, named by their hash. Objects never change, so any number of processes can add them
//! at once. Only deleting them needs an exclusive lock.

use std::collections::HashSet;
use std::fmt;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use parking_lot::Mutex;
use sha1::Sha1;
use sha2::{Digest, Sha256};
use tempfile::{NamedTempFile, TempDir};

use super::git::{Git, Pool};
use super::space::{self, Allowance};

const GIT_ID_BYTES: usize = 20;

/// The id that git would give the bytes as a blob, padded with zeros, so that git's copy of a file
/// can stand for ours. Checkpoints of the first format use a SHA-256 instead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct ObjectId(pub(super) [u8; 32]);

impl ObjectId {
    /// A placeholder, for a record that has no object.
    pub(super) const NONE: Self = Self([0; 32]);

    pub(super) fn of(bytes: &[u8]) -> Self {
        let hash = Sha1::new_with_prefix(format!("blob {}\0", bytes.len())).chain_update(bytes);
        let mut id = Self::NONE;
        id.0[..GIT_ID_BYTES].copy_from_slice(&hash.finalize());
        id
    }

    pub(super) fn sha256(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    fn is_sha256(self) -> bool {
        self.0[GIT_ID_BYTES..].iter().any(|&byte| byte != 0)
    }

    fn names(self, bytes: &[u8]) -> bool {
        self == if self.is_sha256() { Self::sha256(bytes) } else { Self::of(bytes) }
    }

    pub(super) fn parse(hex: &str) -> Option<Self> {
        Self::from_hex(hex).filter(|_| hex.len() == 64)
    }

    pub(super) fn parse_git(hex: &str) -> Option<Self> {
        Self::from_hex(hex).filter(|_| hex.len() == 2 * GIT_ID_BYTES)
    }

    fn from_hex(hex: &str) -> Option<Self> {
        let mut id = Self::NONE;
        for (byte, at) in id.0.iter_mut().zip((0..hex.len()).step_by(2)) {
            *byte = u8::from_str_radix(hex.get(at..at + 2)?, 16).ok()?;
        }
        Some(id)
    }

    pub(super) fn to_git(self) -> String {
        hex(&self.0[..GIT_ID_BYTES])
    }
}

fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])).collect()
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex(&self.0))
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

/// The storage folder of one workspace. What is put in is a draft until [`Self::publish`], and
/// drafts are deleted with this value, so work that fails or is aborted takes no room.
pub(super) struct Objects {
    pub(super) folder: PathBuf,
    pub(super) pool: Pool,
    pub(super) allowance: Allowance,
    drafts: Mutex<Option<Drafts>>,
}

struct Drafts {
    folder: TempDir,
    ids: HashSet<ObjectId>,
}

impl Objects {
    pub(super) fn new(folder: PathBuf, git: Git) -> Self {
        let (pool, allowance) = (Pool::new(folder.join("git"), git), Allowance::new(&folder));
        Self { folder, pool, allowance, drafts: Mutex::default() }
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

    /// Whether there is a copy of our own. Git's objects are not asked.
    pub(super) fn has(&self, id: ObjectId) -> bool {
        !matches!(self.path_of(id).try_exists(), Ok(false))
    }

    /// The files of all other objects than `wanted`.
    pub(super) fn files_except(&self, wanted: &HashSet<ObjectId>) -> Vec<PathBuf> {
        let id_of = |path: &Path| {
            let folder = path.parent()?.file_name()?;
            ObjectId::parse(&format!("{}{}", folder.display(), path.file_name()?.display()))
        };
        let files = space::files_under(&self.folder.join("objects")).into_iter();
        let paths = files.map(|(path, _)| path);
        paths.filter(|path| !id_of(path).is_some_and(|id| wanted.contains(&id))).collect()
    }

    pub(super) fn put(&self, bytes: &[u8]) -> io::Result<ObjectId> {
        self.put_as(ObjectId::of(bytes), bytes)
    }

    /// As [`Self::put`], for a caller that has hashed the bytes already.
    pub(super) fn put_as(&self, id: ObjectId, bytes: &[u8]) -> io::Result<ObjectId> {
        // A power cut can leave an object short.
        if fs::metadata(self.path_of(id)).is_ok_and(|stored| stored.len() == bytes.len() as u64) {
            return Ok(id);
        }
        let write = || {
            let Some(path) = self.new_draft(id)? else { return Ok(()) };
            self.allowance.take(bytes.len() as u64)?;
            File::options().write(true).create_new(true).mode(0o600).open(path)?.write_all(bytes)
        };
        write().map(|()| id).map_err(|error| cannot_write(&self.folder, &error))
    }

    /// Where to write the draft of `id`, unless there is one.
    fn new_draft(&self, id: ObjectId) -> io::Result<Option<PathBuf>> {
        let mut drafts = self.drafts.lock();
        let Drafts { folder, ids } = match &mut *drafts {
            Some(drafts) => drafts,
            None => drafts.insert(Drafts { folder: self.scratch_folder()?, ids: HashSet::new() }),
        };
        Ok(ids.insert(id).then(|| folder.path().join(id.to_string())))
    }

    /// A folder that is deleted when it is dropped, or by [`space::tidy`] after a crash.
    pub(super) fn scratch_folder(&self) -> io::Result<TempDir> {
        make_private_folder(&self.drafts_folder())?;
        let private = fs::Permissions::from_mode(0o700);
        tempfile::Builder::new().permissions(private).tempdir_in(self.drafts_folder())
    }

    /// Makes the drafts part of the storage.
    pub(super) fn publish(&self) -> io::Result<()> {
        if let Some(Drafts { folder, ids }) = self.drafts.lock().take() {
            for id in ids {
                let draft = folder.path().join(id.to_string());
                in_new_folder(&self.path_of(id), |path| fs::rename(&draft, path))?;
            }
        }
        self.pool.keep_copies();
        self.allowance.record_use();
        Ok(())
    }

    pub(super) fn get(&self, id: ObjectId) -> io::Result<Vec<u8>> {
        let path = self.path_of(id);
        match fs::read(&path) {
            Ok(bytes) if id.names(&bytes) => return Ok(bytes),
            Ok(_) => _ = fs::remove_file(&path),
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            Err(_) => {}
        }
        if let Some(bytes) = self.pool.read(id).filter(|bytes| id.names(bytes)) {
            return Ok(bytes);
        }
        // Without the caches, the next snapshot stores the content again.
        _ = self.forget_caches();
        Err(io::Error::other(format!("its saved copy {} is missing or damaged", path.display())))
    }

    /// The id by which the same bytes are known now, so that both formats can be compared.
    pub(super) fn current_id(&self, id: ObjectId) -> ObjectId {
        let Some(Ok(bytes)) = id.is_sha256().then(|| self.get(id)) else { return id };
        let current = ObjectId::of(&bytes);
        let link = |path: &Path| fs::hard_link(self.path_of(id), path);
        if in_new_folder(&self.path_of(current), link).is_err() {
            _ = self.put_as(current, &bytes).and_then(|_| self.publish());
        }
        current
    }

    /// Puts the object last in the order in which a full storage deletes them.
    pub(super) fn mark_as_recent(&self, id: ObjectId) {
        _ = File::open(self.path_of(id)).and_then(|file| file.set_modified(SystemTime::now()));
    }

    pub(super) fn drafts_folder(&self) -> PathBuf {
        self.folder.join("drafts")
    }

    pub(super) fn stat_cache_path(&self, top: &Path) -> PathBuf {
        let name = ObjectId::of(top.as_os_str().as_encoded_bytes()).to_git();
        self.folder.join("stat-caches").join(name)
    }

    /// Call this before deleting any object: a snapshot assumes that all in a cache is stored.
    pub(super) fn forget_caches(&self) -> io::Result<()> {
        unless_absent(fs::remove_file(self.folder.join("stat-cache")))?;
        unless_absent(fs::remove_dir_all(self.folder.join("stat-caches")))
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
        let mut draft = in_new_folder(path, |_| NamedTempFile::new_in(folder))?;
        draft.as_file_mut().write_all(bytes)?;
        draft.persist(path).map(drop).map_err(io::Error::from)
    };
    write().map_err(|error| cannot_write(folder, &error))
}

/// Calls `create` on `path`, and again after making its folder if that was missing.
pub(super) fn in_new_folder<T>(
    path: &Path,
    create: impl Fn(&Path) -> io::Result<T>,
) -> io::Result<T> {
    match create(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            make_private_folder(path.parent().unwrap_or(path))?;
            create(path)
        }
        created => created,
    }
}

/// The result of a deletion, for which it is no failure that there was nothing to delete.
pub(super) fn unless_absent(deleted: io::Result<()>) -> io::Result<()> {
    deleted.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

pub(super) fn make_private_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

fn cannot_write(folder: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write to {}: {error}", folder.display()))
}
