//! Confining a command. `docs/sandbox.md` says what that does and does not protect.
//!
//! The basic sandbox (`linux`) refuses writes outside a few folders, and all use of the network.
//! The full one (`namespaced`) puts namespaces around that, in which it can allow more and hide more.

// These stand outside `cfg_select!`, since rustfmt does not follow a module into it.
#[cfg(all(target_os = "linux", target_pointer_width = "64", target_endian = "little"))]
mod linux;
#[cfg(all(target_os = "linux", target_pointer_width = "64", target_endian = "little"))]
mod namespaced;
mod rules;
#[cfg(all(target_os = "linux", target_pointer_width = "64", target_endian = "little"))]
mod sockets;
#[cfg(not(all(target_os = "linux", target_pointer_width = "64", target_endian = "little")))]
mod unsupported;

cfg_select! {
    all(target_os = "linux", target_pointer_width = "64", target_endian = "little") => {
        use linux::{confine, probe};
        pub(super) use namespaced::Slot;
        use namespaced::{Namespaced, probe_namespaces};
    }
    _ => {
        pub(super) use unsupported::Slot;
        use unsupported::{Namespaced, confine, probe, probe_namespaces};
    }
}

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};

use agent_tools::Effect;
use parking_lot::Mutex;
#[doc(hidden)]
pub use rules::{Connection, SandboxPaths, SandboxRules};

use super::Shell;
use super::capture::Capture;
use super::pty::Pty;
use super::running::Streams;

const TEMPORARY_FOLDERS: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];

/// How programs report what the sandbox refuses, in lower case. A name that fails to resolve is
/// among them because the look-up itself needs the network.
const REFUSAL_MESSAGES: [&str; 18] = [
    "read-only file system",
    "resource busy",
    "network is unreachable",
    "permission denied",
    "operation not permitted",
    "eacces",
    "eperm",
    "cross-device link",
    "readonly database",
    "not writable",
    "could not resolve",
    "couldn't resolve",
    "failure in name resolution",
    "failed to lookup address",
    "eai_again",
    "couldn't connect",
    "could not connect",
    "failed to connect",
];

const BASIC_HINT: &str = "[The sandbox may have caused an error above: it blocks the network, and writes \
    outside the workspace and temporary folders. If the command needs that, run it again with \
    `outside_sandbox: true`, which asks the user.]";

const FULL_HINT: &str = "[The sandbox may have caused an error above: it hides keys and denied \
    files, keeps git's config and hooks, protected paths and all outside the workspace read-only, \
    and has no network but its HTTP proxy. If the command needs more, run it again with \
    `outside_sandbox: true`, which asks the user.]";

/// Whether a command runs inside the sandbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Confinement {
    None,
    Sandboxed,
}

impl Confinement {
    /// What running `line` in this way would do. `folder` is set if that is not the shell's own.
    pub(super) fn effects_of(
        self,
        line: &str,
        folder: Option<PathBuf>,
    ) -> impl Iterator<Item = Effect> {
        let command = match self {
            Self::Sandboxed => Effect::SandboxedCommand(line.into()),
            Self::None => Effect::Command(line.into()),
        };
        [command].into_iter().chain(folder.map(Effect::WorkingFolder))
    }
}

/// One shell's sandbox. Its parts are made for the first sandboxed command.
#[derive(Default)]
pub(super) struct Sandbox {
    rules: Option<Arc<dyn SandboxRules>>,
    writable: OnceLock<Writable>,
    namespaced: Mutex<Option<Arc<Namespaced>>>,
}

impl Sandbox {
    pub(super) fn with_rules(rules: Arc<dyn SandboxRules>) -> Self {
        Self { rules: Some(rules), ..Self::default() }
    }

    /// A sandbox that is not yet made, for a shell whose folders have changed.
    pub(super) fn renewed(&self) -> Self {
        Self { rules: self.rules.clone(), ..Self::default() }
    }

