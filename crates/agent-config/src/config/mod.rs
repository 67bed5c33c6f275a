//! All the sources together, and the settings that follow from them.

mod carried_over;
mod loading;

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use agent_loop::providers::{Demo, Preset};
use agent_loop::{Budget, Model, Provider};
use agent_mcp::ServerConfig;
use agent_permissions::{Policy, PolicyBuilder, Rule};
use agent_session::Context;
use agent_session::command_hooks::{CommandHooks, HookConfig};

#[doc(hidden)]
pub use self::loading::Loading;
use crate::headers::variables_in;
use crate::layer::Layer;
use crate::project;
use crate::remembered::Remembered;
use crate::rows::set;
use crate::{ConfigError, Environment, Folders, Settings, Trust, TrustRequest};

/// A coding task takes many more rounds than the library's default allows.
const DEFAULT_MAX_ROUNDS: u32 = 200;

/// The settings in force in one working folder.
pub struct Config {
    folder: PathBuf,
    root: PathBuf,
    environment: Environment,
    /// `None` if only the project's files count.
    folders: Option<Folders>,
    /// A later file overrides an earlier one.
    pub(crate) files: Vec<Layer>,
    pub(crate) flags: Settings,
    pub(crate) presets: Vec<Preset>,
    saved_rules: Vec<Rule>,
    warnings: Vec<String>,
}

/// Loading.
impl Config {
    /// Reads the user's file and the project's, for work in `folder`, an absolute path.
    ///
    /// `ask` is called only if the project has files that are new or changed since they were
    /// accepted, and that do more than restrict.
    pub fn load(
        folder: &Path,
        environment: Environment,
        flags: Settings,
        ask: impl FnOnce(&TrustRequest) -> Trust,
    ) -> Result<Self, ConfigError> {
        let loading = Loading::new(folder, environment, flags)?;
        let answer = loading.trust_request().map(|request| ask(&request));
        loading.finish(answer)
    }

    /// What the user should be told at start-up, such as which files were skipped.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The value that the strongest source gives to a setting.
    pub fn get<T: Clone>(&self, setting: impl Fn(&Settings) -> &Option<T>) -> Option<T> {
        self.sources().rev().find_map(|source| setting(source).clone())
    }

    /// The settings of every source. A later one overrides an earlier one.
    pub(crate) fn sources(&self) -> impl DoubleEndedIterator<Item = &Settings> {
        self.files.iter().map(|layer| &layer.settings).chain([&self.flags])
    }
}

/// Places and variables.
impl Config {
    /// The working folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The user's own folders.
    pub fn folders(&self) -> &Folders {
        self.user_folders().unwrap_or(Folders::none())
    }

    /// The user's own folders, unless this came from [`Loading::project_only`].
    #[doc(hidden)]
    pub fn user_folders(&self) -> Option<&Folders> {
        self.folders.as_ref()
    }

    /// All the variables, keys included.
    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    /// The variables for commands, hooks, git and MCP servers: all but any provider's key.
    pub fn child_environment(&self) -> Vec<(OsString, OsString)> {
        let mut secret = agent_loop::providers::key_variables();
        for source in self.sources() {
            let rows = || source.providers.values();
            let headers =
                rows().flat_map(|row| row.headers.values()).chain(source.headers.values());
            secret.extend(rows().filter_map(|row| row.key_variable()).map(String::from));
            secret.extend(headers.flat_map(|value| variables_in(value)).map(String::from));
        }
        self.environment.without(&secret)
    }

    /// What the model is told of its surroundings: the prompts, the user's own `AGENTS.md`, and
    /// the local date.
    pub fn context(&self) -> Context {
        let environment = self.environment.clone();
        let mut context = Context::new(&self.folder)
            .git_environment(self.child_environment())
            .today(move || environment.today());
        let user_rules = self.user_folders().map(|folders| folders.config().join("AGENTS.md"));
        context = set(context, user_rules, Context::user_rules);
        context = set(context, self.folders().claude(), Context::user_claude_folder);
        context = set(context, self.folders().home(), Context::home);
        context = set(context, self.get(|it| &it.system_prompt), Context::base);
        set(context, self.get(|it| &it.append_system_prompt), Context::append)
    }

    /// Where skills are looked for, the strongest first: up through the project, then the user's.
    pub fn skill_folders(&self) -> Vec<PathBuf> {
        let within =
            |folder: &Path| [".agents/skills", ".claude/skills"].map(|name| folder.join(name));
        let mut folders: Vec<_> =
            project::upward(&self.folder, &self.root).flat_map(within).collect();
        folders.extend(self.user_folders().map(|own| own.config().join("skills")));
        folders.extend(self.folders().home().into_iter().flat_map(within));
        folders
    }
}

/// Limits, permissions and extensions.
impl Config {
    /// The most rounds in a turn.
    pub fn max_rounds(&self) -> u32 {
        self.get(|it| &it.max_turns).map_or(DEFAULT_MAX_ROUNDS, Into::into)
    }

    /// The longest that a turn may take.
    pub fn max_time(&self) -> Option<Duration> {
        self.get(|it| &it.max_time).map(|time| time.seconds())
    }

