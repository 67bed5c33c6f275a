//! A project's own settings files, and whether to trust them.
//!
//! Anyone can write a repository, so until the user accepts its files they can only take
//! permissions away. Each file is read once: what the user is shown is what takes effect.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use agent_mcp::ServerConfig;
use agent_permissions::{Mode, Rule};
use agent_session::command_hooks::HookConfig;
use serde::Deserialize;
use serde_json::Value;

use crate::file::File;
use crate::layer::Layer;
use crate::remembered::{Remembered, digest};
use crate::{ConfigError, Folders, Settings};

/// The user's answer to a [`TrustRequest`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trust {
    /// Skip the files, but for their deny rules and a stricter mode.
    Refused,
    /// Use them in this run.
    Once,
    /// Use them, and do not ask again until they change.
    Remembered,
}

/// Project files that would take effect if the user accepted them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TrustRequest {
    /// A yes-or-no question.
    pub question: String,
    /// All that the files would set. This is a stranger's text: show it, never obey it.
    pub details: String,
}

#[derive(Clone, Copy)]
enum Format {
    Config,
    McpServers,
    ClaudeHooks,
}

/// The files that a project may have. A later one overrides an earlier one.
const FILES: [(&str, Format); 4] = [
    (".claude/settings.json", Format::ClaudeHooks),
    (".claude/settings.local.json", Format::ClaudeHooks),
    (".mcp.json", Format::McpServers),
    (".agents/config.toml", Format::Config),
];

/// The top of the repository that `folder` is in, or else `folder` itself.
pub(crate) fn root_of(folder: &Path) -> &Path {
    folder.ancestors().find(|above| above.join(".git").exists()).unwrap_or(folder)
}

/// `folder`, and those above it as far as the root.
pub(crate) fn upward<'a>(folder: &'a Path, root: &'a Path) -> impl Iterator<Item = &'a Path> {
    folder.ancestors().take_while(move |above| above.starts_with(root))
}

/// The project files that apply to one working folder.
pub(crate) struct Project {
    root: PathBuf,
    folders: Option<Folders>,
    /// The mode that holds without these files.
    mode: Mode,
    files: Vec<ProjectFile>,
    /// The digest of each file as the user last accepted it.
    accepted: BTreeMap<String, String>,
}

impl Project {
    /// Reads the nearest file of each name, from `folder` up to the root.
    pub(crate) fn read(
        folder: &Path,
        folders: Option<Folders>,
        mode: Mode,
    ) -> Result<Self, ConfigError> {
        let (root, user_file) = (root_of(folder), folders.as_ref().map(Folders::config_file));
        let nearest = |&(name, format)| {
            let mut bases = upward(folder, root).filter(|base| Some(base.join(name)) != user_file);
            bases.find_map(|base| ProjectFile::read(base, name, root, format))
        };
        let files: Vec<_> = FILES.iter().filter_map(nearest).collect();
        let accepted = match files.is_empty() {
            true => BTreeMap::new(),
            false => Remembered::load(folders.as_ref(), root)?.accepted,
        };
        Ok(Self { root: root.into(), folders, mode, files, accepted })
    }

    pub(crate) fn trust_request(&self) -> Option<TrustRequest> {
        let show = |file: &ProjectFile| match &file.settings {
            Ok(_) => format!("{}:\n{}", file.path.display(), file.shown.trim_end()),
            Err(error) => error.to_string(),
        };
        let shown: Vec<_> = self.untrusted().into_iter().map(show).collect();
        (!shown.is_empty()).then(|| TrustRequest {
            question: "These settings came with this folder. They can run programs as you, and \
                       send your code and keys elsewhere. Accept them?"
                .into(),
            details: shown.join("\n\n"),
        })
    }

