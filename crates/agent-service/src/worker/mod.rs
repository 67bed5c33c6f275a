//! One attempt at a claimed conversation's turn, from counting it to giving up the claim.
//!
//! A worker can die at any line. So it writes to the log first and to the state second, and the
//! next worker begins by reading from the log how far the turn came.

mod hook;
mod log;
mod progress;
mod run;

use std::sync::Arc;

use agent_loop::{Event, HookError, Outcome, PendingCall, RunError, StopReason};
use serde_json::json;
use tokio::sync::watch;
use tokio::time::sleep;
use tracing::{Instrument, Span};

use self::log::ClaimedLog;
use self::progress::Progress;
use crate::Update;
use crate::conversations::{Conversation, MAX_CONFLICTS, too_many_conflicts};
use crate::engine::Claim;
use crate::error::Result;
use crate::notes::Note;
use crate::service::Shared;
use crate::signals::{Live, Signal, Subscription};
use crate::state::{Ending, State, Turn};

/// A turn that has lost this many workers may be what kills them. A copy runs one such turn at a
/// time, so that the turns which died beside it do not use up their attempts too.
const SUSPECT_AFTER: u32 = 2;
/// The pause after a failed attempt doubles from one poll interval, this many times at most.
const MAX_DOUBLINGS: u32 = 5;

pub(crate) struct Worker {
    shared: Arc<Shared>,
    claim: Box<dyn Claim>,
    _subscription: Arc<Subscription>,
    changed: watch::Receiver<()>,
    /// The span of the call that started this worker, if a call did.
    caller: Span,
}

/// A turn's ending, and the event that announces it if that was just stored.
type Ended = (Ending, Option<Live>);

impl Worker {
    pub(crate) fn new(shared: Arc<Shared>, claim: Box<dyn Claim>) -> Self {
        let subscription = shared.signals.subscribe(claim.id());
        let changed = subscription.changed.subscribe();
        Self { shared, claim, _subscription: subscription, changed, caller: Span::current() }
    }

    pub(crate) async fn work(self) {
        if let Err(error) = self.try_to_work().await {
            tracing::warn!(%error, conversation = %self.claim.id(), "left a turn unfinished");
            // Otherwise this copy would claim it again at once.
            self.pause(0).await;
        }
    }

    async fn try_to_work(&self) -> Result<()> {
        let mut conversation = self.load().await?;
        let Some(turn) = &mut conversation.state.turn else { return self.finish(|_| {}).await };
        let is_suspect = turn.attempts >= SUSPECT_AFTER && !turn.is_aborted;
        let suspect_slot = is_suspect.then(|| self.shared.suspect_slot.try_acquire());
        if matches!(suspect_slot, Some(Err(_))) {
            self.pause(0).await;
            return self.finish(|_| {}).await;
        }

        turn.attempts += 1;
        turn.worker = Some(fastrand::u64(..));
        let mut turn = turn.clone();
        // This copy may have stood still since its claim, and must not replace a live worker.
        if !self.claim.save(&conversation.to_change()).await? {
            return self.finish(|_| {}).await;
        }

        let span = self.span(&turn);
        let attempted = self.attempt(&mut turn, &conversation.state).instrument(span).await;
        drop(suspect_slot);
        match attempted {
            Ok(Some((ending, result))) => {
                self.finish_turn(&turn, |state| state.end_turn(&ending)).await?;
                result.into_iter().for_each(|result| self.announce(result));
                Ok(())
            }
            Ok(None) => {
                let hand_over = |state: &mut State| {
                    state.turn.iter_mut().for_each(|turn| turn.attempts -= 1);
                };
                self.finish_turn(&turn, hand_over).await
            }
            Err(error) => {
                tracing::warn!(%error, conversation = %self.claim.id(), "an attempt failed");
                self.pause(turn.attempts - 1).await;
                self.finish(|_| {}).await
            }
        }
    }

    /// Takes the turn to its end, or with `None` leaves it for another worker. After an error it is
    /// tried again, so the last attempt turns any error into an ending.
    async fn attempt(&self, turn: &mut Turn, state: &State) -> Result<Option<Ended>, HookError> {
        let mut progress = Progress::default();
        let ended = async {
            let store = self.shared.settings.engine.store();
            let mut log = ClaimedLog::open(store, &*self.claim, turn.id).await?;
            let ended = self.end_in_log(turn, &mut log).await;
            progress = log.progress();
            log.close().await;
            ended
        };
        match ended.await {
            Err(error) if self.is_last_attempt(turn) => {
                let outcome = self.failure(turn, &progress, &state.pending, &error.to_string());
                let ending = Ending { outcome, delivered: progress.delivered, records: 0 };
                Ok(Some((ending, None)))
            }
            ended => ended,
        }
    }

