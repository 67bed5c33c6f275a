//! Plays one plan: types the prompt, acts as the model, and deals the faults.

mod finish;
mod model;
mod user;

use std::thread::sleep;
use std::time::Duration;

use rustix::process::Signal;

use super::agent::{Agent, Sign};
use super::plan::{Blow, HANGING, Plan};
use super::session::Session;
use super::tally::{ABORTS, KILLS, Tally};
use crate::Result;

pub(super) struct Turn<'a> {
    agent: &'a mut Agent,
    session: &'a mut Session,
    tally: &'a mut Tally,
    plan: Plan,
    /// The latest line that was typed, and the first.
    latest_input: String,
    prompt: String,
    signs: usize,
    requests: usize,
    /// The mark of the answer, once the model has read all that was typed and has answered.
    answer: Option<String>,
    is_prompt_shown: bool,
    is_hanging: bool,
    has_overflowed: bool,
    /// Whether the server has asked for a wait that is too long to keep to.
    is_closed: bool,
    progress: Progress,
    /// Once the agent is aborted or killed, the model says no more: the turn can end in one way only.
    stopped_by: Option<Blow>,
    /// The text of the current reply so far.
    shown: String,
}

/// How far a turn is known to have come.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Progress {
    Typed,
    /// The prompt has reached the model.
    Begun,
    /// The model has sent its answer. A kill may come before that is saved.
    Answered,
    /// The agent has said that it completed.
    Completed,
}

/// A turn that is over, with what `--finish` needs to take it up.
pub(super) struct Played {
    pub(super) ending: Ending,
    progress: Progress,
    prompt: String,
    plan: Plan,
}

/// Whether the agent lived through a turn.
#[derive(PartialEq)]
pub(super) enum Ending {
    Alive,
    Killed,
}

impl<'a> Turn<'a> {
    pub(super) fn new(
        agent: &'a mut Agent,
        session: &'a mut Session,
        tally: &'a mut Tally,
        plan: Plan,
    ) -> Self {
        let prompt = format!("{}. Please carry on.", session.new_mark());
        Self::with_prompt(agent, session, tally, plan, prompt)
    }

    fn with_prompt(
        agent: &'a mut Agent,
        session: &'a mut Session,
        tally: &'a mut Tally,
        plan: Plan,
        prompt: String,
    ) -> Self {
        Self {
            agent,
            session,
            tally,
            plan,
            latest_input: prompt.clone(),
            prompt,
            signs: 0,
            requests: 0,
            answer: None,
            is_prompt_shown: false,
            is_hanging: false,
            has_overflowed: false,
            is_closed: false,
            progress: Progress::Typed,
            stopped_by: None,
            shown: String::new(),
        }
    }

    pub(super) fn play(mut self) -> Result<Played> {
        if self.plan.compacts_first && self.session.log_size() > 0 {
            self.compact()?;
        }
        if let Some(room) = self.plan.disk_room {
            self.agent.limit_file_size(Some(self.session.log_size() + room))?;
        }
        self.agent.enter(&self.prompt)?;
        let ending = self.watch()?;
        if self.plan.disk_room.is_some() && ending == Ending::Alive {
            self.agent.limit_file_size(None)?;
        }
        if self.is_hanging && ending == Ending::Alive {
            self.agent.expect_no(HANGING, self.tally);
        }
        self.agent.count_bad_messages(self.tally);
        Ok(Played { ending, progress: self.progress, prompt: self.prompt, plan: self.plan })
    }

    fn compact(&mut self) -> Result {
        self.tally.count("uses of /compact", 1);
        self.agent.enter("/compact")?;
        loop {
            match self.agent.next_sign()? {
                Sign::Request(exchange) => self.on_request(exchange)?,
                Sign::Event(event) if event["type"] == "result" => return Ok(()),
                // A full disk can leave a file that has a header and no message.
                Sign::Warning(text) if text == "There is nothing to compact." => return Ok(()),
                Sign::End => return Err("it ended by itself".into()),
                _ => {}
            }
        }
    }

    fn watch(&mut self) -> Result<Ending> {
        loop {
            let is_over = match self.agent.next_sign()? {
                Sign::Request(exchange) => self.on_request(exchange).map(|()| false)?,
                Sign::Event(event) => self.on_event(&event)?,
                Sign::Screen(screen) => self.on_screen(&screen)?,
                Sign::Warning(_) => false,
                Sign::End if self.stopped_by == Some(Blow::Kill) => return Ok(Ending::Killed),
                Sign::End => return Err("it ended by itself".into()),
            };
            if is_over && self.stopped_by != Some(Blow::Kill) {
                return Ok(Ending::Alive);
            }
        }
    }

    /// Deals the planned blow, if it is still to come.
    fn strike(&mut self) -> Result {
        let Some((_, blow)) = self.plan.blow.take() else { return Ok(()) };
        // Sometimes at once, and sometimes when the agent has got a little further.
        sleep(Duration::from_micros(self.plan.rng.u64(..8000).saturating_sub(4000)));
        self.stopped_by = Some(blow).filter(|blow| *blow != Blow::Steer);
        match blow {
            Blow::Abort => {
                self.tally.count(ABORTS, 1);
                self.agent.interrupt()
            }
            Blow::Kill => {
                self.tally.count(KILLS, 1);
                self.agent.end_with(Signal::KILL)
            }
            Blow::Steer => {
                self.tally.count("steering messages", 1);
                self.latest_input = format!("{}. One more thing.", self.session.new_mark());
                self.agent.enter(&self.latest_input)
            }
        }
    }

    /// Counts a sign of life, and says whether the blow is due.
    fn is_blow_due(&mut self) -> bool {
        self.signs += 1;
        self.plan.blow.is_some_and(|(after, _)| self.signs > after)
    }
}
