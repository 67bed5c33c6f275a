//! Which tools a hook is for.

use agent_permissions::may_be_short_for;
use regex::Regex;
use serde::Deserialize;

/// The most steps that are spent on writing out groups, and the most alternatives that wait.
const MAX_ALTERNATIVES: usize = 256;

/// Tool names: `*` or nothing for all, a list such as `Edit|Write`, or else a regular expression.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "String")]
pub(super) struct Matcher {
    pub(super) text: String,
    pub(super) pattern: Option<Result<Regex, regex::Error>>,
    /// The names that it spells out, to compare with those of MCP tools that were shortened.
    full_names: Vec<String>,
}

impl From<String> for Matcher {
    fn from(text: String) -> Self {
        let is_list = text.chars().all(|it| it.is_alphanumeric() || "_-|, ".contains(it));
        let pattern = (!is_list && text != "*").then(|| Regex::new(&text));
        let as_name = |part: &str| part.trim().replace(".*", "*").replace(['^', '$', '\\'], "");
        let alternatives = without_groups(&text);
        let full_names = alternatives.iter().flat_map(|it| it.split(['|', ','])).map(as_name);
        Self { full_names: full_names.collect(), pattern, text }
    }
}

impl Matcher {
    pub(super) fn matches(&self, name: &str) -> bool {
        match (&self.pattern, self.text.trim()) {
            _ if self.full_names.iter().any(|full| may_be_short_for(name, full)) => true,
            (Some(pattern), _) => pattern.as_ref().is_ok_and(|it| it.is_match(name)),
            (None, "" | "*") => true,
            (None, list) => list.split(['|', ',']).any(|listed| listed.trim() == name),
        }
    }
}

impl PartialEq for Matcher {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

/// `a(b|c)` becomes `ab` and `ac`.
fn without_groups(pattern: &str) -> Vec<String> {
    let (mut pending, mut done) = (vec![pattern.replace("(?:", "(")], Vec::new());
    for _ in 0..MAX_ALTERNATIVES {
        let Some(text) = pending.pop() else { break };
        match innermost_group(&text) {
            Some((before, group, after)) => {
                let choices = group.split('|').take(MAX_ALTERNATIVES - pending.len());
                pending.extend(choices.map(|choice| format!("{before}{choice}{after}")));
            }
            None => done.push(text),
        }
    }
    [done, pending].concat()
}

fn innermost_group(text: &str) -> Option<(&str, &str, &str)> {
    let (start, after) = text.split_once(')')?;
    let (before, group) = start.rsplit_once('(')?;
    Some((before, group, after))
}
