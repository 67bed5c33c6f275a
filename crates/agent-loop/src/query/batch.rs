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

use super::lifecycle::misuse;
use super::{review, spans};
use crate::event::millis;
use crate::outcome::Stop;
use crate::siblings::{Membership, Siblings};
use crate::{Decision, Event, RunError, StopReason, Turn, Verdict};

/// How many reads, or how many sub-agents, run at once.
const MAX_PARALLEL_CALLS: usize = 8;

/// What a batch has to do about one call.
enum Task {
    /// Rewrite, judge and run it.
    New(ToolCall),
    /// Carry out a decision on it.
    Decided(ToolCall, Decision),
    /// Leave it pending, and keep later calls waiting behind it.
    Undecided,
}

/// What a call may run beside: only neighbours of its own kind.
#[derive(Clone, Copy, PartialEq)]
enum Company {
    Reads,
    SubAgents,
    Nothing,
}

impl Company {
    fn of(call: &PreparedCall) -> Self {
        match call.effects() {
            effects if effects.is_read_only() => Self::Reads,
            effects if effects.iter().all(|it| *it == Effect::Delegate) => Self::SubAgents,
            _ => Self::Nothing,
        }
    }

    fn room(self) -> usize {
        if self == Self::Nothing { 1 } else { MAX_PARALLEL_CALLS }
    }
}

/// Runs the calls of `reply`.
pub(super) async fn run(turn: &mut Turn, reply: &Message) -> Result<(), Stop> {
    Batch::run(turn, reply.calls().cloned().map(Task::New).collect()).await
}

/// Goes on with the batch that paused, if one did.
pub(super) async fn resume(
    turn: &mut Turn,
    mut decisions: Vec<(CallId, Decision)>,
) -> Result<(), Stop> {
    let pending = turn.history.pending();
    let pending_call = |id: &CallId| pending.iter().map(|it| &it.call).find(|call| call.id == *id);
    if let Some((id, _)) = decisions.iter().find(|(id, _)| pending_call(id).is_none()) {
        return Err(misuse(format!(
            "call `{id}` is not pending; it may have been decided already"
        )));
    }
    let mut decided = HashSet::new();
    if let Some((id, _)) = decisions.iter().find(|(id, _)| !decided.insert(id)) {
        return Err(misuse(format!("call `{id}` has two decisions; give it one")));
    }
    let ([.., reply, results], [_, ..]) = (turn.history.messages(), pending) else { return Ok(()) };

    let mut tasks = Vec::new();
    for (call, result) in reply.calls().zip(results.results()) {
        let decision = decisions.iter().position(|(id, _)| *id == call.id);
        match (pending_call(&call.id), decision) {
            (Some(logged), Some(at)) => {
                tasks.push(Task::Decided(logged.clone(), decisions.remove(at).1))
            }
            (Some(_), None) => tasks.push(Task::Undecided),
            (None, _) if result.status == ResultStatus::NotStarted => {
                tasks.push(Task::New(call.clone()))
            }
            (None, _) => {}
        }
    }
    Batch::run(turn, tasks).await
}

struct Batch<'a> {
    turn: &'a mut Turn,
    running: JoinSet<(ToolCall, CallEnd, Duration)>,
    /// The kind of the calls that are running.
    company: Company,
    siblings: Siblings,
    cancel: CancellationToken,
    /// An earlier call waits for a decision, so new ones must not overtake it.
    holding: bool,
}

impl Batch<'_> {
    async fn run(turn: &mut Turn, tasks: Vec<Task>) -> Result<(), Stop> {
        let cancel = turn.cancellation().child_token();
        let mut batch = Batch {
            turn,
            running: JoinSet::new(),
            company: Company::Nothing,
            siblings: Siblings::default(),
            cancel,
            holding: false,
        };
        let mut result = batch.dispatch(tasks).await;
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

    async fn dispatch(&mut self, tasks: Vec<Task>) -> Result<(), Stop> {
        for task in tasks {
            self.turn.check_abort()?;
            match task {
                Task::New(call) => {
                    self.turn.call_states.begin(&call.id);
                    let call = self.rewrite(call).await?;
                    self.judge_and_start(call).await?;
                }
                Task::Decided(call, decision) => {
                    self.turn.call_states.begin(&call.id);
                    self.carry_out(call, decision).await?;
                }
                Task::Undecided => self.holding = true,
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
        let prepared = match self.turn.tools.prepare(&call) {
            Ok(prepared) => prepared,
            Err(result) => {
                return self.log_end(call, CallEnd::Finished(result), Duration::ZERO).await;
            }
        };
        let company = Company::of(&prepared);
        let membership = self.make_room(company).await?;
        self.turn.check_abort()?;

        let approved = self.turn.is_approved(&call.id);
        let end = match self.judge(&prepared).await? {
            Verdict::Deny(reason) => CallEnd::from_denial(&call, &reason),
            Verdict::Defer(detail) if !approved => {
                self.holding = true;
                CallEnd::Deferred(PendingCall::new(call.clone(), detail))
            }
            _ if self.holding && !approved => {
                self.turn.call_states.end(&call.id);
                return Ok(());
            }
            _ => {
                self.start(prepared, membership).await?;
                return self.wait_until_fewer_than(company.room()).await;
            }
        };
        self.log_end(call, end, Duration::ZERO).await
    }

    /// Waits until a call of this kind may start. A sub-agent gets its place among the others.
    async fn make_room(&mut self, company: Company) -> Result<Option<Membership>, Stop> {
        let room = if company == self.company { company.room() } else { 1 };
        self.wait_until_fewer_than(room).await?;
        self.company = company;
        if company != Company::SubAgents {
            return Ok(None);
        }
        loop {
            if let Some(membership) = self.siblings.join() {
                return Ok(Some(membership));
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
        membership: Option<Membership>,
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

        let place = membership.as_ref().map(|it| it.0.clone());
        let cx = self.turn.tool_context(call.id.clone(), self.cancel.clone(), place);
        let (span, trace_content) = (spans::tool_call(self.turn, &call), self.turn.trace_content);
        self.running.spawn(async move {
            let started = Instant::now();
            let end = prepared.run(cx).instrument(span.clone()).await;
            drop(membership);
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
