//! What a request asks of the reply, apart from the conversation itself.

use std::sync::Arc;

use serde_json::Value;

/// What one request asks for. These may differ from round to round: they are no part of the system
/// prompt, tools and messages that each request repeats.
///
/// A provider whose model cannot do what is asked fails before it sends anything.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct RequestOptions {
    /// Whether the model must call a tool.
    pub tool_choice: ToolChoice,
    /// Whether a reply may hold one call at most.
    pub one_call_at_a_time: bool,
    /// The JSON Schema of the answer. A vendor that can enforce it is asked to, and any other is not
    /// told, so the conversation must ask for it too.
    pub answer_schema: Option<Arc<Value>>,
}

/// Whether the model must call a tool.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ToolChoice {
    /// The model decides.
    #[default]
    Auto,
    /// It must answer without a call. It is still shown the tools.
    None,
    /// It must call some tool.
    Any,
    /// It must call the tool of this name.
    Named(String),
}

impl ToolChoice {
    /// Whether the model cannot answer without a call.
    pub fn forces_a_call(&self) -> bool {
        matches!(self, Self::Any | Self::Named(_))
    }
}
