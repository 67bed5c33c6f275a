//! Which types of value a JSON Schema takes.

use serde_json::{Map, Value};

/// How many references and alternatives are followed for one value. A schema may refer to itself.
const MAX_STEPS: usize = 256;

/// A schema's alternatives, with references followed. Null stands for one that takes anything.
pub(super) struct Shape<'a>(Vec<&'a Value>);

impl<'a> Shape<'a> {
    pub(super) fn of(schema: &'a Value, root: &'a Value) -> Self {
        let (mut pending, mut alternatives) = (vec![schema], Vec::new());
        for _ in 0..MAX_STEPS {
            let Some(schema) = pending.pop() else { return Self(alternatives) };
            let listed = schema["anyOf"].as_array().or(schema["oneOf"].as_array());
            let listed = listed.or(schema["allOf"].as_array().filter(|all| all.len() == 1));
            let target = schema["$ref"].as_str().and_then(|it| root.pointer(it.strip_prefix('#')?));
            match (target, listed) {
                _ if schema.get("properties").is_some() => alternatives.push(schema),
                (Some(target), _) => pending.push(target),
                (None, Some(listed)) if schema.get("type").is_none() => pending.extend(listed),
                _ => alternatives.push(schema),
            }
        }
        Self(vec![&Value::Null])
    }

    /// Whether `value` is of a type that the schema takes.
    pub(super) fn admits(&self, value: &Value) -> bool {
        self.0.iter().any(|schema| admits(schema, value))
    }

    /// The alternative that describes `value`, unless several might.
    pub(super) fn only_schema_for(&self, value: &Value) -> Option<&'a Value> {
        let mut fitting = self.0.iter().copied().filter(|schema| admits(schema, value));
        fitting.next().filter(|_| fitting.next().is_none())
    }
}

fn admits(schema: &Value, value: &Value) -> bool {
    let is_named = |name: &Value| match name.as_str() {
        Some("null") => value.is_null(),
        Some("boolean") => value.is_boolean(),
        Some("integer") => value.is_i64() || value.is_u64(),
        Some("number") => value.is_number(),
        Some("string") => value.is_string(),
        Some("array") => value.is_array(),
        Some("object") => value.is_object(),
        _ => true,
    };
    match (&schema["type"], schema["enum"].as_array(), schema.get("const")) {
        // OpenAPI's way to allow null.
        _ if value.is_null() && schema["nullable"] == true => true,
        (Value::Array(names), ..) => names.iter().any(is_named),
        (Value::Null, Some(choices), _) => choices.contains(value),
        (Value::Null, _, Some(only)) => only == value,
        (name, ..) => is_named(name),
    }
}

/// Whether an object's schema provides for the field `name`, which is not among its `properties`.
pub(super) fn takes_unlisted(schema: &Value, name: &str) -> bool {
    const KEYWORDS: [&str; 9] = [
        "additionalProperties",
        "unevaluatedProperties",
        "patternProperties",
        "dependentSchemas",
        "anyOf",
        "oneOf",
        "allOf",
        "if",
        "$ref",
    ];
    // Some vendors insist on `properties`, so a tool with free-form arguments leaves that empty.
    let is_free_form = schema["properties"].as_object().is_some_and(Map::is_empty)
        && schema["additionalProperties"] != false;
    is_free_form
        || is_required(schema, name)
        || KEYWORDS.iter().any(|keyword| schema.get(keyword).is_some_and(|it| *it != false))
}

pub(super) fn is_required(schema: &Value, name: &str) -> bool {
    schema["required"].as_array().is_some_and(|names| names.iter().any(|it| it == name))
}
