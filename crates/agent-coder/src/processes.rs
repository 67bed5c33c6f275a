//! The processes that a coder starts, and the order in which it closes.

use std::sync::Arc;

use agent_builtins::Shell;
use agent_session::command_hooks::CommandHooks;
use agent_session::mcp::Servers;
use agent_session::{Session, SessionError};
use tokio::runtime::Handle;

use crate::Person;

/// All of a coder that can run a process: its turn, its jobs, its hooks and its MCP servers. Dropping this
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
    hooks: Option<CommandHooks>,
    person: Arc<dyn Person>,
}

impl Processes {
    pub(crate) fn new(
        session: Session,
        shell: Shell,
        servers: Servers,
        hooks: Option<CommandHooks>,
        person: Arc<dyn Person>,
    ) -> Self {
        Self {
            handles: Handles { session, shell, servers, hooks, person },
            runtime: Handle::current(),
        }
    }

    pub(crate) async fn close(&self) -> Result<(), SessionError> {
        self.handles.close().await
    }
}

impl Handles {
    /// The session goes first, since a running turn could start another job.
    async fn close(&self) -> Result<(), SessionError> {
        let closed = self.session.close().await;
        let ending_hooks = async {
            let Some(hooks) = &self.hooks else { return };
            hooks.end_session().await.iter().for_each(|text| self.person.warn(text));
        };
        tokio::join!(self.shell.stop_jobs(), self.servers.stop(), ending_hooks);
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
