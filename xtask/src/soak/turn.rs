//! Plays one plan: types the prompt, acts as the model, and deals the faults.

use std::thread::sleep;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::Value;

use super::agent::{Agent, Sign};
use super::ledger::Fact;
use super::plan::{Blow, HANGING, Plan, Refusal, Task};
use super::reply::{Call, Reply};
use super::request::{Part, Request};
use super::server::Exchange;
use super::session::Session;
use super::slip;
use super::tally::{Fault, Tally};
use crate::Result;

/// Words of the line that the terminal prints when a turn is over, with and without usage.
const FOOTERS: [&str; 2] = [" tokens in", "no tokens reported"];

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
    /// Once the agent is aborted or killed, the model says no more: the turn can end in one way only.
    stopped_by: Option<Blow>,
    /// The text of the current reply so far.
    shown: String,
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
            stopped_by: None,
            shown: String::new(),
        }
    }

    pub(super) fn play(mut self) -> Result<Ending> {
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
        Ok(ending)
    }

    fn compact(&mut self) -> Result {
        self.tally.count("uses of /compact", 1);
        self.agent.enter("/compact")?;
        loop {
            match self.agent.next_sign()? {
                Sign::Request(exchange) => self.on_request(exchange)?,
                Sign::Event(event) if event["type"] == "result" => return Ok(()),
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
                self.tally.count("aborts", 1);
                self.agent.interrupt()
            }
            Blow::Kill => {
                self.tally.count("kills", 1);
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

/// The user's side.
impl Turn<'_> {
    /// Returns whether the turn is over.
    fn on_event(&mut self, event: &Value) -> Result<bool> {
        let kind = event["type"].as_str().unwrap_or_default();
        match kind {
            "message" => self.session.ledger.vouch(Fact::of_message(&event["message"])),
            "tool_finished" => self.session.ledger.vouch(Fact::of_result(&event["result"])),
            "text_delta" => self.shown += event["text"].as_str().unwrap_or_default(),
            "round_started" | "retry" => self.shown.clear(),
            "result" => self.on_result(event),
            _ => {}
        }
        let is_last_chance = kind == "result" || (self.is_hanging && kind == "tool_progress");
        if self.is_blow_due() || is_last_chance {
            self.strike()?;
        }
        Ok(kind == "result")
    }

    fn on_result(&mut self, result: &Value) {
        let (stop, error) = (result["stop"].as_str(), result["error"]["kind"].as_str());
        let said = result["text"].as_str().and_then(Fact::said);
        match (stop.unwrap_or_default(), error.unwrap_or_default()) {
            ("completed", _) if said.is_some() && said == self.answer.clone().map(Fact::Said) => {
                self.session.ledger.vouch(said);
            }
            ("aborted", _) if self.stopped_by == Some(Blow::Abort) => {
                self.session.ledger.vouch(Fact::said(&self.shown));
            }
            ("error", "hook") if self.plan.disk_room.is_some() => self.tally.count("full disks", 1),
            ("error", "context_overflow") if self.has_overflowed => {}
            _ => self.tally.fault(Fault::WrongEnding, result),
        }
    }

    /// Returns whether the turn is over.
    fn on_screen(&mut self, screen: &str) -> Result<bool> {
        // Until it shows the prompt, the screen is that of the turn before.
        self.is_prompt_shown |= screen.contains(&self.prompt);
        if !self.is_prompt_shown {
            return Ok(false);
        }
        let screen = screen.split_once(&self.prompt).map_or(screen, |(_, since)| since);
        if self.is_hanging && screen.contains("running bash") {
            self.strike()?;
        }
        let ends_after = |word: &str| {
            screen
                .split_once(word)
                .is_some_and(|it| FOOTERS.iter().any(|footer| it.1.contains(footer)))
        };
        let answer = self.answer.clone().filter(|mark| ends_after(mark));
        let is_over = answer.is_some() || (self.stopped_by.is_some() && ends_after("interrupted"));
        self.session.ledger.vouch(answer.map(Fact::Said));
        Ok(is_over)
    }
}

/// The model's side.
impl Turn<'_> {
    fn on_request(&mut self, mut exchange: Exchange) -> Result {
        self.tally.count("requests", 1);
        let request = match Request::read(self.agent.dialect, &exchange.body) {
            Ok(request) => request,
            Err(why) => {
                self.tally.fault(Fault::InvalidRequest, why);
                exchange.refuse(400, "invalid_request_error");
                return Ok(());
            }
        };
        let holds = |input: &String| request.parts.contains(&Part::User(input.clone()));
        let (is_summary, is_up_to_date) = (!request.has_tools, holds(&self.latest_input));
        // One that was sent just before an abort may arrive in the next turn.
        if self.stopped_by.is_some() || !(is_summary || is_up_to_date || holds(&self.prompt)) {
            return Ok(());
        }

        let refusal = self.plan.refusal.take_if(|(at, _)| *at == self.requests);
        self.requests += 1;
        let mut reply = Reply {
            signature: request.signature(),
            text: "A summary of the work so far.".into(),
            calls: Vec::new(),
            promises_calls: false,
            input_tokens: exchange.body.len() / 4,
        };
        if !is_summary {
            let unstarted = self.session.check_request(request, self.tally)?;
            self.fill(&mut reply, unstarted, refusal.is_some());
        }
        if matches!(refusal, Some((_, Refusal::NoAnswer))) {
            slip::spoil(&mut reply, &mut self.plan.rng);
        }
        let events = reply.events(self.agent.dialect);
        let part = self.plan.rng.usize(..=Reply::unfinished_length(&events));
        if let Some((_, refusal)) = refusal {
            self.refuse(exchange, refusal, &events, part);
            return Ok(());
        }
        if is_summary {
            exchange.stream(&events);
            return Ok(());
        }

        // Only a kill behind pipes can still be dealt after the answer.
        let is_answer = reply.calls.is_empty();
        let can_wait = |(_, blow)| blow == Blow::Kill && !self.agent.on_terminal;
        let is_last_chance = is_answer && self.plan.blow.is_some_and(|blow| !can_wait(blow));
        if self.is_blow_due() || is_last_chance {
            exchange.stream_part(&events, part);
            self.strike()?;
            if self.stopped_by.is_none() {
                exchange.stream_rest(&events, part);
            }
            return Ok(());
        }
        let mark = reply.text.split('.').next().map(String::from);
        self.answer = mark.filter(|_| is_answer && is_up_to_date);
        exchange.stream(&events);
        Ok(())
    }

    /// Gives `reply` its words and the next round's calls. One that will be cut uses no round up:
    /// its calls must never run, and their effects are asked for again.
    fn fill(&mut self, reply: &mut Reply, unstarted: Vec<(Task, String)>, will_be_cut: bool) {
        let filler = " Some `words` and **more** of them.".repeat(self.plan.rng.usize(..4));
        reply.text = format!("{}.{filler}", self.session.new_mark());

        if self.plan.rounds.is_empty() && !unstarted.is_empty() {
            self.plan.rounds.push(Vec::new());
        }
        let Some(round) = self.plan.rounds.first_mut() else { return };
        round.splice(..0, unstarted);
        for (task, effect) in round.iter() {
            let (id, (tool, arguments)) = (self.session.new_mark(), task.call(effect));
            if task.has_effect() {
                self.session.ledger.expect_effect(&id, *task, effect);
            }
            self.is_hanging |= *task == Task::Hang && !will_be_cut;
            let mut call = Call { id, tool: tool.into(), arguments: arguments.to_string() };
            if self.plan.rng.u8(..4) == 0 {
                slip::misspell(&mut call, &mut self.plan.rng);
                self.tally.count("misspelt calls", 1);
            }
            reply.calls.push(call);
        }
        if !will_be_cut {
            self.plan.rounds.remove(0);
        }
    }

    fn refuse(&mut self, mut exchange: Exchange, refusal: Refusal, events: &str, part: usize) {
        let what = match refusal {
            Refusal::CutStream => {
                exchange.stream_part(events, part);
                exchange.hang_up();
                "cut streams"
            }
            Refusal::RateLimit => {
                exchange.refuse(429, "rate_limit_exceeded");
                "responses of 429"
            }
            Refusal::ServerError => {
                exchange.refuse(500, "server_error");
                "responses of 500"
            }
            Refusal::NoAnswer => {
                exchange.stream(events);
                "replies with no answer"
            }
            Refusal::Overflow => {
                self.has_overflowed = true;
                exchange.refuse(400, "context_length_exceeded");
                "overflows"
            }
        };
        self.tally.count(what, 1);
    }
}
