//! Joins MCP [`Servers`] to the loop and to the slash commands.

mod commands;
mod on_demand;

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use agent_loop::{Entry, Hook, HookError, Message, Rebase, StopReason, Toolset, Turn};
pub use agent_mcp::{Host, ServerConfig, ServerState, Servers};
use async_trait::async_trait;
use futures_util::FutureExt;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout, timeout_at};

use crate::commands::Commands;

/// How long servers that are starting are waited for, from when they are first needed.
const FIRST_WAIT: Duration = Duration::from_secs(5);
/// How long a request waits for a server that has announced other tools.
const REFRESH_WAIT: Duration = Duration::from_secs(2);
/// Compaction keeps the latest notice of each topic that starts with `context:`.
const TOPIC: &str = "context:mcp";
const NOTHING_TO_TELL: &str = "What you were told of MCP servers no longer holds.";

/// The hook that offers the servers' tools to each turn. Those that do not fit in a request, and
/// those of a server that was still starting, are listed in a message and used on demand. Others
/// that are announced during the turn join its next request.
pub struct Mcp {
    startup: StartupWait,
    commands: Commands,
    keep: Arc<dyn Fn(&str) -> bool + Send + Sync>,
    has_warned_still_starting: AtomicBool,
    /// A list did not come in time, so the rest of this turn does not wait for it again.
    is_refresh_slow: AtomicBool,
    _adding_prompts: JoinSet<()>,
}

/// The servers, and the deadline for their start. Turns and commands share the deadline, so the
/// user waits for a slow server only once.
#[derive(Clone)]
struct StartupWait {
    servers: Servers,
    deadline: Arc<OnceLock<Instant>>,
}

impl StartupWait {
    /// Waits, within the limits, for servers to start and for changed lists of tools.
    async fn wait_for_servers(&self) {
        let now = Instant::now();
        let deadline = *self.deadline.get_or_init(|| now + FIRST_WAIT);
        let _ = timeout_at(deadline, self.servers.wait()).await;
        let _ = timeout_at(deadline.max(now + REFRESH_WAIT), self.servers.refresh()).await;
    }
}

impl Mcp {
    /// Also adds `/mcp` to `commands`, and a command for each prompt as the servers come up.
    pub fn new(servers: Servers, commands: &Commands) -> Self {
        let startup = StartupWait { servers: servers.clone(), deadline: Arc::default() };
        commands::install(commands, &startup);
        let mut adding_prompts = JoinSet::new();
        if !servers.is_empty() {
            let commands = commands.clone();
            adding_prompts.spawn(async move {
                servers.wait().await;
                commands::add_prompts(&commands, &servers);
            });
        }
        Self {
            startup,
            commands: commands.clone(),
            keep: Arc::new(|_| true),
            has_warned_still_starting: AtomicBool::new(false),
            is_refresh_slow: AtomicBool::new(false),
            _adding_prompts: adding_prompts,
        }
    }

    /// Offers only the tools whose names `keep` accepts.
    #[must_use]
    pub fn only(self, keep: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        Self { keep: Arc::new(keep), ..self }
    }

    fn current(&self) -> on_demand::Current {
        let (servers, keep) = (self.startup.servers.clone(), self.keep.clone());
        Arc::new(move || servers.tools().filter(|spec| keep(&spec.name)))
    }

    async fn pass_on_warnings(&self, turn: &Turn) {
        for warning in self.startup.servers.take_warnings() {
            turn.notify(warning).await;
        }
    }

    async fn warn_still_starting(&self, turn: &Turn) {
        for status in self.startup.servers.status().await {
            if status.state == ServerState::Starting {
                let name = status.name;
                turn.notify(format!(
                    "MCP server `{name}` has not started in {FIRST_WAIT:?}; its tools join when it has"
                ))
                .await;
            }
        }
    }
}

#[async_trait]
impl Hook for Mcp {
    async fn on_start(&self, turn: &Turn) -> Result<Toolset, HookError> {
        let servers = &self.startup.servers;
        if servers.is_empty() {
            return Ok(Toolset::new());
        }
        if self.startup.deadline.get().is_none() && servers.wait().now_or_never().is_none() {
            turn.waiting_for("MCP servers").await;
        }
        self.startup.wait_for_servers().await;
        self.is_refresh_slow.store(false, Ordering::Relaxed);
        if !self.has_warned_still_starting.swap(true, Ordering::Relaxed) {
            self.warn_still_starting(turn).await;
        }
        commands::add_prompts(&self.commands, servers);
        let (status, current) = (servers.status().await, self.current());
        let all = current();
        let mut tools = on_demand::offered(&all, &status);
        let more_may_come = status.iter().any(|server| server.state == ServerState::Starting);
        let is_needed = more_may_come || tools.specs().len() < all.specs().len();
        let lookup = on_demand::lookup_tools(&current)?;
        // Unlisted, they cost no tokens, and still route the call of a tool that is announced later.
        tools.extend(&if is_needed { lookup } else { lookup.unlisted() })?;
        self.pass_on_warnings(turn).await;
        Ok(tools)
    }

    async fn before_request(&self, turn: &Turn) -> Result<Vec<Entry>, HookError> {
        let (servers, history) = (&self.startup.servers, turn.history());
        if servers.is_empty() {
            return Ok(Vec::new());
        }
        if !self.is_refresh_slow.load(Ordering::Relaxed) {
            let refreshed = timeout(REFRESH_WAIT, servers.refresh()).await;
            self.is_refresh_slow.store(refreshed.is_err(), Ordering::Relaxed);
        }
        let (status, current) = (servers.status().await, self.current());
        let mut entries = Vec::new();
        let grown = on_demand::with_announced(history.tools(), &current, &status)?;
        let overview =
            on_demand::overview(&current(), &status, grown.as_deref().unwrap_or(history.tools()));
        if let Some(tools) = grown {
            let mut rebase = Rebase::new("an MCP server has more tools");
            rebase.tools = Some(tools.into());
            entries.push(rebase.into());
        }
        let now = if overview.is_empty() { NOTHING_TO_TELL } else { &overview };
        let last_told = history.last_notice(TOPIC).map(Message::text);
        let is_known = last_told.as_deref().unwrap_or(NOTHING_TO_TELL) == now;
        entries.extend((!is_known).then(|| Message::notice(TOPIC, now).into()));
        Ok(entries)
    }

    async fn on_end(&self, turn: &Turn, _: StopReason) -> Result<(), HookError> {
        self.pass_on_warnings(turn).await;
        Ok(())
    }
}

impl fmt::Debug for Mcp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Mcp").field(&self.startup.servers).finish()
    }
}
