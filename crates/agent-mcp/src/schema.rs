//! Finds the faults in a tool's schema for which a provider would reject the whole request.

use serde_json::{Map, Value, json};

const MAX_BYTES: usize = 64 * 1024;
/// Levels of JSON. A much deeper schema could not be read back from a session's log.
const MAX_DEPTH: usize = 64;
const MAX_PROPERTY_NAME_BYTES: usize = 64;
const TYPES: [&str; 7] = ["object", "array", "string", "number", "integer", "boolean", "null"];

/// `schema` with small faults mended, or why it cannot be used.
pub(crate) fn usable(schema: &Value) -> Result<Value, String> {
    if !schema.is_object() || schema.get("type").is_some_and(|kind| kind != "object") {
        return Err("its `inputSchema` does not describe an object".into());
    }
    if depth(schema) > MAX_DEPTH || schema.to_string().len() > MAX_BYTES {
        return Err(format!("its schema is over {MAX_BYTES} bytes or {MAX_DEPTH} levels"));
    }
    let mut names = schema["properties"].as_object().into_iter().flat_map(Map::keys);
    if let Some(name) = names.find(|name| !is_property_name(name)) {
        return Err(format!("some providers reject the name of its argument `{name:.100}`"));
    }
    let mut mended = schema.clone();
    check(&mut mended, schema)?;
    Ok(mended)
}

/// Anthropic's rule for the top level.
fn is_property_name(name: &str) -> bool {
    (1..=MAX_PROPERTY_NAME_BYTES).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

fn check(schema: &mut Value, root: &Value) -> Result<(), String> {
    let keywords = match schema {
        Value::Object(keywords) => keywords,
        Value::Bool(_) => return Ok(()),
        other => {
            return Err(format!(
                "its schema has {:.100} where a schema belongs",
                other.to_string()
            ));
        }
    };
    mend(keywords);
    for (keyword, value) in keywords {
        if !is_valid_value(keyword, value, root) {
            return Err(format!(
                "its schema has an invalid `{keyword}`: {:.100}",
                value.to_string()
            ));
        }
        for child in subschemas(keyword, value) {
            check(child, root)?;
        }
    }
    Ok(())
}

fn mend(keywords: &mut Map<String, Value>) {
    // Servers written in Go send their empty lists and maps as null.
    keywords
        .retain(|keyword, value| !value.is_null() || keyword == "default" || keyword == "const");
    // OpenAI rejects an array that does not say what its items are.
    if keywords.get("type").is_some_and(|kind| kind == "array") {
        keywords.entry("items").or_insert(json!({}));
    }
}

fn is_valid_value(keyword: &str, value: &Value, root: &Value) -> bool {
    let is_type = |name: &Value| name.as_str().is_some_and(|name| TYPES.contains(&name));
    let all =
        |test: &dyn Fn(&Value) -> bool| value.as_array().is_some_and(|it| it.iter().all(test));
    match keyword {
        "type" => is_type(value) || all(&is_type),
        "required" => all(&Value::is_string),
        "properties" | "patternProperties" | "$defs" | "definitions" => value.is_object(),
        "enum" | "allOf" | "anyOf" | "oneOf" | "prefixItems" => value.is_array(),
        "description" | "title" | "pattern" | "format" => value.is_string(),
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "minLength"
        | "maxLength" | "minItems" | "maxItems" => value.is_number(),
        "$ref" => value.as_str().and_then(|it| root.pointer(it.strip_prefix('#')?)).is_some(),
        _ => true,
    }
}

fn subschemas<'a>(keyword: &str, value: &'a mut Value) -> Vec<&'a mut Value> {
    match (keyword, value) {
        ("properties" | "patternProperties" | "$defs" | "definitions", Value::Object(named)) => {
            named.values_mut().collect()
        }
        ("allOf" | "anyOf" | "oneOf" | "prefixItems" | "items", Value::Array(listed)) => {
            listed.iter_mut().collect()
        }
        ("items" | "additionalProperties" | "not" | "if" | "then" | "else", single) => vec![single],
        _ => Vec::new(),
    }
}
