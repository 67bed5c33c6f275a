//! `--finish`: it must take a cut turn to its answer, and leave one that ended as it is.

use super::{Played, Progress, Turn};
use crate::Result;
use crate::soak::agent::{Agent, Sign};
use crate::soak::session::Session;
use crate::soak::tally::{FINISHED_TURNS, Fault, Tally};

impl Played {
    /// A prompt that no model has seen may not have been saved, and then the last turn is another.
    pub(in crate::soak) fn is_to_be_finished(&self) -> bool {
        match self.progress {
            Progress::Typed => false,
            Progress::Begun | Progress::Answered => self.plan.finishes_if_cut,
            Progress::Completed => self.plan.finishes_if_completed,
        }
    }

    /// Plays the rounds that are left against `agent`, which was started with `--finish`.
    pub(in crate::soak) fn finish(
        mut self,
        agent: &mut Agent,
        session: &mut Session,
        tally: &mut Tally,
    ) -> Result {
        self.plan.remove_faults();
        let mut turn = Turn::with_prompt(agent, session, tally, self.plan, self.prompt);
        loop {
            match turn.agent.next_sign()? {
                Sign::Request(exchange) => turn.on_request(exchange)?,
                // A turn that had ended has no answer to show.
                Sign::Event(event) if event["type"] == "result" && turn.requests == 0 => {}
                Sign::Event(event) => drop(turn.on_event(&event)?),
                Sign::End => break,
                Sign::Warning(_) | Sign::Screen(_) => {}
            }
        }
        match judge(self.progress, turn.progress, turn.agent.exit_status()?) {
            Ok(what) => turn.tally.count(what, 1),
            Err(why) => turn.tally.fault(Fault::WrongFinish, why),
        }
        Ok(())
    }
}

/// What to count, given how far the turn had come `before` and how far `--finish` took it.
fn judge(before: Progress, finish: Progress, status: u32) -> Result<&'static str> {
    match (before, finish, status) {
        (Progress::Begun | Progress::Answered, Progress::Completed, 0) => Ok(FINISHED_TURNS),
        (Progress::Answered | Progress::Completed, Progress::Typed, 0) => {
            Ok("ended turns left alone by --finish")
        }
        _ => {
            Err(format!("the turn was {before:?}, its finish {finish:?}, the status {status}")
                .into())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Progress::{Answered, Begun, Completed, Typed};
    use super::*;

    #[test]
    fn only_a_cut_turn_is_taken_up_and_it_must_complete() {
        assert!(judge(Begun, Completed, 0).is_ok() && judge(Completed, Typed, 0).is_ok());
        for (before, finish, status) in [
            (Begun, Typed, 0),
            (Begun, Answered, 0),
            (Begun, Completed, 1),
            (Completed, Completed, 0),
        ] {
            assert!(judge(before, finish, status).is_err());
        }
    }
}
