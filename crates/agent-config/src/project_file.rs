//! One settings file that needs trust: what it sets, and what is left of that without trust.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use agent_mcp::ServerConfig;
use agent_permissions::{Mode, Rule};
use agent_session::command_hooks::HookConfig;
use serde::Deserialize;
use serde_json::Value;

use crate::file::File;
use crate::layer::{Layer, Notes};
use crate::remembered::digest;
use crate::{ConfigError, Settings, claude};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Config,
    McpServers,
    ClaudeHooks,
    ClaudePermissions,
}

pub(crate) struct ProjectFile {
    path: PathBuf,
    base: PathBuf,
    /// The folder for which it is accepted: the project's root, or the user's `.claude`.
    pub(crate) scope: PathBuf,
    pub(crate) is_users: bool,
    format: Format,
    parsed: Result<Parsed, ConfigError>,
    restrictions: Settings,
    /// Its digest when the user last accepted it.
    pub(crate) accepted: Option<String>,
}

#[derive(Default)]
struct Parsed {
    settings: Settings,
    /// The part that is used, written out again: no comment or padding can hide anything in it.
    shown: String,
    notes: Notes,
}

impl ProjectFile {
    pub(crate) fn of_project(base: &Path, name: &str, root: &Path, format: Format) -> Option<Self> {
        Self::read(base.join(name), base, root, format, false)
    }

    /// Its relative paths count from the working `folder`.
    pub(crate) fn of_user(path: &Path, folder: &Path, format: Format) -> Option<Self> {
        Self::read(path.into(), folder, path.parent()?, format, true)
    }

    fn read(
        path: PathBuf,
        base: &Path,
        scope: &Path,
        format: Format,
        is_users: bool,
    ) -> Option<Self> {
        let file = File::read(&path).transpose()?;
        let own_folder = is_users.then_some(scope);
        let parsed =
            file.as_ref().map_err(Clone::clone).and_then(|it| format.parse(it, own_folder));
        let restrictions = match (format, file, &parsed) {
            (Format::Config, Ok(file), _) => restrictions_in(&file.toml().unwrap_or_default()),
            (_, _, Ok(Parsed { settings, .. })) => Settings {
                permission_mode: settings.permission_mode,
                deny: settings.deny.clone(),
                ask: settings.ask.clone(),
                disabled_servers: settings.disabled_servers.clone(),
                ..Settings::default()
            },
            _ => Settings::default(),
        };
        let (base, scope) = (base.into(), scope.into());
        Some(Self { path, base, scope, is_users, format, parsed, restrictions, accepted: None })
    }

    /// Lets its mode hold without trust only if that is no looser than `before`, which holds without
    /// this file. Returns the stricter of the two.
    pub(crate) fn limit_mode(&mut self, before: Mode) -> Mode {
        let rank = |mode| Mode::ALL.iter().position(|&known| known == mode);
        self.restrictions.permission_mode.take_if(|own| rank(*own) > rank(before));
        self.restrictions.permission_mode.unwrap_or(before)
    }

    fn name(&self) -> String {
        let from_root = self.path.strip_prefix(&self.scope).ok().filter(|_| !self.is_users);
        from_root.unwrap_or(&self.path).display().to_string()
    }

    /// What its acceptance is remembered under.
    pub(crate) fn key(&self) -> String {
        match self.format {
            Format::ClaudePermissions => format!("{} (permissions)", self.name()),
            _ => self.name(),
        }
    }

    /// For the user's own hooks, their file's path from `root`, if it lies in there.
    pub(crate) fn name_as_project_hooks(&self, root: &Path) -> Option<String> {
        let name = self.path.strip_prefix(root).ok()?.display().to_string();
        (self.is_users && self.format == Format::ClaudeHooks).then_some(name)
    }

    /// A broken file has none, and so cannot be accepted.
    pub(crate) fn digest(&self) -> Option<String> {
        self.parsed.as_ref().ok().map(|it| digest(it.shown.as_bytes()))
    }

