//! How far a turn has come, read from its log. There is no I/O here.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use agent_loop::{
    CallId, Decision, Entry, Message, Outcome, Source, Start, TakeOver, Timestamp, ToolCall, Usage,
};
use agent_session::store::{Body, Record};

use crate::notes::Note;
use crate::replay;
use crate::state::Turn;

#[derive(Clone, Default)]
pub(super) struct Progress {
    turn: u64,
    /// The length of the log, and the id of its last event.
    pub(super) records: u64,
    pub(super) last_event: u64,
    /// The calls that were deferred, in this turn or before, as they were last shown.
    shown: HashMap<CallId, ToolCall>,
    pub(super) began: Option<Timestamp>,
    /// The input whose note has come, but not yet its message.
    announced: Option<u64>,
    pub(super) delivered: HashSet<u64>,
    /// The calls that this turn has started, ended or deferred.
    touched: HashSet<CallId>,
    last_message: Option<Message>,
    pub(super) usage: Usage,
    pub(super) rounds: u32,
    pub(super) outcome: Option<Outcome>,
}

impl Progress {
    pub(super) fn of(turn: u64, records: &[Record]) -> Self {
        let mut progress = Self { turn, ..Self::default() };
        records.iter().for_each(|record| progress.add(record));
        progress
    }

    pub(super) fn add(&mut self, record: &Record) {
        self.records = record.seq + 1;
        self.last_event = replay::event_id(record).unwrap_or(self.last_event);
        if let Body::Entry(Entry::CallDeferred(pending)) = &record.body {
            self.shown.insert(pending.call.id.clone(), pending.call.clone());
        }
        match (&record.body, Note::of(record)) {
            (_, Some(Note::Began(turn))) if turn == self.turn => self.began = Some(record.time),
            (_, Some(Note::Ended { turn, outcome })) if turn == self.turn => {
                self.outcome = Some(*outcome);
            }
            _ if self.began.is_none() => {}
            (_, Some(Note::Input(id))) => self.announced = Some(id),
            (_, Some(Note::Used(usage))) => self.usage = usage,
            (Body::Entry(entry), _) => self.add_entry(entry),
            _ => {}
        }
    }

    fn add_entry(&mut self, entry: &Entry) {
        match entry {
            Entry::Message(message) => {
                match message.source() {
                    Source::User => self.delivered.extend(self.announced.take()),
                    Source::Model { usage, .. } => {
                        self.usage += *usage;
                        self.rounds += 1;
                    }
                    _ => {}
                }
                self.last_message = Some(message.clone());
            }
            Entry::CallStarted { call_id, .. } => _ = self.touched.insert(call_id.clone()),
            Entry::CallFinished(result) => _ = self.touched.insert(result.call_id.clone()),
            Entry::CallDeferred(pending) => _ = self.touched.insert(pending.call.id.clone()),
            _ => {}
        }
    }

    /// The model's answer, if that is the last that the turn logged. Going on would ask for another.
    pub(super) fn answer(&self) -> Option<String> {
        let is_answer = |last: &&Message| {
            let is_reply = matches!(last.source(), Source::Model { .. });
            is_reply && last.calls().next().is_none() && !last.is_paused()
        };
        self.last_message.as_ref().filter(is_answer).map(Message::text)
    }

    /// How a run goes on from here, and what it inherits.
    pub(super) fn next_run(&self, turn: &Turn) -> (Start, Option<TakeOver>) {
        if let Some(prompt) = turn.prompt.as_ref().filter(|it| !self.delivered.contains(&it.id)) {
            return (Start::Prompt(prompt.input.clone()), None);
        }
        let undone = turn.decisions.iter().filter(|(id, _)| !self.touched.contains(id));
        // Until this turn has logged something, the latest batch is an earlier turn's, and the
        // user may have aborted that one.
        let has_logged = self.last_message.is_some() || !self.touched.is_empty();
        (Start::Resume(undone.cloned().collect()), has_logged.then(|| self.take_over(turn)))
    }

    fn take_over(&self, turn: &Turn) -> TakeOver {
        let now = Timestamp::now();
        let elapsed = now.as_millis().saturating_sub(self.began.unwrap_or(now).as_millis());
        let approved = turn.decisions.iter().filter(|it| matches!(it.1, Decision::Approve));
        let mut so_far = TakeOver::default();
        (so_far.usage, so_far.rounds) = (self.usage, self.rounds);
        so_far.elapsed = Duration::from_millis(elapsed);
        so_far.approved = approved.filter_map(|(id, _)| self.shown.get(id)).cloned().collect();
        so_far
    }
}
