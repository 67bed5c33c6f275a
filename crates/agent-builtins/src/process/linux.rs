//! Finding a child's descendants on Linux, wherever they have moved.
//!
//! The mark is kept in the soft `RLIMIT_LOCKS`, a limit that the kernel has not enforced since 2.4.
//! Unlike a parent, a group, an open file or an environment variable, it survives all that a daemon
//! does to detach itself; and unlike a cgroup, it takes no privilege.

use std::{fs, ptr};

use rustix::process::{Pid, Resource, Rlimit, getrlimit, setrlimit, test_kill_process_group};

use super::family::{Family, Mark};

/// Marks this process, or with `None` unmarks it. It makes only system calls, so it may run between
/// fork and exec. If the hard limit forbids the mark, members are known by their session alone.
pub(super) fn set_own_mark(mark: Option<Mark>) {
    let maximum = getrlimit(Resource::Locks).maximum;
    let current = mark.map(|mark| mark.0).or(maximum);
    let _ = setrlimit(Resource::Locks, Rlimit { current, maximum });
}

/// Every process in the family's session or with its mark, those that have ended included.
pub(super) fn members(family: &Family) -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let all = entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
    all.filter(|&pid| is_in_session(pid, family.leader) || has_mark(pid, family.mark))
}

pub(super) fn is_alive(family: &Family) -> bool {
    let mut members = members(family).peekable();
    match members.peek() {
        Some(_) => members.any(is_running),
        // Not even the leader is listed, so `/proc` is not mounted.
        None => test_kill_process_group(family.leader).is_ok(),
    }
}

// Kernel threads are in session 0, which rustix's `getsid` cannot represent.
#[allow(unsafe_code)]
fn is_in_session(pid: Pid, leader: Pid) -> bool {
    // SAFETY: the call takes and returns plain numbers.
    unsafe { libc::getsid(pid.as_raw_pid()) == leader.as_raw_pid() }
}

// rustix's `prlimit` cannot read a limit without setting it.
#[allow(unsafe_code)]
fn has_mark(pid: Pid, mark: Mark) -> bool {
    let mut limit = libc::rlimit64 { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: a null new limit asks only to read, and `limit` is a valid place for the answer.
    let result =
        unsafe { libc::prlimit64(pid.as_raw_pid(), libc::RLIMIT_LOCKS, ptr::null(), &mut limit) };
    result == 0 && limit.rlim_cur == mark.0
}

/// A zombie does not count: in a container with no init, nobody may ever reap it.
fn is_running(pid: Pid) -> bool {
    let stat = fs::read(format!("/proc/{}/stat", pid.as_raw_pid())).unwrap_or_default();
    // The line is `pid (name) state ...`, and the name may hold anything.
    let state = stat.iter().rposition(|&byte| byte == b')').and_then(|end| stat.get(end + 2));
    state.is_some_and(|state| !b"ZX".contains(state))
}
