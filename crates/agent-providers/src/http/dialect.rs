//! What a dialect must do, and the pieces that all three share.

use agent_protocol::{Reply, Request, StreamEvent, Usage};
use serde::Deserialize;
use serde_json::{Value, json};

use super::adapt::AdaptedMessage;
use super::fault::Fault;
use super::{Api, Settings};

/// A reply with more blocks or calls than this is refused.
const MAX_BLOCKS: usize = 4096;
/// Deeper vendor data is dropped: once wrapped in a log entry, it might not be read back.
const MAX_VENDOR_DATA_DEPTH: usize = 32;

/// One wire format.
pub(super) trait Dialect: Sync {
    /// The field of a request that lists the history.
    fn history_field(&self) -> &'static str;

    /// The request without its messages. Any items in its history field go before the first
    /// message.
    fn head(&self, settings: &Settings, request: &Request) -> Value;

    /// The items that stand for one message in the history.
    fn items(&self, settings: &Settings, adapted: AdaptedMessage<'_>) -> Vec<Value>;

    /// A new decoder, for one reply.
    fn decoder(&self) -> Box<dyn Decoder>;
}

impl Api {
    /// Files `data` under this dialect's name, so that no other dialect reads it.
    pub(super) fn vendor_data(self, data: Value) -> Option<Box<Value>> {
        (depth(&data) <= MAX_VENDOR_DATA_DEPTH).then(|| Box::new(json!({ self.as_str(): data })))
    }
}

fn depth(value: &Value) -> usize {
    let deepest_child = match value {
        Value::Array(items) => items.iter().map(depth).max(),
        Value::Object(fields) => fields.values().map(depth).max(),
        _ => None,
    };
    1 + deepest_child.unwrap_or(0)
}

/// Assembles a reply from its events.
pub(super) trait Decoder: Send {
    /// Takes in one event, a JSON object, and adds any new text to `deltas`.
    fn event(&mut self, json: &str, deltas: &mut Deltas) -> Result<Progress, Fault>;

    /// Whether `[DONE]` proves that the stream is complete. In other dialects a gateway may add it
    /// to a stream that was cut.
    fn ends_with_done(&self) -> bool {
        false
    }

    /// Whether the model has said why it stopped. If the stream is cut after that, the reply is
    /// whole.
    fn has_stop_reason(&self) -> bool;

    /// The latest usage, if any was reported.
    fn usage(&self) -> Option<Usage>;

    /// Adds any text that it has held back to `deltas`. Called before [`Self::finish`].
    fn flush(&mut self, _deltas: &mut Deltas) {}

    /// The reply. Called once, and only if the stream ended properly or the reply is whole.
    fn finish(&mut self) -> Result<Reply, Fault>;
}

/// What an event meant for the stream.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Progress {
    /// Only that the server is still there.
    KeepAlive,
    /// The reply goes on.
    More,
    /// It was the last.
    End,
}

/// Text and reasoning that wait to be shown. Neighbours of one kind merge into one event.
#[derive(Default)]
pub(super) struct Deltas(pub Vec<StreamEvent>);

impl Deltas {
    pub(super) fn bytes(&self) -> usize {
        let length = |event: &StreamEvent| match event {
            StreamEvent::Text(text) | StreamEvent::Reasoning(text) => text.len(),
            _ => 0,
        };
        self.0.iter().map(length).sum()
    }

    pub(super) fn text(&mut self, more: &str) {
        match self.0.last_mut() {
            _ if more.is_empty() => {}
            Some(StreamEvent::Text(text)) => text.push_str(more),
            _ => self.0.push(StreamEvent::Text(more.to_owned())),
        }
    }

    pub(super) fn reasoning(&mut self, more: &str) {
        match self.0.last_mut() {
            _ if more.is_empty() => {}
            Some(StreamEvent::Reasoning(text)) => text.push_str(more),
            _ => self.0.push(StreamEvent::Reasoning(more.to_owned())),
        }
    }
}

/// Reads an event. One that cannot be read may have held part of the answer, so it is a fault.
pub(super) fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Fault> {
    serde_json::from_str(json).map_err(|error| Fault::Garbled(error.to_string()))
}

pub(super) fn check_block_count(count: usize) -> Result<(), Fault> {
    if count > MAX_BLOCKS { Err(Fault::TooManyBlocks(MAX_BLOCKS)) } else { Ok(()) }
}

/// Names a conversation for the provider's cache. It survives a restart, as message ids do.
pub(super) fn conversation_key(request: &Request) -> Option<String> {
    request.messages().first().map(|message| message.id().to_string())
}

pub(super) fn data_url(media_type: &str, base64: &str) -> String {
    format!("data:{media_type};base64,{base64}")
}

/// Sets a field of a request only if there is something to say.
pub(super) fn set(request: &mut Value, field: &str, value: Option<impl Into<Value>>) {
    if let Some(value) = value {
        request[field] = value.into();
    }
}

/// The system prompt, unless it is blank, which some hosts reject.
pub(super) fn system_prompt(request: &Request) -> Option<&str> {
    Some(request.system()).filter(|system| !system.trim().is_empty())
}
