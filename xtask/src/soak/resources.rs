//! The memory and file handles of a long-lived agent, turn by turn.

use std::{fs, io};

use rustix::process::Pid;

use super::tally::{Fault, Tally};

/// With fewer turns, a process is still warming up when it ends.
const MIN_TURNS: usize = 400;
/// How much more the allocator may keep. glibc has an arena for each thread, and keeps the pages of
/// each one's largest turn: they grew by 1.1 MiB in 2,000 turns in which the bytes in use did not.
const SLACK_KIB: u64 = 2048;
/// The connection to the model, which is closed only after a fault that a quarter may lack.
const SLACK_HANDLES: u64 = 1;
/// How much of its log `agent` holds at most.
const HELD_LOG_KIB: u64 = 1024;
/// Those records take at most this multiple of their size on disk.
const MEMORY_PER_LOG: u64 = 5;

#[derive(Clone, Copy)]
pub(super) struct Sample {
    heap_kib: u64,
    handles: u64,
    log_kib: u64,
}

impl Sample {
    pub(super) fn take(agent: Pid, log_bytes: u64) -> io::Result<Self> {
        let status = fs::read_to_string(format!("/proc/{agent}/status"))?;
        let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:"));
        let heap_kib = line.and_then(|line| line.trim_end_matches("kB").trim().parse().ok());
        Ok(Self {
            heap_kib: heap_kib.ok_or_else(|| io::Error::other("the agent has ended"))?,
            handles: fs::read_dir(format!("/proc/{agent}/fd"))?.count() as u64,
            log_kib: log_bytes / 1024,
        })
    }

    /// A leak raises the floor. Jobs, connections and large replies only make peaks.
    fn floor(samples: &[Self]) -> Self {
        let least = |of: fn(&Self) -> u64| samples.iter().map(of).min().unwrap_or(0);
        Self {
            heap_kib: least(|it| it.heap_kib),
            handles: least(|it| it.handles),
            log_kib: least(|it| it.log_kib),
        }
    }
}

/// Compares the second quarter of a process's life with the last.
pub(super) fn judge(what: &str, samples: &[Sample], tally: &mut Tally) {
    let (turns, quarter) = (samples.len(), samples.len() / 4);
    if turns < MIN_TURNS {
        return tally.measured(format!("{what}: {turns} turns are too few to look for leaks"));
    }
    let early = Sample::floor(&samples[quarter..2 * quarter]);
    let late = Sample::floor(&samples[3 * quarter..]);
    let line = format!(
        "{what}, from turn {quarter} to turn {}: heap {} to {} KiB, log {} to {} KiB, handles {} to {}",
        3 * quarter,
        early.heap_kib,
        late.heap_kib,
        early.log_kib,
        late.log_kib,
        early.handles,
        late.handles,
    );
    let for_the_log = late.log_kib.saturating_sub(early.log_kib).min(HELD_LOG_KIB) * MEMORY_PER_LOG;
    if late.handles > early.handles + SLACK_HANDLES
        || late.heap_kib > early.heap_kib + for_the_log + SLACK_KIB
    {
        tally.fault(Fault::Leak, &line);
    }
    tally.measured(line);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a process leaks whose heap, handles and log are these after each turn.
    fn leaks(after: impl Fn(u64) -> (u64, u64, u64)) -> bool {
        let sample = |(heap_kib, handles, log_kib)| Sample { heap_kib, handles, log_kib };
        let mut tally = Tally::default();
        judge("test", &(0..4000).map(after).map(sample).collect::<Vec<_>>(), &mut tally);
        !tally.is_clean()
    }

    #[test]
    fn steady_growth_is_a_leak_but_peaks_and_the_held_records_are_not() {
        assert!(leaks(|turn| (4000 + 2 * turn, 10, 0)));
        assert!(leaks(|turn| (4000, 10 + turn / 200, 0)));
        assert!(leaks(|turn| (4000 + 5 * turn, 10, turn / 4)));
        assert!(!leaks(|turn| (4000 + turn % 50 * 100, 10 + turn % 7, 0)));
        assert!(!leaks(|turn| (4000, if turn == 1300 { 9 } else { 10 }, 0)));
        assert!(leaks(|turn| (4000 + 40 * turn, 10, 10 * turn)));
        assert!(!leaks(|turn| (4000 + 2 * turn, 10, turn / 2)));
    }
}
