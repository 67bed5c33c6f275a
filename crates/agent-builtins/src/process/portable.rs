//! Where descendants cannot be found one by one, a tree is just its process group.

use rustix::process::{Pid, test_kill_process_group};

use super::observer::{Activity, Program};
use super::tree::{ProcessTree, TreeId};

pub(super) fn set_own_tree_id(_tree_id: Option<TreeId>) {}

pub(super) fn members(_tree: &ProcessTree) -> impl Iterator<Item = Pid> {
    std::iter::empty()
}

/// macOS refuses a signal to a group that holds only zombies, such as the unreaped leader.
pub(super) fn is_alive(tree: &ProcessTree) -> bool {
    test_kill_process_group(tree.leader).is_ok()
}

pub(super) fn activity(_pid: Pid) -> Activity {
    Activity::Idle
}

pub(super) fn program(_pid: Pid) -> Option<Program> {
    None
}
