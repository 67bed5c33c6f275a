//! The answer, and how findings about the parts of a call add up to it.

use crate::Rule;

/// How many reasons one question lists.
const MAX_REASONS: usize = 3;

/// How many rules one question offers to save. Past it, the whole command line is offered.
const MAX_RULES: usize = 5;

/// Whether a call may run.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ruling {
    /// It may run.
    Allow,
    /// It may run if the user agrees.
    #[non_exhaustive]
    Ask {
        /// Why it needs approval, as a clause: "it reads /etc/hosts, outside the workspace".
        reason: String,
        /// The narrow rules that together would allow it. It is empty if no rule can.
        rules: Vec<Rule>,
        /// Whether only a person may approve it: it changes a protected path, or an ask rule names it.
        is_protected: bool,
    },
    /// It may not run, whoever agrees.
    #[non_exhaustive]
    Deny {
        /// What to tell the model, after the word "Denied".
        reason: String,
    },
}

/// The rule to offer with a question, so that it need not be asked again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Suggestion {
    Rule(Rule),
    /// Only a rule that spells out the whole command line.
    WholeLine,
    None,
}

/// Findings can only be added and the strictest decides, so no part can excuse another.
#[derive(Default)]
pub(crate) struct Findings {
    denial: Option<String>,
    reasons: Vec<String>,
    suggestions: Vec<Suggestion>,
    is_protected: bool,
}

impl Findings {
    pub(crate) fn deny(&mut self, reason: String) {
        self.denial.get_or_insert(reason);
    }

    pub(crate) fn ask(&mut self, reason: String, suggestion: Suggestion) {
        if self.reasons.len() < MAX_REASONS && !self.reasons.contains(&reason) {
            self.reasons.push(reason);
        }
        let is_over_limit =
            matches!(suggestion, Suggestion::Rule(_)) && self.suggestions.len() > MAX_RULES;
        if !is_over_limit && !self.suggestions.contains(&suggestion) {
            self.suggestions.push(suggestion);
        }
    }

    /// Asks about a protected path. This reason goes first, so that [`MAX_REASONS`] cannot drop it.
    pub(crate) fn ask_protected(&mut self, reason: String) {
        if !self.is_protected {
            self.reasons.insert(0, reason);
            self.suggestions.push(Suggestion::None);
        }
        self.is_protected = true;
    }

    /// Adds a reason to a question, if there is one.
    pub(crate) fn add_reason(&mut self, reason: &str) {
        if !self.reasons.is_empty() {
            self.reasons.push(reason.to_owned());
        }
    }

    /// `whole_line` is the rule for the call's command line, if it has one.
    pub(crate) fn into_ruling(self, whole_line: Option<Rule>) -> Ruling {
        if let Some(reason) = self.denial {
            return Ruling::Deny { reason };
        }
        if self.reasons.is_empty() {
            return Ruling::Allow;
        }
        let rules = if self.suggestions.contains(&Suggestion::None) {
            Vec::new()
        } else if self.suggestions.contains(&Suggestion::WholeLine)
            || self.suggestions.len() > MAX_RULES
        {
            whole_line.into_iter().collect()
        } else {
            let rules = self.suggestions.into_iter().filter_map(|suggestion| match suggestion {
                Suggestion::Rule(rule) => Some(rule),
                _ => None,
            });
            rules.collect()
        };
        Ruling::Ask { reason: self.reasons.join("; "), rules, is_protected: self.is_protected }
    }
}
