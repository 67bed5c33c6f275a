//! Signalling a child together with all that it started.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use rustix::process::{Pid, Signal, getpgid, kill_process, kill_process_group};

use super::platform;

/// How many times to look for processes that were forked while their parents were being killed.
const MAX_KILL_PASSES: usize = 16;

/// A number that a child and all its descendants carry, where the platform has a place for one.
#[derive(Clone, Copy, Debug)]
pub(super) struct TreeId(pub(super) u64);

impl TreeId {
    /// A random 63-bit id. It is not drawn from a generator that the host program could seed, since
    /// two programs with the same id would kill each other's children.
    pub(super) fn random() -> Self {
        Self((RandomState::new().hash_one(std::process::id()) >> 2) | (1 << 62))
    }
}

/// A child that leads a session, and its descendants.
#[derive(Clone, Debug)]
pub(super) struct ProcessTree {
    pub(super) leader: Pid,
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub(super) id: TreeId,
}

// A signal fails if its target has gone or belongs to another user. Neither can be helped.
impl ProcessTree {
    pub(super) fn is_alive(&self) -> bool {
        // One look can miss a daemon whose parent forks it and exits just then.
        (0..2).any(|_| platform::is_alive(self))
    }

    /// Sends `signal` once to each member.
    pub(super) fn signal(&self, signal: Signal) {
        let _ = kill_process_group(self.leader, signal);
        for member in platform::members(self) {
            if getpgid(Some(member)).is_ok_and(|group| group != self.leader) {
                let _ = kill_process(member, signal);
            }
        }
    }

    pub(super) fn kill(&self) {
        let _ = kill_process_group(self.leader, Signal::KILL);
        let mut killed = HashSet::from([self.leader]);
        for _ in 0..MAX_KILL_PASSES {
            let known = killed.len();
            for member in platform::members(self).filter(|member| killed.insert(*member)) {
                let _ = kill_process(member, Signal::KILL);
            }
            if killed.len() == known {
                break;
            }
        }
    }
}
