//! Writes a Chat Completions request.

use agent_protocol::{Request, ToolChoice};
use serde_json::{Value, json};

use crate::http::adapt::{AdaptedMessage, AssistantPart, CallResult, Part, joined_text};
use crate::http::dialect::{conversation_key, data_url, set, system_prompt};
use crate::http::tools::{self, Function};
use crate::http::{Quirks, ReasoningReplay, Settings, Thinking, strict};

const IMAGE_FOLLOWS: &str = "(an image, shown after the results)";
/// The cap for a host that needs one, if the model is not known.
const DEFAULT_OUTPUT_CAP: u64 = 8192;

pub(super) fn head(settings: &Settings, request: &Request) -> Value {
    let quirks = &settings.quirks;
    let mut head = json!({"model": settings.model.id.name, "stream": true});
    set(&mut head, "stream_options", quirks.stream_options.then(|| json!({"include_usage": true})));
    let default_cap = settings.abilities.default_output_cap.unwrap_or(DEFAULT_OUTPUT_CAP);
    let cap = settings.max_output_tokens.or(quirks.needs_output_cap.then_some(default_cap));
    set(&mut head, &quirks.output_cap_field, cap);
    set(&mut head, "temperature", settings.temperature);
    set(&mut head, "prompt_cache_key", conversation_key(request).filter(|_| quirks.cache_key));

    let has_tools = !request.tools().is_empty();
    ask_to_think(&mut head, settings, has_tools);
    if has_tools {
        offer_tools(&mut head, settings, request);
    }
    if let Some(schema) = strict::answer_schema(settings, request)
        && (!has_tools || settings.abilities.is_made_by_openai)
    {
        let format = json!({"name": "answer", "strict": true, "schema": schema});
        head["response_format"] = json!({"type": "json_schema", "json_schema": format});
    }

    // A cache marker at the request's top level always caches up to the last message, so no message
    // has to change.
    let marker = model_is_among(settings, &quirks.cache_control_models)
        .then(|| json!({"type": "ephemeral"}));
    if let Some(text) = system_prompt(request) {
        let content = match &marker {
            Some(marker) => json!([{"type": "text", "text": text, "cache_control": marker}]),
            None => text.into(),
        };
        head["messages"] = json!([{"role": "system", "content": content}]);
    }
    set(&mut head, "cache_control", marker);
    head
}

fn ask_to_think(head: &mut Value, settings: &Settings, has_tools: bool) {
    let Settings { quirks, abilities, .. } = settings;
    let must_not_think = has_tools
        && model_is_among(settings, &quirks.tools_need_thinking_off)
        && abilities.nearest_level(Thinking::Off) == Some(Thinking::Off);
    let Some(level) = settings.thinking.or(must_not_think.then_some(Thinking::Off)) else { return };
    let fields = if level == Thinking::Off { &quirks.thinking_off } else { &quirks.thinking_on };
    for (field, template) in fields {
        head[field] = with_level(template, level);
    }
    if quirks.known_levels_as_effort
        && abilities.thinking_levels.is_some()
        && level != Thinking::Off
    {
        head["reasoning_effort"] = level.as_str().into();
    }
}

fn model_is_among(settings: &Settings, prefixes: &[String]) -> bool {
    prefixes.iter().any(|prefix| settings.model.id.name.starts_with(prefix))
}

fn with_level(template: &Value, level: Thinking) -> Value {
    match template {
        Value::String(text) if text == "$level" => level.as_str().into(),
        Value::Object(fields) => {
            fields.iter().map(|(name, value)| (name, with_level(value, level))).collect()
        }
        other => other.clone(),
    }
}

fn offer_tools(head: &mut Value, settings: &Settings, request: &Request) {
    set(head, "tools", tools::list(settings, request, function));
    let choice = match &request.options().tool_choice {
        ToolChoice::None => Some(json!("none")),
        ToolChoice::Any => Some(json!("required")),
        ToolChoice::Named(name) => Some(json!({"type": "function", "function": {"name": name}})),
        _ => None,
    };
    set(head, "tool_choice", choice);
    set(head, "parallel_tool_calls", request.options().one_call_at_a_time.then_some(false));
    for (field, value) in &settings.quirks.extra_body_with_tools {
        head[field] = value.clone();
    }
}

fn function(Function { spec, parameters, is_strict }: Function<'_>) -> Value {
    // Inside `json!`, the schema would be copied.
    let mut function = json!({"name": spec.name, "description": spec.description});
    function["parameters"] = parameters;
    set(&mut function, "strict", is_strict.then_some(true));
    Value::from_iter([("type", "function".into()), ("function", function)])
}

