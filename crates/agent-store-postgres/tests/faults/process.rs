//! This program, run again as a copy of a service.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

/// Set in a copy, to the URL of its database.
pub(crate) const COPY_OF: &str = "AGENT_TEST_COPY_OF";
/// Begins what a copy prints once it is ready.
pub(crate) const READY: &str = "ready:";

pub(crate) struct Process(Child);

impl Process {
    /// Returns once the copy is ready, with the rest of the line that says so.
    pub(crate) async fn start(url: &str, set_up: impl FnOnce(&mut Command)) -> (Self, String) {
        let mut command = Command::new(std::env::current_exe().unwrap());
        set_up(command.env(COPY_OF, url).stdout(Stdio::piped()).kill_on_drop(true));
        let mut child = command.spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
        loop {
            let line = lines.next_line().await.unwrap().expect("the copy did not start");
            if let Some((_, rest)) = line.split_once(READY) {
                return (Self(child), rest.into());
            }
        }
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.0.id().unwrap().cast_signed()).unwrap(), signal).unwrap();
    }

    pub(crate) async fn stop(&mut self, signal: Signal) {
        self.signal(signal);
        assert_eq!(self.0.wait().await.unwrap().success(), signal != Signal::KILL);
    }
}
