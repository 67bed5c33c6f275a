//! The calls of one reply: judged in order, run side by side where that is safe, and each logged
//! before it starts and as soon as it ends.

use std::collections::HashSet;
use std::time::Duration;

use agent_protocol::{CallId, Entry, Message, PendingCall, ResultStatus, ToolCall, ToolResult};
use agent_tools::{CallEnd, Effect, PreparedCall};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{review, spans};
use crate::event::millis;
use crate::outcome::Stop;
use crate::siblings::{Siblings, SlotGuard};
use crate::{Decision, Event, RunError, StopReason, Turn, Verdict};

/// How many reads, or how many sub-agents, run at once.
const MAX_PARALLEL_CALLS: usize = 8;

/// What a batch has to do about one call.
enum Step {
    /// Repair, rewrite, judge and run it.
    New(ToolCall),
    /// Carry out a decision on it.
    Decided(ToolCall, Decision),
    /// Leave it pending, and keep later calls waiting behind it.
    Undecided,
}

/// Which calls may run at the same time: only consecutive ones of the same class.
#[derive(Clone, Copy, PartialEq)]
enum Concurrency {
    Reads,
    SubAgents,
    Alone,
}

impl Concurrency {
    fn of(call: &PreparedCall) -> Self {
        match call.effects() {
            effects if effects.is_read_only() => Self::Reads,
            effects if effects.iter().all(|it| *it == Effect::Delegate) => Self::SubAgents,
            _ => Self::Alone,
        }
    }

    fn max_at_once(self) -> usize {
        if self == Self::Alone { 1 } else { MAX_PARALLEL_CALLS }
    }
}

/// Runs the calls of `reply`.
pub(super) async fn run(turn: &mut Turn, reply: &Message) -> Result<(), Stop> {
    Batch::run(turn, reply.calls().cloned().map(Step::New).collect()).await
}

/// Goes on with the batch that paused or was cut, if one was.
pub(super) async fn resume(
    turn: &mut Turn,
    mut decisions: Vec<(CallId, Decision)>,
) -> Result<(), Stop> {
    let pending = turn.history.pending();
    let pending_call = |id: &CallId| pending.iter().map(|it| &it.call).find(|call| call.id == *id);
    if let Some((id, _)) = decisions.iter().find(|(id, _)| pending_call(id).is_none()) {
        return Err(Stop::misuse(format!(
            "call `{id}` is not pending; it may have been decided already"
        )));
    }
    let mut decided = HashSet::new();
    if let Some((id, _)) = decisions.iter().find(|(id, _)| !decided.insert(id)) {
        return Err(Stop::misuse(format!("call `{id}` has two decisions; give it one")));
    }
    let [.., reply, results] = turn.history.messages() else { return Ok(()) };
    if pending.is_empty() && turn.take_over.is_none() {
        return Ok(());
    }

    let mut steps = Vec::new();
    for (call, result) in reply.calls().zip(results.results()) {
        let decision = decisions.iter().position(|(id, _)| *id == call.id);
        match (pending_call(&call.id), decision) {
            (Some(logged), Some(at)) => {
                steps.push(Step::Decided(logged.clone(), decisions.remove(at).1))
            }
            (Some(_), None) => steps.push(Step::Undecided),
            (None, _) if result.status == ResultStatus::NotStarted => {
                steps.push(Step::New(call.clone()))
            }
            (None, _) if result.status == ResultStatus::Unknown => steps.extend(repeat(turn, call)),
            (None, _) => {}
        }
    }
    Batch::run(turn, steps).await
}

/// The step that makes a call again after its run was cut, if that is safe.
fn repeat(turn: &Turn, call: &ToolCall) -> Option<Step> {
    let so_far = turn.take_over.as_ref().filter(|_| turn.tools.is_idempotent(&call.name))?;
    Some(match so_far.approved.iter().find(|approved| approved.id == call.id) {
        Some(approved) => Step::Decided(approved.clone(), Decision::Approve),
        None => Step::New(call.clone()),
    })
}

