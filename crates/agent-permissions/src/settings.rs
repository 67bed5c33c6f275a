//! The mode, rules and places that a call is judged against.

use std::path::Path;

use crate::guarded::Index;
use crate::places::Places;
use crate::rule::Kind;
use crate::rule_list::RuleList;
use crate::sandbox_reach::SandboxReach;
use crate::secrets::is_secret;
use crate::{Mode, Rule};

/// The policy at one moment. A call is judged on one of these, with no lock held.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) places: Places,
    pub(crate) mode: Mode,
    pub(crate) allow: RuleList,
    pub(crate) deny: RuleList,
    /// One list for each ask rule, so that a question can name the rule that caused it.
    pub(crate) ask: Vec<RuleList>,
    pub(crate) index: Index,
    pub(crate) sandbox: Option<SandboxReach>,
}

impl Settings {
    /// What commands reach without a question. There is no such thing if a rule guards them all.
    pub(crate) fn sandbox_in_force(&self) -> Option<&SandboxReach> {
        let guards_all = |rules: &RuleList| {
            rules.for_tool("bash").is_some()
                || rules.commands().any(|(rule, _)| rule.pattern == "*")
        };
        let is_guarded = || self.ask.iter().chain([&self.deny]).any(guards_all);
        self.sandbox.as_ref().filter(|_| self.mode == Mode::Auto && !is_guarded())
    }

    pub(crate) fn denies_reading(&self, path: &Path) -> Option<&Rule> {
        self.deny.for_path(Kind::Read, path, &self.places.workspace).next().map(|(rule, _)| rule)
    }

    pub(crate) fn denies_editing(&self, path: &Path) -> bool {
        self.deny.for_path(Kind::Edit, path, &self.places.workspace).next().is_some()
    }

    /// Whether this is a secret that no allow rule spells out.
    pub(crate) fn is_unallowed_secret(&self, path: &Path) -> bool {
        is_secret(path) && !self.allows_secret(Kind::Read, path)
    }

    pub(crate) fn allows_secret(&self, kind: Kind, path: &Path) -> bool {
        self.allow.for_path(kind, path, &self.places.workspace).any(|(_, p)| p.names_secret())
    }

    pub(crate) fn allows(&self, kind: Kind, real: &Path) -> bool {
        self.allow.for_path(kind, real, &self.places.workspace).next().is_some()
    }
}