    pub(crate) fn is_untrusted(&self) -> bool {
        self.parsed
            .as_ref()
            .map_or(true, |it| it.settings != self.restrictions && self.accepted != self.digest())
    }

    pub(crate) fn show(&self) -> String {
        match &self.parsed {
            Ok(parsed) => format!("{}:\n{}", self.path.display(), parsed.shown.trim_end()),
            Err(error) => error.to_string(),
        }
    }

    /// What is lost if it is not trusted.
    pub(crate) fn describe(&self) -> String {
        let name = self.name();
        match self.format {
            Format::Config if self.parsed.is_err() && self.restrictions.deny.is_empty() => {
                format!("the settings in {name}")
            }
            Format::Config => format!("the settings in {name} (deny rules aside)"),
            Format::McpServers => format!("the MCP servers in {name}"),
            Format::ClaudeHooks => format!("the hooks in {name}"),
            Format::ClaudePermissions if self.parsed.is_err() => format!("all rules in {name}"),
            Format::ClaudePermissions => format!("what {name} allows"),
        }
    }

    pub(crate) fn into_layer(
        self,
        is_skipped: bool,
        warnings: &mut Vec<String>,
    ) -> Result<Layer, ConfigError> {
        let (mut settings, notes) = match self.parsed {
            Ok(Parsed { notes, .. }) if is_skipped => (self.restrictions, notes),
            Ok(Parsed { settings, notes, .. }) => (settings, notes),
            // Skipping a broken file that the user once accepted could drop their deny rules.
            Err(error) if !is_skipped || self.accepted.is_some() => return Err(error),
            Err(error) => {
                warnings.push(error.to_string());
                let what = if self.format == Format::ClaudeHooks { "hooks" } else { "settings" };
                let unused = vec![format!("its {what} (the file is broken)")];
                (self.restrictions, Notes { unused, ..Notes::default() })
            }
        };
        if !self.is_users {
            settings.hooks = settings.hooks.in_project(&self.base);
        }
        Ok(Layer { path: self.path, base: self.base, settings, is_skipped, notes })
    }
}

impl Format {
    pub(crate) fn is_claude(self) -> bool {
        matches!(self, Self::ClaudeHooks | Self::ClaudePermissions)
    }

    fn parse(self, file: &File, own_folder: Option<&Path>) -> Result<Parsed, ConfigError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct McpFile {
            #[serde(default)]
            mcp_servers: BTreeMap<String, ServerConfig>,
        }
        #[derive(Deserialize)]
        struct ClaudeFile {
            #[serde(default)]
            hooks: HookConfig,
        }

        let part = |key| file.json::<Value>().map(|whole| format!("{:#}", whole[key]));
        let Parsed { mut settings, mut notes, .. } = Parsed::default();
        let shown = match self {
            Self::Config => {
                settings = file.toml()?;
                if settings.claude_settings.is_some() {
                    notes.warn("`claude_settings` counts only in your own config.toml");
                }
                file.toml::<toml::Table>()?.to_string()
            }
            Self::McpServers => {
                settings.mcp_servers = file.json::<McpFile>()?.mcp_servers;
                part("mcpServers")?
            }
            Self::ClaudeHooks => {
                settings.hooks = file.json::<ClaudeFile>()?.hooks;
                part("hooks")?
            }
            Self::ClaudePermissions => {
                (settings, notes) = claude::read(&file.json()?, own_folder);
                claude::show(&settings)
            }
        };
        Ok(Parsed { settings, shown, notes })
    }
}

/// The part of a `config.toml` that needs no trust. Each rule is parsed alone, so that it holds even
/// if another rule or setting is wrong.
fn restrictions_in(file: &toml::Table) -> Settings {
    let rules = |key: &str| -> Vec<Rule> {
        let items = file.get(key).and_then(toml::Value::as_array).into_iter().flatten();
        items.filter_map(|item| item.as_str()?.parse().ok()).collect()
    };
    let permission_mode = file.get("permission_mode").and_then(|it| it.clone().try_into().ok());
    Settings { permission_mode, deny: rules("deny"), ask: rules("ask"), ..Settings::default() }
}
