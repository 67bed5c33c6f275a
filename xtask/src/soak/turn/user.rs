//! The user's side of a turn: what the agent shows, and how it says that the turn ended.

use serde_json::Value;

use super::{Progress, Turn};
use crate::Result;
use crate::soak::ledger::Fact;
use crate::soak::plan::Blow;
use crate::soak::tally::{FULL_DISKS, Fault};

/// Words of the line that the terminal prints when a turn is over, with and without usage.
const FOOTERS: [&str; 2] = [" tokens in", "no tokens reported"];

impl Turn<'_> {
    /// Returns whether the turn is over.
    pub(super) fn on_event(&mut self, event: &Value) -> Result<bool> {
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
                self.progress = Progress::Completed;
            }
            ("aborted", _) if self.stopped_by == Some(Blow::Abort) => {
                self.session.ledger.vouch(Fact::said(&self.shown));
            }
            ("error", "hook") if self.plan.disk_room.is_some() => self.tally.count(FULL_DISKS, 1),
            ("error", "context_overflow") if self.has_overflowed => {}
            ("error", "server") if self.is_closed => self.tally.count("outages reported", 1),
            ("error", "server" | "rate_limit" | "network") => {
                self.tally.fault(Fault::AbandonedTurn, result);
            }
            _ => self.tally.fault(Fault::WrongEnding, result),
        }
    }

    /// Returns whether the turn is over.
    pub(super) fn on_screen(&mut self, screen: &str) -> Result<bool> {
        // Until it shows the prompt, the screen is that of the turn before. A whole turn can arrive
        // in one read, and then the prompt has scrolled away and only the answer shows.
        self.is_prompt_shown |=
            self.answer.iter().chain([&self.prompt]).any(|it| screen.contains(it));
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
