//! Finds, in `/proc`, the processes that an agent started.

use std::fs;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use super::tally::{Fault, Tally};

/// How long a process may take to go. It is generous since the machine may be busy.
pub(super) const TIME_TO_DIE: Duration = Duration::from_secs(20);

/// A live process. Its start time tells it from a later one with the same id.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Process {
    id: i32,
    start_time: u64,
}

impl Process {
    /// The process with this id and the id of its parent, unless it is dead.
    fn find(id: i32) -> Option<(Self, i32)> {
        let stat = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
        let fields: Vec<&str> = stat.rsplit_once(") ")?.1.splitn(21, ' ').collect();
        let (state, parent, start_time) = (fields[0], fields[1], fields[19]);
        let process = Self { id, start_time: start_time.parse().ok()? };
        (state != "Z").then_some((process, parent.parse().ok()?))
    }

    fn is_alive(self) -> bool {
        Self::find(self.id).is_some_and(|(now, _)| now == self)
    }

    pub(super) fn command_line(self) -> String {
        let words = fs::read_to_string(format!("/proc/{}/cmdline", self.id)).unwrap_or_default();
        words.trim_end_matches('\0').replace('\0', " ")
    }
}

fn all_ids() -> impl Iterator<Item = i32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

pub(super) fn children_of(parent: Pid) -> Vec<Process> {
    let found = all_ids().filter_map(Process::find);
    found.filter(|(_, of)| *of == parent.as_raw_pid()).map(|(process, _)| process).collect()
}

/// Those whose working folder is `folder`, which finds a command's orphans too.
pub(super) fn working_in(folder: &Path) -> Vec<Process> {
    let is_there = |id: &i32| fs::read_link(format!("/proc/{id}/cwd")).is_ok_and(|it| it == folder);
    all_ids().filter(is_there).filter_map(Process::find).map(|(process, _)| process).collect()
}

/// Counts, and kills, what `suspects` still finds alive after `patience`.
pub(super) fn expect_gone(
    suspects: impl Fn() -> Vec<Process>,
    patience: Duration,
    tally: &mut Tally,
) {
    let deadline = Instant::now() + patience;
    let alive = || suspects().into_iter().filter(|process| process.is_alive());
    while Instant::now() < deadline {
        if alive().next().is_none() {
            return;
        }
        sleep(Duration::from_millis(20));
    }
    for survivor in alive() {
        tally.fault(Fault::Survivor, survivor.command_line());
        Pid::from_raw(survivor.id).map(|id| kill_process(id, Signal::KILL));
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_survivor_is_counted_and_ended() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path().canonicalize().unwrap();
        let mut child = Command::new("sleep").arg("60").current_dir(&folder).spawn().unwrap();
        assert!(children_of(rustix::process::getpid()).contains(&working_in(&folder)[0]));

        let mut tally = Tally::default();
        expect_gone(|| working_in(&folder), Duration::ZERO, &mut tally);
        assert!(!child.wait().unwrap().success());
        expect_gone(|| working_in(&folder), Duration::ZERO, &mut tally);
        assert_eq!(tally.found(Fault::Survivor).len(), 1);
    }
}
