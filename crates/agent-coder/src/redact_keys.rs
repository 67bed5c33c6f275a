//! Keeps saved keys out of what commands print.
//!
//! Permissions deny a command that is seen to read a key. This covers one that finds the file by
//! itself, outside the sandbox. Files that are read are left as they are, so that edits are faithful.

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
        if matches!(call.name.as_str(), "bash" | "job")
            && let Some(text) = self.0.redact_saved_keys(&result.text())
        {
            result.content = [Content::text(text)].into();
        }
        Ok(())
    }
}
