//! The command line: its flags, their help, and the settings that they amount to.

use std::ffi::OsString;
use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;
use std::str::FromStr;

use agent_builtins::decode_text;
use agent_coder::providers::{Api, Thinking};
use agent_coder::{Mode, Rule, SessionId};
use agent_config::{Amount, Settings};
use agent_terminal::Output;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::Failure;

const EXAMPLES: &str = "\
Exit status:
  0 completed, 1 failed, 2 bad usage or settings, 3 stopped by a limit,
  4 a call needed an approval that nobody could give, 130 and 143 signals

Examples:
  agent                                   Start a conversation
  agent --mock read README.md             Try it offline, with no key
  agent why does the build fail           Run one turn, then exit
  git diff | agent -p review this         Add stdin to the prompt
  agent -c --permission-mode auto         Go on, editing and running in a sandbox
  agent --provider ollama -m qwen3        Use a local model
  agent --allow 'bash(cargo test *)' --output final run the tests";

/// A coding agent for the terminal
#[derive(Parser)]
#[command(name = "agent", version, after_help = EXAMPLES, max_term_width = 100)]
#[command(args_override_self = true, disable_help_subcommand = true)]
#[command(override_usage = "agent [OPTIONS] [WORDS]...\n       agent [OPTIONS] <COMMAND>")]
pub(crate) struct Flags {
    /// The prompt of one turn. With none, a conversation starts
    #[arg(value_name = "WORDS")]
    words: Vec<OsString>,
    /// Read all of stdin as the prompt, after any WORDS
    #[arg(short, long)]
    pub(crate) pipe: bool,
    /// Read the prompt from this file, in place of WORDS
    #[arg(long, value_name = "PATH", conflicts_with = "words")]
    pub(crate) prompt_file: Option<PathBuf>,
    /// Run as if started in this folder
    #[arg(short = 'C', value_name = "DIR", global = true)]
    pub(crate) folder: Option<PathBuf>,
    /// Fail if a part of the set-up is lost, such as a hook, an MCP server or piped text
    #[arg(long, global = true)]
    pub(crate) strict: bool,
    /// Serve an editor over stdin and stdout, in the Agent Client Protocol
    #[arg(long, conflicts_with_all = ["words", "pipe", "prompt_file", "earlier", "output", "output_schema"])]
    pub(crate) acp: bool,
    /// Print the manual page
    #[arg(long, exclusive = true)]
    pub(crate) manual: bool,

    #[command(flatten)]
    pub(crate) model: ModelFlags,
    /// Let the model use its vendor's own web search
    #[arg(long, help_heading = "Model")]
    web_search: bool,
    #[command(flatten)]
    pub(crate) providers: Option<ProviderChores>,

    /// Stop a turn after N rounds of model and tools [default: 200]
    #[arg(long, value_name = "N", help_heading = "Limits", value_parser = count::<NonZeroU32>)]
    max_turns: Option<NonZeroU32>,
    /// Stop a turn after this long
    #[arg(long, value_name = "SECONDS", help_heading = "Limits")]
    max_time: Option<Amount>,
    /// Stop a turn after N tokens, in and out
    #[arg(long, value_name = "N", help_heading = "Limits", value_parser = count::<NonZeroU64>)]
    token_budget: Option<NonZeroU64>,
    /// Stop a turn at this cost; the model needs a price
    #[arg(long, value_name = "USD", help_heading = "Limits")]
    max_cost: Option<Amount>,
    /// Try a failed request at most N times more [default: wait out an outage for 5 minutes]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    max_retries: Option<u32>,

    /// Replace the base prompt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = "Context")]
    system_prompt: Option<OsString>,
    /// Add to the base prompt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = "Context")]
    append_system_prompt: Option<OsString>,
    /// Leave out git state, rules files and skills
    #[arg(long, help_heading = "Context")]
    pub(crate) no_context: bool,
    /// Offer only these tools, as in read,grep; '' offers none
    #[arg(long, value_name = "NAMES", help_heading = "Context")]
    tools: Option<String>,
    /// Start the MCP servers in this file too, which has the form of .mcp.json; repeatable
    #[arg(long, global = true, value_name = "PATH", help_heading = "Context")]
    mcp_config: Vec<PathBuf>,

    /// How much runs without asking [default: ask]
    #[arg(long, value_name = "MODE", help_heading = "Permissions")]
    #[arg(value_parser = one_of::<Mode>(Mode::ALL.iter().map(|mode| mode.as_str())))]
    pub(crate) permission_mode: Option<Mode>,
    /// Run matching calls without asking, as in 'bash(cargo test *)'; repeatable
    #[arg(long, value_name = "RULE", help_heading = "Permissions")]
    allow: Vec<Rule>,
    /// Never run matching calls, as in 'read(.env)'; repeatable
    #[arg(long, value_name = "RULE", help_heading = "Permissions")]
    deny: Vec<Rule>,
    /// Count this folder as part of the workspace; repeatable
    #[arg(long, value_name = "PATH", help_heading = "Permissions")]
    pub(crate) add_dir: Vec<PathBuf>,
    /// Accept this folder's settings, hooks and MCP servers for this run
    #[arg(long, global = true, help_heading = "Permissions")]
    pub(crate) trust: bool,

