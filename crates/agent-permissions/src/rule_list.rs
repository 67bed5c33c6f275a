//! The allow rules or the deny rules, ready to be matched.

use std::path::Path;

use url::Url;

use crate::Rule;
use crate::pattern::{AllowOrDeny, CommandPattern, HostPattern, PathPattern, matches_tool};
use crate::places::Places;
use crate::rule::Kind;

#[derive(Clone, Debug)]
enum Pattern {
    Tool,
    Command(CommandPattern),
    Path(PathPattern),
    Host(HostPattern),
}

#[derive(Clone, Debug)]
pub(crate) struct RuleList {
    list: AllowOrDeny,
    entries: Vec<(Rule, Pattern)>,
}

impl RuleList {
    pub(crate) fn new(list: AllowOrDeny) -> Self {
        Self { list, entries: Vec::new() }
    }

    pub(crate) fn add(&mut self, rule: Rule, places: &Places) {
        if self.rules().any(|held| *held == rule) {
            return;
        }
        let text = &rule.pattern;
        let pattern = match rule.kind {
            Kind::Tool => Some(Pattern::Tool),
            Kind::Command => {
                Some(Pattern::Command(CommandPattern::new(text, places.home.as_deref())))
            }
            Kind::Read | Kind::Edit => {
                Some(Pattern::Path(PathPattern::new(text, places, self.list)))
            }
            Kind::Fetch => HostPattern::parse(text).ok().map(Pattern::Host),
        };
        self.entries.extend(pattern.map(|pattern| (rule, pattern)));
    }

    pub(crate) fn remove(&mut self, rule: &Rule) -> bool {
        self.entries.extract_if(.., |(held, _)| held == rule).count() > 0
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(crate) fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.entries.iter().map(|(rule, _)| rule)
    }

    pub(crate) fn for_tool(&self, tool: &str) -> Option<&Rule> {
        self.rules()
            .find(|rule| rule.kind == Kind::Tool && matches_tool(&rule.pattern, tool, self.list))
    }

    pub(crate) fn commands(&self) -> impl Iterator<Item = (&Rule, &CommandPattern)> {
        self.entries.iter().filter_map(|(rule, pattern)| match pattern {
            Pattern::Command(pattern) => Some((rule, pattern)),
            _ => None,
        })
    }

    pub(crate) fn paths(&self, kind: Kind) -> impl Iterator<Item = &PathPattern> {
        self.entries.iter().filter_map(move |(rule, pattern)| match pattern {
            Pattern::Path(pattern) if rule.kind == kind => Some(pattern),
            _ => None,
        })
    }

    pub(crate) fn hosts(&self) -> impl Iterator<Item = &HostPattern> {
        self.entries.iter().filter_map(|(_, pattern)| match pattern {
            Pattern::Host(pattern) => Some(pattern),
            _ => None,
        })
    }

    /// The rules of this kind that match `path`.
    pub(crate) fn for_path(
        &self,
        kind: Kind,
        path: &Path,
        workspace: &Path,
    ) -> impl Iterator<Item = (&Rule, &PathPattern)> {
        self.entries.iter().filter_map(move |(rule, pattern)| match pattern {
            Pattern::Path(pattern) if rule.kind == kind && pattern.matches(path, workspace) => {
                Some((rule, pattern))
            }
            _ => None,
        })
    }

    pub(crate) fn for_url(&self, url: &Url) -> impl Iterator<Item = (&Rule, &HostPattern)> {
        self.entries.iter().filter_map(|(rule, pattern)| match pattern {
            Pattern::Host(pattern) if pattern.matches(url) => Some((rule, pattern)),
            _ => None,
        })
    }
}
