//! The processes that a coder starts, and the order in which it closes.

use agent_builtins::Shell;
use agent_session::mcp::Servers;
use agent_session::{Session, SessionError};
use tokio::runtime::Handle;

/// All of a coder that can run a process: its turn, its jobs and its MCP servers. Dropping this
/// closes them, even while someone holds the session or a run.
pub(crate) struct Processes {
    handles: Handles,
    runtime: Handle,
}

#[derive(Clone)]
struct Handles {
    session: Session,
    shell: Shell,
    servers: Servers,
}

impl Processes {
    pub(crate) fn new(session: Session, shell: Shell, servers: Servers) -> Self {
        Self { handles: Handles { session, shell, servers }, runtime: Handle::current() }
    }

    pub(crate) async fn close(&self) -> Result<(), SessionError> {
        self.handles.close().await
    }
}

impl Handles {
    /// The session goes first, since a running turn could start another job.
    async fn close(&self) -> Result<(), SessionError> {
        let closed = self.session.close().await;
        tokio::join!(self.shell.stop_jobs(), self.servers.stop());
        closed
    }
}

impl Drop for Processes {
    /// If the runtime shuts down before this task has run, each process is killed as its own task
    /// is dropped.
    fn drop(&mut self) {
        let handles = self.handles.clone();
        self.runtime.spawn(async move { handles.close().await });
    }
}