    /// The rules, if the full sandbox is the one in force.
    fn full(&self) -> Option<&Arc<dyn SandboxRules>> {
        self.rules.as_ref().filter(|_| check_namespaces().is_ok())
    }

    pub(super) fn hint(&self) -> &'static str {
        if self.full().is_some() { FULL_HINT } else { BASIC_HINT }
    }

    /// Makes `command` run inside, or fail to start. This blocks.
    pub(super) fn confine(
        &self,
        shell: &Shell,
        command: &mut Command,
        streams: Streams,
        capture: &Capture,
    ) -> io::Result<(Option<Pty>, Option<Slot>)> {
        let temporary = shell.environment.temporary_folder();
        let resolve = || Writable::resolve(&shell.folder, &shell.writable_folders, temporary);
        let writable = self.writable.get_or_init(resolve);
        let Some(rules) = self.full() else {
            let pty = streams.open_pty()?;
            confine(command, writable, pty.as_ref())?;
            return Ok((pty, None));
        };
        let mut made = self.namespaced.lock();
        let namespaced = match &*made {
            Some(namespaced) => namespaced.clone(),
            None => made.insert(Arc::new(Namespaced::start(shell, rules, writable)?)).clone(),
        };
        drop(made);
        let (pty, slot) = namespaced.admit(command, streams, capture)?;
        Ok((pty, Some(slot)))
    }

    pub(super) fn in_cache_layer(&self, path: &Path) -> Option<PathBuf> {
        let namespaced = self.namespaced.lock().clone()?;
        namespaced.in_cache_layer(path)
    }

    pub(super) fn serves(&self, address: SocketAddr) -> bool {
        let namespaced = self.namespaced.lock().clone();
        namespaced.is_some_and(|it| it.serves(address))
    }

    /// Lets go of the namespaces and the cache layer. A later command makes new ones.
    pub(super) fn release(&self) {
        self.namespaced.lock().take();
    }
}

/// Where sandboxed commands may write. Links are resolved once and never followed again, or one
/// command could put a link in a folder's place and so widen the sandbox of the next.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
#[derive(Clone)]
struct Writable {
    own: Vec<PathBuf>,
    temporary: Vec<PathBuf>,
}

impl Writable {
    fn resolve(workspace: &Path, configured: &[PathBuf], temporary: &Path) -> Self {
        let resolve = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let own = configured.iter().map(PathBuf::as_path).chain([workspace]);
        let temporary = TEMPORARY_FOLDERS.map(Path::new).into_iter().chain([temporary]);
        Self { own: own.map(resolve).collect(), temporary: temporary.map(resolve).collect() }
    }
}

/// Why this system cannot enforce the sandbox.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the {which} is not available: {why}")]
pub struct SandboxUnavailable {
    which: &'static str,
    why: String,
}

pub(super) fn check() -> Result<(), SandboxUnavailable> {
    static ANSWER: OnceLock<Result<(), SandboxUnavailable>> = OnceLock::new();
    ANSWER
        .get_or_init(|| probe().map_err(|why| SandboxUnavailable { which: "sandbox", why }))
        .clone()
}

pub(super) fn check_namespaces() -> Result<(), SandboxUnavailable> {
    static ANSWER: OnceLock<Result<(), String>> = OnceLock::new();
    check()?;
    let answer = ANSWER.get_or_init(probe_namespaces).clone();
    answer.map_err(|why| SandboxUnavailable { which: "full sandbox", why })
}

/// Whether a sandboxed command's output looks like a refusal. The exit status is
/// no guide, since `failing | tail` exits with 0.
pub(super) fn looks_refused(output: &str) -> bool {
    let output = output.to_ascii_lowercase();
    let starts_a_word = |start: usize| !output[..start].ends_with(char::is_alphanumeric);
    let shows = |message| output.match_indices(message).any(|(start, _)| starts_a_word(start));
    REFUSAL_MESSAGES.into_iter().any(shows)
}
