//! Which commands run on which events: the value of `hooks` in Claude Code's settings.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;

use super::matcher::Matcher;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const LONGEST_TIMEOUT_SECONDS: f64 = 3600.0;

pub(super) const ON_PROMPT: &str = "UserPromptSubmit";
pub(super) const BEFORE_TOOL: &str = "PreToolUse";
pub(super) const AFTER_TOOL: &str = "PostToolUse";
pub(super) const ON_STOP: &str = "Stop";
pub(super) const AFTER_FAILURE: &str = "PostToolUseFailure";
pub(super) const ON_SUB_AGENT_STOP: &str = "SubagentStop";
pub(super) const ON_SESSION_START: &str = "SessionStart";
pub(super) const ON_SESSION_END: &str = "SessionEnd";
pub(super) const BEFORE_COMPACTION: &str = "PreCompact";
pub(super) const ON_WAITING: &str = "Notification";
const EVENTS: [&str; 10] = [
    ON_PROMPT,
    BEFORE_TOOL,
    AFTER_TOOL,
    ON_STOP,
    AFTER_FAILURE,
    ON_SUB_AGENT_STOP,
    ON_SESSION_START,
    ON_SESSION_END,
    BEFORE_COMPACTION,
    ON_WAITING,
];

/// Commands by event. Get one by deserialising; a bad matcher or time-out is an error there.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "RawConfig")]
pub struct HookConfig(BTreeMap<String, Vec<Group>>);

#[derive(Deserialize)]
#[serde(transparent)]
struct RawConfig(BTreeMap<String, Vec<Group>>);

impl TryFrom<RawConfig> for HookConfig {
    type Error = String;

    /// A bad matcher on another event is only a warning, since it switches off no guard.
    fn try_from(RawConfig(events): RawConfig) -> Result<Self, String> {
        let groups =
            [BEFORE_TOOL, AFTER_TOOL].into_iter().filter_map(|it| events.get(it)).flatten();
        for matcher in groups.filter_map(|group| group.matcher.as_ref()) {
            if let Some(Err(error)) = &matcher.pattern {
                return Err(format!("the matcher `{}` is invalid: {error}", matcher.text));
            }
        }
        Ok(Self(events))
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct Group {
    matcher: Option<Matcher>,
    hooks: Vec<Handler>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "RawHandler")]
enum Handler {
    Script(Script),
    /// Names the feature that it uses and that is not supported.
    Unsupported(String),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Script {
    pub(super) command: String,
    pub(super) timeout: Duration,
    /// The project that it belongs to, if that is known.
    pub(super) project: Option<PathBuf>,
}

#[derive(Deserialize)]
struct RawHandler {
    #[serde(rename = "type")]
    kind: Option<String>,
    command: Option<String>,
    timeout: Option<f64>,
    #[serde(rename = "if")]
    condition: Option<String>,
    args: Option<Vec<String>>,
}

impl TryFrom<RawHandler> for Handler {
    type Error = String;

    fn try_from(raw: RawHandler) -> Result<Self, String> {
        if let Some(kind) = raw.kind.filter(|kind| kind != "command") {
            return Ok(Self::Unsupported(format!("the type `{kind}`")));
        }
        // If these fields were ignored, the command would judge calls that it was not written for.
        if raw.condition.is_some() || raw.args.is_some() {
            return Ok(Self::Unsupported("the field `if` or `args`".into()));
        }
        let timeout = match raw.timeout {
            None => DEFAULT_TIMEOUT,
            Some(seconds) if seconds > 0.0 => {
                Duration::from_secs_f64(seconds.min(LONGEST_TIMEOUT_SECONDS))
            }
            Some(_) => return Err("a hook's `timeout` must be a number of seconds above 0".into()),
        };
        Ok(Self::Script(Script {
            command: raw.command.ok_or("a hook needs a `command`")?,
            timeout,
            project: None,
        }))
    }
}

impl Script {
    /// The file that it runs, if it is one simple command that plainly names one: `./check` or
    /// `python3 check.py`.
    pub(super) fn file(&self, project: &Path) -> Option<PathBuf> {
        const INTERPRETERS: [&str; 5] = ["sh", "bash", "python", "python3", "node"];
        if self.command.contains(['|', '&', ';', '\n']) {
            return None;
        }
        let mut words = shlex::Shlex::new(&self.command);
        let word = match words.next()? {
            first if INTERPRETERS.contains(&first.as_str()) => words
                .next()
                .filter(|it| !it.starts_with('-') && Path::new(it).extension().is_some())?,
            first => Some(first).filter(|it| it.contains('/'))?,
        };
        let variables = ["$CLAUDE_PROJECT_DIR/", "${CLAUDE_PROJECT_DIR}/"];
        let in_project = variables.into_iter().find_map(|start| word.strip_prefix(start));
        let path = in_project.unwrap_or(&word);
        let is_plain = path.chars().all(|it| it.is_alphanumeric() || "/._- ".contains(it));
        is_plain.then(|| project.join(path).components().collect())
    }
}

impl HookConfig {
    /// Adds the hooks of `other` after these.
    pub fn extend(&mut self, other: Self) {
        for (event, groups) in other.0 {
            self.0.entry(event).or_default().extend(groups);
        }
    }

