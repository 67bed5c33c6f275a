//! What a coder is made from.

use std::any::Any;
use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent_builtins::{Buffers, Editor};
use agent_config::Config;
use agent_loop::{Hook, Provider, RunOptions, Tool};
use agent_session::approval::{Mode, Rule};
use agent_session::mcp::ServerConfig;

use crate::person::Nobody;
use crate::{Coder, CoderError, Person, WhichSession, assemble};

/// The recipe for a [`Coder`]. It is cheap to clone.
///
/// These safeguards hold until the method beside them is called, with a [`Config`] or without:
///
/// | Safeguard | Changed by |
/// |---|---|
/// | A call that changes anything needs approval, and with nobody there it is denied | [`mode`](Self::mode), [`allow`](Self::allow), [`person`](Self::person) |
/// | In [`Mode::Auto`], commands run in the sandbox | another mode |
/// | Changing `.git`, `.agents`, `.claude` or the coder's own data needs a person | [`Mode::Bypass`] |
/// | Searches leave out files that usually hold secrets | [`Mode::Bypass`], [`allow`](Self::allow) |
/// | Deny rules hold, the project's too, and searches leave out what they name | nothing |
/// | A project's hooks, MCP servers and allow rules need a person's trust | [`person`](Self::person) |
/// | Commands see no provider's key | [`variable`](Self::variable) |
/// | A turn has at most 200 rounds | [`max_rounds`](Self::max_rounds) |
/// | A turn can be undone | [`without_undo`](Self::without_undo) |
/// | Closing or dropping the coder ends all its processes | nothing |
///
/// Without a `Config` it reads no home folder, saves no session, and passes commands only `PATH`,
/// `LANG`, `LC_ALL`, `LC_CTYPE`, `TZ` and `TMPDIR`. What is set here wins over a `Config`.
#[derive(Clone)]
#[must_use]
pub struct CoderBuilder {
    pub(crate) folder: PathBuf,
    pub(crate) added_folders: Vec<PathBuf>,
    pub(crate) config: Option<Arc<Config>>,
    pub(crate) model: ModelChoice,
    pub(crate) person: Arc<dyn Person>,
    pub(crate) mode: Option<Mode>,
    pub(crate) allow: Vec<Rule>,
    pub(crate) deny: Vec<Rule>,
    pub(crate) variables: Vec<(OsString, OsString)>,
    pub(crate) tools: Vec<Arc<dyn Tool>>,
    pub(crate) mcp_servers: Vec<(String, ServerConfig)>,
    pub(crate) buffers: Option<Buffers>,
    /// The program's own hooks, typed context and limits.
    pub(crate) options: RunOptions,
    pub(crate) storage: Storage,
    pub(crate) opening: Opening,
    pub(crate) keeps_guards: bool,
    pub(crate) is_strict: bool,
    pub(crate) has_undo: bool,
    pub(crate) has_project_context: bool,
}

#[derive(Clone)]
pub(crate) enum ModelChoice {
    FromConfig,
    Demo,
    Own(Arc<dyn Provider>),
}

#[derive(Clone)]
pub(crate) enum Storage {
    /// The user's data folder, if there is a `Config`.
    FromConfig,
    In(PathBuf),
    Unsaved,
}

#[derive(Clone)]
pub(crate) enum Opening {
    New,
    Resume(WhichSession),
    Fork(WhichSession),
}

/// The model and the settings.
impl CoderBuilder {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            added_folders: Vec::new(),
            config: None,
            model: ModelChoice::FromConfig,
            person: Arc::new(Nobody),
            mode: None,
            allow: Vec::new(),
            deny: Vec::new(),
            variables: Vec::new(),
            tools: Vec::new(),
            mcp_servers: Vec::new(),
            buffers: None,
            options: RunOptions::new(),
            storage: Storage::FromConfig,
            opening: Opening::New,
            keeps_guards: false,
            is_strict: false,
            has_undo: true,
            has_project_context: true,
        }
    }

    /// Sets the model. Without this, the [`Config`] chooses one and `/model` can switch it.
    pub fn provider(self, provider: impl Provider) -> Self {
        Self { model: ModelChoice::Own(Arc::new(provider)), ..self }
    }

    /// Starts on the offline demo model, from which `/model` can switch to one of the [`Config`].
    #[doc(hidden)]
    pub fn demo(self) -> Self {
        Self { model: ModelChoice::Demo, ..self }
    }

    /// Uses a user's settings, variables, skills and saved sessions, as the `agent` command does.
    /// [`load_config`](crate::load_config) reads them.
    pub fn config(self, config: impl Into<Arc<Config>>) -> Self {
        Self { config: Some(config.into()), ..self }
    }

    /// Sets who is asked and warned.
    pub fn person(self, person: impl Person) -> Self {
        Self { person: Arc::new(person), ..self }
    }

    /// Leaves out the state of git, rules files, skills, and defined commands and sub-agents.
    pub fn without_project_context(self) -> Self {
        Self { has_project_context: false, ..self }
    }

    /// Makes any [warning](Coder::warnings) fail the turn with [`CoderError::Strict`], before the
    /// next request. The first turn then waits up to a minute for the MCP servers.
    pub fn strict(self) -> Self {
        Self { is_strict: true, ..self }
    }

    /// Reads the folder, opens the session and starts the MCP servers. It needs a tokio runtime
    /// with I/O and time enabled.
    pub async fn start(self) -> Result<Coder, CoderError> {
        assemble::start(self).await
    }
}

