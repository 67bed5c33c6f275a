//! What a terminal is given to run.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use agent_builtins::Shell;
use agent_loop::{ResultStatus, Source};
use agent_session::Session;
use agent_session::approval::Permissions;
use agent_session::commands::{Action, Command, CommandError, Commands, Ui};
use futures_util::future::BoxFuture;

use crate::attach::{Attached, attach};

/// A session, its commands, and what else the terminal shows or offers.
pub struct App {
    pub(crate) session: Session,
    pub(crate) commands: Commands,
    pub(crate) permissions: Option<Permissions>,
    pub(crate) shell: Option<Shell>,
    pub(crate) folder: Option<PathBuf>,
    pub(crate) history_file: Option<PathBuf>,
    pub(crate) greeting: String,
    resume_flags: String,
    on_exit: Option<BoxFuture<'static, ()>>,
}

impl App {
    /// An app with only a session and its commands.
    pub fn new(session: Session, commands: Commands) -> Self {
        Self {
            session,
            commands,
            permissions: None,
            shell: None,
            folder: None,
            history_file: None,
            greeting: String::new(),
            resume_flags: String::new(),
            on_exit: None,
        }
    }

    /// The session's permission hook, for the mode in the status line and for
    /// [`Exit::Unapproved`](crate::Exit::Unapproved).
    #[must_use]
    pub fn permissions(self, permissions: Permissions) -> Self {
        Self { permissions: Some(permissions), ..self }
    }

    /// The shell that runs `!command`, and whose jobs the status line counts.
    #[must_use]
    pub fn shell(self, shell: &Shell) -> Self {
        Self { shell: Some(shell.clone()), ..self }
    }

    /// The folder that `@path` starts from. Without one, nothing is attached.
    #[must_use]
    pub fn folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(folder.into()), ..self }
    }

    /// Where the live prompt keeps what was typed.
    #[must_use]
    pub fn history_file(self, path: impl Into<PathBuf>) -> Self {
        Self { history_file: Some(path.into()), ..self }
    }

    /// Plain text to show when a REPL starts on a terminal.
    #[must_use]
    pub fn greeting(self, text: impl Into<String>) -> Self {
        Self { greeting: text.into(), ..self }
    }

    /// Flags to add to the command that resumes the session, which a REPL prints as it ends.
    #[must_use]
    pub fn resume_flags(self, flags: impl Into<String>) -> Self {
        Self { resume_flags: flags.into(), ..self }
    }

    /// Clean-up to run after the session is closed. A signal cuts it short.
    #[must_use]
    pub fn on_exit(self, clean_up: impl Future<Output = ()> + Send + 'static) -> Self {
        Self { on_exit: Some(Box::pin(clean_up)), ..self }
    }

    /// Runs `line` if it is a command. It runs on a task of its own, so that a user who stops
    /// waiting does not leave it half done.
    pub(crate) fn handle(
        &self,
        line: &str,
        ui: Arc<dyn Ui>,
    ) -> impl Future<Output = Result<Action, CommandError>> + use<> {
        let (commands, session, line) =
            (self.commands.clone(), self.session.clone(), line.to_owned());
        let task = tokio::spawn(async move { commands.handle(&line, &session, ui).await });
        async { task.await? }
    }

    /// A typed message, with the files that it mentions.
    pub(crate) fn attach(&self, typed: &str) -> Attached {
        match &self.folder {
            Some(folder) => attach(typed, folder, self.session.provider().model().takes_images),
            None => Attached { input: typed.into(), notes: Vec::new() },
        }
    }

    /// Whether the last turn had a call that nobody could approve.
    pub(crate) fn take_unapproved(&self) -> bool {
        self.permissions.as_ref().is_some_and(|hook| !hook.take_unapproved().is_empty())
    }

    /// How to come back to this session, if there is anything to come back to.
    pub(crate) fn resume_hint(&self) -> Option<String> {
        let hint = format!("To resume: agent --resume {} {}", self.session.id(), self.resume_flags);
        self.session.is_saved().then(|| hint.trim_end().into())
    }

    /// Adds `/last`, and makes `/help` end with `keys`.
    pub(crate) fn add_repl_commands(&self, keys: &'static str) {
        let help = Command::new("help", "List the commands and keys", move |it| async move {
            Ok(Action::Show(format!("{}\n\n{keys}", it.commands.help())))
        });
        let last = Command::new("last", "Show the last tool result in full", |it| async move {
            Ok(Action::Show(last_result(&it.session).ok_or("no tool has run yet")?))
        });
        self.commands.add(help);
        self.commands.add(last);
    }

    /// Closes the session and cleans up. Returns what went wrong, if anything did.
    pub(crate) async fn close(mut self) -> Option<String> {
        let closed = self.session.close().await;
        if let Some(clean_up) = self.on_exit.take() {
            clean_up.await;
        }
        closed.err().map(|error| format!("error: {error}"))
    }
}

fn last_result(session: &Session) -> Option<String> {
    session.history().messages().iter().rev().find_map(|message| match message.source() {
        Source::Notice { topic, .. } if topic == "command" => Some(message.text()),
        _ => message
            .results()
            .filter(|it| it.status != ResultStatus::NotStarted)
            .last()
            .map(|it| it.text()),
    })
}

impl fmt::Debug for App {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("App").field("session", &self.session).finish_non_exhaustive()
    }
}
