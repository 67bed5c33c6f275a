//! The table of background jobs, and the task that supervises each one.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use agent_protocol::{CommandRun, CommandState};
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::capture::{Capture, Stream};
use super::printable::printable;
use super::report::Report;
use super::running::{Ending, Running};
use super::terminal::Terminal;

/// How many jobs may run at once.
pub(super) const MAX_RUNNING: usize = 16;
/// How many jobs are remembered. The oldest that has ended is forgotten to make room.
const MAX_REMEMBERED: usize = 64;
/// How much of a job's command, and of its last output, a notice repeats.
const TITLE_CHARS: usize = 80;
const NOTICE_OUTPUT_BYTES: usize = 1000;

/// The jobs of one shell, oldest first. Dropping the table stops them.
#[derive(Default)]
pub(super) struct Jobs(Mutex<VecDeque<Arc<Job>>>);

pub(super) struct Job {
    pub(super) id: u64,
    pub(super) capture: Capture,
    pub(super) line: String,
    /// Set if it was started on a terminal.
    pub(super) terminal: Option<Arc<Terminal>>,
    title: String,
    state: watch::Receiver<State>,
    /// The latest state that the model has been told of.
    reported: Mutex<State>,
    stop: CancellationToken,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum State {
    Running,
    /// The shell has exited, and processes that it started run on.
    Lingering(Ending),
    Ended(Ending),
    /// The last of the lingering processes has ended. Only the shell's own ending is known.
    LeftoversEnded(Ending),
}

impl Jobs {
    pub(super) fn has_room(&self) -> bool {
        self.running() < MAX_RUNNING
    }

    /// Supervises `running`, which is in `state`, from now on. Returns the new job's id.
    pub(super) fn add(
        &self,
        line: &str,
        running: Running,
        state: State,
        limit: Option<Duration>,
    ) -> u64 {
        let mut jobs = self.0.lock();
        let id = jobs.back().map_or(1, |latest| latest.id + 1);
        let (sender, receiver) = watch::channel(state.clone());
        let stop = CancellationToken::new();
        jobs.push_back(Arc::new(Job {
            id,
            capture: running.capture.clone(),
            line: line.to_owned(),
            terminal: running.terminal(),
            title: title_of(line),
            state: receiver,
            reported: Mutex::new(state),
            stop: stop.clone(),
        }));
        if jobs.len() > MAX_REMEMBERED
            && let Some(oldest_ended) = jobs.iter().position(|job| !job.is_running())
        {
            jobs.remove(oldest_ended);
        }
        tokio::spawn(supervise(running, limit, stop, sender));
        id
    }

    pub(super) fn all(&self) -> Vec<Arc<Job>> {
        self.0.lock().iter().cloned().collect()
    }

    pub(super) fn get(&self, id: u64) -> Option<Arc<Job>> {
        self.0.lock().iter().find(|job| job.id == id).cloned()
    }

    pub(super) fn running(&self) -> usize {
        self.0.lock().iter().filter(|job| job.is_running()).count()
    }

    pub(super) fn commands(&self) -> Vec<CommandRun> {
        self.0.lock().iter().map(|job| job.command_in(&job.state())).collect()
    }

    pub(super) fn take_notices(&self) -> Vec<String> {
        self.0.lock().iter().filter_map(|job| job.take_notice()).collect()
    }

