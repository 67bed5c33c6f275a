//! Bytes from standard input.

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;

use rustix::io::Errno;
use tokio::io::Interest;

const CHUNK_BYTES: usize = 64 * 1024;

/// Whether piped or redirected data is waiting on stdin. It reads nothing and never waits.
pub fn stdin_has_data() -> bool {
    let stdin = io::stdin();
    let is_device = || {
        let kind =
            rustix::fs::fstat(&stdin).map(|it| rustix::fs::FileType::from_raw_mode(it.st_mode));
        kind.is_ok_and(|kind| kind.is_char_device())
    };
    !stdin.is_terminal() && !is_device() && rustix::io::ioctl_fionread(&stdin).is_ok_and(|n| n > 0)
}

/// Waits until [`stdin_has_data`], which is for ever if stdin is a terminal or has ended. It reads
/// nothing.
pub(crate) async fn until_stdin_has_data() {
    let stdin = io::stdin();
    if stdin.is_terminal()
        || super::ready(stdin.as_fd(), Interest::READABLE).await.is_err()
        || !stdin_has_data()
    {
        std::future::pending::<()>().await;
    }
}

/// Whether stdin is a file whose next chunk has more than one line of text. It consumes nothing.
pub(crate) fn is_file_of_several_lines() -> bool {
    let (stdin, mut bytes) = (io::stdin(), vec![0; CHUNK_BYTES]);
    let read =
        rustix::fs::tell(&stdin).and_then(|at| rustix::io::pread(&stdin, &mut bytes[..], at));
    let text = agent_builtins::decode_text(&bytes[..read.unwrap_or(0)]);
    text.lines().filter(|line| !line.trim().is_empty()).nth(1).is_some()
}

/// Appends the next bytes of stdin and returns how many: 0 at its end. This is cancel-safe.
pub(crate) async fn read_some(bytes: &mut Vec<u8>) -> io::Result<usize> {
    let (stdin, start) = (io::stdin(), bytes.len());
    loop {
        super::ready(stdin.as_fd(), Interest::READABLE).await?;
        bytes.resize(start + CHUNK_BYTES, 0);
        let read = rustix::io::read(&stdin, &mut bytes[start..]);
        bytes.truncate(start + read.unwrap_or(0));
        if !matches!(read, Err(Errno::INTR | Errno::AGAIN)) {
            return Ok(read?);
        }
    }
}
