//! Finds what a set-up lacks without starting a session, for `agent doctor`.

use super::{Assembly, prepare};
use crate::mcp_check::McpCheck;
use crate::tools::ToolChoice;
use crate::{CoderBuilder, CoderError, Warning, WarningKind, sandbox};

/// What a coder from `recipe` would lack before its first request. It starts the MCP servers and
/// stops them again, and runs no hook.
pub(crate) async fn check_set_up(recipe: CoderBuilder) -> Result<Vec<Warning>, CoderError> {
    let assembly = prepare(recipe).await?;
    let Assembly { config, warnings, .. } = &assembly;
    let (skills, shell) = (assembly.skills(), assembly.shell());
    // Each part reports what it lacks as it is read.
    assembly.definitions();
    assembly.command_hooks();
    let policy = assembly.policy(&shell, &skills);
    warnings.warn_of_set_up(WarningKind::Sandbox, sandbox::lost_under(&policy));
    assembly.context(policy).describe_rules();
    let mcp = McpCheck {
        choice: ToolChoice::new(config, &assembly.recipe)?,
        servers: assembly.start_servers(&shell, None),
    };
    mcp.wait_for_starts().await;
    warnings.warn_of_set_up(
        WarningKind::Mcp,
        [mcp.missing_servers().await, mcp.problems().await, mcp.missing_tools()].concat(),
    );
    mcp.servers.stop().await;
    Ok(warnings.latest())
}
