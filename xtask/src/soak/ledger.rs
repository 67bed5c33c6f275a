//! What the agent has vouched for in one session, to be held against its files.
//!
//! Every prompt and reply starts with a mark, a word that is used once. A call's id is a mark too.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::Value;

use super::plan::{LAST_LINE, Task};
use super::request::{Part, Request};
use super::tally::{COMPACTIONS, Fault, Tally};

/// How results begin that the agent fills in.
const NOT_STARTED: &str = "Not started";
const MISREAD: [&str; 2] = ["Invalid arguments", "There is no tool"];
const UNKNOWN: &str = "Outcome unknown";

/// Something that the log must hold, since the agent has shown it or acted on it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Fact {
    /// A message with this mark.
    Said(String),
    /// This call ended with success.
    Succeeded(String),
}

#[derive(Default)]
pub(super) struct Ledger {
    facts: BTreeSet<Fact>,
    /// For each call with a side effect, what it does and the mark that it leaves.
    effects: HashMap<String, (Task, String)>,
    last_request: Option<Request>,
}

impl Fact {
    /// The fact that `text` was said, if it starts with a mark.
    pub(super) fn said(text: &str) -> Option<Self> {
        let mark = text.split_once('.')?.0;
        mark.starts_with("mark").then(|| Self::Said(mark.to_owned()))
    }

    pub(super) fn of_message(message: &Value) -> Option<Self> {
        let blocks = message["blocks"].as_array()?;
        blocks.iter().find_map(|block| Self::said(block["text"].as_str()?))
    }

    pub(super) fn of_result(result: &Value) -> Option<Self> {
        let id = result["call_id"].as_str().filter(|_| result["status"] == "ok")?;
        Some(Self::Succeeded(id.to_owned()))
    }
}

impl Ledger {
    pub(super) fn vouch(&mut self, facts: impl IntoIterator<Item = Fact>) {
        self.facts.extend(facts);
    }

    pub(super) fn expect_effect(&mut self, call_id: &str, task: Task, mark: &str) {
        self.effects.insert(call_id.to_owned(), (task, mark.to_owned()));
    }

    /// The side effects that `request` says were never begun, each given out once. A model would
    /// ask for them again, so if the agent is wrong, the effect is repeated.
    pub(super) fn take_unstarted(&mut self, request: &Request) -> Vec<(Task, String)> {
        let unstarted = request.parts.iter().filter_map(|part| match part {
            Part::Result { id, text } if text.starts_with(NOT_STARTED) => self.effects.remove(id),
            _ => None,
        });
        unstarted.filter(|(task, _)| *task != Task::Hang).collect()
    }

    /// Counts the messages that an editor was not shown again when it loaded the session.
    pub(super) fn check_replay(&self, shown: &HashSet<Fact>, tally: &mut Tally) {
        let messages = self.facts.iter().filter(|fact| matches!(fact, Fact::Said(_)));
        for fact in messages.filter(|fact| !shown.contains(fact)) {
            tally.fault(Fault::BadMessage, format!("{fact:?} is not in the replay"));
        }
    }

    /// Takes in a request, and what has been `logged` since the one before.
    pub(super) fn check_request(&mut self, request: Request, logged: &[u8], tally: &mut Tally) {
        if let Some(last) = &self.last_request
            && !request.extends(last)
            && !records(logged).any(|it| it["kind"] == "rebase")
        {
            tally.fault(
                Fault::InvalidRequest,
                "it does not extend the last, and no rebase is logged",
            );
        }
        for part in &request.parts {
            match part {
                Part::User(text) | Part::Model(text) => self.vouch(Fact::said(text)),
                Part::Result { text, .. } if MISREAD.iter().any(|it| text.starts_with(it)) => {
                    tally.fault(Fault::MisreadCall, text);
                }
                Part::Result { id, text }
                    if (text.starts_with(NOT_STARTED) || text.starts_with(UNKNOWN))
                        && self.facts.remove(&Fact::Succeeded(id.clone())) =>
                {
                    tally.fault(
                        Fault::LostEntry,
                        format!("{id} succeeded, but was sent as {text:?}"),
                    );
                }
                _ => {}
            }
        }
        self.last_request = Some(request);
    }

