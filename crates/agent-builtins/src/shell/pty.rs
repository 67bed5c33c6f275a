//! A pseudo-terminal, before a program has been started on it.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::process::Command;

use rustix::fs::{Mode, OFlags, open};
use rustix::pty::{grantpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use super::screen::{COLUMNS, ROWS};

pub(super) struct Pty {
    our_end: OwnedFd,
    program_end: OwnedFd,
}

impl Pty {
    pub(super) fn open() -> io::Result<Self> {
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let our_end = open("/dev/ptmx", flags, Mode::empty())?;
        grantpt(&our_end)?;
        unlockpt(&our_end)?;
        let program_end = open(ptsname(&our_end, Vec::new())?, flags, Mode::empty())?;
        Self::from_ends(our_end, program_end)
    }

    pub(super) fn from_ends(our_end: OwnedFd, program_end: OwnedFd) -> io::Result<Self> {
        let size =
            Winsize { ws_row: ROWS.get(), ws_col: COLUMNS.get(), ws_xpixel: 0, ws_ypixel: 0 };
        tcsetwinsize(&program_end, size)?;
        rustix::io::ioctl_fionbio(&our_end, true)?;
        Ok(Self { our_end, program_end })
    }

    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub(super) fn program_end(&self) -> BorrowedFd<'_> {
        self.program_end.as_fd()
    }

    /// Makes this the three streams of `command`, and returns our end.
    pub(super) fn attach(self, command: &mut Command) -> io::Result<OwnedFd> {
        let end = self.program_end;
        command
            .env("TERM", "xterm-256color")
            .stdin(end.try_clone()?)
            .stdout(end.try_clone()?)
            .stderr(end);
        Ok(self.our_end)
    }
}
