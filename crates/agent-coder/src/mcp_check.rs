//! Finds what is missing of the MCP servers and tools that were asked for.

use std::time::Duration;

use agent_session::mcp::{ServerState, Servers};

use crate::tools::ToolChoice;

/// Long enough for a server that is downloaded as it starts.
const START_LIMIT: Duration = Duration::from_secs(60);

pub(crate) struct McpCheck {
    pub(crate) servers: Servers,
    pub(crate) choice: ToolChoice,
}

impl McpCheck {
    /// Waits, up to [`START_LIMIT`], until each server has started or failed to.
    pub(crate) async fn wait_for_starts(&self) {
        let _ = tokio::time::timeout(START_LIMIT, self.servers.wait()).await;
    }

    /// A line for each server that is not running.
    pub(crate) async fn missing_servers(&self) -> Vec<String> {
        let lines = self.servers.status().await.into_iter().filter_map(|it| match it.state {
            ServerState::Connected => None,
            ServerState::Down(why) => Some(format!("MCP server `{}` is down: {why}", it.name)),
            _ => Some(format!("MCP server `{}` has not started", it.name)),
        });
        lines.collect()
    }

    /// A line for each thing that a running server offers and that cannot be used. With a `tools`
    /// setting there are none, since only the tools that it names are missed.
    pub(crate) async fn problems(&self) -> Vec<String> {
        match self.choice.names {
            Some(_) => Vec::new(),
            None => self.servers.status().await.into_iter().flat_map(|it| it.problems).collect(),
        }
    }

    /// A line for each name in the `tools` setting that no server has a tool for.
    pub(crate) fn missing_tools(&self) -> Vec<String> {
        let line = |name| format!("the tool `{name}` was asked for, and no MCP server offers it");
        self.choice.mcp_names_not_in(&self.servers.tools()).into_iter().map(line).collect()
    }
}
