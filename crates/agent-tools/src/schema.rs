//! Converts between Rust types and the JSON that a model writes.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserialize;
use serde_json::Value;

use crate::ToolError;

/// The JSON Schema of `T` in the form that suits models best: inlined, and without `$schema` or
/// `title`.
pub fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    if let Some(fields) = schema.as_object_mut() {
        fields.shift_remove("title");
    }
    schema
}

/// Reads a call's arguments as a `T`. The error names the field at fault.
pub fn parse_arguments<'a, T: Deserialize<'a>>(arguments: &'a Value) -> Result<T, ToolError> {
    serde_path_to_error::deserialize(arguments)
        .map_err(|error| format!("Invalid arguments: {error}. Correct them and call again.").into())
}