struct Batch<'a> {
    turn: &'a mut Turn,
    running: JoinSet<(ToolCall, CallEnd, Duration)>,
    /// The class of the calls that are running.
    concurrency: Concurrency,
    siblings: Siblings,
    cancel: CancellationToken,
    /// An earlier call waits for a decision, so new ones must not overtake it.
    is_paused: bool,
}

impl Batch<'_> {
    async fn run(turn: &mut Turn, steps: Vec<Step>) -> Result<(), Stop> {
        let cancel = turn.cancellation().child_token();
        let mut batch = Batch {
            turn,
            running: JoinSet::new(),
            concurrency: Concurrency::Alone,
            siblings: Siblings::default(),
            cancel,
            is_paused: false,
        };
        let mut result = batch.dispatch(steps).await;
        // Whatever went wrong, the calls that did start get their results. For the rest, the
        // history already says that they never began.
        while !batch.running.is_empty() {
            if result.is_err() {
                batch.cancel.cancel();
            }
            match (batch.wait_until_fewer_than(batch.running.len()).await, &result) {
                (Err(_), Err(first)) if first.reason == StopReason::Error => {}
                (Err(failure), _) => result = Err(failure),
                (Ok(()), _) => {}
            }
        }
        batch.turn.call_states.end_all();
        result?;
        batch.turn.check_abort()?;
        match batch.turn.history.pending().len() {
            0 => Ok(()),
            count => Err(Stop::new(
                StopReason::Paused,
                format!("paused: {count} call(s) need a decision"),
            )),
        }
    }

    async fn dispatch(&mut self, steps: Vec<Step>) -> Result<(), Stop> {
        for step in steps {
            self.turn.check_abort()?;
            match step {
                Step::New(call) => {
                    self.turn.call_states.begin(&call.id);
                    let call = self.rewrite(self.turn.tools.repair(&call)).await?;
                    self.judge_and_start(call).await?;
                }
                Step::Decided(call, decision) => {
                    self.turn.call_states.begin(&call.id);
                    self.carry_out(call, decision).await?;
                }
                Step::Undecided => self.is_paused = true,
            }
        }
        Ok(())
    }

    async fn rewrite(&self, mut call: ToolCall) -> Result<ToolCall, Stop> {
        for hook in self.turn.hooks.iter() {
            if call.malformed.is_none()
                && let Some(arguments) =
                    self.turn.unless_aborted(hook.rewrite_call(self.turn, &call)).await??
            {
                call = ToolCall::new(call.id, call.name, arguments);
            }
        }
        Ok(call)
    }

    async fn carry_out(&mut self, call: ToolCall, decision: Decision) -> Result<(), Stop> {
        let end = match decision {
            Decision::Approve => {
                self.turn.approved.push(call.id.clone());
                return self.judge_and_start(call).await;
            }
            Decision::Deny(reason) => CallEnd::from_denial(&call, &reason),
            Decision::Output(output) => CallEnd::from_output(&call, output),
            Decision::Failure(message) => {
                CallEnd::from_failure(&call, ResultStatus::Error, message)
            }
        };
        self.log_end(call, end, Duration::ZERO).await
    }

    async fn judge_and_start(&mut self, call: ToolCall) -> Result<(), Stop> {
        let prepared = match self.turn.tools.prepare_repaired(&call) {
            Ok(prepared) => prepared,
            Err(result) => {
                return self.log_end(call, CallEnd::Finished(result), Duration::ZERO).await;
            }
        };
        let concurrency = Concurrency::of(&prepared);
        let slot_guard = self.wait_for_room(concurrency).await?;
        self.turn.check_abort()?;

        let approved = self.turn.is_approved(&call.id);
        let end = match self.judge(&prepared).await? {
            Verdict::Deny(reason) => CallEnd::from_denial(&call, &reason),
            Verdict::Defer(detail) if !approved => {
                self.is_paused = true;
                CallEnd::Deferred(PendingCall::new(call.clone(), detail))
            }
            _ if self.is_paused && !approved => {
                self.turn.call_states.end(&call.id);
                return Ok(());
            }
            _ => {
                self.start(prepared, slot_guard).await?;
                return self.wait_until_fewer_than(concurrency.max_at_once()).await;
            }
        };
        self.log_end(call, end, Duration::ZERO).await
    }

    /// Waits until a call of this class may start. A sub-agent is also given its slot.
    async fn wait_for_room(&mut self, concurrency: Concurrency) -> Result<Option<SlotGuard>, Stop> {
        let limit = if concurrency == self.concurrency { concurrency.max_at_once() } else { 1 };
        self.wait_until_fewer_than(limit).await?;
        self.concurrency = concurrency;
        if concurrency != Concurrency::SubAgents {
            return Ok(None);
        }
        loop {
            if let Some(slot_guard) = self.siblings.join() {
                return Ok(Some(slot_guard));
            }
            self.wait_until_fewer_than(self.running.len()).await?;
        }
    }

    async fn judge(&self, call: &PreparedCall) -> Result<Verdict, Stop> {
        let mut strictest = Verdict::Allow;
        for hook in self.turn.hooks.iter() {
            match self.turn.unless_aborted(hook.before_tool(self.turn, call)).await?? {
                Verdict::Deny(reason) => return Ok(Verdict::Deny(reason)),
                verdict if strictest == Verdict::Allow => strictest = verdict,
                _ => {}
            }
        }
        Ok(strictest)
    }

    async fn start(
        &mut self,
        prepared: PreparedCall,
        slot_guard: Option<SlotGuard>,
    ) -> Result<(), Stop> {
        self.turn.check_abort()?;
        let call = prepared.call().clone();
        let saved = self.turn.log(Entry::call_started(call.id.clone())).await;
        if saved.is_ok() {
            let facts = prepared.facts().clone();
            self.turn.emit(Event::ToolStarted { call: call.clone(), facts }).await;
        }
        if let Err(stop) = saved.and(self.turn.check_abort()) {
            let end = CallEnd::Finished(ToolResult::not_started(call.id.clone()));
            // The first failure is the one to report.
            let _ = self.log_end(call, end, Duration::ZERO).await;
            return Err(stop);
        }

        let slot = slot_guard.as_ref().map(|it| it.0.clone());
        let cx = self.turn.tool_context(call.id.clone(), self.cancel.clone(), slot);
        let (span, trace_content) = (spans::tool_call(self.turn, &call), self.turn.trace_content);
        self.running.spawn(async move {
            let started = Instant::now();
            let end = prepared.run(cx).instrument(span.clone()).await;
            drop(slot_guard);
            spans::record_call_end(&span, &end, trace_content);
            (call, end, started.elapsed())
        });
        Ok(())
    }

    /// Logs calls as they end, until fewer than `count` are running.
    async fn wait_until_fewer_than(&mut self, count: usize) -> Result<(), Stop> {
        loop {
            let joined = match self.running.len() < count {
                true => self.running.try_join_next(),
                false => self.running.join_next().await,
            };
            let Some(joined) = joined else { return Ok(()) };
            let (call, mut end, elapsed) =
                joined.map_err(|error| RunError::Crash(error.to_string()))?;
            let reviewed = match &mut end {
                CallEnd::Finished(result) => review::by_hooks(self.turn, &call, result).await,
                _ => Ok(()),
            };
            reviewed.and(self.log_end(call, end, elapsed).await)?;
        }
    }

    async fn log_end(
        &mut self,
        call: ToolCall,
        end: CallEnd,
        elapsed: Duration,
    ) -> Result<(), Stop> {
        let CallEnd::Finished(mut result) = end else {
            self.turn.log(end).await?;
            self.turn.call_states.end(&call.id);
            return Ok(());
        };
        let facts = result.facts.get_or_insert_with(|| self.turn.tools.facts(&call)).clone();
        self.turn.log(Entry::CallFinished(result.clone())).await?;
        self.turn.call_states.end(&call.id);
        let elapsed_ms = millis(elapsed);
        self.turn.emit(Event::ToolFinished { call, facts, result, elapsed_ms }).await;
        Ok(())
    }
}
