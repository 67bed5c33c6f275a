//! What a vendor's reason for stopping means. Gateways pass on the words of the vendor behind
//! them, so one table serves all dialects.

use agent_protocol::{Block, Finish, Reply};

use super::fault::Fault;

const CUT: [&str; 4] = ["length", "model_length", "max_tokens", "max_output_tokens"];
const FAILED: [&str; 5] = [
    "error",
    "network_error",
    "insufficient_system_resource",
    "abort",
    "schema_enforcement_failed",
];
const CALLS_FOLLOW: [&str; 4] = ["tool_calls", "tool_call", "tool_use", "function_call"];
/// These two are parts of a reason, since Gemini's run like `content_filter: RECITATION`.
const BAD_CALL_PARTS: [&str; 5] =
    ["malformed", "function_call_filter", "unexpected_tool", "invalid_tool", "too_many_tool"];
const FILTER_PARTS: [&str; 12] = [
    "filter",
    "refus",
    "safety",
    "sensitive",
    "recitation",
    "block",
    "prohibited",
    "spii",
    "guardrail",
    "moderat",
    "policy",
    "censor",
];

/// The reply of a model that wrote `blocks` and stopped for `reason`.
pub(super) fn reply(blocks: Vec<Block>, reason: &str) -> Result<Reply, Fault> {
    let reason = reason.to_ascii_lowercase();
    let has_calls = blocks.iter().any(|block| matches!(block, Block::ToolCall(_)));
    let has_text = blocks.iter().any(|block| matches!(block, Block::Text(_)));
    let finish = match reason.as_str() {
        // With text, the reply counts as cut. With none it is an overflow, which compaction can fix.
        "model_context_window_exceeded" if has_text => Finish::MaxTokens,
        "model_context_window_exceeded" => return Err(Fault::WindowFull),
        "pause_turn" => Finish::Paused,
        failed if FAILED.contains(&failed) => return Err(Fault::ModelFailed(reason)),
        cut if CUT.contains(&cut) => Finish::MaxTokens,
        filter if is_filter(filter) => Finish::Refusal,
        _ if has_calls => Finish::Complete,
        call if CALLS_FOLLOW.contains(&call) || is_bad_call(call) => Finish::BrokenCall,
        _ => Finish::Complete,
    };
    Ok(Reply::new(blocks, finish))
}

/// Whether `reason`, in lower case, says that the reply was cut, filtered or held a bad call.
pub(super) fn is_trouble(reason: &str) -> bool {
    CUT.contains(&reason) || is_filter(reason) || is_bad_call(reason)
}

pub(super) fn is_filter(reason: &str) -> bool {
    FILTER_PARTS.iter().any(|part| reason.contains(part)) && !is_bad_call(reason)
}

fn is_bad_call(reason: &str) -> bool {
    BAD_CALL_PARTS.iter().any(|part| reason.contains(part))
}
