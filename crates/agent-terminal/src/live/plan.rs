//! Accepting a plan with one key. None of the keys is text, so that a reply can begin with anything.

use agent_coder::Mode;

use super::Live;
use super::status::pack;
use super::typing::Key;
use super::work::Delivery;
use crate::text::Line;

const OFFER: [&str; 4] =
    ["Accept the plan: Enter in ask mode", "Ctrl+E in edits", "Ctrl+A in auto", "or type a reply"];

impl Live {
    fn offers_plan(&self) -> bool {
        self.has_plan && self.app.coder.mode() == Mode::Plan && self.draft.text().is_empty()
    }

    pub(super) fn plan_rows(&self, width: usize) -> Vec<Line> {
        if self.offers_plan() { pack(OFFER, width) } else { Vec::new() }
    }

    /// Returns the key unless it accepts a plan.
    pub(super) fn press_for_plan(&mut self, key: Key) -> Option<Key> {
        // The keyboard reads Ctrl+E as End, and Ctrl+A as Home.
        let mode = match key {
            _ if !self.offers_plan() || self.draft.awaits_key() => return Some(key),
            Key::Enter => Mode::Ask,
            Key::End => Mode::Edits,
            Key::Home => Mode::Auto,
            _ => return Some(key),
        };
        self.submit(self.app.coder.accept_plan(mode).into(), Delivery::Steer);
        None
    }
}
