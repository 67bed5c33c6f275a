//! The shared handle to the mode and the rules.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent_tools::{Effect, Effects};
use parking_lot::RwLock;
use url::Url;

use crate::guarded::{self, GuardedPaths, Index};
use crate::judge::{Judge, with_ask_rules};
use crate::pattern::{AllowOrDeny, LOOPBACK_HOSTS};
use crate::places::{Places, resolve};
use crate::rule::Kind;
use crate::rule_list::RuleList;
use crate::sandbox_reach::SandboxReach;
use crate::settings::Settings;
use crate::shell::{self, Part};
use crate::{Mode, Rule, Ruling};

/// A mode, rules, and the folders that they refer to. Clones share them, and see each change.
#[derive(Clone, Debug)]
pub struct Policy(Arc<RwLock<Arc<Settings>>>);

impl Policy {
    /// Starts a policy for this workspace, an absolute path. Commands are taken to start there.
    pub fn builder(workspace: impl Into<PathBuf>) -> PolicyBuilder {
        let workspace = resolve(&workspace.into());
        let places = Places {
            workspace,
            added: Vec::new(),
            home: None,
            protected: Vec::new(),
            readable: Vec::new(),
            private: Vec::new(),
        };
        PolicyBuilder {
            places,
            mode: Mode::default(),
            allow: Vec::new(),
            deny: Vec::new(),
            ask: Vec::new(),
        }
    }

    /// Whether a call of `tool` with these effects may run.
    ///
    /// It looks at the disk, and for a command that searches a folder it walks that folder, so
    /// async code should judge commands on a blocking thread.
    pub fn judge(&self, tool: &str, effects: &Effects) -> Ruling {
        let settings = self.settings();
        with_ask_rules(Judge::new(&settings, tool).judge(effects), &settings, tool, effects)
    }

    /// Whether a call with these effects is known to change nothing, whatever the mode and the
    /// rules say of it. It looks at the disk, as [`Self::judge`] does.
    #[doc(hidden)]
    pub fn only_reads(&self, effects: &Effects) -> bool {
        let places = &self.settings().places;
        let folder = effects.working_folder().map_or_else(|| places.workspace.clone(), resolve);
        effects.iter().all(|effect| match effect {
            Effect::Read(_) | Effect::WorkingFolder(_) => true,
            Effect::Command(line) | Effect::SandboxedCommand(line) => {
                shell::parts_of(line, folder.clone(), places).iter().all(Part::only_reads)
            }
            _ => false,
        })
    }

    /// Whether to leave this file out of search results, because a rule denies it or asks about it,
    /// or it usually holds secrets.
    ///
    /// It makes no system call: give it an absolute path with links resolved.
    pub fn hides(&self, path: &Path) -> bool {
        let settings = self.settings();
        let asks = |list: &RuleList| {
            list.for_path(Kind::Read, path, &settings.places.workspace).next().is_some()
        };
        settings.denies_reading(path).is_some()
            || settings.ask.iter().any(asks)
            || settings.places.is_in_private_folder(path)
            || settings.mode != Mode::Bypass && settings.is_unallowed_secret(path)
    }

    /// The deny rule that forbids reading this file, by its own path or the one that it links to.
    #[doc(hidden)]
    pub fn rule_against_reading(&self, path: &Path) -> Option<Rule> {
        let settings = self.settings();
        let path = settings.places.locate(path);
        let by_path = path.forms().find_map(|form| settings.denies_reading(form));
        by_path.or(settings.deny.for_tool("read")).cloned()
    }

    /// Whether this is in a [private](PolicyBuilder::private) folder, or links into one.
    #[doc(hidden)]
    pub fn is_private(&self, path: &Path) -> bool {
        let places = &self.settings().places;
        places.is_private(&places.locate(path))
    }

    /// Whether the mode or a rule lets `fetch` connect to this URL without asking.
    pub fn allows_url(&self, url: &str) -> bool {
        self.judge("fetch", &Effect::Network(url.to_owned()).into()) == Ruling::Allow
    }