    /// The limits on a turn's time, tokens and cost.
    pub fn budget(&self) -> Budget {
        let mut budget = Budget::new();
        budget = set(budget, self.max_time(), Budget::time);
        budget = set(budget, self.get(|it| &it.token_budget), |b, tokens| b.tokens(tokens.get()));
        set(budget, self.get(|it| &it.max_cost), |b, dollars| b.cost(dollars.get()))
    }

    /// Fails, saying how to set the price, if there is a cost limit and `model` has none.
    pub fn check_price(&self, model: &Model) -> Result<(), ConfigError> {
        self.budget().check(model).map_err(|_| {
            if model == Demo::new().model() {
                return ConfigError::Invalid("the demo model has no price; leave out the cost limit".into());
            }
            ConfigError::Invalid(format!(
                "a cost limit needs the price of {id}. Give it in US dollars for a million tokens, \
                 in {file}:\n\n[models.\"{id}\"]\nprices = {{ input = 3.0, output = 15.0, cache_read = 0.3 }}",
                id = model.id,
                file = self.folders().config_file().display(),
            ))
        })
    }

    /// The mode and the rules of all sources, with every file that feeds them protected.
    pub fn policy(&self) -> PolicyBuilder {
        let rules = |list: fn(&Settings) -> &Vec<Rule>| {
            let of_files = self.files.iter().flat_map(move |layer| {
                list(&layer.settings).iter().map(|rule| anchored(rule, &layer.base, &self.folder))
            });
            of_files.chain(list(&self.flags).iter().cloned())
        };
        let own = self.user_folders().into_iter().flat_map(|it| [it.config(), it.data()]);
        let policy = own
            .chain(self.folders().claude())
            .chain(self.flags.mcp_files.iter().map(PathBuf::as_path))
            .fold(Policy::builder(&self.folder), PolicyBuilder::protect)
            .mode(self.get(|it| &it.permission_mode).unwrap_or_default())
            .allow(rules(|it| &it.allow).chain(self.saved_rules.clone()))
            .deny(rules(|it| &it.deny))
            .ask(rules(|it| &it.ask));
        let claude_folders = project::upward(&self.folder, &self.root).map(|it| it.join(".claude"));
        let policy = claude_folders.fold(policy, PolicyBuilder::protect);
        let policy = set(policy, self.user_folders().map(Folders::keys), PolicyBuilder::private);
        set(policy, self.folders().home(), PolicyBuilder::home)
    }

    /// Saves a rule that the user approved for good. It holds in this working folder only.
    pub fn save_rule(&self, rule: &Rule) -> Result<(), ConfigError> {
        Remembered::update(self.user_folders(), &self.folder, |saved| {
            if !saved.allow.contains(rule) {
                saved.allow.push(rule.clone());
            }
        })
    }

    /// The folders outside the workspace that sandboxed commands may write to.
    pub fn cache_folders(&self) -> Vec<PathBuf> {
        let all = self.files.iter().flat_map(|Layer { base, settings, .. }| {
            settings.sandbox.cache_folders.iter().map(|path| self.folders().expand(path, base))
        });
        all.collect()
    }

    /// The MCP servers by name. Where a name comes twice, the later wins.
    pub fn mcp_servers(&self) -> Vec<(String, ServerConfig)> {
        let all = self.files.iter().flat_map(|Layer { path, base, settings, .. }| {
            let is_disabled = |name| {
                path.ends_with(".mcp.json")
                    && self.sources().any(|it| it.disabled_servers.contains(name))
            };
            let servers = settings.mcp_servers.iter().filter(move |(name, _)| !is_disabled(*name));
            servers.map(|(name, server)| (name.clone(), server.clone().starting_in(base)))
        });
        all.chain(self.flags.mcp_servers.clone()).collect()
    }

    /// The command hooks of all files, the user's first, if there are any. A project's run in
    /// the folder of their file, and the user's in that of the strongest file that has some.
    pub fn command_hooks(&self) -> Option<CommandHooks> {
        if self.get(|it| &it.disable_hooks) == Some(true) {
            return None;
        }
        let strongest = self.files.iter().rfind(|layer| !layer.settings.hooks.is_empty())?;
        let hooks = CommandHooks::new(self.hooks(), &self.folder, self.child_environment());
        Some(hooks.in_project(&strongest.base))
    }

    pub(crate) fn hooks(&self) -> HookConfig {
        let mut hooks = HookConfig::default();
        self.sources().for_each(|source| hooks.extend(source.hooks.clone()));
        hooks
    }
}

/// A rule that was written in `base`, as it must be written in `folder`, which is in or below it.
fn anchored(rule: &Rule, base: &Path, folder: &Path) -> Rule {
    let climb = "../".repeat(folder.strip_prefix(base).map_or(0, |below| below.iter().count()));
    let text = rule.to_string();
    let moved =
        text.strip_suffix(')').and_then(|text| text.split_once('(')).and_then(|(kind, path)| {
            // Any other pattern is absolute, or matches at any depth.
            let is_anchored = (path.trim_end_matches('/').contains('/') || path == ".")
                && !path.starts_with(['/', '~'])
                && !path.starts_with("**/");
            let is_path = matches!(kind, "read" | "edit");
            (is_path && is_anchored).then(|| format!("{kind}({climb}{path})").parse().ok())?
        });
    moved.unwrap_or_else(|| rule.clone())
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config").field("folder", &self.folder).finish_non_exhaustive()
    }
}