    async fn end_in_log(
        &self,
        turn: &mut Turn,
        log: &mut ClaimedLog,
    ) -> Result<Option<Ended>, HookError> {
        let Some(outcome) = self.reach_outcome(turn, log).await? else { return Ok(None) };
        let Progress { delivered, last_event: after, outcome: stored, .. } = log.progress();
        let mut result = None;
        if stored.is_none() {
            let mut json = json!(outcome);
            json["undelivered"] = json!(turn.undelivered(&delivered));
            let outcome: Box<Outcome> = serde_json::from_value(json)?;
            log.add_note(&Note::Ended { turn: turn.id, outcome: outcome.clone() }).await?;
            let id = Some(log.progress().last_event);
            result = Some(Live { after, update: Update { id, event: Event::Result(outcome) } });
        }
        Ok(Some((Ending { outcome, delivered, records: log.progress().records }, result)))
    }

    /// Runs the turn, unless its end is settled already.
    async fn reach_outcome(
        &self,
        turn: &mut Turn,
        log: &ClaimedLog,
    ) -> Result<Option<Outcome>, HookError> {
        let progress = log.progress();
        let pending = log.pending_when_claimed();
        let settled = |stop, why| self.outcome(stop, why, &progress, pending);
        if let Some(outcome) = &progress.outcome {
            return Ok(Some(outcome.clone()));
        } else if turn.is_aborted {
            return Ok(Some(settled(StopReason::Aborted, "aborted")));
        } else if progress.answer().is_some() {
            return Ok(Some(settled(StopReason::Completed, "completed")));
        } else if turn.attempts > self.shared.settings.max_attempts {
            return Ok(Some(self.failure(turn, &progress, pending, "its worker died")));
        }
        match self.run(turn, log).await {
            Err(error) if self.is_last_attempt(turn) => {
                Ok(Some(self.failure(turn, &log.progress(), pending, &error.to_string())))
            }
            ran => ran,
        }
    }

    fn is_last_attempt(&self, turn: &Turn) -> bool {
        turn.attempts >= self.shared.settings.max_attempts
    }

    fn failure(
        &self,
        turn: &Turn,
        so_far: &Progress,
        pending: &[PendingCall],
        why: &str,
    ) -> Outcome {
        let attempts = turn.attempts.min(self.shared.settings.max_attempts);
        let why = format!("gave up on the turn after {attempts} attempt(s): {why}");
        self.outcome(StopReason::Error, &why, so_far, pending)
    }

    /// The outcome of a turn that ends with no run. It can be made only from its JSON.
    fn outcome(
        &self,
        stop: StopReason,
        explanation: &str,
        so_far: &Progress,
        pending: &[PendingCall],
    ) -> Outcome {
        let json = json!({
            "stop": stop,
            "text": so_far.answer().unwrap_or_default(),
            "session_id": self.claim.id(),
            "usage": so_far.usage,
            "error": (stop == StopReason::Error).then(|| RunError::Crash(explanation.into())),
            "explanation": explanation,
            "rounds": so_far.rounds,
            "pending": pending,
            "undelivered": [],
        });
        serde_json::from_value(json).expect("this is the JSON of an outcome")
    }

    /// Like [`Self::finish`], but it leaves alone a turn that has become another worker's.
    async fn finish_turn(&self, turn: &Turn, change: impl Fn(&mut State)) -> Result<()> {
        let finished = self.finish(|state| {
            if state.turn.as_ref().is_some_and(|latest| latest.worker == turn.worker) {
                change(state);
            }
        });
        finished.await
    }

    /// Changes the latest state and gives up the claim. If the claim is lost, it changes nothing.
    async fn finish(&self, change: impl Fn(&mut State)) -> Result<()> {
        let mut tried = None;
        for _ in 0..MAX_CONFLICTS {
            let mut conversation = self.load().await?;
            // No other change came first, so the last try failed for want of the claim.
            if tried.replace(conversation.row.version) == Some(conversation.row.version) {
                return Ok(());
            }
            change(&mut conversation.state);
            if self.claim.finish(&conversation.to_change()).await? {
                if conversation.state.turn.is_some() {
                    self.shared.signals.send(self.claim.id(), Signal::Queued);
                }
                return Ok(());
            }
        }
        Err(too_many_conflicts(self.claim.id()))
    }

    async fn load(&self) -> Result<Conversation> {
        self.shared.conversations.load(self.claim.tenant(), self.claim.id()).await
    }

    fn announce(&self, live: Live) {
        self.shared.signals.send(self.claim.id(), Signal::Live(live.into()));
    }

    async fn pause(&self, doublings: u32) {
        let time = self.shared.settings.poll_interval * (1 << doublings.min(MAX_DOUBLINGS));
        self.shared.draining.run_until_cancelled(sleep(time)).await;
    }

    fn span(&self, turn: &Turn) -> Span {
        let saved = self.shared.settings.trace.as_ref().zip(turn.trace.as_ref());
        let span = tracing::info_span!(
            parent: self.caller.id().filter(|_| saved.is_none()),
            "attempt",
            gen_ai.conversation.id = self.claim.id().as_str(),
            attempt = i64::from(turn.attempts),
        );
        if let Some((context, saved)) = saved {
            context.restore(&span, saved);
        }
        span
    }
}
