//! What a child and its descendants are doing, as far as the platform shows it.

use std::path::PathBuf;

use super::platform;
use super::tree::ProcessTree;

/// A view of a child's processes. It cannot signal them, so it may outlive the child.
pub(crate) struct Observer(pub(super) ProcessTree);

/// What a group of processes is doing. The greatest of its members' counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) enum Activity {
    /// It waits for something, which may or may not be input.
    Idle,
    /// It computes, or sleeps for a set time.
    Busy,
    ReadingTerminal,
}

pub(crate) struct Program {
    pub(crate) words: Vec<String>,
    pub(crate) folder: Option<PathBuf>,
}

impl Observer {
    pub(crate) fn activity(&self) -> Activity {
        platform::members(&self.0).map(platform::activity).max().unwrap_or(Activity::Idle)
    }

    pub(crate) fn programs(&self) -> Vec<Program> {
        platform::members(&self.0).filter_map(platform::program).collect()
    }
}
