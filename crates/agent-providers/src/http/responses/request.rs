//! Writes an OpenAI Responses request.

use agent_protocol::{Request, ToolChoice};
use serde_json::{Value, json};

use crate::http::adapt::{AdaptedMessage, AssistantPart, CallResult, Part, joined_text};
use crate::http::dialect::{conversation_key, data_url, set, system_prompt};
use crate::http::tools::{self, Function};
use crate::http::{Settings, Thinking, strict};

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
    if let Some(tools) = tools::list(settings, request, function) {
        head["tools"] = tools;
        let options = request.options();
        set(&mut head, "tool_choice", tool_choice(&options.tool_choice));
        set(&mut head, "parallel_tool_calls", options.one_call_at_a_time.then_some(false));
    }
    if let Some(schema) = strict::answer_schema(settings, request) {
        let format =
            json!({"type": "json_schema", "name": "answer", "strict": true, "schema": schema});
        head["text"] = json!({"format": format});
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

fn tool_choice(choice: &ToolChoice) -> Option<Value> {
    match choice {
        ToolChoice::None => Some(json!("none")),
        ToolChoice::Any => Some(json!("required")),
        ToolChoice::Named(name) => Some(json!({"type": "function", "name": name})),
        _ => None,
    }
}

fn function(Function { spec, parameters, is_strict }: Function<'_>) -> Value {
    json!({
        "type": "function",
        "name": spec.name,
        "description": spec.description,
        "parameters": parameters,
        // Left out, this would make every optional parameter mandatory.
        "strict": is_strict,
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

/// Pictures and PDFs, after the text as one part: the model sees no boundary between text parts.
fn content(parts: &[Part<'_>]) -> Value {
    let text = Some(joined_text(parts)).filter(|text| !text.is_empty());
    let files = parts.iter().filter_map(|part| match part {
        Part::Image(image) => {
            let url = data_url(&image.media_type, &image.data);
            Some(json!({"type": "input_image", "image_url": url, "detail": "auto"}))
        }
        Part::Document(document) => {
            let data = data_url(&document.media_type, &document.data);
            Some(json!({"type": "input_file", "filename": document.name, "file_data": data}))
        }
        Part::Text(_) => None,
    });
    text.map(|text| json!({"type": "input_text", "text": text})).into_iter().chain(files).collect()
}

fn output(result: &CallResult<'_>) -> Value {
    let mut item = json!({"type": "function_call_output", "call_id": result.id});
    item["output"] = if result.parts.iter().any(Part::is_file) {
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
                let annotations = data.and_then(|data| data.get("annotations"));
                let annotations = annotations.cloned().unwrap_or_else(|| json!([]));
                let content =
                    json!([{"type": "output_text", "text": text, "annotations": annotations}]);
                (json!({"type": "message", "role": "assistant", "content": content}), data)
            }
            AssistantPart::Vendor(item) => (item.clone(), None),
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
