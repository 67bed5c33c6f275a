//! Writes an OpenAI Responses request.

use agent_protocol::{Request, ToolSpec};
use serde_json::{Value, json};

use crate::http::adapt::{AdaptedMessage, AssistantPart, CallResult, Part, joined_text};
use crate::http::dialect::{conversation_key, data_url, set, system_prompt};
use crate::http::{Quirks, Settings, Thinking, schema};

/// OpenAI rejects a lower cap.
const MIN_OUTPUT_TOKENS: u64 = 16;

pub(super) fn head(settings: &Settings, request: &Request) -> Value {
    let quirks = &settings.quirks;
    let mut head = json!({
        "model": settings.model.id.name,
        "stream": true,
        "store": false,
        "include": ["reasoning.encrypted_content"],
    });
    let cap = settings.max_output_tokens.map(|tokens| tokens.max(MIN_OUTPUT_TOKENS));
    set(&mut head, "max_output_tokens", cap);
    set(&mut head, "temperature", settings.temperature);
    set(&mut head, "reasoning", settings.thinking.map(reasoning));
    set(&mut head, "prompt_cache_key", conversation_key(request).filter(|_| quirks.cache_key));
    if !request.tools().is_empty() {
        head["tools"] = request.tools().iter().map(|spec| tool(spec, quirks)).collect();
    }
    set(&mut head, "instructions", system_prompt(request));
    head
}

fn reasoning(level: Thinking) -> Value {
    match level {
        Thinking::Off => json!({"effort": "none"}),
        level => json!({"effort": level, "summary": "auto"}),
    }
}

fn tool(spec: &ToolSpec, quirks: &Quirks) -> Value {
    json!({
        "type": "function",
        "name": spec.name,
        "description": spec.description,
        "parameters": schema::adapt(&spec.parameters, quirks),
        // Left out, this would make every optional parameter mandatory.
        "strict": false,
    })
}

pub(super) fn items(adapted: AdaptedMessage<'_>) -> Vec<Value> {
    match adapted {
        AdaptedMessage::User { parts, .. } => {
            vec![json!({"type": "message", "role": "user", "content": content(&parts)})]
        }
        AdaptedMessage::Assistant(parts) => assistant(parts),
        AdaptedMessage::Results(results) => results.iter().map(output).collect(),
    }
}

/// Pictures, after the text as one part: the model sees no boundary between text parts.
fn content(parts: &[Part<'_>]) -> Value {
    let text = Some(joined_text(parts)).filter(|text| !text.is_empty());
    let images = parts.iter().filter_map(|part| match part {
        Part::Image(image) => {
            Some(json!({"type": "input_image", "image_url": data_url(image), "detail": "auto"}))
        }
        Part::Text(_) => None,
    });
    text.map(|text| json!({"type": "input_text", "text": text})).into_iter().chain(images).collect()
}

fn output(result: &CallResult<'_>) -> Value {
    let mut item = json!({"type": "function_call_output", "call_id": result.id});
    item["output"] = if result.parts.iter().any(Part::is_image) {
        content(&result.parts)
    } else {
        joined_text(&result.parts).into()
    };
    item
}

fn assistant(parts: Vec<AssistantPart<'_>>) -> Vec<Value> {
    // An item's id ties it to the reasoning before it, and is rejected without that.
    let mut follows_reasoning = false;
    let mut items = Vec::new();
    for part in parts {
        let (mut item, data) = match part {
            AssistantPart::Reasoning { data, .. } => {
                follows_reasoning = true;
                (data.clone(), None)
            }
            AssistantPart::Text { text, data } => {
                let content = json!([{"type": "output_text", "text": text, "annotations": []}]);
                (json!({"type": "message", "role": "assistant", "content": content}), data)
            }
            AssistantPart::Call { id, name, arguments, data } => {
                let mut call = json!({"type": "function_call", "call_id": id, "name": name});
                call["arguments"] = arguments.to_string().into();
                (call, data)
            }
        };
        let vendor_field = |field: &str| data.and_then(|data| data[field].as_str());
        set(&mut item, "phase", vendor_field("phase"));
        if let Some(id) = vendor_field("id").filter(|_| follows_reasoning) {
            item["id"] = id.into();
            item["status"] = "completed".into();
        }
        items.push(item);
    }
    items
}
