//! The `echo` tool: the smallest tool there is, for demos and for trying the wiring.

use agent_protocol::CallKind;
use agent_tools::{Tool, tool};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    text: String,
}

/// The `echo` tool, which returns its `text` argument.
pub fn echo() -> impl Tool {
    tool("echo", "Returns the text unchanged.", |arguments: Arguments, _cx| async move {
        Ok(arguments.text)
    })
    .read_only()
    .with_facts(|_, inferred| inferred.with_kind(CallKind::Read))
}
