//! Writes an Anthropic Messages request.

use agent_protocol::{Request, RequestOptions, ToolChoice};
use serde_json::{Value, json};

use crate::http::adapt::{AdaptedMessage, AssistantPart, CallResult, Part};
use crate::http::dialect::{set, system_prompt};
use crate::http::tools::{self, Function};
use crate::http::{Settings, Thinking, strict};

/// This dialect requires a cap. An unknown model gets this one, which every current Claude allows.
const DEFAULT_MAX_TOKENS: u64 = 32_000;
const MIN_THINKING_BUDGET: u64 = 1024;
/// Models with one of these in their name take a budget of tokens in place of an effort.
const BUDGET_MODELS: [&str; 6] = ["claude-3", "-4-0", "-4-1", "-4-2025", "-4-5", "-4.5"];
/// Models with one of these in their name reject a request not to think.
const ALWAYS_THINKING_MODELS: [&str; 3] = ["opus-5-5", "fable", "mythos"];

pub(super) fn head(settings: &Settings, request: &Request) -> Value {
    let Settings { model, quirks, .. } = settings;
    let room = model.context_window.map_or(u64::MAX, |window| window.div_ceil(4));
    let max_tokens = settings
        .max_output_tokens
        .or(settings.abilities.default_output_cap)
        .unwrap_or(DEFAULT_MAX_TOKENS.min(room));
    let mut head = json!({"model": model.id.name, "stream": true, "max_tokens": max_tokens});
    set(&mut head, "temperature", settings.temperature);
    if let Some(level) = settings.thinking {
        ask_to_think(&mut head, &model.id.name, level, max_tokens);
    }
    if let Some(tools) = tools::list(settings, request, function) {
        head["tools"] = tools;
        set(&mut head, "tool_choice", tool_choice(request.options()));
    }
    if let Some(schema) = strict::answer_schema(settings, request) {
        head["output_config"]["format"] = json!({"type": "json_schema", "schema": schema});
    }
    // The cache marker on the system prompt lets conversations share it and the tools. The marker
    // at the request's top level always caches up to the last message, so no message has to change.
    let marker = quirks.cache_control.then(|| json!({"type": "ephemeral"}));
    if let Some(text) = system_prompt(request) {
        let mut block = json!({"type": "text", "text": text});
        set(&mut block, "cache_control", marker.clone());
        head["system"] = json!([block]);
    }
    set(&mut head, "cache_control", marker);
    head
}

fn ask_to_think(head: &mut Value, model: &str, level: Thinking, max_tokens: u64) {
    let is_among = |names: &[&str]| names.iter().any(|name| model.contains(name));
    if level == Thinking::Off && !is_among(&ALWAYS_THINKING_MODELS) {
        head["thinking"] = json!({"type": "disabled"});
    } else if is_among(&BUDGET_MODELS) {
        // The budget must leave room for the answer. Under a tiny cap, thinking is left out.
        let budget = budget(level).min(max_tokens / 4 * 3).max(MIN_THINKING_BUDGET);
        let thinking = json!({"type": "enabled", "budget_tokens": budget});
        set(head, "thinking", (budget < max_tokens).then_some(thinking));
    } else {
        let is_below_low = matches!(level, Thinking::Off | Thinking::Minimal);
        let effort = if is_below_low { Thinking::Low } else { level };
        head["thinking"] = json!({"type": "adaptive", "display": "summarized"});
        head["output_config"] = json!({"effort": effort});
    }
}

fn budget(level: Thinking) -> u64 {
    match level {
        Thinking::Off | Thinking::Minimal => MIN_THINKING_BUDGET,
        Thinking::Low => 2048,
        Thinking::Medium => 8192,
        Thinking::High => 16_384,
        Thinking::XHigh | Thinking::Max => 32_768,
    }
}

fn function(Function { spec, parameters, is_strict }: Function<'_>) -> Value {
    let mut tool =
        json!({"name": spec.name, "description": spec.description, "input_schema": parameters});
    set(&mut tool, "strict", is_strict.then_some(true));
    tool
}

fn tool_choice(options: &RequestOptions) -> Option<Value> {
    let mut choice = match &options.tool_choice {
        ToolChoice::None => return Some(json!({"type": "none"})),
        ToolChoice::Any => json!({"type": "any"}),
        ToolChoice::Named(name) => json!({"type": "tool", "name": name}),
        _ if options.one_call_at_a_time => json!({"type": "auto"}),
        _ => return None,
    };
    set(&mut choice, "disable_parallel_tool_use", options.one_call_at_a_time.then_some(true));
    Some(choice)
}

/// Always one message. The API itself merges neighbours of one role.
pub(super) fn items(adapted: AdaptedMessage<'_>) -> Vec<Value> {
    let (role, content) = match adapted {
        AdaptedMessage::User { parts, .. } => ("user", parts.iter().map(part).collect()),
        AdaptedMessage::Assistant(parts) => {
            ("assistant", parts.into_iter().map(assistant_part).collect())
        }
        AdaptedMessage::Results(results) => ("user", result_blocks(results)),
    };
    let mut message = json!({"role": role});
    message["content"] = Value::Array(content);
    vec![message]
}

fn part(part: &Part<'_>) -> Value {
    match part {
        Part::Text(text) => json!({"type": "text", "text": text}),
        Part::Image(image) => json!({
            "type": "image",
            "source": {"type": "base64", "media_type": image.media_type, "data": image.data},
        }),
        Part::Document(document) => json!({
            "type": "document",
            "source": {"type": "base64", "media_type": document.media_type, "data": document.data},
            "title": document.name,
        }),
    }
}

fn assistant_part(part: AssistantPart<'_>) -> Value {
    match part {
        AssistantPart::Text { text, data } => {
            let mut block = json!({"type": "text", "text": text});
            set(&mut block, "citations", data.and_then(|data| data.get("citations")).cloned());
            block
        }
        AssistantPart::Vendor(block) => block.clone(),
        AssistantPart::Reasoning { text, data } => match data.get("redacted") {
            Some(redacted) => json!({"type": "redacted_thinking", "data": redacted}),
            None => json!({"type": "thinking", "thinking": text, "signature": data["signature"]}),
        },
        AssistantPart::Call { id, name, arguments, .. } => {
            json!({"type": "tool_use", "id": id, "name": name, "input": arguments})
        }
    }
}

/// A failed call's result may hold only text, so its pictures follow all the results.
fn result_blocks(results: Vec<CallResult<'_>>) -> Vec<Value> {
    let mut blocks = Vec::new();
    let mut moved_images = Vec::new();
    for CallResult { id, is_error, mut parts } in results {
        if is_error {
            moved_images.extend(parts.extract_if(.., |part| part.is_file()));
        }
        let mut result = json!({"type": "tool_result", "tool_use_id": id});
        result["content"] = match parts[..] {
            [] => "(an image, shown after the results)".into(),
            [Part::Text(text)] => text.into(),
            _ => parts.iter().map(part).collect(),
        };
        set(&mut result, "is_error", is_error.then_some(true));
        blocks.push(result);
    }
    blocks.extend(moved_images.iter().map(part));
    blocks
}
