//! Reading the JSON that a model wrote.

use std::fmt::Write;

use serde_json::Value;

/// A parsed value takes some forty times the memory of the shortest text for it.
const MAX_VALUES: usize = 1_000_000;

/// Parses JSON in which strings may hold raw tabs and line breaks. The error is for the model.
#[doc(hidden)]
pub fn parse_model_json(json: &str) -> Result<Value, String> {
    if has_too_many_values(json) {
        return Err(format!("more than {MAX_VALUES} values"));
    }
    serde_json::from_str(json).or_else(|error| {
        serde_json::from_str(&escape_controls(json)).map_err(|_| format!("invalid JSON: {error}"))
    })
}

/// Each character, and whether it stands for itself inside a string.
fn with_quoting(json: &str) -> impl Iterator<Item = (char, bool)> {
    let (mut in_string, mut is_escaped) = (false, false);
    json.chars().map(move |char| {
        let is_literal = in_string && !is_escaped;
        in_string ^= char == '"' && !is_escaped;
        is_escaped = is_literal && char == '\\';
        (char, is_literal)
    })
}

fn escape_controls(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for (char, is_literal) in with_quoting(json) {
        match char {
            '\t' | '\n' | '\r' if is_literal => _ = write!(escaped, "{}", char.escape_default()),
            _ => escaped.push(char),
        }
    }
    escaped
}

/// Counts the signs that start a value, if the text is long enough to need it.
fn has_too_many_values(json: &str) -> bool {
    let starts_value = |it: &(char, bool)| matches!(it, (',' | '[' | '{', false));
    json.len() > 2 * MAX_VALUES && with_quoting(json).filter(starts_value).count() > MAX_VALUES
}
