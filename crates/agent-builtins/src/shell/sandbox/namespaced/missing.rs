//! Protected paths that are not there when a command starts. Only what exists can be mounted
//! read-only, so one that appears is renamed, which takes its effect away and loses nothing.

use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2, renameat};

const MAX_NAMES_TRIED: u32 = 1000;

pub(super) struct Missing(pub(super) Vec<PathBuf>);

/// Which of the missing paths to look for.
#[derive(Clone, Copy)]
pub(super) enum Among {
    All,
    /// For a job, which may run for hours: any other path may be the user's own new file.
    PartsOfGit,
}

impl Missing {
    /// Renames those that have appeared, and returns a sentence about each.
    pub(super) fn set_aside(&self, among: Among) -> Vec<String> {
        let is_looked_for = |path: &&PathBuf| match among {
            Among::All => true,
            Among::PartsOfGit => path.iter().any(|name| name == ".git"),
        };
        self.0.iter().filter(is_looked_for).filter_map(|path| set_aside(path)).collect()
    }
}

fn set_aside(path: &Path) -> Option<String> {
    path.symlink_metadata().ok()?;
    // Renaming through a link that the command made would move a file outside the sandbox.
    let path = path.ancestors().filter(|it| it.is_symlink()).last().unwrap_or(path);
    let outcome = match rename(path) {
        Ok(new) => format!("so it was renamed to {}", new.display()),
        // Another command that also missed it was first.
        Err(error) if error.kind() == io::ErrorKind::NotFound => return None,
        Err(error) => format!("and could not be renamed: {error}"),
    };
    Some(format!(
        "{} is protected and appeared while a sandboxed command ran, {outcome}",
        path.display()
    ))
}

fn rename(path: &Path) -> io::Result<PathBuf> {
    let names =
        (1..=MAX_NAMES_TRIED).map(|number| path.with_added_extension(format!("refused-{number}")));
    let new = names.into_iter().find(|new| new.symlink_metadata().is_err());
    let new = new.ok_or(io::ErrorKind::AlreadyExists)?;
    let (flags, resolve) = (OFlags::PATH | OFlags::CLOEXEC, ResolveFlags::NO_SYMLINKS);
    let folder = openat2(CWD, path.parent().unwrap_or(path), flags, Mode::empty(), resolve)?;
    renameat(
        &folder,
        path.file_name().unwrap_or_default(),
        &folder,
        new.file_name().unwrap_or_default(),
    )?;
    Ok(new)
}
