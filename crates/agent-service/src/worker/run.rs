//! Runs a claimed turn in a session: events go out to followers, and steering and aborts come in.

use std::sync::Arc;
use std::time::Duration;

use agent_loop::{Event, HookError, Outcome, Run, RunOptions, Start};
use agent_session::Session;
use serde_json::json;
use tokio::time::timeout;

use super::Worker;
use super::hook::HandOver;
use super::log::ClaimedLog;
use crate::error::ServiceError;
use crate::replay;
use crate::state::Turn;

/// How long the embedder's function may take.
const SET_UP_TIME: Duration = Duration::from_secs(30);
/// Each turn opens its session anew, so this is also about the least that a turn reads of a long log.
const MAX_HELD_BYTES: u64 = 256 * 1024;

impl Worker {
    /// Returns the turn's outcome, or nothing if it is left for another worker. `turn` is kept up
    /// to date meanwhile.
    pub(super) async fn run(
        &self,
        turn: &mut Turn,
        log: &ClaimedLog,
    ) -> Result<Option<Outcome>, HookError> {
        let opened = self.shared.draining.run_until_cancelled(self.open_session(log)).await;
        let Some(session) = opened.transpose()? else { return Ok(None) };
        let hook = HandOver::new(session.clone(), log.clone(), self.shared.draining.clone());
        let run = self.start_run(&session, &hook, turn, log)?;

        let mut ended = std::pin::pin!(self.pass_on_events(run, log));
        let outcome = tokio::select! {
            biased;
            outcome = &mut ended => Some(outcome),
            () = self.shared.out_of_time.cancelled() => None,
            () = self.obey_until_replaced(&session, &hook, turn, log) => None,
        };
        if outcome.is_none() {
            log.seal();
        }
        // This aborts a run that was cut. The log knows if anything could not be saved.
        let _ = session.close().await;
        match log.failure() {
            Some(failure) => Err(failure.into()),
            None => Ok(outcome.filter(|outcome| !HandOver::caused(outcome))),
        }
    }

    async fn open_session(&self, log: &ClaimedLog) -> Result<Session, HookError> {
        let (tenant, id) = (self.claim.tenant(), self.claim.id());
        let set_up = timeout(SET_UP_TIME, (self.shared.settings.set_up)(tenant.into(), id.clone()));
        let builder =
            set_up.await.map_err(|_| format!("its set-up took over {SET_UP_TIME:?}"))??;
        let builder = builder.store(Arc::new(log.clone())).max_held_bytes(MAX_HELD_BYTES);
        Ok(builder.owner(tenant).open(id).await?)
    }

    fn start_run(
        &self,
        session: &Session,
        hook: &HandOver,
        turn: &Turn,
        log: &ClaimedLog,
    ) -> Result<Run, HookError> {
        let progress = log.progress();
        let (start, so_far) = progress.next_run(turn);
        // A run that begins with the prompt may write a resume point, which hides an earlier note.
        if progress.began.is_none() || matches!(start, Start::Prompt(_)) {
            hook.begin_turn(turn.id);
        }
        if progress.began.is_some() {
            // As after any retry, followers discard the deltas of the reply that was cut.
            let reason = "another worker has taken over the turn";
            let retry = json!({ "type": "retry", "attempt": 1, "wait_ms": 0, "reason": reason });
            self.announce(log.place(replay::event(retry)));
        }
        if let (Start::Prompt(_), Some(prompt)) = (&start, &turn.prompt) {
            hook.expect_input(prompt.id);
        }
        let options = so_far.into_iter().fold(RunOptions::new(), RunOptions::take_over);
        Ok(session.run_turn_with(start, options.hook(hook.clone()))?)
    }

    async fn pass_on_events(&self, mut run: Run, log: &ClaimedLog) -> Outcome {
        while let Some(event) = run.next().await {
            // The result is announced only once it is stored.
            if !matches!(event, Event::Result(_)) {
                self.announce(log.place(event));
            }
        }
        run.await
    }

    /// Gives the run the steering and the abort that any copy stores. It returns only if another
    /// worker has the turn, as after a long pause of this process.
    async fn obey_until_replaced(
        &self,
        session: &Session,
        hook: &HandOver,
        turn: &mut Turn,
        log: &ClaimedLog,
    ) {
        let (mut given, mut changed) = (log.progress().delivered, self.changed.clone());
        loop {
            if turn.is_aborted {
                session.abort();
            }
            for steering in turn.steering.iter().filter(|steering| given.insert(steering.id)) {
                hook.expect_input(steering.id);
                // What the run does not take is still in the state when the turn ends.
                let _too_late = session.steer(steering.input.clone());
            }
            let _ = timeout(self.shared.settings.poll_interval, changed.changed()).await;
            match self.load().await.map(|conversation| conversation.state.turn) {
                Ok(Some(latest)) if latest.worker == turn.worker => *turn = latest,
                Ok(_) | Err(ServiceError::NotFound) => return,
                Err(error) => tracing::warn!(%error, "could not look for steering"),
            }
        }
    }
}
