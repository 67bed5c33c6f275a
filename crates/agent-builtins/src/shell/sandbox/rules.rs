//! What the sandbox asks of whoever decides what commands may reach.

use std::path::PathBuf;

use async_trait::async_trait;

/// The decisions behind [`Shell::with_namespaces`](crate::Shell::with_namespaces). They are asked
/// for anew each time, so they may change.
#[async_trait]
#[doc(hidden)]
pub trait SandboxRules: Send + Sync + 'static {
    /// The files of the next command. This is called on a blocking thread.
    fn paths(&self) -> SandboxPaths;

    /// The ports of this machine's loopback that commands may connect to.
    fn local_ports(&self) -> Vec<u16>;

    /// Whether a connection may be made, or `None` to [`ask`](Self::ask). An error is for the model.
    fn judge(&self, connection: &Connection) -> Option<Result<(), String>>;

    /// Puts the question, while the command waits. The answer holds until that command has ended,
    /// which also drops this future.
    async fn ask(&self, connection: &Connection) -> Result<(), String>;

    /// Tells the user of something that the sandbox did to their files. It must not block.
    fn warn(&self, text: &str);

    /// The folder that keeps what commands write to caches, for all workspaces. Without one, that
    /// lasts only as long as the sandbox.
    fn cache_layers(&self) -> Option<PathBuf>;
}

/// Absolute paths of files and folders, which need not exist.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[doc(hidden)]
pub struct SandboxPaths {
    /// Folders that can be written to beside the shell's own, with links resolved.
    pub writable: Vec<PathBuf>,
    /// What cannot be changed, moved or created, even in a writable folder.
    pub read_only: Vec<PathBuf>,
    /// What cannot be read.
    pub hidden: Vec<PathBuf>,
    /// Folders that can be read although they lie in a hidden one.
    pub shown: Vec<PathBuf>,
}

/// Where a command wants to connect to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Connection {
    /// A name or an address, as in a URL.
    pub host: String,
    /// The TCP port.
    pub port: u16,
    /// Set if `host` is on this machine or a private network: the name that led there, or else
    /// `host` itself.
    pub private_name: Option<String>,
}
