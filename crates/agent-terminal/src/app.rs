//! What a terminal is given to run.

use std::fmt;
use std::path::PathBuf;

use agent_builtins::Shell;
use agent_coder::Coder;
use agent_session::Session;
use agent_session::approval::Permissions;
use agent_session::commands::{Action, Command, Commands};
use futures_util::future::BoxFuture;

/// A [`Coder`], and what else the terminal shows or offers. Make one with `App::from(coder)`.
pub struct App {
    pub(crate) coder: Coder,
    /// False for a session with no permission hook.
    pub(crate) has_mode: bool,
    pub(crate) history_file: Option<PathBuf>,
    pub(crate) greeting: String,
    resume_flags: String,
    on_exit: Option<BoxFuture<'static, ()>>,
}

impl From<Coder> for App {
    fn from(coder: Coder) -> Self {
        Self {
            coder,
            has_mode: true,
            history_file: None,
            greeting: String::new(),
            resume_flags: String::new(),
            on_exit: None,
        }
    }
}

/// For a session that is not a [`Coder`]'s, and so has only the safeguards that it was given.
impl App {
    /// An app with only a session and its commands.
    pub fn new(session: Session, commands: Commands) -> Self {
        Self { has_mode: false, ..Coder::around(session, commands).into() }
    }

    /// The session's permission hook, for the mode in the status line, for the deny rules that
    /// `@path` obeys, and for [`Exit::Unapproved`](crate::Exit::Unapproved).
    #[must_use]
    pub fn permissions(self, permissions: Permissions) -> Self {
        Self { coder: self.coder.with_permissions(permissions), has_mode: true, ..self }
    }

    /// The shell that runs `!command`, and whose jobs the status line counts.
    #[must_use]
    pub fn shell(self, shell: &Shell) -> Self {
        Self { coder: self.coder.with_shell(shell.clone()), ..self }
    }

    /// The folder that `@path` starts from. Without one, nothing is attached.
    #[must_use]
    pub fn folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { coder: self.coder.with_folders(folder.into(), std::env::home_dir()), ..self }
    }
}

impl App {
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

    /// Sends the questions of slash commands to `person`, whom [`Self::new`] is not given.
    pub(crate) fn asking(self, person: impl agent_coder::Person) -> Self {
        Self { coder: self.coder.with_person_for_commands(person), ..self }
    }

    pub(crate) fn session(&self) -> &Session {
        self.coder.session()
    }

    /// How to come back to this session, if there is anything to come back to.
    pub(crate) fn resume_hint(&self) -> Option<String> {
        let hint =
            format!("To resume: agent --resume {} {}", self.session().id(), self.resume_flags);
        self.session().is_saved().then(|| hint.trim_end().into())
    }

    /// Adds `/last`, and makes `/help` end with `keys`.
    pub(crate) fn add_repl_commands(&self, keys: &'static str) {
        let help = Command::new("help", "List the commands and keys", move |it| async move {
            Ok(Action::Show(format!("{}\n\n{keys}", it.commands.help())))
        });
        self.coder.commands().add(help.allow_during_turn());
        self.coder.commands().add(agent_coder::last_result_command());
    }

    /// Closes the coder and cleans up. Returns what went wrong, if anything did.
    pub(crate) async fn close(mut self) -> Option<String> {
        let closed = self.coder.close().await;
        if let Some(clean_up) = self.on_exit.take() {
            clean_up.await;
        }
        closed.err().map(|error| format!("error: {error}"))
    }
}

impl fmt::Debug for App {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("App").field("session", self.session()).finish_non_exhaustive()
    }
}
