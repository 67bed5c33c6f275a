//! Fits a sloppy call's arguments to its tool's schema. What has one clear meaning is taken, and
//! nothing that could change the call's effect is dropped.
//!
//! This does not validate. A value that cannot be fitted is left for the tool to reject.

pub(crate) mod names;
mod shape;
mod unknown;

use agent_protocol::{ToolSpec, parse_model_json};
use serde_json::{Map, Value};

use self::shape::Shape;
use self::unknown::Unknown;
pub(crate) use self::unknown::{stray_arguments, unknown_arguments};

/// How many layers of quotes are taken off one value.
const MAX_QUOTINGS: usize = 3;
/// A float holds every integer below this exactly.
const MAX_EXACT_INTEGER: f64 = (1_u64 << 53) as f64;
/// Deeper values are left as they are. Only a recursive schema reaches so far.
const MAX_DEPTH: usize = 64;

/// `arguments` as the tool's schema spells them. The error is for the model. An argument that is
/// like none of the tool's stays, for the caller to decide on: see [`unknown_arguments`].
pub(crate) fn arguments(tool: &ToolSpec, arguments: &Value) -> Result<Value, String> {
    Repair { tool, depth: 0 }.value(arguments.clone(), &tool.parameters)
}

#[derive(Clone, Copy)]
struct Repair<'a> {
    tool: &'a ToolSpec,
    depth: usize,
}

impl<'a> Repair<'a> {
    fn shape(self, schema: &'a Value) -> Shape<'a> {
        Shape::of(schema, &self.tool.parameters)
    }

    fn value(self, value: Value, schema: &'a Value) -> Result<Value, String> {
        let shape = self.shape(schema);
        let value = if shape.admits(&value) { value } else { convert(value, &shape) };
        let Some(schema) = shape.only_schema_for(&value).filter(|_| self.depth < MAX_DEPTH) else {
            return Ok(value);
        };
        let inner = Self { depth: self.depth + 1, ..self };
        match value {
            Value::Object(fields) => inner.object(fields, schema).map(Value::Object),
            Value::Array(items) => {
                let fit = |(at, item)| {
                    inner.value(item, schema["prefixItems"].get(at).unwrap_or(&schema["items"]))
                };
                items.into_iter().enumerate().map(fit).collect()
            }
            other => Ok(other),
        }
    }

    fn object(
        self,
        fields: Map<String, Value>,
        schema: &'a Value,
    ) -> Result<Map<String, Value>, String> {
        let mut fitted = Map::new();
        for (given, value) in fields {
            let Some((name, value)) = self.name_field(given.clone(), value, schema)? else {
                continue;
            };
            let value = match schema["properties"].get(&name) {
                Some(own) if self.means_absent(&name, &value, own, schema) => continue,
                Some(own) => self.value(value, own)?,
                None if schema.get("patternProperties").is_some() => value,
                None => self.value(value, &schema["additionalProperties"])?,
            };
            match fitted.get(&name) {
                Some(earlier) if value.is_null() || *earlier == value => {}
                None | Some(Value::Null) => _ = fitted.insert(name, value),
                Some(_) => return Err(format!("`{name}` is given twice, under two names")),
            }
        }
        Ok(fitted)
    }

    /// The field as the schema names it, or `None` if it says nothing and the tool would refuse it.
    fn name_field(
        self,
        given: String,
        value: Value,
        schema: &Value,
    ) -> Result<Option<(String, Value)>, String> {
        let known = schema["properties"].as_object();
        let is_unknown =
            |it: &&Map<_, _>| !it.contains_key(&given) && !shape::takes_unlisted(schema, &given);
        let Some(known) = known.filter(is_unknown) else {
            return Ok(Some((given, value)));
        };
        if value.is_null() {
            return Ok(None);
        }
        if let Some(renamed) = names::argument(&given, &value, known) {
            return Ok(Some(renamed));
        }
        if names::is_harmless(&self.tool.name, &given) {
            return Ok((schema["additionalProperties"] != false).then_some((given, value)));
        }
        let is_ignored_by_tool = self.depth == 1 && schema["additionalProperties"] != false;
        if is_ignored_by_tool && names::closest(&given, known).is_none() {
            return Ok(Some((given, value)));
        }
        Err(Unknown { given: vec![&given], known }.refusal())
    }

    /// Whether `value` is a null that the schema does not take, for a field that may be left out.
    fn means_absent(self, name: &str, value: &Value, own: &'a Value, object: &Value) -> bool {
        (value.is_null() || value == "null")
            && !shape::is_required(object, name)
            && !self.shape(own).admits(value)
    }
}

/// What `value` stands for among the types of `shape`, or else `value` as it is.
fn convert(value: Value, shape: &Shape) -> Value {
    let readings = std::iter::successors(reinterpret(&value), reinterpret);
    readings.take(MAX_QUOTINGS).find(|reading| shape.admits(reading)).unwrap_or(value)
}

/// The value inside the quotes, or the integer that a float spells.
fn reinterpret(value: &Value) -> Option<Value> {
    match value {
        Value::String(text) => match text.trim() {
            text if text.eq_ignore_ascii_case("true") => Some(true.into()),
            text if text.eq_ignore_ascii_case("false") => Some(false.into()),
            text => parse_model_json(text).ok(),
        },
        Value::Number(number) if number.is_f64() => {
            let whole = number.as_f64().filter(|it| it.fract() == 0.0)?;
            (whole.abs() < MAX_EXACT_INTEGER).then(|| (whole as i64).into())
        }
        _ => None,
    }
}