    /// Makes these commands run in `project`, whichever others they are later joined with.
    #[must_use]
    #[doc(hidden)]
    pub fn in_project(mut self, project: &Path) -> Self {
        for handler in self.0.values_mut().flatten().flat_map(|group| &mut group.hooks) {
            if let Handler::Script(script) = handler {
                script.project = Some(project.into());
            }
        }
        self
    }

    /// Whether it holds no hook at all.
    pub fn is_empty(&self) -> bool {
        self.handlers().next().is_none()
    }

    /// A line for each command that could run, for whoever is asked to trust them.
    pub fn describe(&self) -> Vec<String> {
        self.all_scripts().map(|(event, script)| format!("{event}: {}", script.command)).collect()
    }

    /// Each command that could run, with its event.
    pub(super) fn all_scripts(&self) -> impl Iterator<Item = (&str, &Script)> {
        self.handlers().filter_map(|(event, handler)| match handler {
            Handler::Script(script) if EVENTS.contains(&event) => Some((event, script)),
            _ => None,
        })
    }

    /// A line for each kind of hook that will never run, and why.
    pub fn warnings(&self) -> Vec<String> {
        let line = |(event, handler): (&str, &Handler)| match handler {
            _ if !EVENTS.contains(&event) => {
                Some(format!("`{event}` hooks are skipped: the events are {}", EVENTS.join(", ")))
            }
            Handler::Unsupported(what) => {
                Some(format!("a {event} hook is skipped: {what} is not supported"))
            }
            Handler::Script(_) => None,
        };
        let mut lines: Vec<String> = self.handlers().filter_map(line).collect();
        lines.dedup();
        let with_matchers =
            self.0.iter().filter(|(event, _)| ![ON_PROMPT, ON_STOP].contains(&event.as_str()));
        for (event, groups) in with_matchers.filter(|(event, _)| EVENTS.contains(&event.as_str())) {
            let matchers = groups.iter().filter_map(|group| group.matcher.as_ref());
            lines.extend(matchers.filter(|it| matches!(it.pattern, Some(Err(_)))).map(|it| {
                format!("a {event} hook is skipped: the matcher `{}` is invalid", it.text)
            }));
        }
        lines
    }

    fn handlers(&self) -> impl Iterator<Item = (&str, &Handler)> {
        self.0.iter().flat_map(|(event, groups)| {
            groups.iter().flat_map(|group| &group.hooks).map(|handler| (event.as_str(), handler))
        })
    }

    /// The distinct commands for `event`. Matchers are tried on `names`, or ignored if there are none.
    pub(super) fn scripts(&self, event: &str, names: &[&str]) -> Vec<&Script> {
        let applies = |group: &&Group| match &group.matcher {
            Some(matcher) if !names.is_empty() => names.iter().any(|it| matcher.matches(it)),
            _ => true,
        };
        let mut scripts: Vec<&Script> = Vec::new();
        for handler in
            self.0.get(event).into_iter().flatten().filter(applies).flat_map(|it| &it.hooks)
        {
            if let Handler::Script(script) = handler
                && scripts.iter().all(|known| {
                    known.command != script.command
                        || known.project.is_some() && known.project != script.project
                })
            {
                scripts.push(script);
            }
        }
        scripts
    }
}