    /// Go on with this folder's latest session
    #[arg(short = 'c', long = "continue", group = "earlier", help_heading = "Sessions")]
    pub(crate) continue_latest: bool,
    /// Go on with the session whose id starts so
    #[arg(short, long, value_name = "ID", group = "earlier", help_heading = "Sessions")]
    pub(crate) resume: Option<SessionId>,
    /// Go on with the session that has just this id, or start it
    #[arg(long, value_name = "ID", group = "earlier", help_heading = "Sessions")]
    pub(crate) session_id: Option<SessionId>,
    /// Go on in a copy of that session
    #[arg(long, requires = "earlier", help_heading = "Sessions")]
    pub(crate) fork: bool,
    /// Take up that session's last turn, under its guards, if it was cut; otherwise end as it did
    #[arg(long, requires = "earlier", help_heading = "Sessions")]
    #[arg(conflicts_with_all = ["words", "pipe", "prompt_file"])]
    pub(crate) finish: bool,
    /// Save nothing
    #[arg(long, conflicts_with = "earlier", help_heading = "Sessions")]
    pub(crate) no_session: bool,

    /// Stream the text, or print the final answer, the result as JSON, or one JSON event a line
    #[arg(long, value_name = "FORMAT", default_value = "text", help_heading = "Output")]
    #[arg(value_parser = one_of::<Output>(["text", "final", "json", "jsonl"]))]
    pub(crate) output: Output,
    /// Answer with bare JSON that fits the JSON Schema in this file
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    pub(crate) output_schema: Option<PathBuf>,
    /// Print no progress or footer on stderr, only warnings and errors
    #[arg(long, help_heading = "Output")]
    pub(crate) quiet: bool,
    /// Use plain lines on a terminal too, as for a screen reader
    #[arg(long, help_heading = "Output")]
    pub(crate) plain: bool,

    #[command(subcommand)]
    pub(crate) chore: Option<Chore>,
}

