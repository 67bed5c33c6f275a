//! The handle that a program or a front end holds.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use agent_builtins::{Buffers, Shell};
use agent_config::{Config, ModelSwitch};
use agent_loop::{Busy, Run, Start, StopReason};
use agent_session::approval::{Mode, Permissions, Policy, Unapproved};
use agent_session::checkpoint::Restore;
use agent_session::commands::Commands;
use agent_session::{Receipt, Receipts, Session};

use crate::person::Nobody;
use crate::processes::Processes;
use crate::unsaved::reload_all;
use crate::warnings::Warnings;
use crate::{CoderBuilder, CoderError, Ending, Person, Warning};

/// A coding agent at work in one folder. Clones are handles to the same one, and dropping the last
/// closes it in the background. Any number can run in one process.
#[derive(Clone)]
pub struct Coder {
    pub(crate) session: Session,
    pub(crate) commands: Commands,
    pub(crate) permissions: Permissions,
    pub(crate) first_mode: Mode,
    pub(crate) receipts: Receipts,
    pub(crate) warnings: Warnings,
    pub(crate) is_strict: bool,
    /// The names of the slash commands that make a prompt, those of MCP servers aside.
    pub(crate) prompt_commands: Arc<[String]>,
    pub(crate) person: Arc<dyn Person>,
    pub(crate) buffers: Option<Buffers>,
    /// What `~` means in a mention.
    pub(crate) home: Option<PathBuf>,
    /// Absent if the program has brought its own provider.
    pub(crate) switch: Option<Arc<ModelSwitch>>,
    // Only a coder from `Coder::around` has `None` in the fields below.
    pub(crate) config: Option<Arc<Config>>,
    pub(crate) shell: Option<Shell>,
    pub(crate) folder: Option<PathBuf>,
    pub(crate) processes: Option<Arc<Processes>>,
}

impl Coder {
    /// Starts the recipe for a coder that works in `folder`.
    pub fn builder(folder: impl AsRef<Path>) -> CoderBuilder {
        CoderBuilder::new(folder.as_ref().into())
    }

    /// Starts a turn. The run is a stream of events and a future of the outcome.
    pub fn run_turn(&self, start: impl Into<Start>) -> Result<Run, Busy> {
        self.session.run_turn(start)
    }

    /// Takes up the latest turn if a crash, an abort or a fault of the provider cut it, with no new
    /// prompt and no call run twice. Otherwise the run makes no request, and ends as that turn did.
    pub fn finish_turn(&self) -> Result<Run, Busy> {
        self.session.finish_turn()
    }

    /// What the latest turn changed, and what ran afterwards. It is ready with the turn's outcome.
    pub fn receipt(&self) -> Receipt {
        self.receipts.latest()
    }

    /// How to report the latest turn, given why it stopped.
    pub fn ending(&self, stop: StopReason) -> Ending {
        Ending::of(stop, !self.unapproved().is_empty())
    }

    /// The calls of the latest turn, its sub-agents included, that were denied only because nobody
    /// could be asked.
    pub fn unapproved(&self) -> Vec<Unapproved> {
        self.permissions.unapproved()
    }

    /// Each part of the set-up that was lost, as the coder started or in the latest turn. The
    /// person has been told of them already.
    pub fn warnings(&self) -> Vec<Warning> {
        self.warnings.latest()
    }

    /// How long the settings let a turn take.
    #[doc(hidden)]
    pub fn time_limit(&self) -> Option<Duration> {
        self.config.as_ref()?.max_time()
    }

    /// Takes back the latest turn and its changes to files, without asking. Returns what was done
    /// to the files, or `None` if there is no turn to take back.
    pub async fn undo(&self) -> Result<Option<Restore>, CoderError> {
        let Some(turn) = self.session.read_turn(self.session.current_turn()).await? else {
            return Ok(None);
        };
        let plan = self.session.plan_rewind(turn.parent).await?;
        let restored = self.session.rewind_with_files(turn.parent, plan).await?;
        reload_all(self.buffers.as_ref(), &*self.person).await;
        Ok(Some(restored))
    }