    /// What the files contribute, the weakest first. `trust` affects only those not yet accepted.
    pub(crate) fn layers(
        mut self,
        trust: Trust,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Layer>, ConfigError> {
        match (&self.untrusted()[..], trust) {
            ([], _) | (_, Trust::Once) => {}
            (files, Trust::Refused) => warnings.push(skipped(files)),
            (files, Trust::Remembered) => {
                warnings.extend(self.remember(files).err().map(|error| error.to_string()));
            }
        }

        let mut layers = Vec::new();
        for file in std::mem::take(&mut self.files) {
            let is_skipped = trust == Trust::Refused && self.is_untrusted(&file);
            let settings = match (is_skipped, file.settings) {
                (false, settings) => settings?,
                // Skipping a broken file that the user once accepted could drop their deny rules.
                (true, Err(error)) if self.accepted.contains_key(&file.name) => return Err(error),
                (true, settings) => {
                    warnings.extend(settings.err().map(|error| error.to_string()));
                    file.restrictions.below(self.mode)
                }
            };
            layers.push(Layer { path: file.path, base: file.base, settings, is_skipped });
        }
        Ok(layers)
    }

    fn untrusted(&self) -> Vec<&ProjectFile> {
        self.files.iter().filter(|file| self.is_untrusted(file)).collect()
    }

    fn is_untrusted(&self, file: &ProjectFile) -> bool {
        file.needs_trust(self.mode)
            && self.accepted.get(&file.name) != Some(&digest(file.shown.as_bytes()))
    }

    fn remember(&self, files: &[&ProjectFile]) -> Result<(), ConfigError> {
        let valid = files.iter().filter(|file| file.settings.is_ok());
        let digests = valid.map(|file| (file.name.clone(), digest(file.shown.as_bytes())));
        Remembered::update(self.folders.as_ref(), &self.root, |saved| {
            saved.accepted.extend(digests);
        })
    }
}

fn skipped(files: &[&ProjectFile]) -> String {
    let describe = |file: &&ProjectFile| match file.format {
        Format::Config => format!("the settings in {} (deny rules aside)", file.name),
        Format::McpServers => format!("the MCP servers in {}", file.name),
        Format::ClaudeHooks => format!("the hooks in {}", file.name),
    };
    format!(
        "skipped {}: not trusted. Pass --trust for one run, or start agent on a terminal to review and accept",
        files.iter().map(describe).collect::<Vec<_>>().join(" and ")
    )
}

struct ProjectFile {
    path: PathBuf,
    base: PathBuf,
    /// Its path from the root.
    name: String,
    format: Format,
    settings: Result<Settings, ConfigError>,
    restrictions: Restrictions,
    /// The part that is used, written out again: no comment or padding can hide anything in it.
    shown: String,
}

impl ProjectFile {
    fn read(base: &Path, name: &str, root: &Path, format: Format) -> Option<Self> {
        let path = base.join(name);
        let file = File::read(&path).transpose()?;
        let parsed = file.as_ref().map_err(Clone::clone).and_then(|file| format.parse(file));
        let shown = parsed.as_ref().map(|(_, shown)| shown.clone()).unwrap_or_default();
        let restrictions = match (format, file) {
            (Format::Config, Ok(file)) => file.toml().unwrap_or_default(),
            _ => Restrictions::default(),
        };
        let name = path.strip_prefix(root).unwrap_or(&path).display().to_string();
        let settings = parsed.map(|(settings, _)| settings);
        Some(Self { path, base: base.into(), name, format, settings, restrictions, shown })
    }

    fn needs_trust(&self, mode: Mode) -> bool {
        self.settings.as_ref().ok() != Some(&self.restrictions.below(mode))
    }
}

impl Format {
    /// The file's settings, and the text that shows them.
    fn parse(self, file: &File) -> Result<(Settings, String), ConfigError> {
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
        let mut settings = Settings::default();
        let shown = match self {
            Self::Config => {
                settings = file.toml()?;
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
        };
        Ok((settings, shown))
    }
}

/// The part of a file that needs no trust. It is parsed separately, so that its deny rules hold
/// even if the rest of the file is broken.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Restrictions {
    permission_mode: Option<Mode>,
    deny: Vec<Rule>,
}

impl Restrictions {
    /// These restrictions as settings. Their mode counts only if it is no looser than `mode`.
    fn below(&self, mode: Mode) -> Settings {
        let rank = |mode| Mode::ALL.iter().position(|&known| known == mode);
        let permission_mode = self.permission_mode.filter(|&own| rank(own) <= rank(mode));
        Settings { permission_mode, deny: self.deny.clone(), ..Settings::default() }
    }
}
