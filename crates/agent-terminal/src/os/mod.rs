//! The Unix-specific code: the standard streams, signals and terminal modes.
//!
//! The standard streams are shared with other processes, so they are never made non-blocking. Each
//! read or write first waits until it cannot block, so signals are handled without an extra thread.

mod outbox;
mod signals;
mod stdin;
pub(crate) mod tty;

use std::os::fd::BorrowedFd;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

pub(crate) use self::outbox::{Outbox, Sink, Sinks, Stream};
pub(crate) use self::signals::Signals;
pub use self::stdin::stdin_has_data;
pub(crate) use self::stdin::{is_file_of_several_lines, read_some, until_stdin_has_data};

/// Whether a read or a write would return at once, if only with an error.
fn is_ready(fd: BorrowedFd<'_>, interest: Interest) -> bool {
    let flags = if interest.is_readable() { PollFlags::IN } else { PollFlags::OUT };
    let polled = poll(&mut [PollFd::new(&fd, flags)], Some(&Timespec::default()));
    polled.is_ok_and(|count| count > 0)
}

/// Waits until [`is_ready`]. This is cancel-safe.
async fn ready(fd: BorrowedFd<'_>, interest: Interest) -> std::io::Result<()> {
    // A file is always ready, and would otherwise never let another task or a signal in.
    tokio::task::consume_budget().await;
    while !is_ready(fd, interest) {
        // A descriptor can be registered with the runtime only once, so each wait uses a duplicate.
        let copy = fd.try_clone_to_owned()?;
        // SAFETY: an `OwnedFd` stays open, and the same, for as long as the `AsyncFd` owns it.
        #[allow(unsafe_code)]
        let watched = unsafe { AsyncFd::register_with_interest(copy, interest) }?;
        let _ready = watched.ready(interest | Interest::ERROR).await?;
    }
    Ok(())
}
