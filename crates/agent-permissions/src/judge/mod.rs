//! Weighs each effect of one call against the mode and the rules.

mod ask_rules;
mod commands;
mod files;

use std::cell::OnceCell;
use std::path::PathBuf;

use agent_tools::{Effect, Effects};
use url::Url;

pub(crate) use self::ask_rules::with_ask_rules;
use crate::rule::Kind;
use crate::ruling::{Findings, Suggestion};
use crate::search::MAX_WALKED_ENTRIES;
use crate::settings::Settings;
use crate::{Mode, Rule, Ruling, suggest};

const READ_ONLY_REASON: &str = "the session is in read-only mode, which permits only \
    reading and searching files in the workspace, and no commands. Propose a plan instead; the \
    user can then change the mode.";

const PLAN_REASON: &str = "the session is in plan mode, which permits only reading, and commands \
    that are known to only read. Lay out your plan; the user can then accept it.";

/// What has been granted to a call, or to a part of one, beyond the mode. No grant covers a
/// denied or a protected path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Grant {
    Nothing,
    /// It may touch files anywhere, except secrets.
    Anywhere,
    /// The user has approved exactly this, or has turned questions off.
    Everything,
}

pub(crate) struct Judge<'a> {
    settings: &'a Settings,
    tool: &'a str,
    findings: Findings,
    protected_paths: OnceCell<Vec<PathBuf>>,
    walk_entries_left: usize,
}

impl<'a> Judge<'a> {
    pub(crate) fn new(settings: &'a Settings, tool: &'a str) -> Self {
        Self {
            settings,
            tool,
            findings: Findings::default(),
            protected_paths: OnceCell::new(),
            walk_entries_left: MAX_WALKED_ENTRIES,
        }
    }

    pub(crate) fn judge(self, effects: &Effects) -> Ruling {
        let Settings { mode, deny, places, .. } = self.settings;
        if *mode != Mode::Bypass || !deny.is_empty() {
            return self.weigh(effects);
        }
        // Only a private folder can stand in the way, and nothing is asked.
        let has_private = places.private.iter().any(|folder| folder.exists());
        let ruling = has_private.then(|| self.weigh(effects));
        ruling.filter(|ruling| matches!(ruling, Ruling::Deny { .. })).unwrap_or(Ruling::Allow)
    }

    fn weigh(mut self, effects: &Effects) -> Ruling {
        let Settings { mode, allow, deny, .. } = self.settings;
        let stands_for = tools_replaced_by(self.tool, effects);
        if let Some(rule) =
            deny.for_tool(self.tool).or(stands_for.iter().find_map(|it| deny.for_tool(it)))
        {
            self.deny_by(rule, "this tool");
        }
        let is_allowed = |tool: &&str| allow.for_tool(tool).is_some();
        let grant = match mode {
            Mode::Bypass => Grant::Everything,
            _ if is_allowed(&self.tool) || stands_for.iter().all(is_allowed) => Grant::Anywhere,
            _ => Grant::Nothing,
        };
        let mut whole_line = None;
        for effect in effects.iter() {
            match effect {
                Effect::Internal | Effect::Delegate | Effect::WorkingFolder(_) => {}
                // Judging a write covers reading the same file, so that one rule allows an edit.
                Effect::Read(path) if effects.iter().any(|e| *e == Effect::Write(path.clone())) => {
                }
                Effect::Read(path) => self.read_by_tool(path, grant),
                _ if *mode == Mode::ReadOnly => self.findings.deny(READ_ONLY_REASON.into()),
                Effect::Write(path) => self.write_by_tool(path, grant),
                Effect::Command(line) | Effect::SandboxedCommand(line) => {
                    let is_sandboxed =
                        *mode == Mode::Auto && matches!(effect, Effect::SandboxedCommand(_));
                    let grant = if is_sandboxed { grant.max(Grant::Anywhere) } else { grant };
                    self.command_line(line, effects, grant);
                    if *mode == Mode::Auto && !is_sandboxed {
                        self.findings.add_reason("it would run outside the sandbox");
                    }
                    whole_line = suggest::for_line(&effects.line_with_folder(line));
                }
                Effect::Network(url) => self.network(url, grant),
                Effect::Input(_) => {
                    self.deny_if_planning();
                    self.findings.add_reason("it types into that program");
                }
                _ => self.unknown(grant),
            }
        }
        self.findings.into_ruling(whole_line)
    }

    fn network(&mut self, url: &str, grant: Grant) {
        let Some(url) = Url::parse(url).ok().filter(Url::has_host) else {
            if grant == Grant::Nothing {
                self.findings.ask("its address is not a URL with a host".into(), Suggestion::None);
            }
            return;
        };
        let host = url.host_str().unwrap_or_default();
        if let Some((rule, _)) = self.settings.deny.for_url(&url).next() {
            self.deny_by(rule, host);
        } else if grant == Grant::Nothing && self.settings.allow.for_url(&url).next().is_none() {
            self.findings.ask(format!("it connects to {host}"), suggest::for_url(&url));
        }
    }

    /// For a part that could change something. No allow rule lifts this.
    fn deny_if_planning(&mut self) {
        if self.settings.mode == Mode::Plan {
            self.findings.deny(PLAN_REASON.into());
        }
    }

    /// A call with unknown effects can only be allowed by a rule that names its tool.
    fn unknown(&mut self, grant: Grant) {
        self.deny_if_planning();
        if grant == Grant::Nothing {
            let suggestion =
                Rule::new(Kind::Tool, self.tool).map_or(Suggestion::None, Suggestion::Rule);
            self.findings.ask(format!("the tool {} could do anything", self.tool), suggestion);
        }
    }

    fn deny_by(&mut self, rule: &Rule, what: &str) {
        self.findings.deny(format!(
            "the user's rule {rule} forbids {what}. Do not try to get around it; go on \
             without it, or tell the user what you need."
        ));
    }
}

/// The tools whose work a call does. Some models get `apply_patch` in place of `edit`, and the
/// user's rules must hold whichever model runs.
fn tools_replaced_by<'a>(tool: &'a str, effects: &Effects) -> Vec<&'a str> {
    let creates_file = |effect: &Effect| matches!(effect, Effect::Write(path) if !path.exists());
    match tool {
        "apply_patch" if effects.iter().any(creates_file) => vec!["edit", "write"],
        "apply_patch" => vec!["edit"],
        _ => vec![tool],
    }
}
