//! The terminal on stdin: whose it is, its size and its modes.

use std::io::{self, IsTerminal};

use rustix::termios::{self, QueueSelector};

/// Whether stdin is a terminal that this process may read. A background job may not.
pub(crate) fn is_ours() -> bool {
    let stdin = io::stdin();
    let is_in_background =
        || termios::tcgetpgrp(&stdin).is_ok_and(|group| group != rustix::process::getpgrp());
    stdin.is_terminal() && !is_in_background()
}

/// Throws away what was typed and not yet read.
pub(crate) fn discard_typeahead() {
    let _ = termios::tcflush(io::stdin(), QueueSelector::IFlush);
}
