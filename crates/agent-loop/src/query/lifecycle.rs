//! The start and end of a turn: getting ready for its first round, and making its outcome.

use std::mem;
use std::sync::Arc;

use agent_protocol::{History, Provider, Rebase};
use tracing::Instrument;

use super::{batch, deliver_input, run_rounds, spans};
use crate::outcome::Stop;
use crate::turn::without_panic;
use crate::{EventSender, Outcome, RunOptions, Start, StopReason, Turn};

/// Runs one turn: asks the model, runs the tools that it calls, and repeats until it answers.
///
/// However this ends, even by its future being dropped, `history` keeps the work done and makes a
/// valid request. Every event but [`Event::Result`](crate::Event::Result) goes to `events`, which
/// must be read meanwhile or dropped.
pub async fn query(
    history: &mut History,
    provider: Arc<dyn Provider>,
    start: impl Into<Start>,
    mut options: RunOptions,
    events: EventSender,
) -> Outcome {
    let (system, rejected_tool) = (options.system.take(), options.rejected_tool.take());
    let session_id = options.session_id.take();
    let span = spans::turn(provider.model(), session_id.as_deref());
    let mut guard =
        HistoryGuard { turn: options.into_turn(mem::take(history), provider, events), history };
    let turn = &mut guard.turn;

    let start = start.into();
    if let Start::Prompt(prompt) = &start {
        turn.inbox.put_first(prompt.clone());
    }
    let work = async {
        if let Some(error) = rejected_tool {
            return Err(Stop::misuse(error));
        }
        begin(turn, start, system).await?;
        run_rounds(turn).await
    };
    let stopped = without_panic(work).instrument(span.clone()).await.flatten().err();
    let stop = stopped.unwrap_or_else(|| Stop::new(StopReason::Completed, "completed"));

    let outcome = Outcome { session_id, ..end(turn, stop).instrument(span.clone()).await };
    spans::record_outcome(&span, &outcome);
    outcome
}

/// Gives the history back to its owner, even if the query is dropped half-way.
struct HistoryGuard<'a> {
    turn: Turn,
    history: &'a mut History,
}

impl Drop for HistoryGuard<'_> {
    fn drop(&mut self) {
        *self.history = mem::take(&mut self.turn.history);
    }
}

async fn begin(turn: &mut Turn, start: Start, system: Option<Arc<str>>) -> Result<(), Stop> {
    match &start {
        Start::Prompt(prompt) if prompt.is_blank() => {
            return Err(Stop::misuse("the prompt is empty"));
        }
        Start::Resume(_) if turn.history.messages().is_empty() => {
            return Err(Stop::misuse("there is nothing to resume; start with a prompt"));
        }
        _ => {}
    }
    for hook in turn.hooks.clone().iter() {
        let more_tools = turn.unless_aborted(hook.on_start(turn)).await??;
        turn.tools.extend(&more_tools).map_err(Stop::misuse)?;
    }
    turn.add_caller_to_context();
    // A rebase would deny the pending calls, so they are settled first.
    let prompted = matches!(start, Start::Prompt(_));
    if let Start::Resume(decisions) = start {
        batch::resume(turn, decisions).await?;
    }
    if let Some(rebase) = rebase_for_changes(turn, system) {
        turn.log(rebase).await?;
    }
    if prompted {
        deliver_input(turn).await?;
    }
    Ok(())
}

/// The rebase that is needed if this turn's model, system prompt or tools are not the history's.
fn rebase_for_changes(turn: &Turn, system: Option<Arc<str>>) -> Option<Rebase> {
    let (history, model, tools) = (&turn.history, &turn.provider.model().id, turn.tools.specs());
    let mut rebase = Rebase::new("start");
    rebase.model = (history.model() != Some(model)).then(|| model.clone());
    rebase.system = system.filter(|system| **system != *history.system());
    rebase.tools = (**tools != *history.tools()).then(|| tools.clone());

    let changes = [
        rebase.model.as_ref().map(|model| format!("the model is now {model}")),
        rebase.system.as_ref().map(|_| "the system prompt changed".to_owned()),
        rebase.tools.as_ref().map(|_| "the tools changed".to_owned()),
    ];
    let reason = changes.into_iter().flatten().reduce(|a, b| format!("{a}, and {b}"))?;
    if !history.messages().is_empty() {
        rebase.reason = reason;
    }
    Some(rebase)
}

async fn end(turn: &mut Turn, mut stop: Stop) -> Outcome {
    let undelivered = turn.inbox.close();
    for hook in turn.hooks.iter().rev() {
        match turn.despite_abort(hook.on_end(turn, stop.reason)).await {
            Err(failure) if stop.reason != StopReason::Error => stop = failure,
            _ => {}
        }
    }
    Outcome {
        text: mem::take(&mut turn.text),
        usage: turn.meter.usage(),
        rounds: turn.round,
        pending: turn.history.pending().to_vec(),
        undelivered,
        ..stop.into_outcome()
    }
}
