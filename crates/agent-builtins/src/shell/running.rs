//! One running command: its processes, and the pipe or terminal that they all write to.

use std::future::pending;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use agent_protocol::{CommandRun, CommandState, PipelineStatuses};
use tokio::net::unix::pipe::Receiver;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::capture::Capture;
use super::pipelines::Pipelines;
use super::pty::Pty;
use super::sandbox::{Confinement, Slot};
use super::terminal::Terminal;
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
    output: Output,
    pub(super) capture: Capture,
    pipelines: Option<Pipelines>,
    // Fields drop in order, and this must outlast the processes.
    slot: Option<Slot>,
}

/// Standard output and error together, so that their order is kept.
enum Output {
    Pipe(Receiver),
    Terminal(Arc<Terminal>),
}

/// What a command's streams are connected to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Streams {
    Piped,
    Terminal,
}

impl Streams {
    pub(super) fn open_pty(self) -> io::Result<Option<Pty>> {
        (self == Self::Terminal).then(Pty::open).transpose()
    }
}

/// A command that is ready to start.
pub(super) struct Launch {
    pub(super) command: Command,
    pub(super) capture: Capture,
    pub(super) pty: Option<Pty>,
    pub(super) slot: Option<Slot>,
}

/// Why a command is no longer waited for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Ending {
    Exited(ExitStatus, Option<PipelineStatuses>),
    TimedOut(Duration),
    Stopped,
    /// The shell's status could not be read, as when the host program reaps every child itself.
    Lost(String),
}

impl Running {
    pub(super) fn start(
        launch: Launch,
        confinement: Confinement,
        pipelines: Option<Pipelines>,
    ) -> io::Result<Self> {
        let Launch { mut command, capture, pty, slot } = launch;
        let Some(pty) = pty else {
            let (reader, writer) = io::pipe()?;
            let output = Output::Pipe(Receiver::from_owned_fd(reader.into())?);
            command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
            return Ok(Self {
                child: Child::spawn_with_own_streams(command)?,
                output,
                capture,
                pipelines,
                slot,
            });
        };
        let our_end = pty.attach(&mut command)?;
        let folder = command.get_current_dir().map(Into::into);
        let child = Child::spawn_on_terminal(command)?;
        let terminal =
            Terminal::new(our_end, capture.clone(), child.observer(), confinement, folder)?;
        Ok(Self { child, output: Output::Terminal(Arc::new(terminal)), capture, pipelines, slot })
    }

    pub(super) fn terminal(&self) -> Option<Arc<Terminal>> {
        match &self.output {
            Output::Pipe(_) => None,
            Output::Terminal(terminal) => Some(terminal.clone()),
        }
    }

    /// Renames the protected paths that a sandboxed command has created.
    pub(super) fn set_aside_new_protected_paths(&self) {
        self.slot.iter().for_each(Slot::set_aside_new_protected_paths);
    }

    /// Captures output until the shell exits, `limit` passes or `stop` fires. It signals nothing.
    pub(super) async fn wait_for_shell(
        &mut self,
        limit: Option<Duration>,
        stop: &CancellationToken,
    ) -> Ending {
        let Self { child, output, capture, pipelines, slot } = self;
        let ending = async {
            let read_reports = async {
                match pipelines {
                    Some(pipelines) => pipelines.read_forever().await,
                    None => pending().await,
                }
            };
            tokio::select! {
                biased;
                () = stop.cancelled() => Ending::Stopped,
                status = child.wait() => match status {
                    Ok(status) => {
                        Ending::Exited(status, pipelines.as_mut().and_then(|it| it.statuses(status)))
                    }
                    Err(error) => Ending::Lost(error.to_string()),
                },
                limit = expiry(limit, slot.as_ref()) => Ending::TimedOut(limit),
                never = read_reports => match never {},
            }
        };
        output.capture_during(ending, capture).await
    }

    /// Captures output until no process is left.
    pub(super) async fn wait_for_all(&mut self) {
        self.output.capture_during(self.child.wait_for_all(), &self.capture).await;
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
        self.output.capture_during(self.child.stop(grace), &self.capture).await;
    }
}

impl Output {
    async fn capture_during<T>(&mut self, work: impl Future<Output = T>, capture: &Capture) -> T {
        let read = async {
            match self {
                Self::Pipe(pipe) => read_forever(pipe, |bytes| capture.push(bytes)).await,
                Self::Terminal(terminal) => terminal.read_forever().await,
            }
        };
        let result = tokio::select! {
            // Reading comes last, so that endless output cannot starve the rest.
            biased;
            result = work => result,
            never = read => match never {},
        };
        match self {
            Self::Pipe(pipe) => capture.push(&read_available(pipe)),
            Self::Terminal(terminal) => terminal.capture_screen(),
        }
        result
    }
}

async fn expiry(limit: Option<Duration>, slot: Option<&Slot>) -> Duration {
    let Some(limit) = limit else { return pending().await };
    match slot {
        Some(slot) => slot.sleep_except_while_asking(limit).await,
        None => sleep(limit).await,
    }
    limit
}

impl Ending {
    pub(super) fn is_success(&self) -> bool {
        matches!(self, Self::Exited(status, _) if status.success())
    }

    /// The command `line`, ended in this way.
    pub(super) fn of_command(&self, line: &str) -> CommandRun {
        let state = match self {
            Self::Exited(status, _) if status.code().is_some() => CommandState::Exited,
            Self::Exited(..) => CommandState::Killed,
            Self::TimedOut(_) => CommandState::TimedOut,
            Self::Stopped => CommandState::Stopped,
            Self::Lost(_) => CommandState::Unknown,
        };
        let mut command = CommandRun::new(line, state);
        if let Self::Exited(status, statuses) = self {
            command.statuses.clone_from(statuses);
            (command.status, command.signal) = (status.code(), status.signal());
        }
        command
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(status, statuses) => {
                match status.code() {
                    Some(code) => write!(f, "exit status {code}")?,
                    None => write!(f, "killed by signal {}", status.signal().unwrap_or_default())?,
                }
                match statuses.as_ref().filter(|it| it.has_earlier_failure()) {
                    Some(statuses) => {
                        write!(f, "; an earlier stage of a pipeline failed: {statuses}")
                    }
                    None => Ok(()),
                }
            }
            Self::TimedOut(limit) => write!(f, "timed out after {} s", limit.as_secs_f64()),
            Self::Stopped => f.write_str("stopped"),
            Self::Lost(error) => write!(f, "exit status unknown: {error}"),
        }
    }
}
