//! One running command: its processes, and the pipe that they all write to.

use std::future::pending;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;
use std::{fmt, io};

use agent_protocol::{CommandRun, CommandState};
use tokio::net::unix::pipe::Receiver;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::capture::Capture;
use crate::process::{Child, read_available, read_forever};

/// The time between TERM and KILL.
const TERM_GRACE: Duration = Duration::from_secs(1);
/// The same after an abort, when a person is waiting for the prompt.
pub(super) const ABORT_TERM_GRACE: Duration = Duration::from_millis(40);
/// How long processes that outlast the shell get to end before they count as left running. This
/// covers the likes of `> >(tee log)`, and a server that has just been sent `kill`.
const LEFTOVER_WAIT: Duration = Duration::from_millis(100);

pub(super) struct Running {
    child: Child,
    /// Standard output and error together, so that their order is kept.
    pipe: Receiver,
    pub(super) capture: Capture,
}

/// Why a command is no longer waited for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Ending {
    Exited(ExitStatus),
    TimedOut(Duration),
    Stopped,
    /// The shell's status could not be read, as when the host program reaps every child itself.
    Lost(String),
}

impl Running {
    pub(super) fn start(mut command: Command, capture: Capture) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let pipe = Receiver::from_owned_fd(reader.into())?;
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        Ok(Self { child: Child::spawn_with_own_streams(command)?, pipe, capture })
    }

    /// Captures output until the shell exits, `limit` passes or `stop` fires. It signals nothing.
    pub(super) async fn wait_for_shell(
        &mut self,
        limit: Option<Duration>,
        stop: &CancellationToken,
    ) -> Ending {
        self.capture_during(|child| async move {
            tokio::select! {
                biased;
                () = stop.cancelled() => Ending::Stopped,
                status = child.wait() => {
                    status.map_or_else(|error| Ending::Lost(error.to_string()), Ending::Exited)
                }
                limit = expiry(limit) => Ending::TimedOut(limit),
            }
        })
        .await
    }

    /// Captures output until no process is left.
    pub(super) async fn wait_for_all(&mut self) {
        self.capture_during(Child::wait_for_all).await;
    }

    /// After the shell has exited: whether it left processes running.
    pub(super) async fn has_leftovers(&mut self) -> bool {
        timeout(LEFTOVER_WAIT, self.wait_for_all()).await.is_err()
    }

    /// Ends every process with TERM and then KILL, and captures their final output.
    pub(super) async fn stop(&mut self) {
        self.stop_within(TERM_GRACE).await;
    }

    pub(super) async fn stop_within(&mut self, grace: Duration) {
        self.capture_during(|child| child.stop(grace)).await;
    }

    async fn capture_during<'a, T, F>(&'a mut self, work: impl FnOnce(&'a Child) -> F) -> T
    where
        F: Future<Output = T>,
    {
        let Self { child, pipe, capture } = self;
        let result = tokio::select! {
            // The pipe comes last, so that endless output cannot starve the rest.
            biased;
            result = work(child) => result,
            never = read_forever(pipe, |bytes| capture.push(bytes)) => match never {},
        };
        capture.push(&read_available(pipe));
        result
    }
}

async fn expiry(limit: Option<Duration>) -> Duration {
    let Some(limit) = limit else { return pending().await };
    sleep(limit).await;
    limit
}

impl Ending {
    pub(super) fn is_success(&self) -> bool {
        matches!(self, Self::Exited(status) if status.success())
    }

    /// The command `line`, ended in this way.
    pub(super) fn of_command(&self, line: &str) -> CommandRun {
        let state = match self {
            Self::Exited(status) if status.code().is_some() => CommandState::Exited,
            Self::Exited(_) => CommandState::Killed,
            Self::TimedOut(_) => CommandState::TimedOut,
            Self::Stopped => CommandState::Stopped,
            Self::Lost(_) => CommandState::Unknown,
        };
        let mut command = CommandRun::new(line, state);
        if let Self::Exited(status) = self {
            (command.status, command.signal) = (status.code(), status.signal());
        }
        command
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(status) => match status.code() {
                Some(code) => write!(f, "exit status {code}"),
                None => write!(f, "killed by signal {}", status.signal().unwrap_or_default()),
            },
            Self::TimedOut(limit) => write!(f, "timed out after {} s", limit.as_secs_f64()),
            Self::Stopped => f.write_str("stopped"),
            Self::Lost(error) => write!(f, "exit status unknown: {error}"),
        }
    }
}
