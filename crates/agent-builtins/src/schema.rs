//! Shortens the derived schemas of this crate's tools, which go out with every request.

use schemars::Schema;
use serde_json::Value;

/// Leaves out which Rust type holds a number, since that tells a model nothing.
pub(crate) fn shorten(schema: &mut Schema) {
    let arguments = schema.get_mut("properties").and_then(Value::as_object_mut);
    let arguments = arguments.into_iter().flat_map(|it| it.values_mut());
    for argument in arguments.filter_map(Value::as_object_mut) {
        argument.retain(|keyword, _| keyword != "format" && keyword != "minimum");
    }
}
