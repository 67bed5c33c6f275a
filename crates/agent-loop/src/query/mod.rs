//! The loop. Streaming, tool dispatch and the start and end of a turn live in the files beside it.

mod batch;
mod lifecycle;
mod model_call;
mod repetition;
mod review;
mod spans;

use agent_protocol::{Finish, Message};

pub use self::lifecycle::query;
use self::repetition::RepetitionGuard;
use crate::outcome::Stop;
use crate::{Event, StopReason, Turn};

/// Runs rounds until the model has answered and nobody has more to say. Every other ending, from
/// an abort to a failed save, is the `Err`.
async fn run_rounds(turn: &mut Turn) -> Result<(), Stop> {
    let mut repetition = RepetitionGuard::default();
    loop {
        turn.check_abort()?;
        if turn.round >= turn.max_rounds {
            let why = format!("stopped at the limit of {} rounds", turn.max_rounds);
            return Err(Stop::new(StopReason::MaxRounds, why));
        }

        // Take steering. It goes after all the results of a reply, never between them.
        if deliver_input(turn).await? {
            repetition = RepetitionGuard::default();
        }

        // Call the model.
        turn.round += 1;
        turn.emit(Event::RoundStarted { round: turn.round }).await;
        let (reply, finish) = model_call::ask(turn).await?;

        // Run its tools, and go round again with the results.
        if reply.calls().next().is_some() {
            batch::run(turn, &reply).await?;
            if let Some(warning) = repetition.check(&reply, turn)? {
                turn.log(warning).await?;
            }
            continue;
        }

        // There were no calls: decide whether this is the end.
        match finish {
            Finish::MaxTokens => {
                return Err(Stop::new(
                    StopReason::MaxTokens,
                    "the answer was cut at the output cap",
                ));
            }
            Finish::Refusal => return Err(Stop::new(StopReason::Refusal, "the model refused")),
            Finish::Paused => continue,
            _ => {}
        }
        if turn.inbox.peek().is_some() || a_hook_adds_work(turn).await? {
            continue;
        }
        if turn.inbox.close_if_empty() {
            return Ok(());
        }
    }
}

/// Logs all input that is due, and says whether there was any.
async fn deliver_input(turn: &mut Turn) -> Result<bool, Stop> {
    let mut delivered = false;
    while let Some(input) = turn.inbox.peek() {
        for hook in turn.hooks.clone().iter() {
            let entries = turn.unless_aborted(hook.on_input(turn, &input)).await??;
            turn.log_all(entries).await?;
        }
        turn.inbox.mark_delivered();
        turn.log(Message::user(input)).await?;
        delivered = true;
    }
    Ok(delivered)
}

/// Shows the answer to the hooks, until one gives the model more to do. Says whether one did.
async fn a_hook_adds_work(turn: &mut Turn) -> Result<bool, Stop> {
    for hook in turn.hooks.clone().iter() {
        let entries = turn.unless_aborted(hook.on_stop(turn, &turn.text)).await??;
        if !entries.is_empty() {
            turn.log_all(entries).await?;
            return Ok(true);
        }
    }
    Ok(false)
}
