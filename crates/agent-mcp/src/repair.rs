//! Makes a flawed reply readable. rmcp drops what it cannot parse, and the call would then wait
//! until its time-out for an answer that has already come.

use std::borrow::Cow;

use rmcp::model::ServerJsonRpcMessage;
use serde::Deserialize;
use serde_json::{Value, json};

/// JSON-RPC's code for an internal error.
const INTERNAL_ERROR: i32 = -32603;
/// The length of `\uXXXX`.
const ESCAPE_BYTES: usize = 6;
/// How many places in one line are tried as the start of a message.
const MAX_BRACES_TRIED: usize = 64;

/// The messages that `text` holds, each in a form that rmcp can read. A server that prints without
/// a line break has stray text, or another message, on the line of a reply.
pub(crate) fn messages_in(text: &str) -> Vec<Cow<'_, str>> {
    if serde_json::from_str::<ServerJsonRpcMessage>(text).is_ok() {
        return vec![text.into()];
    }
    let text = replace_lone_surrogates(text);
    let messages = match serde_json::from_str::<Value>(&text) {
        Ok(whole @ Value::Object(_)) => vec![whole],
        _ => embedded_messages(&text),
    };
    messages.iter().filter_map(in_standard_form).map(|it| it.to_string().into()).collect()
}

/// The same, with one message on each line.
pub(crate) fn as_lines(text: &str) -> String {
    messages_in(text).iter().map(|message| message.replace('\n', " ") + "\n").collect()
}

fn embedded_messages(mut text: &str) -> Vec<Value> {
    let mut found = Vec::new();
    for _ in 0..MAX_BRACES_TRIED {
        let Some(start) = text.find('{') else { break };
        text = &text[start..];
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
        match values.next() {
            Some(Ok(value)) => {
                text = &text[values.byte_offset()..];
                found.extend(Some(value).filter(|it| it.get("jsonrpc").is_some()));
            }
            Some(Err(why)) if let Some(id) = leading_id(text) => {
                found.push(failure(&id.into(), &format!("its answer is not valid JSON: {why}")));
                break;
            }
            _ => text = &text[1..],
        }
    }
    found
}

/// Hand-written servers send `"error": null` beside a result, or an error with no code.
fn in_standard_form(message: &Value) -> Option<Value> {
    let id = match (message.get("method"), message.get("id")) {
        (None, Some(id)) => id,
        (Some(_), None) => {
            return ServerJsonRpcMessage::deserialize(message).ok().map(|_| message.clone());
        }
        // A request among other text is most likely our own, in the server's log.
        _ => return None,
    };
    match (&message["error"], message.get("result")) {
        (Value::Null, Some(result)) => {
            Some(json!({ "jsonrpc": "2.0", "id": id, "result": result }))
        }
        (Value::Null, None) => {
            message.get("jsonrpc").map(|_| failure(id, "its answer has no result"))
        }
        (error, _) => Some(failure(id, error["message"].as_str().unwrap_or(&error.to_string()))),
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