#[derive(Args)]
#[command(next_help_heading = "Model")]
pub(crate) struct ModelFlags {
    /// openai, anthropic, deepseek, glm, qwen, kimi, gemini, openrouter, groq, mistral, ollama,
    /// llamacpp, vllm, azure, bedrock, vertex, a variant such as glm-cn, or one of your own
    /// [default: the first with a key]
    #[arg(long, value_name = "NAME")]
    provider: Option<String>,
    /// The provider's name for the model
    #[arg(short, long, value_name = "ID")]
    model: Option<String>,
    /// Another address for the provider
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// Another dialect than the provider's
    #[arg(long, value_parser = one_of::<Api>(Api::ALL.iter().map(|api| api.as_str())))]
    api: Option<Api>,
    /// A header for every request; repeatable
    #[arg(long, value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// How hard the model thinks
    #[arg(long, value_name = "LEVEL")]
    #[arg(value_parser = one_of::<Thinking>(Thinking::ALL.iter().map(|level| level.as_str())))]
    thinking: Option<Thinking>,
    /// The sampling temperature
    #[arg(long, value_name = "T")]
    temperature: Option<f64>,
    /// The most tokens in one reply
    #[arg(long, value_name = "N", value_parser = count::<NonZeroU64>)]
    max_output_tokens: Option<NonZeroU64>,
    /// How many tokens the model holds
    #[arg(long, value_name = "N", value_parser = count::<NonZeroU64>)]
    context_window: Option<NonZeroU64>,
    /// Use the offline demo model, which knows echo, read, grep, glob and run
    #[arg(long)]
    pub(crate) mock: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Model")]
#[group(multiple = false, conflicts_with_all = ["words", "pipe", "prompt_file"])]
pub(crate) struct ProviderChores {
    /// Ask for a key, try it and save it; with no terminal, save the first line of stdin
    #[arg(long, value_name = "PROVIDER")]
    login: Option<Option<String>>,
    /// Forget a saved key
    #[arg(long, value_name = "PROVIDER")]
    pub(crate) logout: Option<String>,
    /// List the known models, with window and US dollars for a million tokens
    #[arg(long, value_name = "WORD")]
    pub(crate) list_models: Option<Option<String>>,
}

#[derive(Subcommand)]
pub(crate) enum Chore {
    /// List, show, export, import or delete saved sessions
    #[command(subcommand, disable_help_subcommand = true)]
    Sessions(SessionChore),
    /// Show the settings in force, and test them with one small request
    Doctor(ModelFlags),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
pub(crate) enum SessionChore {
    /// List this folder's sessions, the latest first
    List {
        /// List those of every folder
        #[arg(long)]
        all: bool,
        /// List at most N
        #[arg(long, value_name = "N", default_value = "50", value_parser = count::<NonZeroU32>)]
        limit: NonZeroU32,
        /// Lines for reading, one JSON array, or one JSON object a line [default: text]
        #[arg(long, value_name = "FORMAT", value_parser = one_of::<Output>(["text", "json", "jsonl"]))]
        output: Option<Output>,
    },
    /// Print a session, by default this folder's latest, for reading
    Show { id: Option<SessionId> },
    /// Print a session, by default this folder's latest, for keeping
    Export {
        id: Option<SessionId>,
        /// The current branch as Markdown, or every record as JSON lines
        #[arg(long, default_value = "markdown")]
        format: ExportFormat,
    },
    /// Save a session that was exported as JSON lines as this folder's latest, and print its id
    Import {
        file: PathBuf,
        /// Save it under this id, in place of its own
        #[arg(long)]
        id: Option<SessionId>,
    },
    /// Delete sessions for good, with their sub-agents' logs
    Delete {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<SessionId>,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum ExportFormat {
    #[value(alias = "md")]
    Markdown,
    Jsonl,
}

impl Flags {
    /// The words as one text, in whatever encoding the shell passed them.
    pub(crate) fn words(&self) -> Option<String> {
        (!self.words.is_empty()).then(|| text(&self.words.join(" ".as_ref())))
    }

    pub(crate) fn has_prompt(&self) -> bool {
        !self.words.is_empty() || self.pipe || self.prompt_file.is_some()
    }

    pub(crate) fn is_repl(&self) -> bool {
        !self.has_prompt()
            && !self.finish
            && !self.acp
            && self.chore.is_none()
            && self.providers.is_none()
    }

    /// The provider that `--login` is about, if any flag names one.
    pub(crate) fn login_provider(&self) -> Option<&str> {
        self.providers.as_ref()?.login.as_ref()?.as_deref().or(self.model.provider.as_deref())
    }

    pub(crate) fn settings(&self) -> Result<Settings, Failure> {
        let mut settings = Settings::default();
        self.model.add_to(&mut settings)?;
        if let Some(Chore::Doctor(model)) = &self.chore {
            model.add_to(&mut settings)?;
        }
        if settings.base_url.is_some() {
            settings.provider = self.login_provider().map(Into::into).or(settings.provider);
        }
        settings.web_search = self.web_search.then_some(true);
        settings.max_turns = self.max_turns;
        settings.max_time = self.max_time;
        settings.token_budget = self.token_budget;
        settings.max_cost = self.max_cost;
        settings.max_retries = self.max_retries;
        settings.system_prompt = self.system_prompt.as_ref().map(text);
        settings.append_system_prompt = self.append_system_prompt.as_ref().map(text);
        settings.tools = self.tools.as_ref().map(|names| {
            names.split([',', ' ']).filter(|name| !name.is_empty()).map(String::from).collect()
        });
        settings.permission_mode = self.permission_mode;
        settings.allow.clone_from(&self.allow);
        settings.deny.clone_from(&self.deny);
        for file in &self.mcp_config {
            settings.add_mcp_file(file).map_err(Failure::usage)?;
        }
        Ok(settings)
    }
}

impl ModelFlags {
    /// The flags that a resumed session needs again, since it saves no secret of its address.
    pub(crate) fn not_saved(&self) -> String {
        let url = self.base_url.as_ref().filter(|url| url.contains(['@', '?']));
        let flags = [self.mock.then_some("--mock"), url.map(|_| "--base-url 'URL'")];
        Vec::from_iter(flags.into_iter().flatten()).join(" ")
    }

    fn add_to(&self, settings: &mut Settings) -> Result<(), Failure> {
        settings.provider = self.provider.clone().or(settings.provider.take());
        settings.model = self.model.clone().or(settings.model.take());
        settings.base_url = self.base_url.clone().or(settings.base_url.take());
        settings.api = self.api.or(settings.api);
        settings.thinking = self.thinking.or(settings.thinking);
        settings.temperature = self.temperature.or(settings.temperature);
        settings.max_output_tokens = self.max_output_tokens.or(settings.max_output_tokens);
        settings.context_window = self.context_window.or(settings.context_window);
        for header in &self.header {
            // Not left to clap, whose error would quote the value, and with it perhaps a key.
            let misfit = || Failure::usage("write --header as 'Name: value'");
            let (name, value) = header.split_once(':').ok_or_else(misfit)?;
            settings.headers.insert(name.trim().to_lowercase(), value.trim().into());
        }
        Ok(())
    }
}

fn text(argument: &OsString) -> String {
    decode_text(argument.as_encoded_bytes())
}

fn count<T: FromStr>(text: &str) -> Result<T, &'static str> {
    text.parse().map_err(|_| "give a whole number above 0, in digits only")
}

/// Parses one of `names`, which help and completions then list.
fn one_of<T>(names: impl IntoIterator<Item = &'static str>) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err: std::error::Error + Send + Sync> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.parse())
}