    /// Whether an allow rule names this URL's host exactly, which fetching a private address
    /// requires. A wildcard rule or a mode is not enough.
    pub fn names_host_of(&self, url: &str) -> bool {
        let settings = self.settings();
        Url::parse(url).is_ok_and(|url| settings.allow.for_url(&url).any(|(_, p)| !p.is_wildcard()))
    }

    /// Whether a sandboxed command may connect to this host, a name or an address as in a URL. One
    /// that `is_private` needs a rule that names it exactly.
    #[doc(hidden)]
    pub fn judge_connection(&self, host: &str, port: u16, is_private: bool) -> Ruling {
        // With the scheme whose usual port this is, the rule that is offered names no port.
        let scheme = if port == 80 { "http" } else { "https" };
        let text = format!("{scheme}://{host}:{port}");
        let Ok(url) = Url::parse(&text) else {
            return Ruling::Deny { reason: format!("{host:?} is not a host") };
        };
        let ruling = self.judge("fetch", &Effect::Network(text.clone()).into());
        if !is_private || is_by_deny_or_ask_rule(&ruling) || self.names_host_of(&text) {
            return ruling;
        }
        let rule = Rule::new(Kind::Fetch, &format!("{}:{port}", url.host_str().unwrap_or(host)));
        let reason = format!("it connects to {host}, a private address");
        Ruling::Ask { reason, rules: rule.into_iter().collect(), is_protected: false }
    }

    /// The ports of this machine's loopback that rules such as `fetch(127.0.0.1:5432)` open.
    #[doc(hidden)]
    pub fn loopback_ports(&self) -> Vec<u16> {
        let is_closed =
            |host, port| is_by_deny_or_ask_rule(&self.judge_connection(host, port, true));
        let settings = self.settings();
        let named = settings.allow.hosts().filter_map(|pattern| pattern.loopback_port());
        named.filter(|port| !LOOPBACK_HOSTS.iter().any(|host| is_closed(host, *port))).collect()
    }

    /// What a sandbox must hide and keep read-only just now. It walks the workspace, so async code
    /// should call it on a blocking thread.
    #[doc(hidden)]
    pub fn guarded_paths(&self) -> GuardedPaths {
        guarded::paths(&self.settings())
    }

    /// The folders outside the workspace that a commit writes to, as in a linked worktree.
    #[doc(hidden)]
    pub fn git_folders(&self) -> Vec<PathBuf> {
        guarded::git_folders_outside(&self.settings().places)
    }

    /// Says that in [`Mode::Auto`] commands run in a sandbox, which hides these paths and the
    /// credentials in the [home](PolicyBuilder::home) folder. In that mode a tool may then, as a
    /// command may, read all else but secret files, and write in `/tmp`.
    #[doc(hidden)]
    pub fn assume_sandbox(&self, hidden: Vec<PathBuf>) {
        self.change(|settings| settings.sandbox = SandboxReach::new(&settings.places, hidden));
    }

    /// The mode in force.
    pub fn mode(&self) -> Mode {
        self.settings().mode
    }

    /// Changes the mode.
    pub fn set_mode(&self, mode: Mode) {
        self.change(|settings| settings.mode = mode);
    }

    /// Adds an allow rule.
    pub fn allow(&self, rule: Rule) {
        self.change(|settings| settings.allow.add(rule, &settings.places));
    }

    /// Adds a deny rule.
    pub fn deny(&self, rule: Rule) {
        self.change(|settings| settings.deny.add(rule, &settings.places));
    }

    /// Takes this rule out of both lists, and tells whether it was in either.
    pub fn remove(&self, rule: &Rule) -> bool {
        self.change(|settings| settings.allow.remove(rule) | settings.deny.remove(rule))
    }

    /// The allow rules, oldest first.
    pub fn allow_rules(&self) -> Vec<Rule> {
        self.settings().allow.rules().cloned().collect()
    }

