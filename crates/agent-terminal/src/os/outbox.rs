//! One queue of output for stdout and stderr, written so that a slow reader blocks no thread.

use std::collections::VecDeque;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{FileType, fstat};
use rustix::io::Errno;
use tokio::io::Interest;

/// Once this much is waiting, no more events are taken until it is written.
const FULL_BYTES: usize = 32 * 1024;
/// A pipe that has any room takes this much without blocking.
const PIECE_BYTES: usize = libc::PIPE_BUF;
/// How long a reader may stall once the user has asked to stop, or time is up.
const STALL_TIMEOUT: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stream {
    Out,
    Err,
}

/// An open file, pipe or terminal to write to.
#[derive(Clone)]
pub(crate) struct Sink(Arc<dyn AsFd + Send + Sync>);

impl Sink {
    pub(crate) fn new(fd: impl AsFd + Send + Sync + 'static) -> Self {
        Self(Arc::new(fd))
    }

    pub(crate) fn is_terminal(&self) -> bool {
        self.0.as_fd().is_terminal()
    }

    fn is_file(&self) -> bool {
        fstat(self.0.as_fd()).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_file())
    }

    /// Whether a few bytes can be written without blocking.
    pub(super) fn has_room(&self) -> bool {
        super::is_ready(self.0.as_fd(), Interest::WRITABLE)
    }

    /// Writes all of `bytes`, and blocks if it must.
    pub(crate) fn write_now(&self, mut bytes: &[u8]) -> io::Result<()> {
        let fd = self.0.as_fd();
        while !bytes.is_empty() {
            match rustix::io::write(fd, bytes) {
                Ok(written) => bytes = &bytes[written..],
                Err(Errno::INTR | Errno::AGAIN) => {
                    let _ = poll(&mut [PollFd::new(&fd, PollFlags::OUT)], None);
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}

/// Where the two streams go.
#[derive(Clone)]
pub(crate) struct Sinks {
    pub(crate) out: Sink,
    pub(crate) err: Sink,
}

struct Target {
    sink: Sink,
    is_file: bool,
    /// A write timed out, so later ones are dropped without waiting.
    is_stalled: bool,
    failure: Option<io::Error>,
}

impl Target {
    fn new(sink: Sink) -> Self {
        Self { is_file: sink.is_file(), sink, is_stalled: false, failure: None }
    }

    /// Writes the start of `bytes`, and returns how many were written or dropped.
    async fn write_some(&mut self, bytes: &[u8], drops_on_stall: bool) -> usize {
        if self.is_stalled || self.failure.is_some() {
            return bytes.len();
        }
        let fd = self.sink.0.as_fd();
        let write = async {
            if self.is_file {
                return Ok(rustix::io::write(fd, bytes)?);
            }
            super::ready(fd, Interest::WRITABLE).await?;
            match rustix::io::write(fd, &bytes[..bytes.len().min(PIECE_BYTES)]) {
                Err(Errno::INTR | Errno::AGAIN) => Ok(0),
                written => io::Result::Ok(written?),
            }
        };
        let written = match drops_on_stall {
            true => tokio::time::timeout(STALL_TIMEOUT, write).await,
            false => Ok(write.await),
        };
        match written {
            Ok(Ok(written)) => return written,
            Ok(Err(error)) => self.failure = Some(error),
            Err(_) => self.is_stalled = true,
        }
        bytes.len()
    }
}

pub(crate) struct Outbox {
    out: Target,
    err: Target,
    queue: VecDeque<(Stream, Vec<u8>)>,
    /// How much of the first piece in the queue has been written.
    written: usize,
    waiting_bytes: usize,
    drops_on_stall: bool,
}

impl Outbox {
    pub(crate) fn new(Sinks { out, err }: Sinks) -> Self {
        let (out, err) = (Target::new(out), Target::new(err));
        Self {
            out,
            err,
            queue: VecDeque::new(),
            written: 0,
            waiting_bytes: 0,
            drops_on_stall: false,
        }
    }

    pub(crate) fn push(&mut self, stream: Stream, text: &str) {
        self.waiting_bytes += text.len();
        match self.queue.back_mut() {
            Some((last, bytes)) if *last == stream => bytes.extend_from_slice(text.as_bytes()),
            _ if text.is_empty() => {}
            _ => self.queue.push_back((stream, text.into())),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.waiting_bytes == 0
    }

    pub(crate) fn is_full(&self) -> bool {
        self.waiting_bytes >= FULL_BYTES
    }

    /// While this is set, output is dropped if its reader stalls for [`STALL_TIMEOUT`].
    pub(crate) fn set_drop_on_stall(&mut self, drops_on_stall: bool) {
        self.drops_on_stall = drops_on_stall;
        self.out.is_stalled &= drops_on_stall;
        self.err.is_stalled &= drops_on_stall;
    }

    /// Whether output for stdout has been dropped, since its reader stalled.
    pub(crate) fn has_dropped_stdout(&self) -> bool {
        self.out.is_stalled
    }

    /// The error that ended writing to stdout, if there was one.
    pub(crate) fn stdout_failure(&self) -> Option<&io::Error> {
        self.out.failure.as_ref()
    }

    /// Writes all that is waiting. This is cancel-safe.
    pub(crate) async fn flush(&mut self) {
        while let Some((stream, bytes)) = self.queue.front() {
            let target = if *stream == Stream::Out { &mut self.out } else { &mut self.err };
            let done = target.write_some(&bytes[self.written..], self.drops_on_stall).await;
            self.written += done;
            self.waiting_bytes -= done;
            if self.written == bytes.len() {
                self.queue.pop_front();
                self.written = 0;
            }
        }
    }
}
