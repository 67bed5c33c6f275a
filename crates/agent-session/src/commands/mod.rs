//! Slash commands: the lines that are handled here and never sent to the model.
//!
//! Commands print nothing. They return an [`Action`], and ask their questions through a [`Ui`].

pub(crate) mod conversation;
pub(crate) mod sessions;

use std::error::Error;
use std::fmt;
use std::sync::Arc;

use agent_loop::{Content, Input, Run, ToolResult};
use async_trait::async_trait;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

pub use self::sessions::list_line;
use crate::Session;

/// Why a command failed, in words for the user. Any error or string converts into it.
pub type CommandError = Box<dyn Error + Send + Sync>;

type Handler = dyn Fn(Invocation) -> BoxFuture<'static, Result<Action, CommandError>> + Send + Sync;

/// What the front end should do about a line.
#[derive(Debug)]
#[non_exhaustive]
pub enum Action {
    /// Nothing.
    Nothing,
    /// Show this plain text.
    Show(String),
    /// Show this result of a call in full.
    ShowResult(ToolResult),
    /// Run a turn with this prompt.
    Prompt(Input),
    /// Show this run, which has been started, as any turn is shown.
    Watch(Run),
    /// Show this text. The history was replaced, so show its last exchanges too.
    Switched(String),
    /// Leave.
    Exit,
}

/// How a command asks the user. The defaults suit a front end where nobody can be asked.
#[async_trait]
pub trait Ui: Send + Sync + 'static {
    /// Shows `preview` and asks a yes-or-no `question`. By default the answer is yes, so that
    /// a command in a script does what it says.
    async fn confirm(&self, _question: &str, _preview: &str) -> bool {
        true
    }

    /// Offers `choices`, and returns the position of the one picked. By default it declines, and
    /// the command then lists them and says how to name one.
    async fn pick(&self, _title: &str, _choices: &[String]) -> Picked {
        Picked::CannotAsk
    }
}

/// The [`Ui`] of a script or a test, where nobody can be asked.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unattended;

impl Ui for Unattended {}

/// The answer to [`Ui::pick`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Picked {
    /// The choice at this position.
    Choice(usize),
    /// The user changed their mind.
    Cancelled,
    /// There is nobody to ask.
    CannotAsk,
}

/// What a command is given when it runs.
#[non_exhaustive]
pub struct Invocation {
    /// The rest of the line, trimmed.
    pub arguments: String,
    /// The session that it acts on.
    pub session: Session,
    /// The way to ask the user.
    pub ui: Arc<dyn Ui>,
    /// All commands, itself included.
    pub commands: Commands,
    /// What follows any prompt that the command makes.
    #[cfg_attr(not(feature = "coding"), allow(dead_code))]
    after_prompt: Arc<str>,
}

impl Invocation {
    /// For a command that starts its turn itself: the whole of that turn's prompt.
    #[cfg(feature = "coding")]
    pub(crate) fn whole_prompt(&self, own: String) -> Input {
        followed_by(own.into(), &self.after_prompt)
    }
}

fn followed_by(prompt: Input, text: &str) -> Input {
    match text.is_empty() {
        true => prompt,
        false => [prompt.content(), &[Content::text(format!("\n\n{text}"))]].concat().into(),
    }
}

/// One slash command.
#[derive(Clone)]
pub struct Command {
    usage: String,
    summary: String,
    is_allowed_during_turn: bool,
    is_verbatim: bool,
    shows_diff: bool,
    handler: Arc<Handler>,
}

impl Command {
    /// Makes a command. `usage` is its name without the slash, then any arguments, as in
    /// `compact [FOCUS]`.
    pub fn new<F>(
        usage: impl Into<String>,
        summary: impl Into<String>,
        run: impl Fn(Invocation) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Action, CommandError>> + Send + 'static,
    {
        Self {
            usage: usage.into(),
            summary: summary.into(),
            is_allowed_during_turn: false,
            is_verbatim: false,
            shows_diff: false,
            handler: Arc::new(move |it| Box::pin(run(it))),
        }
    }

    /// Declares that it does not disturb a running turn, so a front end need not hold it back.
    #[must_use]
    pub fn allow_during_turn(self) -> Self {
        Self { is_allowed_during_turn: true, ..self }
    }

    /// Declares that the text it shows is code, which must not be wrapped.
    #[must_use]
    pub fn verbatim(self) -> Self {
        Self { is_verbatim: true, ..self }
    }

    /// Declares that the text it shows is a unified diff, which a front end may colour. This
    /// implies [`verbatim`](Self::verbatim).
    #[must_use]
    pub fn showing_diff(self) -> Self {
        Self { shows_diff: true, ..self.verbatim() }
    }

    /// Its name, without the slash.
    pub fn name(&self) -> &str {
        self.usage.split(' ').next().unwrap_or_default()
    }

    /// Its name and arguments, without the slash.
    pub fn usage(&self) -> &str {
        &self.usage
    }

    /// What it does, in one line.
    pub fn summary(&self) -> &str {
        &self.summary
    }

    /// Whether it may run during a turn. If not, a front end holds it until the turn ends.
    pub fn is_allowed_during_turn(&self) -> bool {
        self.is_allowed_during_turn
    }

    /// Whether the text it shows is code, which must not be wrapped.
    #[doc(hidden)]
    pub fn is_verbatim(&self) -> bool {
        self.is_verbatim
    }

    /// Whether the text it shows is a unified diff.
    #[doc(hidden)]
    pub fn shows_diff(&self) -> bool {
        self.shows_diff
    }
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "/{}", self.usage)
    }
}

