//! Shell commands: the `bash` and `job` tools, and the [`Shell`] that they share.

mod bash;
mod capture;
mod deleted_folder;
mod environment;
mod job;
mod jobs;
mod output_file;
mod pipelines;
mod printable;
mod pty;
mod redraw;
mod report;
mod running;
mod sandbox;
mod screen;
mod terminal;
mod typing;

use std::ffi::OsString;
use std::fmt;
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use agent_protocol::CommandRun;
pub use bash::bash;
use capture::Capture;
use environment::Environment;
pub use job::job;
use jobs::Jobs;
use output_file::{OutputFile, OutputFolder};
use pipelines::Pipelines;
pub(crate) use printable::shown_by_terminal;
use running::{Launch, Running, Streams};
pub use sandbox::SandboxUnavailable;
use sandbox::{Confinement, Sandbox};
#[doc(hidden)]
pub use sandbox::{Connection, SandboxPaths, SandboxRules};

use crate::Workspace;

/// Where and how one conversation's commands run, and its background jobs. Clones share the jobs
/// and the sandbox switch. When the last clone and the last tool are dropped, the jobs are stopped.
///
/// ```
/// use agent_builtins::{Shell, bash, job};
///
/// let shell = Shell::new("/srv/project", [("PATH", "/usr/bin:/bin")]);
/// shell.set_sandboxed(true);
/// let tools = (bash(&shell), job(&shell));
/// ```
#[derive(Clone)]
pub struct Shell {
    folder: Arc<Path>,
    environment: Arc<Environment>,
    writable_folders: Arc<[PathBuf]>,
    sandbox: Arc<Sandbox>,
    wants_sandbox: Arc<AtomicBool>,
    outputs: Arc<OutputFolder>,
    jobs: Arc<Jobs>,
}

impl Shell {
    /// A shell whose commands start in `folder` and see only these variables, with pagers, colour
    /// and prompts switched off. The sandbox is off. Nothing is started or created yet.
    pub fn new(
        folder: impl Into<PathBuf>,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        let environment = Environment::new(variables);
        Self {
            folder: folder.into().into(),
            outputs: Arc::new(OutputFolder::under(environment.temporary_folder())),
            environment: Arc::new(environment),
            writable_folders: Arc::default(),
            sandbox: Arc::default(),
            wants_sandbox: Arc::default(),
            jobs: Arc::default(),
        }
    }