    pub(super) async fn stop_all(&self) {
        join_all(self.all().iter().map(|job| job.stop())).await;
    }
}

impl Drop for Jobs {
    fn drop(&mut self) {
        self.0.lock().iter().for_each(|job| job.stop.cancel());
    }
}

async fn supervise(
    mut running: Running,
    limit: Option<Duration>,
    stop: CancellationToken,
    state: watch::Sender<State>,
) {
    if *state.borrow() == State::Running {
        let ending = running.wait_for_shell(limit, &stop).await;
        if !matches!(ending, Ending::Exited(..)) {
            running.stop().await;
        } else if running.has_leftovers().await {
            state.send_replace(State::Lingering(ending.clone()));
        }
        if *state.borrow() == State::Running {
            state.send_replace(State::Ended(ending));
            return;
        }
    }
    let State::Lingering(ending) = state.borrow().clone() else { return };
    if stop.run_until_cancelled(running.wait_for_all()).await.is_some() {
        state.send_replace(State::LeftoversEnded(ending));
    } else {
        running.stop().await;
        state.send_replace(State::Ended(Ending::Stopped));
    }
}

impl State {
    fn is_running(&self) -> bool {
        matches!(self, Self::Running | Self::Lingering(_))
    }
}

impl Job {
    fn state(&self) -> State {
        // If the runtime shut down, the task killed its processes but could not update the state.
        let task_is_gone = self.state.has_changed().is_err();
        match self.state.borrow().clone() {
            state if state.is_running() && task_is_gone => State::Ended(Ending::Stopped),
            state => state,
        }
    }

    pub(super) fn is_running(&self) -> bool {
        self.state().is_running()
    }

    /// Waits until the job has ended, or its state differs from the one last reported to the model.
    pub(super) async fn wait(&self) {
        let reported = self.reported.lock().clone();
        let _ =
            self.state.clone().wait_for(|state| *state != reported || !state.is_running()).await;
    }

    /// Waits until it has ended or, if it has a terminal, until it waits for input.
    pub(super) async fn wait_for_prompt(&self) {
        let Some(terminal) = &self.terminal else { return self.wait().await };
        tokio::select! {
            () = self.wait() => {}
            () = terminal.wait_for_prompt() => {}
        }
    }

    pub(super) async fn stop(&self) {
        self.stop.cancel();
        let _ = self.state.clone().wait_for(|state| !state.is_running()).await;
    }

    /// One line with its id, state and command.
    pub(super) fn summary(&self) -> String {
        self.describe(&self.state())
    }

    /// Its new output and its state. The model then gets no separate notice of that state.
    pub(super) fn report(&self) -> Report {
        let state = self.state();
        self.terminal.iter().for_each(|terminal| terminal.capture_screen());
        let stream = if state.is_running() { Stream::Open } else { Stream::Ended };
        let command = self.command_in(&state);
        let report = self.capture.report(command, &format!("[{}]", self.describe(&state)), stream);
        *self.reported.lock() = state;
        report
    }

    fn command_in(&self, state: &State) -> CommandRun {
        let mut command = match state {
            State::Running => CommandRun::new(&self.line, CommandState::Running),
            State::Lingering(ending) | State::Ended(ending) | State::LeftoversEnded(ending) => {
                ending.of_command(&self.line)
            }
        };
        command.job = Some(self.id);
        command
    }

    fn take_notice(&self) -> Option<String> {
        let state = self.state();
        if std::mem::replace(&mut *self.reported.lock(), state.clone()) == state {
            return None;
        }
        let summary = self.describe(&state);
        Some(match self.capture.last_unread(NOTICE_OUTPUT_BYTES).trim_end() {
            "" => summary,
            last => format!("{summary}\nThe `job` tool reads its output, which ends:\n{last}"),
        })
    }

    fn describe(&self, state: &State) -> String {
        let how = match state {
            State::Running if self.terminal.is_some() => {
                "is running; `job` can send it input".to_owned()
            }
            State::Running => "is running".to_owned(),
            State::Lingering(ending) => format!("left processes running after {ending}"),
            State::Ended(ending) => format!("ended: {ending}"),
            State::LeftoversEnded(_) => "ended: its last process is gone".to_owned(),
        };
        format!("Job {} {how} ({})", self.id, self.title)
    }
}

fn title_of(line: &str) -> String {
    let line = printable(line.as_bytes()).split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(TITLE_CHARS) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line,
    }
}
