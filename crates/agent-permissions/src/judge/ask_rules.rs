//! Ask rules. One applies wherever it would if it were a deny rule, so it is as hard to get around.

use agent_tools::Effects;

use super::Judge;
use crate::rule_list::RuleList;
use crate::settings::Settings;
use crate::{Mode, Ruling};

/// `ruling`, or a question in its place if an ask rule names the call. No allow rule or hook can
/// answer that question.
pub(crate) fn with_ask_rules(
    ruling: Ruling,
    settings: &Settings,
    tool: &str,
    effects: &Effects,
) -> Ruling {
    if settings.ask.is_empty() || matches!(ruling, Ruling::Deny { .. }) {
        return ruling;
    }
    let mut trial = Settings { mode: Mode::Bypass, ..settings.clone() };
    let names_call = |list: &&RuleList| {
        trial.deny.clone_from(list);
        Judge::new(&trial, tool).judge(effects) != Ruling::Allow
    };
    let Some(rule) = settings.ask.iter().find(names_call).and_then(|it| it.rules().next()) else {
        return ruling;
    };
    let reason = match ruling {
        Ruling::Ask { reason, .. } => format!("the rule {rule} says to ask; {reason}"),
        _ => format!("the rule {rule} says to ask"),
    };
    Ruling::Ask { reason, rules: Vec::new(), is_protected: true }
}
