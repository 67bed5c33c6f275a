//! Several copies of a service in one process, on the local engine.
#![allow(clippy::unwrap_used)]

mod following;
mod inbox;
mod long_logs;
mod support;
mod take_over;
