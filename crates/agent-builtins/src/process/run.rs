//! Running a program to its end, within bounds on time and output.

use std::convert::Infallible;
use std::future::pending;
use std::io;
use std::os::fd::AsFd;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::time::sleep;

use super::{Child, Pipes};

/// How long a program that has run out of time gets between TERM and KILL.
const TERM_GRACE: Duration = Duration::from_millis(200);
/// The size of a pipe on Linux, so that one read empties it.
const READ_BYTES: usize = 64 * 1024;

/// What came of [`run`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finished {
    /// How the program ended, or `None` if it ran out of time and was stopped.
    pub status: Option<ExitStatus>,
    /// The start of its standard output.
    pub stdout: Vec<u8>,
    /// The start of its standard error.
    pub stderr: Vec<u8>,
    /// Whether either stream held more than was kept.
    pub truncated: bool,
}

impl Finished {
    /// Whether it ended in time, with status 0.
    pub fn succeeded(&self) -> bool {
        self.status.is_some_and(|status| status.success())
    }
}

/// Runs `command` with `stdin` as its input and only the variables that were set on it, and keeps
/// the first `max_output_bytes` of each of its output streams.
///
/// It returns when the program exits or `timeout` passes, and kills whatever the program left
/// running. To cancel it, drop the future. An error means that the program could not be run.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> std::io::Result<()> {
/// use std::{process::Command, time::Duration};
///
/// let mut sort = Command::new("sort");
/// sort.env("PATH", "/usr/bin:/bin");
/// let finished = agent_builtins::process::run(sort, b"b\na\n", Duration::from_secs(30), 1024).await?;
/// assert_eq!(finished.stdout, b"a\nb\n");
/// # Ok(()) }
/// ```
pub async fn run(
    command: Command,
    stdin: &[u8],
    timeout: Duration,
    max_output_bytes: usize,
) -> io::Result<Finished> {
    let (child, Pipes { stdin: mut input, mut stdout, mut stderr }) = Child::spawn(command)?;
    let (mut out, mut err) =
        (CappedOutput::at_most(max_output_bytes), CappedOutput::at_most(max_output_bytes));
    let feed = async move {
        // A program is free to exit without reading its input.
        let _ = input.write_all(stdin).await;
        drop(input);
        pending::<Infallible>().await
    };
    let status = tokio::select! {
        status = child.wait() => Some(status?),
        () = sleep(timeout) => None,
        never = feed => match never {},
        never = read_forever(&mut stdout, |bytes| out.push(bytes)) => match never {},
        never = read_forever(&mut stderr, |bytes| err.push(bytes)) => match never {},
    };
    if status.is_none() {
        child.stop(TERM_GRACE).await;
    }
    out.push(&read_available(&stdout));
    err.push(&read_available(&stderr));
    let truncated = out.truncated || err.truncated;
    Ok(Finished { status, stdout: out.bytes, stderr: err.bytes, truncated })
}

/// The start of a stream.
struct CappedOutput {
    bytes: Vec<u8>,
    limit: usize,
    truncated: bool,
}

impl CappedOutput {
    fn at_most(limit: usize) -> Self {
        Self { bytes: Vec::new(), limit, truncated: false }
    }

    fn push(&mut self, bytes: &[u8]) {
        let room = self.limit - self.bytes.len();
        self.bytes.extend(&bytes[..bytes.len().min(room)]);
        self.truncated |= bytes.len() > room;
    }
}

/// Hands all that comes through `pipe` to `keep`. It never returns, since the end of a pipe says
/// nothing about the end of a program. It is safe to cancel.
pub(crate) async fn read_forever(
    pipe: &mut (impl AsyncRead + Unpin),
    mut keep: impl FnMut(&[u8]),
) -> Infallible {
    let mut buffer = Vec::with_capacity(READ_BYTES);
    while let Ok(1..) = pipe.read_buf(&mut buffer).await {
        keep(&buffer);
        buffer.clear();
    }
    pending().await
}

/// What is in `pipe` now. Once a program has exited, this is the last of its output, while reading
/// to the end would wait for every descendant that holds the pipe.
pub(crate) fn read_available(pipe: &impl AsFd) -> Vec<u8> {
    let mut bytes = vec![0; rustix::io::ioctl_fionread(pipe).unwrap_or(0) as usize];
    let count = rustix::io::read(pipe, &mut bytes).unwrap_or(0);
    bytes.truncate(count);
    bytes
}
