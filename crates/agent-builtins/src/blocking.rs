//! Runs blocking file work on a thread of its own. The work must check [`Stop`] to end early.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use agent_tools::ToolError;
use tokio_util::sync::CancellationToken;

/// How long a tool may read or search before it answers with what it has.
pub(crate) const TIME_LIMIT: Duration = Duration::from_secs(20);

/// Tells blocking work when to give up.
pub(crate) struct Stop {
    cancel: CancellationToken,
    deadline: Instant,
}

impl Stop {
    /// Whether nobody wants the answer any more.
    pub(crate) fn is_cancelled(&self) -> bool {
        self.cancel.is_cancelled()
    }

    /// Whether the work is cancelled or out of time.
    pub(crate) fn is_cancelled_or_timed_out(&self) -> bool {
        self.is_cancelled() || Instant::now() >= self.deadline
    }

    /// A reader that fails once it is time to stop.
    pub(crate) fn watching<R: Read>(&self, source: R) -> impl Read {
        Watched { stop: self, source }
    }
}

struct Watched<'a, R> {
    stop: &'a Stop,
    source: R,
}

impl<R: Read> Read for Watched<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.stop.is_cancelled_or_timed_out() {
            true => Err(io::Error::new(io::ErrorKind::TimedOut, "stopped before the end")),
            false => self.source.read(buffer),
        }
    }
}

/// Runs `work` off the async threads. It is told to stop if `cancel` fires or this future is dropped.
pub(crate) async fn run<T: Send + 'static>(
    cancel: &CancellationToken,
    work: impl FnOnce(&Stop) -> Result<T, ToolError> + Send + 'static,
) -> Result<T, ToolError> {
    let cancel = cancel.child_token();
    let _cancel_on_drop = cancel.clone().drop_guard();
    let stop = Stop { cancel, deadline: Instant::now() + TIME_LIMIT };
    tokio::task::spawn_blocking(move || work(&stop)).await?
}
