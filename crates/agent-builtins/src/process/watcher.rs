//! The small process that kills a child's process tree if this process dies without cleaning up.
//!
//! It is `/bin/sh`, blocked on a pipe that only we can write to. However we die, the kernel closes
//! that pipe. The watcher starts first, and the child itself sends it its id between fork and exec,
//! so there is no moment at which the program runs unwatched.

use std::io::{self, Cursor, PipeWriter, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use super::platform;
use super::tree::TreeId;

/// `$1` is the tree id. The search finds nothing where there is no `/proc`.
const SCRIPT: &str = r#"trap '' HUP INT TERM
read -r group || exit
read -r _
kill -s KILL -- "-$group"
for pass in 1 2 3 4 5 6 7 8; do
    marked=$(grep -ls "^Max file locks  *$1 " /proc/[0-9]*/limits)
    [ -n "$marked" ] || exit
    for file in $marked; do file=${file#/proc/}; kill -s KILL "${file%/*}"; done
done"#;

/// Where `grep` is. The last folder is for NixOS.
const SYSTEM_PATH: &str = "/usr/bin:/bin:/run/current-system/sw/bin";

/// Dropping it ends the watcher without killing the child.
#[derive(Debug)]
pub(super) struct Watcher {
    // The fields drop in this order: the process is killed before it can see the pipe close.
    _process: tokio::process::Child,
    pipe: PipeWriter,
}

impl Watcher {
    pub(super) fn start(tree_id: TreeId) -> io::Result<Self> {
        let (watched_end, pipe) = io::pipe()?;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", SCRIPT, "watcher", &tree_id.0.to_string()]);
        command.env_clear().env("PATH", SYSTEM_PATH).current_dir("/");
        command.stdin(watched_end).stdout(Stdio::null()).stderr(Stdio::null());
        // With no tree id and a session of its own, it survives whatever kills this process's group
        // or tree, as when this process is itself the child of another agent.
        detach(&mut command, None, None);
        let spawned = tokio::process::Command::from(command).kill_on_drop(true).spawn();
        let process = spawned.map_err(|error| {
            io::Error::other(format!("could not start /bin/sh to watch over it: {error}"))
        })?;
        Ok(Self { _process: process, pipe })
    }

    /// Makes `command` start a new session, take `tree_id`, and report to this watcher.
    pub(super) fn watch(&self, command: &mut Command, tree_id: TreeId) -> io::Result<()> {
        detach(command, Some(tree_id), Some(self.pipe.try_clone()?));
        Ok(())
    }
}

#[allow(unsafe_code)]
fn detach(command: &mut Command, tree_id: Option<TreeId>, mut report_to: Option<PipeWriter>) {
    let before_exec = move || {
        let id = rustix::process::setsid()?;
        platform::set_own_tree_id(tree_id);
        let Some(pipe) = &mut report_to else { return Ok(()) };
        let mut line = Cursor::new([0; 16]);
        writeln!(line, "{}", id.as_raw_pid())?;
        pipe.write_all(&line.get_ref()[..line.position() as usize])
    };
    // SAFETY: between fork and exec, a lock that another thread held stays locked for ever. The
    // closure takes none and allocates nothing: it makes system calls and formats on the stack.
    unsafe { command.pre_exec(before_exec) };
}
