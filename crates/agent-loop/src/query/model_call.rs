//! One model call: streaming the reply, retrying after a failure, and logging the message.

use std::time::Duration;

use agent_protocol::{
    Block, CallId, ErrorKind, Finish, Message, ProviderError, Reply, RequestOptions, Role,
    StreamEvent, Usage,
};
use futures_util::StreamExt;
use tracing::Instrument;

use super::{deliver_input, spans};
use crate::event::millis;
use crate::outcome::Stop;
use crate::{Event, RunError, Turn};

const INTERRUPTED: &str = "\n\n[interrupted]";
const CALL_WAS_CUT: &str = "Your last reply reached the output limit while calling a tool, so none \
    of its calls ran. Do the work in smaller calls.";

/// Gets the model's next message, trying again for as long as a hook asks, and logs it.
pub(super) async fn ask(turn: &mut Turn) -> Result<(Message, Finish), Stop> {
    let mut failures = 0;
    loop {
        prepare_request(turn).await?;
        let span = spans::model_call(turn);
        let mut attempt = Attempt { failures, ..Attempt::default() };
        let ended = attempt.stream(turn).instrument(span.clone()).await;
        let usage = attempt.count_usage(turn).await;
        spans::record_reply(&span, turn, usage, ended.as_ref().ok());
        drop(span);
        match ended {
            Ok(Ok(reply)) => return log_reply(turn, reply, usage).await,
            Ok(Err(error)) => {
                failures = attempt.failures + 1;
                recover(turn, error, failures).await?;
            }
            Err(abort) => {
                log_interrupted(turn, attempt.shown, usage).await?;
                return Err(abort);
            }
        }
    }
}

async fn prepare_request(turn: &mut Turn) -> Result<(), Stop> {
    for hook in turn.hooks.clone().iter() {
        let entries = turn.unless_aborted(hook.before_request(turn)).await??;
        turn.log_all(entries).await?;
        turn.check_abort()?;
    }
    // Steering may have come during a retry's wait or a slow hook.
    deliver_input(turn).await?;
    // Some providers reject a request that ends with the model's own words.
    let last = turn.history.messages().last();
    if last.is_some_and(|last| last.role() == Role::Assistant && !last.is_paused()) {
        turn.log(Message::notice("continue", "Continue.")).await?;
    }
    Ok(())
}

#[derive(Default)]
struct Attempt {
    /// The text that watchers have been sent.
    shown: String,
    usage: Option<Usage>,
    failures: u32,
}

impl Attempt {
    /// Passes deltas on until the reply is whole, the provider fails, or the turn is aborted.
    async fn stream(&mut self, turn: &Turn) -> Result<Result<Reply, ProviderError>, Stop> {
        let mut options = RequestOptions::default();
        turn.hooks.iter().for_each(|hook| hook.request_options(turn, &mut options));
        let mut stream = turn.provider.stream(turn.history.request().with_options(options));
        loop {
            // A stream that is always ready would otherwise never let an abort in.
            tokio::task::consume_budget().await;
            turn.check_abort()?;
            let event = match turn.unless_aborted(stream.next()).await? {
                Some(Ok(event)) => event,
                Some(Err(error)) => return Ok(Err(error)),
                None => {
                    let why = "the provider's stream ended before the reply was whole";
                    return Ok(Err(ProviderError::new(ErrorKind::Network, why)));
                }
            };
            match event {
                StreamEvent::Text(text) => {
                    self.shown.push_str(&text);
                    turn.emit(Event::TextDelta { text }).await;
                }
                StreamEvent::Reasoning(text) => turn.emit(Event::ReasoningDelta { text }).await,
                StreamEvent::Usage(usage) => self.usage = Some(usage),
                StreamEvent::Warning(text) => turn.notify(text).await,
                StreamEvent::Restart(reason) => {
                    self.count_usage(turn).await;
                    self.shown.clear();
                    self.failures += 1;
                    announce_retry(turn, self.failures, Duration::ZERO, reason).await;
                }
                StreamEvent::Done(reply) => return Ok(Ok(reply)),
                _ => {}
            }
        }
    }

    async fn count_usage(&mut self, turn: &Turn) -> Usage {
        let Some(mut usage) = self.usage.take() else { return Usage::default() };
        usage.estimate_cost(turn.provider.model().prices);
        turn.meter.add(usage);
        turn.emit(Event::Usage { request: usage, turn: turn.meter.usage() }).await;
        usage
    }
}

async fn log_reply(turn: &mut Turn, reply: Reply, usage: Usage) -> Result<(Message, Finish), Stop> {
    let Reply { mut blocks, finish, origin, .. } = reply;
    let has_cut_call =
        finish == Finish::MaxTokens && blocks.iter().any(|it| matches!(it, Block::ToolCall(_)));
    turn.last_finish = Some(finish);
    if matches!(finish, Finish::MaxTokens | Finish::Refusal) {
        // Its calls must not run, and its reasoning is invalid without what was to follow.
        let text_only = |block| match block {
            Block::Text(text) => Some(Block::text(text.text)),
            _ => None,
        };
        blocks = blocks.into_iter().filter_map(text_only).collect();
    }
    for block in &mut blocks {
        if let Block::ToolCall(call) = block
            && !turn.call_ids.insert(call.id.clone())
        {
            call.id = CallId::random();
        }
    }
    let origin = origin.unwrap_or_else(|| turn.provider.model().id.clone());
    let message = Message::assistant(origin, blocks, usage);
    let text = message.text();
    if !text.is_empty() || message.calls().next().is_none() {
        turn.text = text;
    }
    if !message.is_blank() {
        turn.log(message.clone()).await?;
    }
    if has_cut_call {
        turn.log(Message::notice("cut_call", CALL_WAS_CUT)).await?;
    }
    Ok((message, finish))
}

/// What the user saw before an abort stays, so that they can refer to it.
async fn log_interrupted(turn: &mut Turn, shown: String, usage: Usage) -> Result<(), Stop> {
    if shown.trim().is_empty() {
        return Ok(());
    }
    let marked = Block::text(format!("{shown}{INTERRUPTED}"));
    turn.text = shown;
    turn.log(Message::assistant(turn.provider.model().id.clone(), vec![marked], usage)).await
}

/// Returns once it is time to try again, if any hook wants to.
async fn recover(turn: &mut Turn, error: ProviderError, attempt: u32) -> Result<(), Stop> {
    for hook in turn.hooks.clone().iter() {
        let asked = turn.unless_aborted(hook.on_provider_error(turn, &error, attempt)).await??;
        let Some(recovery) = asked else { continue };
        announce_retry(turn, attempt, recovery.wait, error.message).await;
        if let Some(rebase) = recovery.rebase {
            turn.log(rebase).await?;
        }
        return turn.unless_aborted(tokio::time::sleep(recovery.wait)).await;
    }
    Err(RunError::Provider(error).into())
}

async fn announce_retry(turn: &Turn, attempt: u32, wait: Duration, reason: String) {
    turn.emit(Event::Retry { attempt, wait_ms: millis(wait), reason }).await;
}