    /// The deny rules, oldest first.
    pub fn deny_rules(&self) -> Vec<Rule> {
        self.settings().deny.rules().cloned().collect()
    }

    /// The ask rules, oldest first.
    pub fn ask_rules(&self) -> Vec<Rule> {
        self.settings().ask.iter().flat_map(RuleList::rules).cloned().collect()
    }

    fn settings(&self) -> Arc<Settings> {
        self.0.read().clone()
    }

    fn change<T>(&self, change: impl FnOnce(&mut Settings) -> T) -> T {
        let mut current = self.0.write();
        let settings = Arc::make_mut(&mut current);
        settings.index = Index::default();
        change(settings)
    }
}

/// Builds a [`Policy`]. Relative paths count from the workspace.
#[derive(Clone, Debug)]
#[must_use]
pub struct PolicyBuilder {
    places: Places,
    mode: Mode,
    allow: Vec<Rule>,
    deny: Vec<Rule>,
    ask: Vec<Rule>,
}

impl PolicyBuilder {
    /// Says what `~` means. Without it, a command that reads from `~` asks.
    pub fn home(mut self, home: impl AsRef<Path>) -> Self {
        self.places.home = Some(self.places.workspace.join(home));
        self
    }

    /// Makes another folder count as the workspace. Relative paths and rules do not start there.
    pub fn add_folder(mut self, folder: impl AsRef<Path>) -> Self {
        self.places.added.push(resolve(&self.places.workspace.join(folder)));
        self
    }

    /// Makes every write to this file or folder ask, except in [`Mode::Bypass`]. `.git`,
    /// `.agents`, `.mcp.json` and git's settings are protected already.
    pub fn protect(mut self, path: impl AsRef<Path>) -> Self {
        self.places.protected.push(self.places.workspace.join(path));
        self
    }

    /// Denies every call that is seen to read or change a file in this folder, whatever the mode
    /// and the rules. It need not exist yet.
    pub fn private(mut self, folder: impl AsRef<Path>) -> Self {
        self.places.private.push(resolve(&self.places.workspace.join(folder)));
        self
    }

    /// Lets this folder be read as if it were in the workspace. It need not exist yet.
    pub fn readable(mut self, folder: impl AsRef<Path>) -> Self {
        self.places.readable.push(self.places.workspace.join(folder));
        self
    }

    /// Sets the first mode. The default is [`Mode::Ask`].
    pub fn mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }

    /// Adds allow rules.
    pub fn allow(mut self, rules: impl IntoIterator<Item = Rule>) -> Self {
        self.allow.extend(rules);
        self
    }

    /// Adds deny rules.
    pub fn deny(mut self, rules: impl IntoIterator<Item = Rule>) -> Self {
        self.deny.extend(rules);
        self
    }

    /// Adds rules whose calls need a person's approval in every mode, whatever allows them.
    pub fn ask(mut self, rules: impl IntoIterator<Item = Rule>) -> Self {
        self.ask.extend(rules);
        self
    }

    /// Makes the policy.
    pub fn build(self) -> Policy {
        let (allow, deny) = (RuleList::new(AllowOrDeny::Allow), RuleList::new(AllowOrDeny::Deny));
        let alone = |rule| {
            let mut list = deny.clone();
            list.add(rule, &self.places);
            list
        };
        let ask = self.ask.into_iter().map(alone).collect();
        let settings = Settings {
            places: self.places,
            mode: self.mode,
            ask,
            allow,
            deny,
            index: Index::default(),
            sandbox: None,
        };
        let policy = Policy(Arc::new(RwLock::new(Arc::new(settings))));
        self.allow.into_iter().for_each(|rule| policy.allow(rule));
        self.deny.into_iter().for_each(|rule| policy.deny(rule));
        policy
    }
}

/// Whether no allow rule could change this ruling on a connection.
fn is_by_deny_or_ask_rule(ruling: &Ruling) -> bool {
    matches!(ruling, Ruling::Deny { .. } | Ruling::Ask { is_protected: true, .. })
}
