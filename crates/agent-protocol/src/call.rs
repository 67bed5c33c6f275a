//! Tools as the model sees them: what is offered, what it calls, and what comes back.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{CallFacts, Content, Details, parse_model_json};

/// Deeper arguments would pass the JSON parser's depth limit once wrapped in a log entry.
const MAX_ARGUMENT_DEPTH: usize = 64;

/// A tool as it is described to the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolSpec {
    /// The name that the model calls it by.
    pub name: String,
    /// What it does and when to use it.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
    /// Whether a vendor that can is asked to hold the model's arguments to the schema.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub strict: bool,
    /// Set if the vendor runs this tool itself. It is then sent in place of the other fields.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run_by_vendor: Option<VendorTool>,
}

/// A tool that the model's vendor runs within a reply. No hook or permission sees its calls.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum VendorTool {
    /// Searches the web, and cites what it finds.
    WebSearch,
    /// Any other, as the vendor wants it in a request's list of tools.
    Custom(Value),
}

impl ToolSpec {
    /// Describes a tool.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        let (name, description) = (name.into(), description.into());
        Self { name, description, parameters, strict: false, run_by_vendor: None }
    }
}

/// Ties a result to its call. It is unique within one message; providers reuse ids across them.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CallId(Arc<str>);

impl CallId {
    /// A new random id, for a call that came without a usable one.
    pub fn random() -> Self {
        format!("call_{:016x}", fastrand::u64(..)).into()
    }

    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for CallId {
    fn from(id: &str) -> Self {
        Self(id.into())
    }
}

impl From<String> for CallId {
    fn from(id: String) -> Self {
        Self(id.into())
    }
}

impl fmt::Display for CallId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The model's request to run a tool. Clones share the arguments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// The id that the result repeats.
    pub id: CallId,
    /// The tool's name.
    pub name: String,
    /// Always an object; an empty one if the call is malformed.
    pub arguments: Arc<Value>,
    /// Why what the model sent could not be used. Such a call never runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub malformed: Option<String>,
    /// What the provider wants back with this call. Only the adapter that wrote it reads it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vendor_data: Option<Box<Value>>,
}

impl ToolCall {
    /// A call with these arguments. It is malformed unless they are an object or null.
    pub fn new(id: impl Into<CallId>, name: impl Into<String>, arguments: Value) -> Self {
        Self::checked(id.into(), name.into(), Ok(arguments))
    }

    /// A call whose arguments came as JSON text. Blank text means no arguments. Raw tabs and line
    /// breaks in strings are taken, and so is an object that was encoded twice.
    pub fn parse(id: impl Into<CallId>, name: impl Into<String>, json: &str) -> Self {
        let parse = |json: &str| match json.trim() {
            "" => Ok(Value::Null),
            json => parse_model_json(json),
        };
        let parsed = match parse(json) {
            Ok(Value::String(inner)) if inner.trim_start().starts_with('{') => parse(&inner),
            parsed => parsed,
        };
        Self::checked(id.into(), name.into(), parsed)
    }

    fn checked(id: CallId, name: String, arguments: Result<Value, String>) -> Self {
        let none = || Value::Object(Map::new());
        let (arguments, malformed) = match arguments {
            Ok(Value::Null) => (none(), None),
            Ok(value) if !value.is_object() => (none(), Some("not a JSON object".into())),
            Ok(value) if is_deeper_than(&value, MAX_ARGUMENT_DEPTH) => {
                (none(), Some(format!("nested more than {MAX_ARGUMENT_DEPTH} levels deep")))
            }
            Ok(value) => (value, None),
            Err(why) => (none(), Some(why)),
        };
        Self { id, name, arguments: Arc::new(arguments), malformed, vendor_data: None }
    }
}

fn is_deeper_than(value: &Value, levels: usize) -> bool {
    let too_deep = |child| levels == 0 || is_deeper_than(child, levels - 1);
    match value {
        Value::Array(items) => items.iter().any(too_deep),
        Value::Object(fields) => fields.values().any(too_deep),
        _ => false,
    }
}

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ResultStatus {
    /// It ran and succeeded.
    Ok,
    /// It failed, timed out or panicked, or the call made no sense.
    Error,
    /// It was not allowed to run.
    Denied,
    /// The turn ended before it began.
    NotStarted,
    /// It was stopped part of the way through.
    Interrupted,
    /// It began, and the log does not say how it ended.
    Unknown,
}

/// What came of one call. The model reads its status and content. Cloning it is cheap.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolResult {
    /// The call that this answers.
    pub call_id: CallId,
    /// How the call ended.
    pub status: ResultStatus,
    /// The output, or the reason why there is none.
    pub content: Arc<[Content]>,
    /// What the call was about. Absent if its end was never logged, or by an earlier release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub facts: Option<Arc<CallFacts>>,
    /// What the call did, if its tool says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub details: Option<Arc<Details>>,
}

/// Results are equal if the model reads the same. Facts and details do not count, so a result in
/// the history equals the one in a request, and one made with [`ToolResult::from_text`].
impl PartialEq for ToolResult {
    fn eq(&self, other: &Self) -> bool {
        self.call_id == other.call_id
            && self.status == other.status
            && self.content == other.content
    }
}

impl ToolResult {
    /// A result with any content.
    pub fn new(call_id: CallId, status: ResultStatus, content: Vec<Content>) -> Self {
        Self { call_id, status, content: content.into(), facts: None, details: None }
    }

    /// A result that is only text.
    pub fn from_text(call_id: CallId, status: ResultStatus, text: impl Into<String>) -> Self {
        Self::new(call_id, status, vec![Content::text(text)])
    }

    /// The result of a call that never began.
    pub fn not_started(call_id: CallId) -> Self {
        let text = "Not started: the turn ended before this call began. It had no effect.";
        Self::from_text(call_id, ResultStatus::NotStarted, text)
    }

    /// The text parts, a line break between them.
    pub fn text(&self) -> String {
        self.content.iter().filter_map(Content::as_text).collect::<Vec<_>>().join("\n")
    }

    /// This result without its facts and details.
    pub(crate) fn for_model(&self) -> Self {
        Self { facts: None, details: None, ..self.clone() }
    }

    /// Whether the call did anything but succeed.
    pub fn is_error(&self) -> bool {
        self.status != ResultStatus::Ok
    }
}
