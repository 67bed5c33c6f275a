//! Child processes that cannot be left behind.
//!
//! [`run`] runs a program to its end. [`Child`] is for one that is talked to while it runs. Both
//! start it in a session of its own, with no controlling terminal, and both end all that it started
//! when they are dropped or when this process dies, even by `kill -9`.
//!
//! The child inherits no environment: it has only the variables that were set on its `Command`.
//!
//! # What can escape
//!
//! On Linux, descendants are found even after `setsid`, a double fork or `env -i`. What escapes is
//! a process that runs as another user (`sudo`), one that a service starts on the child's behalf
//! (Docker, systemd, a running tmux server), and one that hides on purpose by leaving the process
//! group and resetting its `RLIMIT_LOCKS`. On other systems, all that leaves the group escapes.

mod child;
mod observer;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "portable.rs")]
mod platform;
mod run;
mod tree;
mod watcher;

pub use child::{Child, Pipes};
pub(crate) use observer::{Activity, Observer};
pub use run::{Finished, run};
pub(crate) use run::{read_available, read_forever};