    /// Lets sandboxed commands also write to these folders, such as a compiler's cache. Relative
    /// paths start at the shell's folder. Set this before making the tools.
    #[must_use]
    pub fn with_writable_folders(
        self,
        folders: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Self {
        let writable_folders = folders.into_iter().map(|path| self.folder.join(path)).collect();
        Self { writable_folders, sandbox: Arc::new(self.sandbox.renewed()), ..self }
    }

    /// Makes the sandbox the full one, where [`Self::check_namespaces`] allows: with a loopback,
    /// terminals and caches of its own, a proxy, and the paths of `rules` hidden or read-only. Set
    /// this before making the tools.
    #[must_use]
    #[doc(hidden)]
    pub fn with_namespaces(self, rules: impl SandboxRules) -> Self {
        Self { sandbox: Arc::new(Sandbox::with_rules(Arc::new(rules))), ..self }
    }

    /// Switches the sandbox on or off for later calls. Where it cannot be enforced, calls go on
    /// being declared and run as ordinary commands: see [`Self::check_sandbox`].
    pub fn set_sandboxed(&self, sandboxed: bool) {
        self.wants_sandbox.store(sandboxed, Ordering::Relaxed);
    }

    /// Whether this system enforces the sandbox. The first call tries it out; the answer is kept.
    pub fn check_sandbox() -> Result<(), SandboxUnavailable> {
        sandbox::check()
    }

    /// Whether this system also allows the full sandbox, and if not, how to change that. The first
    /// call tries it out; the answer is kept.
    pub fn check_namespaces() -> Result<(), SandboxUnavailable> {
        sandbox::check_namespaces()
    }

    /// Where output that is too long for a result is saved. It is created when first needed.
    pub fn output_folder(&self) -> &Path {
        self.outputs.path()
    }

    /// Saves another tool's long output as a command's is, and returns the note that says where.
    #[doc(hidden)]
    pub fn save_output(&self, text: &str) -> Option<String> {
        let mut file = OutputFile::with_threshold(0, self.outputs.clone());
        // In pieces, as a command's output comes: the first is written whatever its size.
        text.as_bytes().chunks(64 * 1024).for_each(|piece| file.push(piece));
        file.location_note()
    }

    /// A message for the model about each job whose end it has not yet been told of.
    pub fn take_ended_jobs(&self) -> Vec<String> {
        self.jobs.take_notices()
    }

    /// The command of each job and how it stands, oldest first and without output.
    #[doc(hidden)]
    pub fn job_commands(&self) -> Vec<CommandRun> {
        self.jobs.commands()
    }

    /// How many jobs still have a process running.
    pub fn running_jobs(&self) -> usize {
        self.jobs.running()
    }

    /// Stops every job, with TERM and then KILL, and waits until they are gone.
    pub async fn stop_jobs(&self) {
        self.jobs.stop_all().await;
        self.sandbox.release();
    }

    /// Where the file or folder is that sandboxed commands have added to a cache as `path`.
    pub(crate) fn in_cache_layer(&self, path: &Path) -> Option<PathBuf> {
        self.sandbox.in_cache_layer(path)
    }

    /// Whether `address`, on this machine's loopback, leads to a sandboxed command's server.
    #[doc(hidden)]
    pub fn serves(&self, address: SocketAddr) -> bool {
        self.sandbox.serves(address)
    }

    /// How a command is run unless it asks to run outside the sandbox.
    fn confinement(&self) -> Confinement {
        match self.wants_sandbox.load(Ordering::Relaxed) && sandbox::check().is_ok() {
            true => Confinement::Sandboxed,
            false => Confinement::None,
        }
    }

    /// The absolute path that the model means by `path`, as the file tools would read it.
    fn resolve(&self, path: &str) -> PathBuf {
        let workspace = Workspace::new(&*self.folder);
        match self.environment.variables().find(|(name, _)| *name == "HOME") {
            Some((_, home)) => workspace.with_home(home).resolve(path),
            None => workspace.resolve(path),
        }
    }

    /// Starts `line` in `folder`, or else in the shell's own.
    async fn start(
        &self,
        line: &str,
        folder: Option<PathBuf>,
        confinement: Confinement,
        streams: Streams,
    ) -> Result<Running, String> {
        let (folder, line) = match folder {
            Some(folder) if folder.is_dir() => (folder, line.to_owned()),
            Some(folder) => return Err(format!("Not run: {} is not a folder.", folder.display())),
            None if self.folder.is_dir() => (self.folder.to_path_buf(), line.to_owned()),
            None => {
                deleted_folder::stand_in(&self.folder, self.environment.temporary_folder(), line)?
            }
        };
        let mut command = Command::new("bash");
        command.args(["--noprofile", "--norc", "-c", "--", &line]);
        command.current_dir(folder).envs(self.environment.variables());
        let pipelines = match streams {
            Streams::Piped => Pipelines::watch(&line, &mut command),
            // Typed input is judged by the program that has the terminal, which a trap would change.
            Streams::Terminal => Ok(None),
        };
        let pipelines = pipelines.map_err(|error| self.explain_start_failure(&error))?;
        let launch = match confinement {
            Confinement::None => {
                let pty = streams.open_pty().map_err(|error| self.explain_start_failure(&error))?;
                Launch {
                    command,
                    capture: Capture::new(self.outputs.clone(), None),
                    pty,
                    slot: None,
                }
            }
            Confinement::Sandboxed => (self.confine(command, streams).await)
                .map_err(|error| format!("Not run: the sandbox could not be set up: {error}."))?,
        };
        Running::start(launch, confinement, pipelines)
            .map_err(|error| self.explain_start_failure(&error))
    }

    async fn confine(&self, mut command: Command, streams: Streams) -> io::Result<Launch> {
        let shell = self.clone();
        let confine = move || {
            let capture = Capture::new(shell.outputs.clone(), Some(shell.sandbox.hint()));
            let (pty, slot) = shell.sandbox.confine(&shell, &mut command, streams, &capture)?;
            Ok(Launch { command, capture, pty, slot })
        };
        tokio::task::spawn_blocking(confine).await?
    }

    /// A path that vanishes while the sandbox is set up gives the same error as a missing `bash`.
    fn has_bash(&self) -> bool {
        let path = self.environment.get("PATH").unwrap_or_default();
        std::env::split_paths(path).any(|folder| folder.join("bash").exists())
    }

    fn explain_start_failure(&self, error: &io::Error) -> String {
        let cause = match error.kind() {
            io::ErrorKind::NotFound if !self.has_bash() => "bash is not on the PATH".into(),
            io::ErrorKind::ArgumentListTooLong => {
                "the command is too long. Write it to a file, and run that".into()
            }
            io::ErrorKind::InvalidInput => "the command or a variable holds a NUL character".into(),
            _ => format!("bash could not be started: {error}"),
        };
        format!("Not run: {cause}.")
    }
}

// The variables are left out, since they may hold secrets.
impl fmt::Debug for Shell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shell").field("folder", &self.folder).finish_non_exhaustive()
    }
}