    /// Settles the session, given its file and the lines that its side effects have left.
    pub(super) fn audit(self, log: &[u8], effects: &str, tally: &mut Tally) {
        let mut saved = HashSet::new();
        for record in records(log) {
            let data = &record["data"];
            match record["kind"].as_str() {
                Some("message") => saved.extend(Fact::of_message(data)),
                Some("call_finished") => saved.extend(Fact::of_result(data)),
                Some("rebase") if data["edits"].is_array() => tally.count(COMPACTIONS, 1),
                _ => {}
            }
        }
        tally.count("entries checked", self.facts.len());
        for fact in self.facts.iter().filter(|fact| !saved.contains(fact)) {
            tally.fault(Fault::LostEntry, format!("{fact:?} is not in the log"));
        }

        let mut done = HashSet::new();
        for mark in effects.lines().filter(|line| *line != LAST_LINE && !done.insert(*line)) {
            tally.fault(Fault::RepeatedEffect, format!("{mark} was done again"));
        }
        tally.count("side effects checked", done.len());
        for (id, (_, mark)) in &self.effects {
            if saved.contains(&Fact::Succeeded(id.clone())) && !done.contains(mark.as_str()) {
                tally.fault(Fault::LostEntry, format!("{id} succeeded, but its effect is gone"));
            }
        }
    }
}

/// The whole lines of a log. A kill may have torn the last.
fn records(log: &[u8]) -> impl Iterator<Item = Value> {
    log.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::soak::request::Dialect;

    const PROMPT: &str = r#"{"kind":"message","data":{"blocks":[{"text":"mark1. Hi."}]}}"#;
    const SUCCESS: &str = r#"{"kind":"call_finished","data":{"call_id":"mark2","status":"ok"}}"#;

    fn request(prompt: &str, result: &str) -> Request {
        let messages = json!([
            {"role": "user", "content": prompt},
            {"role": "assistant", "tool_calls": [{"id": "mark2", "function": {"arguments": "{}"}}]},
            {"role": "tool", "tool_call_id": "mark2", "content": result},
        ]);
        Request::read(Dialect::Chat, &json!({"messages": messages}).to_string()).unwrap()
    }

    /// A session with one prompt, and one edit that succeeded.
    fn session(tally: &mut Tally) -> Ledger {
        let mut ledger = Ledger::default();
        ledger.expect_effect("mark2", Task::Edit, "effect");
        ledger.vouch([Fact::Succeeded("mark2".into())]);
        ledger.check_request(request("mark1. Hi.", "Edited."), b"", tally);
        ledger
    }

    fn audit(log: &[&str], effects: &str) -> [usize; 2] {
        let mut tally = Tally::default();
        session(&mut tally).audit(log.join("\n").as_bytes(), effects, &mut tally);
        [Fault::LostEntry, Fault::RepeatedEffect].map(|fault| tally.found(fault).len())
    }

    #[test]
    fn what_is_missing_or_repeated_is_counted() {
        assert_eq!(audit(&[PROMPT, SUCCESS], "effect\nEND\n"), [0, 0]);
        assert_eq!(audit(&[SUCCESS], "effect\n"), [1, 0]);
        assert_eq!(audit(&[PROMPT, &SUCCESS[..40]], "effect\n"), [1, 0]);
        assert_eq!(audit(&[PROMPT, SUCCESS], "END\n"), [1, 0]);
        assert_eq!(audit(&[PROMPT, SUCCESS], "effect\neffect\n"), [0, 1]);
    }

    #[test]
    fn a_replay_must_show_every_message() {
        let mut tally = Tally::default();
        let ledger = session(&mut tally);
        ledger.check_replay(&[Fact::Said("mark1".into())].into(), &mut tally);
        assert!(tally.is_clean());
        ledger.check_replay(&HashSet::new(), &mut tally);
        assert_eq!(tally.found(Fault::BadMessage).len(), 1);
    }

    #[test]
    fn a_changed_prefix_needs_a_rebase_of_its_own() {
        let mut tally = Tally::default();
        let (mut ledger, log) = (session(&mut tally), b"{\"kind\":\"rebase\"}\n");
        ledger.check_request(request("A summary.", "Edited."), log, &mut tally);
        assert!(tally.is_clean());
        ledger.check_request(request("Another.", "Edited."), b"", &mut tally);
        assert_eq!(tally.found(Fault::InvalidRequest).len(), 1);
    }

    #[test]
    fn a_result_that_is_taken_back_is_lost_and_its_call_is_made_again() {
        let mut tally = Tally::default();
        let mut ledger = session(&mut tally);
        let forgetful = request("mark1. Hi.", "Not started: it had no effect.");
        assert_eq!(ledger.take_unstarted(&forgetful), [(Task::Edit, "effect".into())]);
        ledger.check_request(forgetful, b"", &mut tally);
        assert_eq!(tally.found(Fault::LostEntry).len(), 1);
    }
}
