//! The branch, the short status and the last commits. If git fails or hangs, they are left out.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use agent_builtins::process;

const TIME_LIMIT: Duration = Duration::from_secs(2);
const MAX_OUTPUT_BYTES: usize = 64 * 1024;
const MAX_STATUS_LINES: usize = 30;
const MAX_LINE_BYTES: usize = 200;

/// What git says of `folder`, if it says anything in time.
pub(super) async fn state(folder: &Path, environment: &[(OsString, OsString)]) -> Option<String> {
    let git = |arguments| run(folder, environment, arguments);
    let (status, commits) = tokio::join!(
        git(&["status", "--short", "--branch", "--ignore-submodules=dirty"]),
        git(&["log", "-5", "--format=%h %s", "--no-show-signature"]),
    );
    let status = status.map(|status| format!("Branch and status:\n{}", shorten(&status)));
    let commits = commits.map(|commits| format!("Last commits:\n{}", shorten(&commits)));
    status.into_iter().chain(commits).reduce(|status, commits| format!("{status}\n{commits}"))
}

async fn run(
    folder: &Path,
    environment: &[(OsString, OsString)],
    arguments: &[&str],
) -> Option<String> {
    let mut command = Command::new("git");
    command.current_dir(folder).envs(environment.iter().cloned());
    // Git must neither take the index's lock nor start a monitor that the repository names.
    command.args(["--no-optional-locks", "-c", "core.fsmonitor=false"]);
    command.args(["-c", "core.quotePath=false", "-c", "color.status=false"]).args(arguments);
    let finished = process::run(command, b"", TIME_LIMIT, MAX_OUTPUT_BYTES).await.ok()?;
    (finished.succeeded() || finished.truncated)
        .then(|| String::from_utf8_lossy(&finished.stdout).into())
}

fn shorten(output: &str) -> String {
    let mut lines = output.lines().map(|line| &line[..line.floor_char_boundary(MAX_LINE_BYTES)]);
    let mut kept: Vec<&str> = lines.by_ref().take(MAX_STATUS_LINES).collect();
    if lines.next().is_some() {
        kept.push("(and more)");
    }
    kept.join("\n")
}
