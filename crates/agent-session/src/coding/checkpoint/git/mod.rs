//! What checkpoints know of git. Without the program, or whenever it fails, files are copied.

mod advice;
mod index;
mod pool;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use agent_builtins::process;
use agent_loop::CancellationToken;
use tokio::runtime::Handle;

pub(crate) use self::advice::plan_repositories;
pub(crate) use self::index::{Index, Tracked};
pub(crate) use self::pool::{Pool, is_object, is_object_folder};

const TIME_LIMIT: Duration = Duration::from_secs(60);
const MAX_OUTPUT_BYTES: usize = 128 * 1024 * 1024;

/// Runs git, from a thread that may block.
#[derive(Clone)]
pub(crate) struct Git {
    pub(super) variables: Arc<[(OsString, OsString)]>,
    pub(super) cancel: CancellationToken,
    pub(super) runtime: Handle,
}

impl Default for Git {
    fn default() -> Self {
        Self {
            variables: Arc::default(),
            cancel: CancellationToken::new(),
            runtime: Handle::current(),
        }
    }
}

impl Git {
    /// A command that takes no lock, and starts no program that a repository names.
    fn command(&self, folder: &Path) -> Command {
        let mut command = Command::new("git");
        command.current_dir(folder).env_clear().envs(self.variables.iter().cloned());
        command.args(["--no-optional-locks", "-c", "core.fsmonitor=false"]);
        command.args(["-c", "core.hooksPath=/dev/null"]);
        command
    }

    fn output(&self, command: Command, input: &[u8]) -> Option<Vec<u8>> {
        let running = process::run(command, input, TIME_LIMIT, MAX_OUTPUT_BYTES);
        let finished = self.runtime.block_on(self.cancel.run_until_cancelled(running))?.ok()?;
        (finished.succeeded() && !finished.truncated).then_some(finished.stdout)
    }
}

/// The git folder of the repository that `folder` is in. A linked worktree has one of its own.
fn git_folder(folder: &Path) -> Option<PathBuf> {
    let top = folder.ancestors().find(|it| it.join(".git").exists())?;
    match read_path(&top.join(".git")) {
        Some(text) => top.join(text.strip_prefix("gitdir: ")?).canonicalize().ok(),
        None => top.join(".git").canonicalize().ok(),
    }
}

/// The folder that holds the objects and branches of the repository that `folder` is in.
pub(super) fn common_folder(folder: &Path) -> Option<PathBuf> {
    let own = git_folder(folder)?;
    let common = match read_path(&own.join("commondir")) {
        Some(relative) => own.join(relative).canonicalize().ok()?,
        None => own,
    };
    repository_of(&common.join("HEAD")).is_some().then_some(common)
}

fn read_path(file: &Path) -> Option<String> {
    let is_short_file = fs::metadata(file).is_ok_and(|it| it.is_file() && it.len() < 4096);
    Some(is_short_file.then(|| fs::read_to_string(file))?.ok()?.trim_end().into())
}

/// The git folder that `path` lies in. One outside the workspace may be bare, as in `project.git`.
pub(super) fn repository_of(path: &Path) -> Option<&Path> {
    let is_repository = |folder: &&Path| {
        folder.ends_with(".git")
            || folder.is_absolute() && folder.extension().is_some_and(|it| it == "git")
    };
    path.ancestors().skip(1).filter(is_repository).last()
}
