//! Where the user's own settings and data live.

use std::path::{Path, PathBuf};

use crate::{ConfigError, Environment};

/// The user's folders: `$AGENT_HOME` for everything, or else those that XDG names. They need not
/// exist yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Folders {
    home: Option<PathBuf>,
    config: PathBuf,
    data: PathBuf,
    claude: Option<PathBuf>,
}

impl Folders {
    /// Finds them. A relative `AGENT_HOME` counts from `working_folder`.
    pub fn find(working_folder: &Path, environment: &Environment) -> Result<Self, ConfigError> {
        let absolute = |name| environment.path(name).filter(|path| path.is_absolute());
        let home = absolute("HOME").map(PathBuf::from);
        let own = environment.path("AGENT_HOME").map(|path| expand(path, &home, working_folder));
        let choose = |variable, default| {
            let base = absolute(variable)
                .map(PathBuf::from)
                .or(home.as_ref().map(|home| home.join(default)));
            own.clone().or(base.map(|base| base.join("agent"))).ok_or_else(|| {
                let advice = "there is no home folder: set HOME, or set AGENT_HOME to a folder for settings and sessions";
                ConfigError::Invalid(advice.into())
            })
        };
        let config = choose("XDG_CONFIG_HOME", ".config")?;
        let data = choose("XDG_DATA_HOME", ".local/share")?;
        let claude = absolute("CLAUDE_CONFIG_DIR").map(PathBuf::from);
        let claude = claude.or(home.as_ref().map(|home| home.join(".claude")));
        Ok(Self { home, config, data, claude })
    }

    /// Empty paths, which nothing may open: the stand-in for a `Config` that has no user.
    pub(crate) fn none() -> &'static Self {
        static NONE: Folders =
            Folders { home: None, config: PathBuf::new(), data: PathBuf::new(), claude: None };
        &NONE
    }

    /// What the user writes: `config.toml`, `AGENTS.md` and `skills/`.
    pub fn config(&self) -> &Path {
        &self.config
    }

    /// What the program writes: `sessions/`, `keys/`, checkpoints, the prompt history and what was
    /// accepted.
    pub fn data(&self) -> &Path {
        &self.data
    }

    /// The user's settings.
    pub fn config_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    /// The saved sessions.
    pub fn sessions(&self) -> PathBuf {
        self.data.join("sessions")
    }

    /// The saved copies of files, for `/undo`.
    pub fn checkpoints(&self) -> PathBuf {
        self.data.join("checkpoints")
    }

    /// The keys that the user has saved, one file for each provider.
    pub(crate) fn keys(&self) -> PathBuf {
        self.data.join("keys")
    }

    /// The tokens of MCP servers. They lie among the keys, and so are hidden as those are.
    #[doc(hidden)]
    pub fn mcp_tokens(&self) -> PathBuf {
        self.keys().join("mcp.d")
    }

    /// The prompts that the user has typed.
    pub fn history_file(&self) -> PathBuf {
        self.data.join("history")
    }

    /// The file for tracing, while a live prompt has the terminal.
    pub fn log_file(&self) -> PathBuf {
        self.data.join("agent.log")
    }

    /// Where the user keeps their files for Claude Code.
    pub(crate) fn claude(&self) -> Option<&Path> {
        self.claude.as_deref()
    }

    pub(crate) fn home(&self) -> Option<&Path> {
        self.home.as_deref()
    }

    /// `path` as an absolute one: `~` is the home folder, and a relative path counts from `base`.
    pub(crate) fn expand(&self, path: &Path, base: &Path) -> PathBuf {
        expand(path, &self.home, base)
    }
}

fn expand(path: &Path, home: &Option<PathBuf>, base: &Path) -> PathBuf {
    match (path.strip_prefix("~"), home) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => base.join(path),
    }
}
