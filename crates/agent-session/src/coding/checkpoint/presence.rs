//! How calls that run at the same time, in any processes, learn of each other.
//!
//! Each has a locked file in one shared folder. It first writes there what it may change, and then
//! swaps that with every other locked file. So of two calls that overlap, at least one tells both.
//! The file is also touched while the call runs, and so shows after a crash when that stopped.

use std::ffi::OsStr;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, SystemTime};

use super::objects::in_new_folder;

const HEARTBEAT: Duration = Duration::from_millis(50);
/// After this long, the file of a call that was cut off is deleted.
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

/// A record is one of these, a path and a NUL. Those of other calls are in lower case.
const FILE: u8 = b'F';
const FOLDER: u8 = b'D';

/// What a call may change. The paths are absolute, with links resolved.
#[derive(Default)]
pub(super) struct Claim {
    pub(super) files: Vec<PathBuf>,
    /// Anything in these.
    pub(super) folders: Vec<PathBuf>,
}

/// A running call. Dropping this leaves its file, for whoever finds the call cut off.
pub(super) struct Presence {
    pub(super) name: String,
    /// By the clock that stamps files, which lags behind the system's.
    pub(super) began: SystemTime,
    file: File,
    _stops_heartbeat: mpsc::Sender<()>,
}

/// What is known of a call from its file.
pub(super) struct Trace {
    pub(super) others: Claim,
    pub(super) last_alive: SystemTime,
}

impl Presence {
    pub(super) fn announce(folder: &Path, claim: &Claim) -> io::Result<Self> {
        let name = format!("{:016x}", fastrand::u64(..));
        let mut options = File::options();
        options.append(true).create_new(true).mode(0o600);
        let mut file = in_new_folder(&folder.join(&name), |path| options.open(path))?;
        _ = file.lock();
        let began = file.metadata()?.modified()?;
        file.write_all(&claim.encode(FILE, FOLDER))?;

        for other in fs::read_dir(folder)?.flatten().filter(|it| it.file_name() != *name) {
            let Ok(mut theirs) = File::options().append(true).open(other.path()) else { continue };
            if is_running(&theirs) {
                _ = theirs.write_all(&claim.encode_for_others());
                let records = fs::read(other.path()).unwrap_or_default();
                file.write_all(&Claim::decode(&records, FILE, FOLDER).encode_for_others())?;
            } else if theirs.metadata()?.modified()?.elapsed().is_ok_and(|age| age > KEPT_FOR) {
                _ = fs::remove_file(other.path());
            }
        }

        let ((stop, stopped), beating) = (mpsc::channel(), file.try_clone()?);
        std::thread::Builder::new().spawn(move || {
            while stopped.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                _ = beating.set_modified(SystemTime::now());
            }
        })?;
        Ok(Self { name, began, file, _stops_heartbeat: stop })
    }

    /// Ends the call, and leaves no trace of it.
    pub(super) fn withdraw(self, folder: &Path) {
        _ = fs::remove_file(folder.join(&self.name));
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        _ = self.file.set_modified(SystemTime::now());
        _ = self.file.unlock();
    }
}

impl Trace {
    pub(super) fn read(folder: &Path, name: &str) -> io::Result<Self> {
        let path = file_of(folder, name)?;
        let (file, folder) = (FILE.to_ascii_lowercase(), FOLDER.to_ascii_lowercase());
        let others = Claim::decode(&fs::read(&path)?, file, folder);
        Ok(Self { others, last_alive: path.metadata()?.modified()? + 2 * HEARTBEAT })
    }

    /// Deletes the file, unless its call still runs, as it may in the original of a forked session.
    pub(super) fn delete(folder: &Path, name: &str) -> io::Result<()> {
        let path = file_of(folder, name)?;
        if is_running(&File::open(&path)?) { Ok(()) } else { fs::remove_file(path) }
    }
}

/// The name comes from a session's log, which may be from anywhere.
fn file_of(folder: &Path, name: &str) -> io::Result<PathBuf> {
    let is_ours = name.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_ours.then(|| folder.join(name)).ok_or(io::ErrorKind::InvalidInput.into())
}

fn is_running(file: &File) -> bool {
    let is_locked = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
    _ = file.unlock();
    is_locked
}

impl Claim {
    fn encode(&self, file: u8, folder: u8) -> Vec<u8> {
        let record = |kind, path: &PathBuf| [&[kind], path.as_os_str().as_bytes(), &[0]].concat();
        let files = self.files.iter().flat_map(|path| record(file, path));
        files.chain(self.folders.iter().flat_map(|path| record(folder, path))).collect()
    }

    fn encode_for_others(&self) -> Vec<u8> {
        self.encode(FILE.to_ascii_lowercase(), FOLDER.to_ascii_lowercase())
    }

    fn decode(records: &[u8], file: u8, folder: u8) -> Self {
        let of_kind = |kind| {
            let paths = records.split(|&byte| byte == 0).filter_map(|it| it.strip_prefix(&[kind]));
            paths.map(|path| PathBuf::from(OsStr::from_bytes(path))).collect()
        };
        Self { files: of_kind(file), folders: of_kind(folder) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn editing(folder: &Path, file: &str) -> Presence {
        Presence::announce(folder, &Claim { files: vec![file.into()], ..Claim::default() }).unwrap()
    }

    #[test]
    fn only_a_call_that_still_runs_is_company_and_cannot_be_deleted() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path();
        let cut_off = editing(folder, "/cut").name.clone();
        let (running, latest) = (editing(folder, "/running"), editing(folder, "/latest"));
        let company = Trace::read(folder, &latest.name).unwrap().others.files;
        assert_eq!(company, [Path::new("/running")]);

        let names = [&cut_off, &running.name];
        names.iter().for_each(|name| Trace::delete(folder, name).unwrap());
        assert_eq!(names.map(|name| folder.join(name).exists()), [false, true]);
    }

    #[test]
    fn the_file_of_a_call_that_was_cut_off_is_kept_for_a_while() {
        let scratch = tempfile::tempdir().unwrap();
        let files = [("1", KEPT_FOR / 2), ("2", KEPT_FOR * 2)].map(|(name, age)| {
            let path = scratch.path().join(name);
            File::create(&path).unwrap().set_modified(SystemTime::now() - age).unwrap();
            path
        });
        editing(scratch.path(), "/a");
        assert_eq!(files.map(|path| path.exists()), [true, false]);
    }
}
