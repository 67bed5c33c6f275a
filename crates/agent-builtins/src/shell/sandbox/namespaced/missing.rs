//! Protected paths that are not there when a command starts. Only what exists can be mounted
//! read-only, so one that appears is renamed, which takes its effect away and loses nothing.

use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2, renameat};

use super::Capture;

const MAX_NAMES_TRIED: u32 = 1000;

pub(super) struct Missing(pub(super) Vec<PathBuf>);

impl Missing {
    pub(super) fn set_aside_all(&self, capture: &Capture) {
        self.0.iter().for_each(|path| set_aside(path, capture));
    }

    /// For a job, which may run for hours: any other path may be the user's own new file.
    pub(super) fn set_aside_in_git(&self, capture: &Capture) {
        let in_git = self.0.iter().filter(|path| path.iter().any(|name| name == ".git"));
        in_git.for_each(|path| set_aside(path, capture));
    }
}

fn set_aside(path: &Path, capture: &Capture) {
    if path.symlink_metadata().is_err() {
        return;
    }
    // Renaming through a link that the command made would move a file outside the sandbox.
    let path = path.ancestors().filter(|it| it.is_symlink()).last().unwrap_or(path);
    let outcome = match rename(path) {
        Ok(new) => format!("it was renamed to {}", new.display()),
        Err(error) => format!("it could not be renamed ({error}). Tell the user"),
    };
    capture.note(format!("[The sandbox lets no command create {}: {outcome}.]", path.display()));
}

fn rename(path: &Path) -> io::Result<PathBuf> {
    let names = (1..=MAX_NAMES_TRIED).map(|number| path.with_added_extension(format!("refused-{number}")));
    let new = names.into_iter().find(|new| new.symlink_metadata().is_err());
    let new = new.ok_or(io::ErrorKind::AlreadyExists)?;
    let (flags, resolve) = (OFlags::PATH | OFlags::CLOEXEC, ResolveFlags::NO_SYMLINKS);
    let folder = openat2(CWD, path.parent().unwrap_or(path), flags, Mode::empty(), resolve)?;
    renameat(&folder, path.file_name().unwrap_or_default(), &folder, new.file_name().unwrap_or_default())?;
    Ok(new)
}
