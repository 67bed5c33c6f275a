//! The guard that owns a child process and all that it starts.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, ioctl_tiocsctty, waitid};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};

use super::Observer;
use super::tree::{ProcessTree, TreeId};
use super::watcher::Watcher;

/// How long killed processes get to vanish. One that is stuck in the kernel is not waited for.
const KILL_WAIT: Duration = Duration::from_secs(1);
/// The longest pause between two looks at whether processes have ended.
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(250);

/// A running program. Dropping this kills it, and all that it started.
#[derive(Debug)]
pub struct Child {
    tree: ProcessTree,
    // Fields drop in order. The watcher must end before the child is reaped and its id can be
    // reused.
    _watcher: Watcher,
    /// Not reaped until the drop, so that we never signal another process that has reused its id.
    process: tokio::process::Child,
}

/// Our ends of a child's standard streams. These are tokio's own types, as an escape hatch.
#[derive(Debug)]
#[non_exhaustive]
pub struct Pipes {
    /// Drop it to send end of file.
    pub stdin: ChildStdin,
    /// What the child prints. It blocks if nobody reads this.
    pub stdout: ChildStdout,
    /// The child's standard error. It blocks if nobody reads this.
    pub stderr: ChildStderr,
}

impl Child {
    /// Starts `command` with its three streams piped, and only the variables that were set on it.
    /// It must be called in a tokio runtime that has I/O and time enabled.
    pub fn spawn(mut command: Command) -> io::Result<(Self, Pipes)> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = Self::spawn_with_own_streams(command)?;
        let process = &mut child.process;
        match (process.stdin.take(), process.stdout.take(), process.stderr.take()) {
            (Some(stdin), Some(stdout), Some(stderr)) => {
                Ok((child, Pipes { stdin, stdout, stderr }))
            }
            _ => Err(io::Error::other("the child's streams were not piped")),
        }
    }

    /// Starts a command whose streams the caller has set.
    pub(crate) fn spawn_with_own_streams(command: Command) -> io::Result<Self> {
        Self::spawn_after(command, |_| {})
    }

    /// Starts a command whose standard input is a terminal, which becomes its controlling one.
    #[allow(unsafe_code)]
    pub(crate) fn spawn_on_terminal(command: Command) -> io::Result<Self> {
        // SAFETY: standard input is open, and the closure makes one system call.
        Self::spawn_after(command, |command| unsafe {
            command.pre_exec(|| Ok(ioctl_tiocsctty(BorrowedFd::borrow_raw(0))?));
        })
    }

    /// What `last_step` adds to the command is done once it leads its own session.
    fn spawn_after(mut command: Command, last_step: impl FnOnce(&mut Command)) -> io::Result<Self> {
        inherit_no_variables(&mut command);
        let tree_id = TreeId::random();
        let watcher = Watcher::start(tree_id)?;
        watcher.watch(&mut command, tree_id)?;
        inherit_no_signal_settings(&mut command);
        last_step(&mut command);
        let process = tokio::process::Command::from(command).spawn()?;
        let leader = process.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        let leader = leader.ok_or_else(|| io::Error::other("the child has no process id"))?;
        Ok(Self { tree: ProcessTree { leader, id: tree_id }, _watcher: watcher, process })
    }

    pub(crate) fn observer(&self) -> Observer {
        Observer(self.tree.clone())
    }

    /// Its process id, which is also that of its group and its session.
    pub fn id(&self) -> u32 {
        self.tree.leader.as_raw_pid().cast_unsigned()
    }

    /// How the program ended, if it has. What it started may still run.
    pub fn try_wait(&self) -> io::Result<Option<ExitStatus>> {
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        Ok(waitid(WaitId::Pid(self.tree.leader), peek)?.map(|ended| {
            let by_exit = || ended.exit_status().unwrap_or_default() << 8;
            ExitStatus::from_raw(ended.terminating_signal().unwrap_or_else(by_exit))
        }))
    }

    /// Waits for the program to end. What it started may still run, and may hold its pipes open.
    /// This is safe to cancel and to call again.
    pub async fn wait(&self) -> io::Result<ExitStatus> {
        let mut some_child_ended = signal(SignalKind::child())?;
        loop {
            if let Some(status) = self.try_wait()? {
                return Ok(status);
            }
            // Poll as well, in case the host program blocks SIGCHLD or handles it itself.
            let _ = timeout(MAX_POLL_INTERVAL, some_child_ended.recv()).await;
        }
    }

    /// Sends TERM to the program and all that it started, and KILL to whatever is left after
    /// `patience`. It returns as soon as all are gone.
    pub async fn stop(&self, patience: Duration) {
        self.tree.signal(Signal::TERM);
        // A suspended process acts on TERM only once it runs again.
        self.tree.signal(Signal::CONT);
        if timeout(patience, self.wait_for_all()).await.is_err() {
            self.tree.kill();
            let _ = timeout(KILL_WAIT, self.wait_for_all()).await;
        }
    }

    /// Waits until neither the program nor anything that it started is running.
    pub(crate) async fn wait_for_all(&self) {
        // Nothing announces the end of a grandchild, so look: often at first, then rarely.
        let mut pause = Duration::from_millis(1);
        while self.tree.is_alive() {
            sleep(pause).await;
            pause = pause.mul_f32(1.25).min(MAX_POLL_INTERVAL);
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.tree.kill();
    }
}

fn inherit_no_variables(command: &mut Command) {
    let given = command.get_envs().filter_map(|(name, value)| Some((name, value?)));
    let given: Vec<_> = given.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    command.env_clear().envs(given);
}

/// A signal that is ignored or blocked stays so across `exec`. Under `nohup agent &`, a command
/// would then be deaf to Ctrl+C and to the hang-up of its terminal, and a shell cannot undo that.
#[allow(unsafe_code)]
fn inherit_no_signal_settings(command: &mut Command) {
    /// Those above are real-time signals, which no shell or supervisor sets.
    const STANDARD_SIGNALS: std::ops::Range<libc::c_int> = 1..32;
    // SAFETY: these three functions may be called between fork and exec, and `sigemptyset` fills
    // the set before it is read. The calls for KILL and STOP fail, which does no harm.
    unsafe {
        command.pre_exec(|| {
            for number in STANDARD_SIGNALS {
                libc::signal(number, libc::SIG_DFL);
            }
            let mut none = MaybeUninit::uninit();
            libc::sigemptyset(none.as_mut_ptr());
            libc::sigprocmask(libc::SIG_SETMASK, none.as_ptr(), std::ptr::null_mut());
            Ok(())
        });
    }
}
