//! Where descendants cannot be found one by one, a family is just its process group.

use rustix::process::{Pid, test_kill_process_group};

use super::family::{Family, Mark};

pub(super) fn set_own_mark(_mark: Option<Mark>) {}

pub(super) fn members(_family: &Family) -> impl Iterator<Item = Pid> {
    std::iter::empty()
}

/// macOS refuses a signal to a group that holds only zombies, such as the unreaped leader.
pub(super) fn is_alive(family: &Family) -> bool {
    test_kill_process_group(family.leader).is_ok()
}
