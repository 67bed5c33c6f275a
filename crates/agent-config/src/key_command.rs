//! Runs a command that prints a key, so that no file need hold it.

use std::process::Command;
use std::time::Duration;

use agent_builtins::{decode_text, process};

use crate::{Config, ConfigError};

/// Long enough to unlock a password manager.
const KEY_COMMAND_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_KEY_BYTES: usize = 64 * 1024;
const MAX_COMPLAINT_BYTES: usize = 500;

/// The first line that `line` prints. `name` is what an error calls the command.
pub(crate) async fn key_from_command(
    config: &Config,
    name: &str,
    line: &str,
) -> Result<String, ConfigError> {
    let fail = |why: String| ConfigError::Invalid(format!("{name} {why}"));
    let mut command = Command::new("/bin/sh");
    command.args(["-c", line]).envs(config.child_environment());
    // Not the working folder, where an interpreter might load code that nobody has accepted.
    command
        .current_dir(config.folders().home().filter(|home| home.is_dir()).unwrap_or("/".as_ref()));
    let finished = process::run(command, b"", KEY_COMMAND_TIMEOUT, MAX_KEY_BYTES).await;
    let finished = finished.map_err(|error| fail(format!("could not be started: {error}")))?;

    let printed = decode_text(&finished.stdout);
    let complaint = decode_text(&finished.stderr);
    let complaint = agent_loop::cap_text(complaint.trim(), MAX_COMPLAINT_BYTES);
    match (finished.status, printed.lines().map(str::trim).find(|line| !line.is_empty())) {
        (None, _) => Err(fail(format!("did not end within {KEY_COMMAND_TIMEOUT:?}"))),
        (Some(status), _) if !status.success() => {
            Err(fail(format!("failed ({status}): {complaint}")))
        }
        (_, None) => Err(fail("printed nothing; it must print the key".into())),
        (_, Some(key)) => Ok(key.into()),
    }
}