/// What may run.
impl CoderBuilder {
    /// Sets how much runs without asking. The default is [`Mode::Ask`].
    pub fn mode(self, mode: Mode) -> Self {
        Self { mode: Some(mode), ..self }
    }

    /// Makes another folder count as the workspace, for permissions and for the sandbox. A relative
    /// path starts at the coder's folder.
    pub fn add_folder(mut self, folder: impl AsRef<Path>) -> Self {
        self.added_folders.push(self.folder.join(folder));
        self
    }

    /// Lets the calls that match `rule` run without asking.
    pub fn allow(mut self, rule: Rule) -> Self {
        self.allow.push(rule);
        self
    }

    /// Never lets the calls that match `rule` run.
    pub fn deny(mut self, rule: Rule) -> Self {
        self.deny.push(rule);
        self
    }

    /// Gives the model's commands and the user's `!command` this variable, even if it is a key.
    pub fn variable(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    /// Limits the rounds of a turn.
    pub fn max_rounds(self, rounds: u32) -> Self {
        Self { options: self.options.max_rounds(rounds), ..self }
    }
}

/// The program's own additions. Sub-agents get them too.
impl CoderBuilder {
    /// Offers one more tool. Its calls are judged by their [`Effects`](crate::Effects), as all are.
    pub fn tool(mut self, tool: impl Tool) -> Self {
        self.tools.push(Arc::new(tool));
        self
    }

    /// Starts one more MCP server, in place of any of that name in the settings. `entry` has the
    /// form of one in `.mcp.json`, and needs nobody's trust.
    pub fn mcp_server(mut self, name: impl Into<String>, entry: serde_json::Value) -> Self {
        self.mcp_servers.push((name.into(), entry.into()));
        self
    }

    /// Makes the file tools work on what the user sees in `editor`. Unsaved text is saved just
    /// before an allowed change to its file, and an undo goes back to it.
    pub fn editor(self, editor: impl Editor) -> Self {
        Self { buffers: Some(Buffers::new(editor)), ..self }
    }

    /// Adds a hook. It can deny a call before anyone is asked, but cannot allow one, and the
    /// arguments that it rewrites are the ones that permissions judge.
    pub fn hook(self, hook: impl Hook) -> Self {
        Self { options: self.options.hook(hook), ..self }
    }

    /// Gives tools and hooks a value that they find by its type.
    pub fn context<T: Any + Send + Sync>(self, value: T) -> Self {
        Self { options: self.options.context(value), ..self }
    }
}

/// Sessions and undo.
impl CoderBuilder {
    /// Saves sessions and checkpoints in this folder, where [`SavedSessions`](crate::SavedSessions)
    /// finds them.
    pub fn save_in(self, data_folder: impl Into<PathBuf>) -> Self {
        Self { storage: Storage::In(data_folder.into()), ..self }
    }

    /// Saves no session, even with a [`Config`]. Checkpoints last until the coder is dropped.
    pub fn unsaved(self) -> Self {
        Self { storage: Storage::Unsaved, ..self }
    }

    /// Goes on with a saved session.
    pub fn resume(self, which: WhichSession) -> Self {
        Self { opening: Opening::Resume(which), ..self }
    }

    /// Goes on in a copy of a saved session.
    pub fn fork(self, which: WhichSession) -> Self {
        Self { opening: Opening::Fork(which), ..self }
    }

    /// Adds the guards that the resumed or forked session last ran under: its deny and ask rules,
    /// its choice of tools, [`strict`](Self::strict), and its mode if that is the stricter. Use it
    /// before [`Coder::finish_turn`]. Without it, any that are gone are a warning.
    pub fn keep_guards(self) -> Self {
        Self { keeps_guards: true, ..self }
    }

    /// Takes no checkpoints, so an undo restores no file.
    pub fn without_undo(self) -> Self {
        Self { has_undo: false, ..self }
    }
}

impl fmt::Debug for CoderBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CoderBuilder").field("folder", &self.folder).finish_non_exhaustive()
    }
}
