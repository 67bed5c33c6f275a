//! Fits a tool's JSON Schema to what providers take. It only ever loosens or restates a schema:
//! the tool itself checks the arguments.

use serde_json::{Map, Value, json};

use super::Quirks;
use super::field::object;

const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// `schema` as a plain object at its root, which Anthropic and OpenAI both insist on.
pub(super) fn adapt(schema: &Value, quirks: &Quirks) -> Value {
    let mut root = object(schema.clone());
    root.shift_remove("$schema");
    root.insert("type".into(), "object".into());
    let mut properties =
        root.get_mut("properties").map(Value::take).map(object).unwrap_or_default();
    for combinator in COMBINATORS {
        let Some(Value::Array(branches)) = root.shift_remove(combinator) else { continue };
        for branch in &branches {
            merge_properties(&mut properties, resolve(branch, schema));
        }
    }
    root.insert("properties".into(), properties.into());
    let mut root = Value::Object(root);
    if quirks.typed_properties {
        add_missing_types(&mut root);
    }
    root
}

/// What `schema` refers to, if it is a reference into `root`, and else itself.
fn resolve<'a>(schema: &'a Value, root: &'a Value) -> &'a Value {
    let pointer = schema["$ref"].as_str().and_then(|reference| reference.strip_prefix('#'));
    pointer.and_then(|pointer| root.pointer(pointer)).unwrap_or(schema)
}

/// Adds a branch's properties. One that branches define differently may be any of those.
fn merge_properties(properties: &mut Map<String, Value>, branch: &Value) {
    for (name, schema) in branch["properties"].as_object().into_iter().flatten() {
        let known = properties.entry(name).or_insert_with(|| schema.clone());
        if known == schema {
            continue;
        }
        match known.get_mut("anyOf").and_then(Value::as_array_mut) {
            Some(choices) => choices.push(schema.clone()),
            None => *known = json!({"anyOf": [known.take(), schema]}),
        }
    }
}

/// Gives a `type` to every property and item under `schema` that has no other way to get one.
fn add_missing_types(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    for (keyword, value) in keywords {
        let children: Vec<&mut Value> = match (keyword.as_str(), value) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().collect()
            }
            ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(listed)) => {
                listed.iter_mut().collect()
            }
            ("items", single) => vec![single],
            _ => continue,
        };
        for child in children {
            state_type_once(child);
            add_missing_type(child);
            add_missing_types(child);
        }
    }
}

/// Moonshot rejects a `format` beside a list of types, and a `type` beside `anyOf`.
fn state_type_once(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    if keywords.get("type").is_some_and(Value::is_array) {
        keywords.shift_remove("format");
    }
    if keywords.get("anyOf").is_some_and(Value::is_array)
        && let Some(kind) = keywords.shift_remove("type")
    {
        let branches = keywords["anyOf"].as_array_mut().into_iter().flatten();
        for branch in
            branches.filter_map(Value::as_object_mut).filter(|it| !it.contains_key("$ref"))
        {
            branch.entry("type").or_insert_with(|| kind.clone());
        }
    }
}

fn add_missing_type(schema: &mut Value) {
    if *schema == Value::Bool(true) {
        *schema = json!({});
    }
    let has = |keyword: &str| schema.get(keyword).is_some();
    if !schema.is_object() || has("type") || has("$ref") || COMBINATORS.into_iter().any(has) {
        return;
    }
    let example = schema.get("const").or(schema["enum"].get(0)).or(schema.get("default"));
    let kind = match example {
        _ if has("properties") || has("required") => "object",
        _ if has("items") => "array",
        Some(Value::Bool(_)) => "boolean",
        Some(Value::Number(_)) => "number",
        Some(Value::Array(_)) => "array",
        Some(Value::Object(_)) => "object",
        _ if has("minimum") || has("maximum") => "number",
        _ => "string",
    };
    schema["type"] = kind.into();
}
