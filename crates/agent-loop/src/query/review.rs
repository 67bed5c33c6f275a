//! Lets the hooks change a result before it is logged.

use std::sync::Arc;

use agent_protocol::{Details, ToolCall, ToolResult};

use crate::Turn;
use crate::outcome::Stop;

/// Shows `result` to every hook, even if one fails. Returns the first failure.
pub(super) async fn by_hooks(
    turn: &Turn,
    call: &ToolCall,
    result: &mut ToolResult,
) -> Result<(), Stop> {
    let mut reviewed = Ok(());
    for hook in turn.hooks.iter() {
        let before = result.clone();
        reviewed = reviewed.and(turn.despite_abort(hook.after_tool(turn, call, result)).await);
        hide_removed_output(&before, result);
        // The hook may have put a whole new result in place of this one.
        result.facts = result.facts.take().or(before.facts);
    }
    result.call_id = call.id.clone();
    reviewed
}

/// A hook that takes a secret out of the content may not know that the details hold it too.
fn hide_removed_output(before: &ToolResult, after: &mut ToolResult) {
    let (Some(old), Some(new)) = (&before.details, &mut after.details) else { return };
    let content_is_kept = before.content.iter().all(|part| after.content.contains(part));
    if Arc::ptr_eq(old, new) && !content_is_kept {
        *new = Details::clone(old).without_output().into();
    }
}
