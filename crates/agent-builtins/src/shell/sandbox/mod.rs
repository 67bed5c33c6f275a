//! Confining a command: no writes outside a few folders, and no network. `docs/sandbox.md` says
//! exactly what that does and does not protect.

cfg_select! {
    all(target_os = "linux", target_pointer_width = "64", target_endian = "little") => {
        mod linux;
        mod sockets;
        use linux as platform;
    }
    _ => {
        mod unsupported;
        use unsupported as platform;
    }
}

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

pub(super) use platform::confine;

const TEMPORARY_FOLDERS: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];

/// How programs report what the sandbox refuses, in lower case. A name that fails to resolve is
/// among them because the look-up itself needs the network.
const REFUSAL_MESSAGES: [&str; 15] = [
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

const HINT: &str = "[The sandbox may have caused an error above: it blocks the network, and writes \
    outside the workspace and temporary folders. If the command needs that, run it again with \
    `outside_sandbox: true`, which asks the user.]";

/// Whether a command runs inside the sandbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Confinement {
    None,
    Sandboxed,
}

/// Where sandboxed commands may write. Links are resolved once and never followed again, or one
/// command could put a link in a folder's place and so widen the sandbox of the next.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(super) struct Writable {
    own: Vec<PathBuf>,
    temporary: Vec<PathBuf>,
}

impl Writable {
    pub(super) fn resolve(workspace: &Path, configured: &[PathBuf], temporary: &Path) -> Self {
        let resolve = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let own = configured.iter().map(PathBuf::as_path).chain([workspace]);
        let temporary = TEMPORARY_FOLDERS.map(Path::new).into_iter().chain([temporary]);
        Self { own: own.map(resolve).collect(), temporary: temporary.map(resolve).collect() }
    }
}

/// Why this system cannot enforce the sandbox.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the sandbox is not available: {0}")]
pub struct SandboxUnavailable(String);

pub(super) fn check() -> Result<(), SandboxUnavailable> {
    static ANSWER: OnceLock<Result<(), SandboxUnavailable>> = OnceLock::new();
    ANSWER.get_or_init(|| platform::probe().map_err(SandboxUnavailable)).clone()
}

/// Advice for the model, if a sandboxed command's output looks like a refusal. The exit status is
/// no guide, since `failing | tail` exits with 0.
pub(super) fn hint_for(output: &str) -> Option<&'static str> {
    let output = output.to_ascii_lowercase();
    let starts_a_word = |start: usize| !output[..start].ends_with(char::is_alphanumeric);
    let shows = |message| output.match_indices(message).any(|(start, _)| starts_a_word(start));
    REFUSAL_MESSAGES.into_iter().any(shows).then_some(HINT)
}
