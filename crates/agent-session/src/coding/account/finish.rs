//! Taking up a turn that was cut.

use agent_loop::{
    Busy, Entry, Hook, HookError, Message, Role, Run, RunOptions, Start, StopReason, TakeOver,
    Toolset, Turn,
};
use async_trait::async_trait;

use super::notes::Note;
use crate::Session;
use crate::store::Log;

const GO_ON: &str = "Your turn was cut off here. Go on with it, and end with your full answer.";

impl Session {
    /// Takes up the current turn if a crash, an abort or a fault of the provider cut it. There is no
    /// new prompt, and no call runs again: the model is told of any whose outcome is unknown.
    ///
    /// If the turn ended by itself, the run makes no request and ends as it did, with the same text.
    /// Telling a limit from a cut needs the notes of [`Receipts`](crate::Receipts).
    #[doc(hidden)]
    pub fn finish_turn(&self) -> Result<Run, Busy> {
        let ended = self.journal().with_log(|log| own_ending(log));
        let mut options = RunOptions::new().hook(Finishing { ended });
        let history = self.history();
        let answer = history.messages().last().filter(|last| last.role() == Role::Assistant);
        if let (Some(_), Some(answer)) = (ended, answer) {
            let mut so_far = TakeOver::default();
            so_far.text = answer.text();
            options = options.take_over(so_far);
        }
        self.run_turn_with(Start::Resume(Vec::new()), options)
    }
}

/// Why the current turn stopped, unless it was cut.
fn own_ending(log: &Log) -> Option<StopReason> {
    let mut notes = log.current_turn_notes().into_iter().filter_map(Note::of);
    match notes.rfind(|note| matches!(note, Note::Start | Note::End { .. })) {
        Some(Note::End { stop, is_cut }) => (!is_cut).then_some(stop),
        Some(_) => None,
        None => {
            let is_answer = |last: &Message| {
                last.role() == Role::Assistant && !last.text().ends_with("[interrupted]")
            };
            log.history().messages().last().is_some_and(is_answer).then_some(StopReason::Completed)
        }
    }
}

struct Finishing {
    ended: Option<StopReason>,
}

#[async_trait]
impl Hook for Finishing {
    async fn on_start(&self, turn: &Turn) -> Result<Toolset, HookError> {
        if let Some(stop) = self.ended {
            let how = match stop {
                StopReason::Completed => "with an answer",
                StopReason::Paused => "on a call that needs a decision",
                StopReason::Refusal => "with a refusal",
                StopReason::Error => "with an error",
                _ => "at a limit",
            };
            turn.stop(stop, format!("the last turn had already ended {how}; a new prompt goes on"));
        }
        Ok(Toolset::new())
    }

    /// Vendors refuse a request that ends with the model's own words.
    async fn before_request(&self, turn: &Turn) -> Result<Vec<Entry>, HookError> {
        let last = turn.history().messages().last().filter(|_| turn.round() == 1);
        let is_cut_reply = last.is_some_and(|last| last.role() == Role::Assistant);
        Ok(Vec::from_iter(is_cut_reply.then(|| Message::notice("finish", GO_ON).into())))
    }
}
