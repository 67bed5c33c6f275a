//! What a line of input means: a message, a slash command or a shell command.

use std::fmt;
use std::sync::Arc;

use agent_builtins::Buffers;
use agent_session::Session;
use agent_session::commands::{Action, CommandError, Commands, Ui, Unattended};

use crate::person::Asking;
use crate::unsaved::reload_all;
use crate::{Coder, Ending, Person, Prompt, UserCommand, WarningKind};

/// Who wrote a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// The owner of the machine, at a prompt. `!command` runs with all their rights, `@path`
    /// attaches a file, and a slash command asks the [`Person`](crate::Person) before it does harm.
    Typed,
    /// A script, which may pass on a stranger's text, so `!` and `@` are plain text. A slash
    /// command runs without asking anybody.
    Script,
    /// A person in a program that has its own ways to attach files and run commands, so `!` and `@`
    /// are plain text. A slash command asks the [`Person`](crate::Person).
    Editor,
}

/// What to do about a line.
#[derive(Debug)]
#[non_exhaustive]
pub enum Line {
    /// Nothing.
    Blank,
    /// Send it to the model.
    Prompt(Prompt),
    /// Run it, and carry out its [`Action`].
    Slash(SlashCommand),
    /// Run it.
    Shell(UserCommand),
}

impl Coder {
    /// Says what `line` means. This reads the files that it attaches, and runs nothing.
    pub fn interpret(&self, line: &str, origin: Origin) -> Result<Line, CommandError> {
        let shell_line = line.strip_prefix('!').map(str::trim).filter(|rest| !rest.is_empty());
        Ok(match (origin, shell_line) {
            _ if line.trim().is_empty() => Line::Blank,
            _ if Commands::is_command(line) => Line::Slash(self.slash_command(line, origin)),
            (Origin::Typed, Some(shell_line)) => Line::Shell(UserCommand::new(shell_line, self)?),
            (Origin::Typed, None) => Line::Prompt(self.attach(line)),
            (Origin::Script | Origin::Editor, _) => {
                Line::Prompt(Prompt { input: line.into(), notes: Vec::new() })
            }
        })
    }

    /// Lists a script's failed slash command among the next turn's [warnings](Self::warnings), and
    /// returns what it makes of the script. Only a failed undo fails that, since the files are then
    /// not what the script takes them to be.
    #[doc(hidden)]
    pub fn list_failed_command(&self, line: &str, error: &CommandError) -> Ending {
        let word = line.split_whitespace().next().unwrap_or_default();
        self.warnings.list(WarningKind::Command, &format!("`{word}` failed: {error}"));
        match self.commands.for_line(line) {
            Some(it) if ["undo", "redo", "rewind"].contains(&it.name()) => Ending::Failed,
            _ => Ending::Completed,
        }
    }

    pub(crate) fn slash_command(&self, line: &str, origin: Origin) -> SlashCommand {
        let ui: Arc<dyn Ui> = match origin {
            Origin::Typed | Origin::Editor => Arc::new(Asking(self.person.clone())),
            Origin::Script => Arc::new(Unattended),
        };
        let (commands, session) = (self.commands.clone(), self.session.clone());
        let (buffers, person) = (self.buffers.clone(), self.person.clone());
        SlashCommand {
            line: line.into(),
            piped: String::new(),
            commands,
            session,
            ui,
            buffers,
            person,
        }
    }
}

/// How to lay out the text that a slash command shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TextKind {
    /// It may be wrapped.
    Prose,
    /// Its lines must not be broken.
    Code,
    /// A unified diff, whose lines must not be broken either.
    Diff,
}

/// A line that starts with a slash, ready to run.
pub struct SlashCommand {
    line: String,
    /// What follows any prompt that it makes.
    piped: String,
    commands: Commands,
    session: Session,
    ui: Arc<dyn Ui>,
    buffers: Option<Buffers>,
    person: Arc<dyn Person>,
}

impl SlashCommand {
    pub(crate) fn followed_by(self, piped: &str) -> Self {
        Self { piped: piped.into(), ..self }
    }

    /// Whether it may run during a turn. If not, hold it back until the turn ends.
    pub fn is_allowed_during_turn(&self) -> bool {
        self.commands.for_line(&self.line).is_some_and(|it| it.is_allowed_during_turn())
    }

    /// What kind of text it shows with [`Action::Show`].
    pub fn text_kind(&self) -> TextKind {
        match self.commands.for_line(&self.line) {
            Some(command) if command.shows_diff() => TextKind::Diff,
            Some(command) if command.is_verbatim() => TextKind::Code,
            _ => TextKind::Prose,
        }
    }

    /// Runs it on a task of its own, so that a user who stops waiting does not leave it half done.
    pub fn run(self) -> impl Future<Output = Result<Action, CommandError>> + use<> {
        let Self { line, piped, commands, session, ui, buffers, person } = self;
        let task = tokio::spawn(async move {
            let action = commands.handle_followed_by(&line, &piped, &session, ui).await?;
            if matches!(action, Action::Switched(_)) {
                reload_all(buffers.as_ref(), &*person).await;
            }
            Ok(action)
        });
        async { task.await? }
    }
}

impl fmt::Debug for SlashCommand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SlashCommand").field(&self.line).finish()
    }
}