    /// The conversation: to steer or abort a turn, to watch all turns, and to read the history.
    /// A saved one [holds only its latest records](agent_session::SessionBuilder::max_held_bytes);
    /// [`SavedSessions::read`](crate::SavedSessions::read) gives all.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// The slash commands. A program can add its own.
    pub fn commands(&self) -> &Commands {
        &self.commands
    }

    /// How much runs without asking.
    pub fn mode(&self) -> Mode {
        self.permissions.policy().mode()
    }

    /// Changes the mode, and with it the sandbox, from the next call on.
    pub fn set_mode(&self, mode: Mode) {
        self.permissions.set_mode(mode);
    }

    /// How many background jobs are running.
    pub fn running_jobs(&self) -> usize {
        self.shell.as_ref().map_or(0, Shell::running_jobs)
    }

    /// Ends the background jobs, for a front end that has run its last turn and cannot close yet.
    #[doc(hidden)]
    pub async fn stop_jobs(&self) {
        if let (Some(shell), Some(_), 1..) = (&self.shell, &self.processes, self.running_jobs()) {
            self.warn_of_running_jobs();
            shell.stop_jobs().await;
        }
    }

    /// Aborts any turn and lets it save, then ends all jobs and MCP servers. They are gone when
    /// this returns, even if it says that the session could not be saved, or that a
    /// [strict](CoderBuilder::strict) coder had a warning at any time.
    pub async fn close(&self) -> Result<(), CoderError> {
        self.warn_of_running_jobs();
        match &self.processes {
            Some(processes) => processes.close().await?,
            None => self.session.close().await?,
        }
        self.check_strictly()
    }

    /// Fails if the coder is [strict](CoderBuilder::strict) and has had a warning at any time.
    #[doc(hidden)]
    pub fn check_strictly(&self) -> Result<(), CoderError> {
        let lost = self.warnings.first_ever().filter(|_| self.is_strict);
        lost.map_or(Ok(()), |warning| Err(CoderError::Strict(warning)))
    }

    fn warn_of_running_jobs(&self) {
        if let (Some(_), jobs @ 1..) = (&self.processes, self.running_jobs()) {
            let noun = if jobs == 1 { "job" } else { "jobs" };
            self.person.warn(&format!("killing {jobs} background {noun} that had not finished"));
        }
    }
}

/// For `agent_terminal::App`, which can also run a session that a program has joined by itself.
/// Such a coder has only the safeguards that the program gave its session.
impl Coder {
    #[doc(hidden)]
    pub fn around(session: Session, commands: Commands) -> Self {
        Self {
            session,
            commands,
            permissions: Permissions::new(Policy::builder("/").mode(Mode::Bypass).build()),
            first_mode: Mode::Ask,
            receipts: Receipts::new("/", None),
            warnings: Warnings::new(Arc::new(Nobody)),
            is_strict: false,
            prompt_commands: Arc::default(),
            person: Arc::new(Nobody),
            buffers: None,
            home: None,
            switch: None,
            config: None,
            shell: None,
            folder: None,
            processes: None,
        }
    }

    #[doc(hidden)]
    pub fn with_permissions(self, permissions: Permissions) -> Self {
        Self { permissions, ..self }
    }

    #[doc(hidden)]
    pub fn with_shell(self, shell: Shell) -> Self {
        Self { shell: Some(shell), ..self }
    }

    #[doc(hidden)]
    pub fn with_folders(self, folder: PathBuf, home: Option<PathBuf>) -> Self {
        Self { folder: Some(folder), home, ..self }
    }

    #[doc(hidden)]
    pub fn with_person_for_commands(self, person: impl Person) -> Self {
        Self { person: Arc::new(person), ..self }
    }
}

impl fmt::Debug for Coder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Coder")
            .field("folder", &self.folder)
            .field("session", &self.session)
            .finish_non_exhaustive()
    }
}
