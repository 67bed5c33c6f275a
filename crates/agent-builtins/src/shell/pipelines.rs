//! Learns the status of each stage of a command's pipelines, so that `pytest | tail` cannot hide a
//! failure.
//!
//! `pipefail` would change what the command does. So bash reads a start-up script, which sets traps
//! that report `PIPESTATUS` on a pipe of ours. The line, its output and `$?` stay as they are.
//! Subshells do not inherit traps, so a pipeline inside one is not seen.

use std::convert::Infallible;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus};

use agent_protocol::PipelineStatuses;
use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_setfd};
use tokio::net::unix::pipe::Receiver;

use crate::process::{read_available, read_forever};

/// Well above the descriptors that scripts pick for themselves.
const LOWEST_DESCRIPTOR: i32 = 100;
/// The command can write to the pipe too, so a report is cut here.
const MAX_REPORT_BYTES: usize = 1024;

/// The reports of one command.
pub(super) struct Pipelines {
    pipe: Receiver,
    reports: Reports,
}

#[derive(Default)]
struct Reports {
    unfinished_line: Vec<u8>,
    /// The last pipeline in which an earlier stage failed, or else the last of all.
    kept: Option<PipelineStatuses>,
}

impl Pipelines {
    /// Makes the bash of `command` report. `None` if `line` can hold no pipeline: with a trap, bash
    /// no longer hands its process over to the last program, whose signal then shows as a status.
    #[allow(unsafe_code)]
    pub(super) fn watch(line: &str, command: &mut Command) -> io::Result<Option<Self>> {
        if !line.replace("||", "").contains('|') {
            return Ok(None);
        }
        // Both are pipes, since a sandboxed job could replace a file that an unconfined shell uses.
        let ((script, mut script_writer), (reader, reports)) = (io::pipe()?, io::pipe()?);
        let script = fcntl_dupfd_cloexec(script, LOWEST_DESCRIPTOR)?;
        let reports = fcntl_dupfd_cloexec(reports, LOWEST_DESCRIPTOR)?;
        script_writer.write_all(start_up_script(&script, &reports).as_bytes())?;
        command.env("BASH_ENV", format!("/dev/fd/{}", script.as_raw_fd()));
        let inherit = move || {
            Ok([&script, &reports].iter().try_for_each(|it| fcntl_setfd(it, FdFlags::empty()))?)
        };
        // SAFETY: the closure takes no lock and allocates nothing: it makes two system calls.
        unsafe { command.pre_exec(inherit) };
        let pipe = Receiver::from_owned_fd(reader.into())?;
        Ok(Some(Self { pipe, reports: Reports::default() }))
    }

    /// Keeps the pipe from filling while the command runs.
    pub(super) async fn read_forever(&mut self) -> Infallible {
        read_forever(&mut self.pipe, |bytes| self.reports.push(bytes)).await
    }

    /// What to say of the pipelines, once the shell has exited with `status`.
    pub(super) fn statuses(&mut self, status: ExitStatus) -> Option<PipelineStatuses> {
        self.reports.push(&read_available(&self.pipe));
        let kept = self.reports.kept.take();
        kept.filter(|it| it.has_earlier_failure() || it.0.last().copied() == status.code())
    }
}

/// `DEBUG` fires before each command, and so sees the pipeline before it; `EXIT` sees the last.
/// Passing `$_` as the last argument keeps its value, and closing stderr hides this from `set -x`.
fn start_up_script(script: &OwnedFd, reports: &OwnedFd) -> String {
    let (script, reports) = (script.as_raw_fd(), reports.as_raw_fd());
    format!(
        r#"unset BASH_ENV; exec {script}<&-
__report_pipeline() {{ (( $# < 3 )) || builtin echo "${{@:1:$#-1}}" >&{reports} || :; }}
trap '{{ __report_pipeline "${{PIPESTATUS[@]}}" "$_"; }} 2>&-' DEBUG EXIT
"#
    )
}

impl Reports {
    fn push(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            match byte {
                b'\n' => self.end_line(),
                _ if self.unfinished_line.len() < MAX_REPORT_BYTES => {
                    self.unfinished_line.push(byte)
                }
                _ => {}
            }
        }
    }

    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.unfinished_line);
        let statuses: Result<_, _> =
            String::from_utf8_lossy(&line).split(' ').map(str::parse).collect();
        let Ok(latest) = statuses.map(PipelineStatuses) else { return };
        if latest.has_earlier_failure()
            || !self.kept.as_ref().is_some_and(PipelineStatuses::has_earlier_failure)
        {
            self.kept = Some(latest);
        }
    }
}
