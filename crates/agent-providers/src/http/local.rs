//! Asks a server that the user runs for its model and that model's context window.

use std::time::Duration;

use agent_protocol::ProviderError;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::endpoint::Endpoint;
use super::fault::Fault;
use super::{Quirks, Settings, transport};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_ANSWER_BYTES: usize = 4 * 1024 * 1024;
/// Ollama's window on most machines, unless the user has raised it.
const OLLAMA_DEFAULT_WINDOW: u64 = 4096;

pub(super) struct Discovered {
    pub model: Option<String>,
    pub context_window: Option<u64>,
}

/// Asks about the model called `wanted`, or else about the one that the server has ready.
pub(super) async fn discover(
    endpoint: &Endpoint,
    quirks: &Quirks,
    wanted: Option<&str>,
) -> Result<Discovered, ProviderError> {
    let path = format!("{}/models", endpoint.base.path().trim_end_matches('/'));
    let listing = match request_json(endpoint, &path, None).await {
        Ok(listing) => listing,
        // A server with no list may still answer the other questions.
        Err(Fault::Rejected(_)) if wanted.is_some() => Value::Null,
        Err(fault) => return Err(fault.into_error(endpoint, quirks)),
    };
    let models = listing["data"].as_array().map_or(&[][..], Vec::as_slice);
    let can_chat = |name: &&str| !name.contains("embed");
    let first = models.iter().filter_map(|model| model["id"].as_str()).find(can_chat);
    let Some(name) = wanted.or(first) else {
        return Ok(Discovered { model: None, context_window: None });
    };
    let context_window = if quirks.truncates_silently {
        ollama_window(endpoint, name).await
    } else {
        // llama.cpp serves its one model under any name.
        let only = models.first().filter(|_| models.len() == 1);
        let listed = models.iter().find(|model| model["id"] == name).or(only);
        match listed.and_then(listed_window) {
            Some(window) => Some(window),
            None => llamacpp_window(endpoint).await,
        }
    };
    Ok(Discovered { model: Some(name.to_owned()), context_window })
}

/// A warning, if Ollama will cut a prompt of about this many tokens.
pub(super) async fn truncation_warning(settings: &Settings, tokens: u64) -> Option<String> {
    let Settings { endpoint, model, .. } = settings;
    let mut window = model.context_window;
    if tokens > OLLAMA_DEFAULT_WINDOW {
        // Only the server's figure counts: nothing in a request can change it.
        window = ollama_window(endpoint, &model.id.name).await.or(window);
    }
    let size = match window {
        Some(window) if tokens > window => format!("is {window} tokens"),
        None if tokens > OLLAMA_DEFAULT_WINDOW => format!("may be {OLLAMA_DEFAULT_WINDOW} tokens"),
        _ => return None,
    };
    Some(format!(
        "the prompt is about {tokens} tokens, but the context window at {} {size}, and Ollama \
         truncates silently. Restart it with a larger OLLAMA_CONTEXT_LENGTH.",
        endpoint.host()
    ))
}

/// vLLM's name for the window, then llama.cpp's, then a common one.
fn listed_window(model: &Value) -> Option<u64> {
    ["/max_model_len", "/meta/n_ctx", "/context_length"]
        .iter()
        .find_map(|path| positive(model.pointer(path)?))
}

async fn llamacpp_window(endpoint: &Endpoint) -> Option<u64> {
    let props = request_json(endpoint, &beside_v1(endpoint, "props"), None).await.ok()?;
    positive(&props["default_generation_settings"]["n_ctx"])
}

/// The window of the loaded model, or else the one that its Modelfile sets.
async fn ollama_window(endpoint: &Endpoint, name: &str) -> Option<u64> {
    let running = request_json(endpoint, &beside_v1(endpoint, "api/ps"), None).await.ok()?;
    let is_wanted = |model: &&Value| {
        let loaded = model["name"].as_str().or(model["model"].as_str()).unwrap_or_default();
        loaded.trim_end_matches(":latest") == name.trim_end_matches(":latest")
    };
    if let Some(model) = running["models"].as_array().into_iter().flatten().find(is_wanted) {
        return positive(&model["context_length"]);
    }
    let question = json!({"model": name});
    let shown =
        request_json(endpoint, &beside_v1(endpoint, "api/show"), Some(question)).await.ok()?;
    let mut parameters = shown["parameters"].as_str()?.lines();
    let window = parameters.find_map(|line| line.strip_prefix("num_ctx")?.trim().parse().ok());
    window.filter(|&window| window > 0)
}

fn positive(value: &Value) -> Option<u64> {
    value.as_u64().filter(|&number| number > 0)
}

/// A server's own routes stand beside its `/v1`, not under it.
fn beside_v1(endpoint: &Endpoint, route: &str) -> String {
    format!("{}/{route}", endpoint.base.path().trim_end_matches('/').trim_end_matches("/v1"))
}

async fn request_json(
    endpoint: &Endpoint,
    path: &str,
    question: Option<Value>,
) -> Result<Value, Fault> {
    let mut url = endpoint.base.clone();
    url.set_path(path);
    let body = question.map(|question| vec![question.to_string().into()]);
    let key = endpoint.credentials.current();
    let sent =
        timeout(REQUEST_TIMEOUT, transport::send(endpoint, &url, key.as_ref(), None, body)).await;
    let silent = |_| Fault::Unreachable(format!("no answer in {REQUEST_TIMEOUT:?}"));
    let answer = sent.map_err(silent)??;
    let answer = answer.collect(MAX_ANSWER_BYTES, REQUEST_TIMEOUT).await;
    serde_json::from_slice(&answer).map_err(|error| match String::from_utf8(answer) {
        Ok(page) if page.trim_start().starts_with('<') => Fault::NotAStream(page),
        _ => Fault::Garbled(error.to_string()),
    })
}
