//! A server that is a child process. Its exit status and stderr explain a lost connection.

use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use agent_builtins::process::Child;
use parking_lot::Mutex;
use rmcp::transport::async_rw::DEFAULT_MAX_LINE_LENGTH;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream, duplex};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::config::Program;
use crate::repair;

const RELAY_BYTES: usize = 64 * 1024;
const KEPT_STDERR_BYTES: usize = 2048;
/// How long the last output and the exit status of a dying server get to arrive.
const FINAL_OUTPUT_WAIT: Duration = Duration::from_millis(200);
/// How long a server gets to exit once its stdin is closed, and again after TERM.
const EXIT_GRACE: Duration = Duration::from_millis(250);

/// Dropping this kills the server, and all that it started.
pub(crate) struct Process {
    child: Child,
    stderr: Arc<Mutex<Vec<u8>>>,
    stderr_ended: CancellationToken,
    _reading: JoinSet<()>,
}

impl Process {
    pub(crate) fn start(program: &Program) -> Result<(Self, (DuplexStream, ChildStdin)), String> {
        let mut command = Command::new(&program.command);
        command.args(&program.args).envs(program.variables.iter().cloned());
        command.current_dir(&program.folder);
        let (child, pipes) = Child::spawn(command).map_err(|error| {
            format!(
                "`{}` could not be run in {}: {error}",
                program.command,
                program.folder.display()
            )
        })?;
        let (stderr, stderr_ended) = (Arc::default(), CancellationToken::new());
        let ((messages, relayed), mut reading) = (duplex(RELAY_BYTES), JoinSet::new());
        reading.spawn(relay(pipes.stdout, relayed));
        reading.spawn(keep_stderr_tail(pipes.stderr, Arc::clone(&stderr), stderr_ended.clone()));
        Ok((Self { child, stderr, stderr_ended, _reading: reading }, (messages, pipes.stdin)))
    }

    pub(crate) fn has_exited(&self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    /// Returns soon after it exits. Its stdout may stay open longer, if a descendant holds it.
    pub(crate) async fn exited(&self) {
        let _ = self.child.wait().await;
        sleep(FINAL_OUTPUT_WAIT).await;
    }

    /// Explains a broken connection, by the exit status if there is one and else by `error_text`.
    pub(crate) async fn explain(&self, error_text: String) -> String {
        let ending = async { tokio::join!(self.child.wait(), self.stderr_ended.cancelled()) };
        let _ = timeout(FINAL_OUTPUT_WAIT, ending).await;
        let what = match self.child.try_wait() {
            Ok(Some(status)) => format!("it exited ({status})"),
            _ => error_text,
        };
        match String::from_utf8_lossy(&self.stderr.lock()).trim() {
            "" => what,
            stderr => format!("{what}; its stderr ends:\n{stderr}"),
        }
    }

    pub(crate) async fn stop(&self) {
        let _ = timeout(EXIT_GRACE, self.child.wait()).await;
        self.child.stop(EXIT_GRACE).await;
    }
}

/// Passes on the messages in each line. A line over rmcp's limit goes in pieces, to be refused.
async fn relay(pipe: ChildStdout, mut to: DuplexStream) {
    let (mut pipe, mut is_mid_line) = (BufReader::new(pipe), false);
    loop {
        let (mut line, mut limited) =
            (Vec::new(), (&mut pipe).take(DEFAULT_MAX_LINE_LENGTH as u64));
        let Ok(1..) = limited.read_until(b'\n', &mut line).await else { return };
        let is_first_piece = !std::mem::replace(&mut is_mid_line, !line.ends_with(b"\n"));
        if let Some(whole) = line.strip_suffix(b"\n").filter(|_| is_first_piece) {
            line = repair::as_lines(&String::from_utf8_lossy(whole)).into_bytes();
        }
        if to.write_all(&line).await.is_err() {
            return;
        }
    }
}

/// A server whose stderr went unread would block, and one that inherited ours would spoil the screen.
async fn keep_stderr_tail(
    mut pipe: ChildStderr,
    kept: Arc<Mutex<Vec<u8>>>,
    ended: CancellationToken,
) {
    let mut buffer = vec![0; 8192];
    while let Ok(count @ 1..) = pipe.read(&mut buffer).await {
        let mut kept = kept.lock();
        kept.extend(&buffer[..count]);
        let excess = kept.len().saturating_sub(KEPT_STDERR_BYTES);
        kept.drain(..excess);
    }
    ended.cancel();
}
