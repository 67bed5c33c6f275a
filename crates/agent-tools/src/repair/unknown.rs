//! Arguments that a tool does not have, and what the model is told of them.

use agent_protocol::ToolSpec;
use serde_json::{Map, Value};

use super::{names, shape};
use crate::cap_text;

const MAX_NAMES_BYTES: usize = 200;

pub(crate) struct Unknown<'a> {
    pub(super) given: Vec<&'a str>,
    pub(super) known: &'a Map<String, Value>,
}

/// Those of the fitted `arguments` that `tool` would ignore, though they may mean something.
pub(crate) fn unknown_arguments<'a>(
    tool: &'a ToolSpec,
    arguments: &'a Value,
) -> Option<Unknown<'a>> {
    unknown_unless(tool, arguments, |name| names::is_harmless(&tool.name, name))
}

/// The same for a tool that calls `inner`. A remark is not harmless if `inner` takes its name.
pub(crate) fn stray_arguments<'a>(
    tool: &'a ToolSpec,
    inner: &ToolSpec,
    arguments: &'a Value,
) -> Option<Unknown<'a>> {
    unknown_unless(tool, arguments, |name| {
        names::is_harmless(&tool.name, name) && inner.parameters["properties"].get(name).is_none()
    })
}

fn unknown_unless<'a>(
    tool: &'a ToolSpec,
    arguments: &'a Value,
    is_harmless: impl Fn(&str) -> bool,
) -> Option<Unknown<'a>> {
    let schema = shape::Shape::of(&tool.parameters, &tool.parameters).only_schema_for(arguments)?;
    let known = schema["properties"].as_object()?;
    let is_unknown = |name: &&str| {
        !known.contains_key(*name) && !shape::takes_unlisted(schema, name) && !is_harmless(name)
    };
    let given =
        Vec::from_iter(arguments.as_object()?.keys().map(String::as_str).filter(is_unknown));
    (!given.is_empty()).then_some(Unknown { given, known })
}

impl Unknown<'_> {
    /// Why the call did not run.
    pub(crate) fn refusal(&self) -> String {
        let closest = self.given.iter().find_map(|given| names::closest(given, self.known));
        let guess = closest.map(|name| format!(" (did you mean `{name}`?)")).unwrap_or_default();
        let (given, known) = self.lists();
        format!(
            "there is no argument `{given}`{guess}, so nothing was done. The arguments are: {known}"
        )
    }

    /// What follows the result of a call that ran without them.
    pub(crate) fn note(&self) -> String {
        let (given, known) = self.lists();
        format!("[There is no argument `{given}`, so it was ignored. The arguments are: {known}]")
    }

    fn lists(&self) -> (String, String) {
        let known = Vec::from_iter(self.known.keys().map(String::as_str));
        let known = if known.is_empty() { "none".into() } else { known.join(", ") };
        (cap_text(&self.given.join("` or `"), MAX_NAMES_BYTES).into(), known)
    }
}
