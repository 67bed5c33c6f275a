//! Makes a flawed reply readable. rmcp drops what it cannot parse, and the call would then wait
//! until its time-out for an answer that has already come.

use std::borrow::Cow;

use rmcp::model::ServerJsonRpcMessage;
use serde_json::{Value, json};

/// JSON-RPC's code for an internal error.
const INTERNAL_ERROR: i32 = -32603;
/// The length of `\uXXXX`.
const ESCAPE_BYTES: usize = 6;

/// `message` as it is, unless it is a reply that rmcp cannot read.
pub(crate) fn readable(message: &str) -> Cow<'_, str> {
    if serde_json::from_str::<ServerJsonRpcMessage>(message).is_ok() {
        return message.into();
    }
    let reply = match serde_json::from_str::<Value>(&replace_lone_surrogates(message)) {
        Ok(parsed) => in_standard_form(&parsed),
        Err(why) => leading_id(message)
            .map(|id| failure(&id.into(), &format!("its answer is not valid JSON: {why}"))),
    };
    reply.map_or(message.into(), |reply| reply.to_string().into())
}

/// Hand-written servers send `"error": null` beside a result, or an error with no code.
fn in_standard_form(reply: &Value) -> Option<Value> {
    let id = reply.get("id").filter(|_| reply.get("method").is_none())?;
    match &reply["error"] {
        Value::Null => Some(json!({ "jsonrpc": "2.0", "id": id, "result": reply.get("result")? })),
        error => Some(failure(id, error["message"].as_str().unwrap_or(&error.to_string()))),
    }
}

fn failure(id: &Value, message: &str) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "error": { "code": INTERNAL_ERROR, "message": message } })
}

/// The id ahead of a result that is not JSON, such as one with Python's `NaN`.
fn leading_id(message: &str) -> Option<u64> {
    let (head, _) = message.split_once("\"result\"")?;
    let head: Value = serde_json::from_str(&format!("{head}\"result\":null}}")).ok()?;
    head["id"].as_u64()
}

/// A JavaScript server that cuts a string inside an emoji sends half of a surrogate pair.
fn replace_lone_surrogates(mut json: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let is_second_half = |text: &str| matches!(unit(text), Some(0xdc00..=0xdfff));
    let mut mended = String::new();
    while let Some(at) = json.find('\\') {
        let (before, rest) = json.split_at(at);
        let (length, replacement) = match unit(rest) {
            Some(0xd800..=0xdbff) if is_second_half(&rest[ESCAPE_BYTES..]) => {
                (2 * ESCAPE_BYTES, None)
            }
            Some(0xd800..=0xdfff) => (ESCAPE_BYTES, Some("\u{fffd}")),
            _ if rest.starts_with("\\\\") => (2, None),
            _ => (1, None),
        };
        mended += before;
        mended += replacement.unwrap_or(&rest[..length]);
        json = &rest[length..];
    }
    mended + json
}
