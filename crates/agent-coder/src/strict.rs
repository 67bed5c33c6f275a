//! The hook that completes each turn's warnings, and in a strict coder fails the turn for them.

use std::sync::atomic::{AtomicBool, Ordering};

use agent_loop::{Budget, Entry, Hook, HookError, StopReason, Toolset, Turn, async_trait};

use crate::mcp_check::McpCheck;
use crate::warnings::Warnings;
use crate::{CoderError, WarningKind};

const NO_USAGE: &str =
    "a limit on tokens or cost has no effect, since the provider reports no usage";

pub(crate) struct CheckSetUp {
    warnings: Warnings,
    mcp: McpCheck,
    budget: Budget,
    is_strict: bool,
    has_told_of_tools: AtomicBool,
}

impl CheckSetUp {
    pub(crate) fn new(warnings: Warnings, mcp: McpCheck, budget: Budget, is_strict: bool) -> Self {
        Self { warnings, mcp, budget, is_strict, has_told_of_tools: false.into() }
    }

    /// The hook that offers the servers' tools tells the user of the servers themselves.
    async fn list_what_mcp_lacks(&self, turn: &Turn) {
        if self.mcp.servers.is_empty() {
            return;
        }
        for line in [self.mcp.missing_servers().await, self.mcp.problems().await].concat() {
            self.warnings.list(WarningKind::Mcp, &line);
        }
        let has_told = self.has_told_of_tools.swap(true, Ordering::Relaxed);
        for line in self.mcp.missing_tools() {
            self.warnings.list(WarningKind::Mcp, &line);
            if !has_told {
                turn.notify(line).await;
            }
        }
    }

    fn check(&self) -> Result<(), HookError> {
        match self.is_strict.then(|| self.warnings.latest().into_iter().next()).flatten() {
            Some(warning) => Err(CoderError::Strict(warning).into()),
            None => Ok(()),
        }
    }
}

#[async_trait]
impl Hook for CheckSetUp {
    async fn on_start(&self, turn: &Turn) -> Result<Toolset, HookError> {
        self.warnings.begin_turn();
        self.check()?;
        if self.is_strict {
            self.mcp.wait_for_starts().await;
            self.list_what_mcp_lacks(turn).await;
            self.check()?;
        }
        Ok(Toolset::new())
    }

    async fn before_request(&self, turn: &Turn) -> Result<Vec<Entry>, HookError> {
        if turn.round() > 1 && self.budget.lacks_usage(turn.usage()) {
            self.warnings.list(WarningKind::Limit, NO_USAGE);
        }
        self.check().map(|()| Vec::new())
    }

    async fn on_end(&self, turn: &Turn, stop: StopReason) -> Result<(), HookError> {
        // A turn that asked the model nothing has not missed a server.
        if turn.round() > 0 {
            self.list_what_mcp_lacks(turn).await;
        }
        self.warnings.end_turn();
        if stop == StopReason::Completed { self.check() } else { Ok(()) }
    }
}