pub(super) fn items(quirks: &Quirks, adapted: AdaptedMessage<'_>) -> Vec<Value> {
    match adapted {
        AdaptedMessage::User { parts, follows_results } => {
            let filler_message = filler_message(quirks).filter(|_| follows_results);
            filler_message.into_iter().chain([user(&parts)]).collect()
        }
        AdaptedMessage::Assistant(parts) => vec![assistant(quirks, &parts)],
        AdaptedMessage::Results(results) => result_messages(quirks, &results),
    }
}

/// An assistant message to put after tool results, where Mistral has rejected a user's message.
fn filler_message(quirks: &Quirks) -> Option<Value> {
    let message = || json!({"role": "assistant", "content": "I have the results."});
    quirks.assistant_after_results.then(message)
}

fn user(parts: &[Part<'_>]) -> Value {
    if !parts.iter().any(Part::is_file) {
        return json!({"role": "user", "content": joined_text(parts)});
    }
    let parts = parts.iter().map(|part| match part {
        Part::Text(text) => json!({"type": "text", "text": text}),
        Part::Image(image) => json!({"type": "image_url", "image_url": {"url": data_url(&image.media_type, &image.data)}}),
        Part::Document(document) => {
            let data = data_url(&document.media_type, &document.data);
            json!({"type": "file", "file": {"filename": document.name, "file_data": data}})
        }
    });
    json!({"role": "user", "content": parts.collect::<Value>()})
}

/// A tool's message can hold only text, so pictures and PDFs follow in one message from the user.
fn result_messages(quirks: &Quirks, results: &[CallResult<'_>]) -> Vec<Value> {
    let mut messages = Vec::new();
    for result in results {
        let mut message = json!({"role": "tool", "tool_call_id": result.id});
        let text = joined_text(&result.parts);
        message["content"] = if text.is_empty() { IMAGE_FOLLOWS.into() } else { text.into() };
        messages.push(message);
    }
    let images = results.iter().flat_map(|result| &result.parts).filter(|part| part.is_file());
    let parts: Vec<_> = [&Part::Text("Images from the results above:")]
        .into_iter()
        .chain(images)
        .copied()
        .collect();
    if parts.len() > 1 {
        messages.extend(filler_message(quirks));
        messages.push(user(&parts));
    }
    messages
}

fn assistant(quirks: &Quirks, parts: &[AssistantPart<'_>]) -> Value {
    let mut content = String::new();
    let mut reasoning = None;
    let mut calls = Vec::new();
    for part in parts {
        match part {
            AssistantPart::Text { text, .. } => content.push_str(text),
            AssistantPart::Reasoning { text, data } => reasoning = Some((*text, *data)),
            AssistantPart::Call { id, name, arguments, data } => {
                let mut call = json!({"id": id, "type": "function", "function": {"name": name}});
                call["function"]["arguments"] = arguments.to_string().into();
                set(&mut call, "extra_content", data.and_then(|d| d.get("extra_content")).cloned());
                calls.push(call);
            }
            AssistantPart::Vendor(_) => {}
        }
    }
    // Gemini signs only the first of parallel calls, and checks only that one.
    if let (Some(first), Some(signature)) = (calls.first_mut(), &quirks.stand_in_signature)
        && first.get("extra_content").is_none()
    {
        first["extra_content"] = json!({"google": {"thought_signature": signature}});
    }
    let mut message = json!({"role": "assistant"});
    // Kimi rejects empty text beside calls.
    set(&mut message, "content", Some(content).filter(|content| !content.is_empty()));
    replay_reasoning(&mut message, reasoning, quirks.reasoning_replay);
    set(&mut message, "tool_calls", Some(calls).filter(|calls| !calls.is_empty()));
    message
}

/// Adds the model's own reasoning, given as its text and vendor data, in the form the host wants.
fn replay_reasoning(message: &mut Value, reasoning: Option<(&str, &Value)>, how: ReasoningReplay) {
    let (text, data) = reasoning.unwrap_or(("", &Value::Null));
    match (how, data["field"].as_str()) {
        (ReasoningReplay::Never, _) => {}
        (ReasoningReplay::Always, _) => message["reasoning_content"] = text.into(),
        (_, Some("content")) => {
            let thinking =
                json!({"type": "thinking", "thinking": [{"type": "text", "text": text}]});
            let answer = message.get("content").map(|text| json!({"type": "text", "text": text}));
            message["content"] = [thinking].into_iter().chain(answer).collect();
        }
        (ReasoningReplay::ContentParts, _) => {}
        (ReasoningReplay::AsReceived, field) => match data.get("details") {
            Some(details) => message["reasoning_details"] = details.clone(),
            None => field.into_iter().for_each(|field| message[field] = text.into()),
        },
    }
}
