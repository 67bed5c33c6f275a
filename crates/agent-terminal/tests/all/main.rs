//! The terminal as its users meet it: through pipes, and on an emulated screen.
#![allow(clippy::unwrap_used)]

mod lines;
mod live;
mod process;
mod program;
mod pty;
