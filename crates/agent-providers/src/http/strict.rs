//! Restates a JSON Schema in the subset that vendors can enforce.
//!
//! What is dropped here, such as a `minimum`, is still checked when the value arrives. A schema
//! that the subset cannot express has no strict form, and is only described to the model.

use agent_protocol::Request;
use serde_json::{Map, Value};

use super::{Api, Settings};

/// Keywords that some vendor rejects, and that only narrow a value or comment on it.
const DROPPED: [&str; 15] = [
    "$schema",
    "default",
    "examples",
    "exclusiveMaximum",
    "exclusiveMinimum",
    "format",
    "maxItems",
    "maxLength",
    "maximum",
    "minItems",
    "minLength",
    "minimum",
    "multipleOf",
    "pattern",
    "uniqueItems",
];
const KEPT: [&str; 7] = ["$ref", "const", "description", "enum", "required", "title", "type"];

/// The schema that the vendor is to hold the answer to, if there is one that it can.
pub(super) fn answer_schema(settings: &Settings, request: &Request) -> Option<Value> {
    form_of(request.options().answer_schema.as_ref()?, settings)
}

pub(super) fn form_of(schema: &Value, settings: &Settings) -> Option<Value> {
    if !settings.abilities.enforces_schemas || schema["type"] != "object" || is_recursive(schema) {
        return None;
    }
    restate(schema, settings.api != Api::Anthropic)
}

/// With `requires_all`, every property must be listed as required, which is OpenAI's rule.
fn restate(schema: &Value, requires_all: bool) -> Option<Value> {
    if let Some(reference) = schema.get("$ref") {
        let is_local = reference.as_str()?.starts_with("#/$defs/");
        return is_local.then(|| serde_json::json!({"$ref": reference}));
    }
    let child = |schema| restate(schema, requires_all);
    let mut strict = Map::new();
    for (keyword, value) in schema.as_object()? {
        let value = match keyword.as_str() {
            "properties" | "$defs" => {
                let named = value.as_object()?.iter().map(|(name, it)| Some((name, child(it)?)));
                named.collect::<Option<Value>>()?
            }
            "anyOf" => value.as_array()?.iter().map(child).collect::<Option<Value>>()?,
            "items" => child(value)?,
            "additionalProperties" if *value == false => continue,
            keyword if DROPPED.contains(&keyword) => continue,
            keyword if KEPT.contains(&keyword) => value.clone(),
            _ => return None,
        };
        strict.insert(keyword.clone(), value);
    }
    if has_type(schema, "object") {
        // An object with no list of properties may hold any, and closing it would leave it none.
        let properties = schema.get("properties")?.as_object()?;
        if requires_all {
            let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
            let can_be_required = |(name, it): (&String, _)| {
                required.iter().any(|listed| listed == name) || is_nullable(it)
            };
            properties.iter().all(can_be_required).then_some(())?;
            strict.insert("required".into(), properties.keys().cloned().collect());
        }
        strict.insert("additionalProperties".into(), false.into());
    }
    let lacks_items = has_type(schema, "array") && !strict.contains_key("items");
    let is_typed = strict.contains_key("type") || strict.contains_key("anyOf");
    (is_typed && !lacks_items).then(|| strict.into())
}

fn has_type(schema: &Value, name: &str) -> bool {
    let types = &schema["type"];
    types == name || types.as_array().is_some_and(|types| types.iter().any(|it| it == name))
}

fn is_nullable(schema: &Value) -> bool {
    has_type(schema, "null")
        || schema["anyOf"].as_array().is_some_and(|it| it.iter().any(is_nullable))
}

/// Whether the definitions refer to one another in a circle, which Anthropic rejects.
fn is_recursive(schema: &Value) -> bool {
    let definitions = schema["$defs"].as_object().into_iter().flatten();
    let mut open: Vec<(String, String)> =
        definitions.map(|(name, it)| (format!("\"#/$defs/{name}\""), it.to_string())).collect();
    // Takes away those that refer to no open definition, until none is left or only circles are.
    let is_leaf =
        |text: &str, open: &[(String, String)]| !open.iter().any(|(it, _)| text.contains(it));
    while let Some(at) = open.iter().position(|(_, text)| is_leaf(text, &open)) {
        open.swap_remove(at);
    }
    !open.is_empty()
}
