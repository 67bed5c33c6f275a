//! The terminal on stdin: which job has it, its size and its modes.

use std::io::{self, IsTerminal};
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::{Signal, kill_current_process_group};
use rustix::termios::{self, LocalModes, OptionalActions, QueueSelector, Termios};

use super::Sink;
use super::signals::sigaction;

const ENABLE_BRACKETED_PASTE: &[u8] = b"\x1b[?2004h";
/// Asks for Shift+Enter to be told from Enter: in xterm's way, which tmux speaks too, and in kitty's.
const ENABLE_MODIFIED_KEYS: &[u8] = b"\x1b[>4;2m\x1b[>5u";
const DISABLE_MODIFIED_KEYS: &[u8] = b"\x1b[<u\x1b[>4;0m";
/// Turns off bracketed paste, synchronised output and styles, and shows the cursor.
const RESET_MODES: &[u8] = b"\x1b[?2004l\x1b[?2026l\x1b[0m\x1b[?25h";

/// Whether stdin is a terminal that this process may read. A background job may not.
pub(crate) fn is_readable_terminal() -> bool {
    io::stdin().is_terminal() && !is_in_background()
}

/// Whether another job has the terminal. Reading it or setting its modes would then stop this one.
pub(crate) fn is_in_background() -> bool {
    termios::tcgetpgrp(io::stdin()).is_ok_and(|group| group != rustix::process::getpgrp())
}

/// Throws away what was typed and not yet read.
pub(crate) fn discard_typeahead() {
    let _ = termios::tcflush(io::stdin(), QueueSelector::IFlush);
}

/// Columns and rows. A terminal that does not say has the classic size.
pub(crate) fn size() -> (usize, usize) {
    match termios::tcgetwinsize(io::stdout()) {
        Ok(size) if size.ws_col > 0 && size.ws_row > 0 => (size.ws_col.into(), size.ws_row.into()),
        _ => (80, 24),
    }
}

/// While this lives, a typed line is not shown, but for its line break.
pub(crate) struct NoEcho(Termios);

impl NoEcho {
    pub(crate) fn enter() -> io::Result<Self> {
        let before = termios::tcgetattr(io::stdin())?;
        let mut quiet = before.clone();
        quiet.local_modes = quiet.local_modes.difference(LocalModes::ECHO) | LocalModes::ECHONL;
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &quiet)?;
        Ok(Self(before))
    }
}

impl Drop for NoEcho {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.0);
    }
}

/// While this lives, keys arrive one by one and unechoed. Dropping it, in a panic too, puts the
/// terminal back as it was.
pub(crate) struct RawMode {
    before: Termios,
    screen: Sink,
    /// Kitty keeps a stack of requests, so each is undone exactly once.
    has_modified_keys: AtomicBool,
}

impl RawMode {
    pub(crate) fn enter(screen: Sink) -> io::Result<Self> {
        let mode = Self {
            before: termios::tcgetattr(io::stdin())?,
            screen,
            has_modified_keys: false.into(),
        };
        mode.apply()?;
        Ok(mode)
    }

    /// Sets the mode, perhaps again: a shell resets it when it sees this process stop.
    pub(crate) fn apply(&self) -> io::Result<()> {
        let mut raw = self.before.clone();
        raw.make_raw();
        // Output is left alone, so that a stray line from a library still starts at the margin.
        raw.output_modes = self.before.output_modes;
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        if self.has_modified_keys.swap(true, Ordering::Relaxed) {
            self.screen.write_now(DISABLE_MODIFIED_KEYS)?;
        }
        self.screen.write_now(&[ENABLE_MODIFIED_KEYS, ENABLE_BRACKETED_PASTE].concat())
    }

    /// Whether the terminal is still in raw mode. If not, a shell has had the terminal.
    pub(crate) fn is_active(&self) -> bool {
        let is_raw = |now: Termios| !now.local_modes.contains(LocalModes::ISIG);
        termios::tcgetattr(io::stdin()).is_ok_and(is_raw)
    }

    /// Puts the terminal back as it was found, whatever a crashed editor has done to it since.
    pub(crate) fn restore(&self) {
        if is_in_background() {
            return;
        }
        if self.screen.has_room() {
            let has_modified_keys = self.has_modified_keys.swap(false, Ordering::Relaxed);
            let keys = if has_modified_keys { DISABLE_MODIFIED_KEYS } else { &[] };
            let _ = self.screen.write_now(&[keys, RESET_MODES].concat());
        }
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.before);
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        self.restore();
    }
}

/// Stops this job as Ctrl+Z does, and returns when it is continued.
///
/// SIGSTOP would be simpler, but it also stops a job that no shell is there to continue.
pub(crate) fn suspend() {
    let caught = sigaction(libc::SIGTSTP, None);
    let set = |handler| {
        let mut action = caught;
        action.sa_sigaction = handler;
        sigaction(libc::SIGTSTP, Some(&action));
    };
    // A signal to the group may reach another thread, while this one runs on and retakes the
    // terminal. So this process ignores the group's signal, and then this thread raises its own.
    set(libc::SIG_IGN);
    let _ = kill_current_process_group(Signal::TSTP);
    set(libc::SIG_DFL);
    // SAFETY: `raise` has no preconditions.
    #[allow(unsafe_code)]
    unsafe {
        libc::raise(libc::SIGTSTP);
    }
    sigaction(libc::SIGTSTP, Some(&caught));
}
