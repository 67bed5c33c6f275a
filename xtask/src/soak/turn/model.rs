//! The model's side of a turn: its replies, and the ways in which they fail.

use super::{Progress, Turn};
use crate::Result;
use crate::soak::agent::Front;
use crate::soak::plan::{Blow, Refusal, Task};
use crate::soak::reply::{Call, Reply};
use crate::soak::request::{Part, Request};
use crate::soak::server::Exchange;
use crate::soak::slip;
use crate::soak::tally::{Fault, MISSPELT_CALLS, OUTAGES};

impl Turn<'_> {
    pub(super) fn on_request(&mut self, mut exchange: Exchange) -> Result {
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
        let mut reply = Reply::summary(&request, &exchange.body);
        if !is_summary {
            self.progress = Progress::Begun;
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
        let can_wait = |(_, blow)| blow == Blow::Kill && self.agent.front != Front::Terminal;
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
        if self.answer.is_some() {
            self.progress = Progress::Answered;
        }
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
                let well_spelt = call.arguments.clone();
                slip::misspell(&mut call, &mut self.plan.rng);
                let has_changed = call.tool != tool || call.arguments != well_spelt;
                self.tally.count(MISSPELT_CALLS, usize::from(has_changed));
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
            Refusal::Outage { failures } => {
                match self.plan.rng.u8(..3) {
                    0 => exchange.hang_up(),
                    1 => exchange.refuse(429, "rate_limit_exceeded"),
                    _ => exchange.refuse(503, "overloaded_error"),
                }
                let rest = Refusal::Outage { failures: failures - 1 };
                self.plan.refusal = (failures > 1).then_some((self.requests, rest));
                return self.tally.count(OUTAGES, usize::from(failures == 1));
            }
            Refusal::Closed => {
                self.is_closed = true;
                exchange.refuse_for_an_hour();
                "outages of an hour"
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
