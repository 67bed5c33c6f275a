//! The tools of a request, ready for a dialect to write.

use agent_protocol::{Request, ToolSpec, VendorTool};
use serde_json::Value;

use super::{Settings, schema, strict};

/// A tool that the program runs.
pub(super) struct Function<'a> {
    pub spec: &'a ToolSpec,
    pub parameters: Value,
    /// Whether the vendor is to hold arguments to `parameters`.
    pub is_strict: bool,
}

/// The request's list of tools, unless it has none. `write` gives the dialect's form of a function.
pub(super) fn list(
    settings: &Settings,
    request: &Request,
    write: fn(Function<'_>) -> Value,
) -> Option<Value> {
    let tool = |spec: &ToolSpec| match &spec.run_by_vendor {
        None => Some(write(function(settings, spec))),
        Some(VendorTool::Custom(definition)) => Some(definition.clone()),
        Some(_) => settings.quirks.web_search_tool.clone(),
    };
    (!request.tools().is_empty()).then(|| request.tools().iter().filter_map(tool).collect())
}

fn function<'a>(settings: &Settings, spec: &'a ToolSpec) -> Function<'a> {
    let parameters = schema::adapt(&spec.parameters, &settings.quirks);
    match spec.strict.then(|| strict::form_of(&parameters, settings)).flatten() {
        Some(parameters) => Function { spec, parameters, is_strict: true },
        None => Function { spec, parameters, is_strict: false },
    }
}
