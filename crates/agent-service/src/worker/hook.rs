//! The hook that makes a run fit to be taken over, and stops it where that loses nothing.

use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, OnceLock};

use agent_loop::{
    CallId, CancellationToken, Entry, Hook, HookError, Input, Outcome, PreparedCall, StopReason,
    Toolset, Turn, Verdict,
};
use agent_session::Session;
use async_trait::async_trait;
use parking_lot::Mutex;

use super::log::ClaimedLog;
use crate::notes::{self, Note};

const HANDED_OVER: &str = "handed over to another worker";

#[derive(Clone)]
pub(super) struct HandOver {
    session: Session,
    log: ClaimedLog,
    draining: CancellationToken,
    /// The ids of the input that the run was given and has not yet taken, in order.
    expected: Arc<Mutex<VecDeque<u64>>>,
    running: Arc<Mutex<HashSet<CallId>>>,
    /// The id of the turn that the run begins, unless it goes on from an earlier run.
    begins: Arc<OnceLock<u64>>,
}

impl HandOver {
    pub(super) fn new(session: Session, log: ClaimedLog, draining: CancellationToken) -> Self {
        let (expected, running, begins) = Default::default();
        Self { session, log, draining, expected, running, begins }
    }

    /// Says that the run begins the turn of this id.
    pub(super) fn begin_turn(&self, id: u64) {
        self.begins.get_or_init(|| id);
    }

    /// Says that the input of this id is the next that the run is given.
    pub(super) fn expect_input(&self, id: u64) {
        self.expected.lock().push_back(id);
    }

    fn note(&self, note: &Note) {
        self.session.note(notes::KIND, note.to_json());
    }

    /// Whether this hook is what ended the run.
    pub(super) fn caused(outcome: &Outcome) -> bool {
        outcome.explanation() == HANDED_OVER
    }

    /// Stopping would interrupt any call that is running. So its neighbours may still start, and a
    /// sub-agent, whose calls come here too, goes on to its end.
    fn stop_if_draining(&self, turn: &Turn) {
        if self.draining.is_cancelled() && self.running.lock().is_empty() {
            turn.stop(StopReason::Aborted, HANDED_OVER);
        }
    }
}

#[async_trait]
impl Hook for HandOver {
    /// The session has written any resume point by now, so a worker that takes over finds this note.
    async fn on_start(&self, _: &Turn) -> Result<Toolset, HookError> {
        self.begins.get().into_iter().for_each(|&id| self.note(&Note::Began(id)));
        Ok(Toolset::new())
    }

    async fn on_input(&self, _: &Turn, _: &Input) -> Result<Vec<Entry>, HookError> {
        if let Some(id) = self.expected.lock().pop_front() {
            self.note(&Note::Input(id));
        }
        Ok(Vec::new())
    }

    async fn before_request(&self, turn: &Turn) -> Result<Vec<Entry>, HookError> {
        if turn.usage() != self.log.progress().usage {
            self.note(&Note::Used(turn.usage()));
        }
        self.stop_if_draining(turn);
        Ok(Vec::new())
    }

    async fn before_tool(&self, turn: &Turn, _: &PreparedCall) -> Result<Verdict, HookError> {
        self.stop_if_draining(turn);
        Ok(Verdict::Allow)
    }

    async fn on_entry(&self, _: &Turn, entry: &Entry) -> Result<(), HookError> {
        let mut running = self.running.lock();
        match entry {
            Entry::CallStarted { call_id, .. } => running.insert(call_id.clone()),
            Entry::CallFinished(result) => running.remove(&result.call_id),
            Entry::CallDeferred(pending) => running.remove(&pending.call.id),
            _ => false,
        };
        Ok(())
    }
}
