//! The slips of a sloppy model. None of them may cost a call, or end a turn.

use fastrand::Rng;
use serde_json::Value;

use super::plan::pick;
use super::reply::{Call, Reply};

/// Replies that are no answer. The agent must ask again.
pub(super) fn spoil(reply: &mut Reply, rng: &mut Rng) {
    reply.calls.clear();
    match rng.u8(..3) {
        0 => reply.text.clear(),
        1 => reply.text += "\n<tool_call>\n<function=read>\n</function>\n</tool_call>",
        _ => (reply.text, reply.promises_calls) = (String::new(), true),
    }
}

/// The same call in another spelling.
pub(super) fn misspell(call: &mut Call, rng: &mut Rng) {
    let mut replace = |pairs: &[(&str, &str)]| {
        pairs
            .iter()
            .for_each(|(right, wrong)| call.arguments = call.arguments.replace(right, wrong));
    };
    match pick(rng, &["names", "quotes", "raw", "extras", "twice", "tool"]) {
        "names" => replace(&[(r#""path":"#, r#""filePath":"#), (r#""command":"#, r#""cmd":"#)]),
        "quotes" => replace(&[(":true", r#":"true""#)]),
        "raw" => replace(&[(r"\n", "\n")]),
        "extras" => replace(&[("{", r#"{"description":"A step.","limit":null,"#)]),
        "twice" => call.arguments = Value::from(&*call.arguments).to_string(),
        _ => call.tool[..1].make_ascii_uppercase(),
    }
}
