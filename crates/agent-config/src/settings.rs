//! What one source may say. A key in a file has the name of its flag, with `_` for `-`.

use std::collections::BTreeMap;
use std::fmt;
use std::num::{NonZeroU32, NonZeroU64};
use std::path::{Path, PathBuf};

use agent_loop::providers::{Api, Thinking};
use agent_mcp::ServerConfig;
use agent_permissions::{Mode, Rule};
use agent_session::command_hooks::HookConfig;
use serde::Deserialize;

use crate::file::File;
use crate::rows::{ModelRow, ProviderRow};
use crate::{Amount, ConfigError};

/// The settings of one source, such as a file or the flags. What it leaves unset, a weaker source
/// may set.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// A preset, or a name under `[providers]`.
    pub provider: Option<String>,
    /// The provider's name for the model.
    pub model: Option<String>,
    /// Another address for the provider.
    pub base_url: Option<String>,
    /// Another dialect than the provider's.
    pub api: Option<Api>,
    /// Headers for every request.
    pub headers: BTreeMap<String, String>,
    /// How many tokens the model holds.
    pub context_window: Option<NonZeroU64>,
    /// The most tokens in one reply.
    pub max_output_tokens: Option<NonZeroU64>,
    /// How hard the model thinks.
    pub thinking: Option<Thinking>,
    /// The sampling temperature.
    pub temperature: Option<f64>,
    /// Whether the model is offered its vendor's own web search.
    pub web_search: Option<bool>,
    /// How often a failed request is made again.
    pub max_retries: Option<u32>,
    /// The most rounds in a turn.
    pub max_turns: Option<NonZeroU32>,
    /// The most seconds in a turn.
    pub max_time: Option<Amount>,
    /// The most tokens in a turn.
    pub token_budget: Option<NonZeroU64>,
    /// The most US dollars in a turn.
    pub max_cost: Option<Amount>,
    /// Replaces the base prompt.
    pub system_prompt: Option<String>,
    /// Adds to the base prompt.
    pub append_system_prompt: Option<String>,
    /// The only tools to offer.
    pub tools: Option<Vec<String>>,
    /// How much runs without asking.
    pub permission_mode: Option<Mode>,
    /// Calls that run without asking. The rules of all sources add up.
    pub allow: Vec<Rule>,
    /// Calls that never run. The rules of all sources add up.
    pub deny: Vec<Rule>,
    /// Calls that are asked about in every mode. The rules of all sources add up.
    pub ask: Vec<Rule>,
    /// Whether Claude Code's settings files are read. By default they are. Only the user's own
    /// file and the flags can set this.
    pub claude_settings: Option<bool>,
    /// Whether files are saved for `/undo`. By default they are.
    pub checkpoints: Option<bool>,
    /// What sandboxed commands may write to.
    pub(crate) sandbox: Sandbox,
    /// Providers of your own and changes to presets, by name.
    pub(crate) providers: BTreeMap<String, ProviderRow>,
    /// Settings and prices of single models, by `PROVIDER/ID`, or by `ID` at any provider.
    pub(crate) models: BTreeMap<String, ModelRow>,
    /// MCP servers by name, with the fields of `.mcp.json`.
    pub(crate) mcp_servers: BTreeMap<String, ServerConfig>,
    /// Command hooks by event, with the fields of Claude Code's settings.
    pub(crate) hooks: HookConfig,
    /// The files that [`Self::add_mcp_file`] has read.
    #[serde(skip)]
    pub(crate) mcp_files: Vec<PathBuf>,
    // Only Claude Code's files set the rest.
    #[serde(skip)]
    pub(crate) added_folders: Vec<PathBuf>,
    #[serde(skip)]
    pub(crate) disable_hooks: Option<bool>,
    #[serde(skip)]
    pub(crate) disabled_servers: Vec<String>,
}

impl Settings {
    /// Adds the servers of a file in the form of `.mcp.json`. They need nobody's trust, so the file
    /// is protected from the model as other settings are.
    pub fn add_mcp_file(&mut self, path: &Path) -> Result<(), ConfigError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase", expecting = "an object with `mcpServers`")]
        struct McpFile {
            mcp_servers: BTreeMap<String, ServerConfig>,
        }
        let missing = || ConfigError::in_file(path, None, "there is no such file");
        self.mcp_servers
            .extend(File::read(path)?.ok_or_else(missing)?.json::<McpFile>()?.mcp_servers);
        self.mcp_files.push(path.into());
        Ok(())
    }
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Sandbox {
    /// More folders that commands may write to. Other projects will trust what is put there.
    pub(crate) cache_folders: Vec<PathBuf>,
}

/// Leaves out most, since addresses, headers and servers' variables may be secret.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("provider", &self.provider)
            .field("model", &self.model)
            .finish_non_exhaustive()
    }
}
