//! Finding a child's descendants on Linux, wherever they have moved.
//!
//! A [`TreeId`] is kept in the soft `RLIMIT_LOCKS`, a limit that the kernel has not enforced since
//! 2.4. Unlike a parent, a group, an open file or an environment variable, it survives all that a
//! daemon does to detach itself; and unlike a cgroup, it takes no privilege.

use std::{fs, ptr};

use rustix::process::{Pid, Resource, Rlimit, getrlimit, setrlimit, test_kill_process_group};

use super::observer::{Activity, Program};
use super::tree::{ProcessTree, TreeId};

/// Sets this process's tree id, or with `None` clears it. It makes only system calls, so it may run
/// between fork and exec. If the hard limit forbids the id, members are found by their session
/// alone.
pub(super) fn set_own_tree_id(tree_id: Option<TreeId>) {
    let maximum = getrlimit(Resource::Locks).maximum;
    let current = tree_id.map(|tree_id| tree_id.0).or(maximum);
    let _ = setrlimit(Resource::Locks, Rlimit { current, maximum });
}

/// Every process in the tree's session or with its id, those that have ended included.
pub(super) fn members(tree: &ProcessTree) -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let all = entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
    all.filter(|&pid| is_in_session(pid, tree.leader) || has_tree_id(pid, tree.id))
}

pub(super) fn is_alive(tree: &ProcessTree) -> bool {
    let mut members = members(tree).peekable();
    match members.peek() {
        Some(_) => members.any(is_running),
        // Not even the leader is listed, so `/proc` is not mounted.
        None => test_kill_process_group(tree.leader).is_ok(),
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
fn has_tree_id(pid: Pid, tree_id: TreeId) -> bool {
    let mut limit = libc::rlimit64 { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: a null new limit asks only to read, and `limit` is a valid place for the answer.
    let result =
        unsafe { libc::prlimit64(pid.as_raw_pid(), libc::RLIMIT_LOCKS, ptr::null(), &mut limit) };
    result == 0 && limit.rlim_cur == tree_id.0
}

/// A zombie does not count: in a container with no init, nobody may ever reap it.
fn is_running(pid: Pid) -> bool {
    let stat = fs::read(format!("/proc/{}/stat", pid.as_raw_pid())).unwrap_or_default();
    // The line is `pid (name) state ...`, and the name may hold anything.
    let state = stat.iter().rposition(|&byte| byte == b')').and_then(|end| stat.get(end + 2));
    state.is_some_and(|state| !b"ZX".contains(state))
}

/// Judged by the system call that each thread is in. A process that does not show it counts as idle.
pub(super) fn activity(pid: Pid) -> Activity {
    let pid = pid.as_raw_pid().to_string();
    let is_terminal = |descriptor: &str| {
        let number = u32::from_str_radix(descriptor.strip_prefix("0x")?, 16).ok()?;
        let file = fs::read_link(format!("/proc/{pid}/fd/{number}")).ok()?;
        Some(file.starts_with("/dev/pts") || file.starts_with("/dev/tty"))
    };
    let of_thread = |thread: fs::DirEntry| {
        let line = fs::read_to_string(thread.path().join("syscall")).unwrap_or_default();
        let mut fields = line.split_whitespace();
        let (call, first_argument) = (fields.next().unwrap_or_default(), fields.next());
        match call.parse() {
            Ok(libc::SYS_read) if first_argument.and_then(is_terminal) == Some(true) => {
                Activity::ReadingTerminal
            }
            // Some runtimes have a helper thread that is always asleep.
            Ok(libc::SYS_nanosleep | libc::SYS_clock_nanosleep) if thread.file_name() == *pid => {
                Activity::Busy
            }
            _ if call == "running" => Activity::Busy,
            _ => Activity::Idle,
        }
    };
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    threads.map(of_thread).max().unwrap_or(Activity::Idle)
}

pub(super) fn program(pid: Pid) -> Option<Program> {
    let line = fs::read(format!("/proc/{}/cmdline", pid.as_raw_pid())).ok()?;
    let words = String::from_utf8_lossy(&line).split_terminator('\0').map(String::from).collect();
    Some(Program { words, folder: fs::read_link(format!("/proc/{}/cwd", pid.as_raw_pid())).ok() })
}