/// The registry of commands. Clones share it, so commands can be added while it is in use.
#[derive(Clone)]
pub struct Commands {
    known: Arc<Mutex<Vec<Command>>>,
    on_unknown: Arc<Mutex<Option<Arc<UnknownNameHandler>>>>,
}

type UnknownNameHandler = dyn Fn(String, Commands) -> BoxFuture<'static, ()> + Send + Sync;

impl Commands {
    pub(crate) fn from_list(commands: Vec<Command>) -> Self {
        Self { known: Arc::new(Mutex::new(commands)), on_unknown: Arc::default() }
    }

    /// Adds a command, in place of any other of its name.
    pub fn add(&self, command: Command) {
        let mut commands = self.known.lock();
        match commands.iter_mut().find(|known| known.name() == command.name()) {
            Some(known) => *known = command,
            None => commands.push(command),
        }
    }

    /// Takes out the command of this name, as a front end does that has another way to do it.
    pub fn remove(&self, name: &str) {
        self.known.lock().retain(|command| command.name() != name);
    }

    /// Calls `find` when an unknown name is typed, so that it can add that command in time.
    #[cfg(feature = "mcp")]
    pub(crate) fn on_unknown_name<F>(
        &self,
        find: impl Fn(String, Self) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = ()> + Send + 'static,
    {
        *self.on_unknown.lock() =
            Some(Arc::new(move |name, commands| Box::pin(find(name, commands))));
    }

    /// The command of this name.
    pub fn get(&self, name: &str) -> Option<Command> {
        self.known.lock().iter().find(|command| command.name() == name).cloned()
    }

    /// The command that a typed `line` would run, if it names a known one.
    #[doc(hidden)]
    pub fn for_line(&self, line: &str) -> Option<Command> {
        self.get(split(line)?.0)
    }

    /// Every command, in the order in which they were added.
    pub fn list(&self) -> Vec<Command> {
        self.known.lock().clone()
    }

    /// A line for each command.
    pub fn help(&self) -> String {
        let line = |command: &Command| format!("/{:<22} {}", command.usage, command.summary);
        self.list().iter().map(line).collect::<Vec<_>>().join("\n")
    }

    /// Whether `line` is meant as a command. A first word with a second slash in it is a path.
    pub fn is_command(line: &str) -> bool {
        split(line).is_some()
    }

    /// Decides what to do about a line that the user typed, and runs it if it is a command.
    pub async fn handle(
        &self,
        line: &str,
        session: &Session,
        ui: Arc<dyn Ui>,
    ) -> Result<Action, CommandError> {
        self.handle_followed_by(line, "", session, ui).await
    }

    /// As [`Self::handle`], with `text` after any prompt that the line makes. The text is no part
    /// of a command's arguments, so it never reaches a shell line.
    #[doc(hidden)]
    pub async fn handle_followed_by(
        &self,
        line: &str,
        text: &str,
        session: &Session,
        ui: Arc<dyn Ui>,
    ) -> Result<Action, CommandError> {
        let Some((name, arguments)) = split(line) else {
            return Ok(if line.trim().is_empty() {
                Action::Nothing
            } else {
                Action::Prompt(followed_by(line.into(), text))
            });
        };
        let on_unknown = self.on_unknown.lock().clone();
        if let (None, Some(find)) = (self.get(name), on_unknown) {
            find(name.into(), self.clone()).await;
        }
        let command = self.get(name).ok_or_else(|| self.describe_unknown(name))?;
        let invocation = Invocation {
            arguments: arguments.into(),
            session: session.clone(),
            ui,
            commands: self.clone(),
            after_prompt: text.into(),
        };
        Ok(match (command.handler)(invocation).await? {
            Action::Prompt(prompt) => Action::Prompt(followed_by(prompt, text)),
            other => other,
        })
    }

    fn describe_unknown(&self, name: &str) -> String {
        let name = crate::excerpt(name);
        let scored = self
            .list()
            .into_iter()
            .map(|known| (strsim::osa_distance(&name.to_lowercase(), known.name()), known));
        match scored.filter(|(distance, _)| *distance <= 2).min_by_key(|(distance, _)| *distance) {
            Some((_, near)) => format!(
                "there is no command /{name}; did you mean /{}? /help lists them",
                near.name()
            ),
            None => format!("there is no command /{name}; /help lists them"),
        }
    }
}

impl fmt::Debug for Commands {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.list()).finish()
    }
}

/// The name and arguments, if the line is a command.
fn split(line: &str) -> Option<(&str, &str)> {
    let line = line.trim().strip_prefix('/')?;
    let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    (!name.contains('/')).then_some((name, arguments.trim()))
}
