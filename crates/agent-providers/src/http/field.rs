//! Small helpers for JSON on the wire.

use std::borrow::Cow;
use std::fmt;

use serde::de::Visitor;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

/// A field of an event, borrowed and not yet parsed.
///
/// Hosts send null, nothing or an unexpected type for almost any field. Reading it late lets each
/// of those count as absent, and spares a delta any allocation.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(transparent)]
pub(super) struct Field<'a>(#[serde(borrow)] Option<&'a RawValue>);

impl<'a> Field<'a> {
    pub(super) fn is_set(self) -> bool {
        self.0.is_some()
    }

    /// Its JSON, or nothing.
    pub(super) fn json(self) -> &'a str {
        self.0.map_or("", RawValue::get)
    }

    /// Its value if it is a string, and otherwise an empty one.
    pub(super) fn text(self) -> Cow<'a, str> {
        let json = self.json();
        match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(plain) if !plain.contains('\\') => Cow::Borrowed(plain),
            Some(_) => {
                let mut parser = serde_json::Deserializer::from_str(json);
                Cow::Owned(parser.deserialize_bytes(LossyText).unwrap_or_default())
            }
            None => Cow::Borrowed(""),
        }
    }

    /// A call's arguments as JSON text, whether they came as a string or as an object.
    pub(super) fn arguments(self) -> Cow<'a, str> {
        if self.json().starts_with('"') { self.text() } else { Cow::Borrowed(self.json()) }
    }

    pub(super) fn number(self) -> Option<u64> {
        self.json().parse().ok()
    }

    pub(super) fn parse<T: Deserialize<'a>>(self) -> Option<T> {
        serde_json::from_str(self.0?.get()).ok()
    }
}

/// Reads a string as bytes, so that half a surrogate pair spoils one character, not the reply.
struct LossyText;

impl Visitor<'_> for LossyText {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
        Ok(str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes).into(), Into::into))
    }
}

/// The fields of a `json!` object.
pub(super) fn object(value: Value) -> Map<String, Value> {
    match value {
        Value::Object(fields) => fields,
        _ => Map::new(),
    }
}
