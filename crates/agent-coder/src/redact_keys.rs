//! Keeps saved keys and MCP tokens out of what commands print and servers answer.
//!
//! Permissions deny a command that is seen to read a key. This covers one that finds the file by
//! itself, outside the sandbox, and a server that quotes its token. Files that are read are left as
//! they are, so that edits are faithful.

use std::sync::Arc;

use agent_config::Config;
use agent_loop::{Content, Hook, HookError, ToolCall, ToolResult, Turn, async_trait};

pub(crate) struct RedactSavedKeys(pub(crate) Arc<Config>);

#[async_trait]
impl Hook for RedactSavedKeys {
    async fn after_tool(
        &self,
        _: &Turn,
        call: &ToolCall,
        result: &mut ToolResult,
    ) -> Result<(), HookError> {
        if matches!(call.name.as_str(), "bash" | "job") || call.name.starts_with("mcp__") {
            let redacted = |part: &Content| self.0.redact_saved_keys(part.as_text()?);
            let parts = result.content.iter();
            result.content = parts
                .map(|part| redacted(part).map_or_else(|| part.clone(), Content::text))
                .collect();
        }
        Ok(())
    }
}
