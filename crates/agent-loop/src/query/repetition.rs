//! Detects a model that keeps making the same calls and getting the same results.

use std::collections::VecDeque;
use std::sync::Arc;

use agent_protocol::{Content, Message};
use serde_json::Value;

use crate::outcome::Stop;
use crate::{StopReason, Turn};

const LONGEST_CYCLE: usize = 3;
const WARN_AT: usize = 3;
const STOP_AT: usize = 6;

const WARNING: &str = "You have now made the same calls three times, with the same results. \
    Repeating them will not help, and will end the turn. Try something else, or give your answer.";

/// The name, arguments and result of each call of a round.
type Round = Vec<(String, Arc<Value>, Arc<[Content]>)>;

#[derive(Default)]
pub(super) struct RepetitionGuard {
    /// The latest rounds, newest first.
    recent: VecDeque<Round>,
    /// At `n`, how many rounds in a row have equalled the round `n + 1` before them.
    streaks: [usize; LONGEST_CYCLE],
}

impl RepetitionGuard {
    /// Takes note of the round that just ended, and returns a warning for the model if one is due.
    pub(super) fn check(&mut self, reply: &Message, turn: &Turn) -> Result<Option<Message>, Stop> {
        let results = turn.history.messages().last().into_iter().flat_map(Message::results);
        let round: Round = (reply.calls().zip(results))
            .filter(|(call, _)| !turn.tools.is_polled(&call.name))
            .map(|(call, result)| {
                (call.name.clone(), call.arguments.clone(), result.content.clone())
            })
            .collect();
        if round.is_empty() {
            return Ok(None);
        }
        for (back, streak) in self.streaks.iter_mut().enumerate() {
            *streak = if self.recent.get(back) == Some(&round) { *streak + 1 } else { 0 };
        }
        self.recent.truncate(LONGEST_CYCLE - 1);
        self.recent.push_front(round);

        if self.just_completed(STOP_AT) {
            let why = format!("stopped after the same calls gave the same results {STOP_AT} times");
            return Err(Stop::new(StopReason::Repetition, why));
        }
        Ok(self.just_completed(WARN_AT).then(|| Message::notice("repetition", WARNING)))
    }

    /// Whether the latest round completed the `times`th pass of some cycle.
    fn just_completed(&self, times: usize) -> bool {
        (1..).zip(self.streaks).any(|(length, streak)| streak == length * (times - 1))
    }
}
