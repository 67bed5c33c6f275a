//! Running a command after the shell's folder has been deleted.
//!
//! No process can start there, and in any other folder a line such as `rm -r *` would do harm. So
//! the command starts in an empty folder and deletes that first, which leaves it where a person's
//! shell would be: absolute paths and `cd` work, and relative paths lead nowhere.

use std::path::{Path, PathBuf};

/// The folder to start in, and the line to run there in place of `line`.
pub(super) fn stand_in(
    deleted: &Path,
    temporary: &Path,
    line: &str,
) -> Result<(PathBuf, String), String> {
    let empty = tempfile::Builder::new().prefix("agent-deleted-").tempdir_in(temporary);
    let empty = empty.map_err(|_| format!("Not run: {} is not a folder.", deleted.display()))?;
    let note = "[The working folder no longer exists. Give cwd, or absolute paths.]";
    Ok((empty.keep(), format!(r#"rmdir -- "$PWD" || exit; echo '{note}'; {line}"#)))
}
