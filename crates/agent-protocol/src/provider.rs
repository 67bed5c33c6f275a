//! The boundary to a model: one request in, one stream out.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use futures_util::stream::BoxStream;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{Block, Message, Model, ModelId, ProviderError, RequestOptions, Role, ToolSpec, Usage};

/// A model that can be asked for its next message.
///
/// One provider serves any number of conversations at once. It makes one attempt per call:
/// retrying belongs to the loop, which reports each retry and can be aborted during the wait.
pub trait Provider: Send + Sync + 'static {
    /// The model that it serves.
    fn model(&self) -> &Model;

    /// Asks for the next message. Nothing happens until the stream is polled, and dropping the
    /// stream abandons the request. It ends with [`StreamEvent::Done`] or with an error.
    fn stream(&self, request: Request) -> ReplyStream;
}

impl<P: Provider + ?Sized> Provider for Arc<P> {
    fn model(&self) -> &Model {
        (**self).model()
    }

    fn stream(&self, request: Request) -> ReplyStream {
        (**self).stream(request)
    }
}

/// A reply as it arrives.
pub type ReplyStream = BoxStream<'static, Result<StreamEvent, ProviderError>>;

/// One step of a reply. Deltas are for display; [`StreamEvent::Done`] holds the whole.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum StreamEvent {
    /// More of the answer.
    Text(String),
    /// More of the model's thinking.
    Reasoning(String),
    /// What this attempt has used so far. It replaces any earlier figure, and counts even if the
    /// attempt then fails.
    Usage(Usage),
    /// Something that the user should know, such as a prompt that the server will truncate.
    Warning(String),
    /// The attempt failed for this reason and another begins: the deltas so far are void.
    Restart(String),
    /// The whole reply.
    Done(Reply),
}

/// A model's whole reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reply {
    /// Text, reasoning and calls, in the order in which they came.
    pub blocks: Vec<Block>,
    /// Why the model stopped.
    pub finish: Finish,
    /// Who wrote it, if not the provider's own [`Provider::model`], as after a fallback.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<ModelId>,
}

impl Reply {
    /// A reply of the provider's own model.
    pub fn new(blocks: Vec<Block>, finish: Finish) -> Self {
        Self { blocks, finish, origin: None }
    }
}

/// Why a model stopped writing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Finish {
    /// It said all that it meant to: an answer, or calls.
    Complete,
    /// It hit the output cap. Calls in the reply must not run.
    MaxTokens,
    /// It, or a filter, refused. Calls in the reply must not run.
    Refusal,
    /// It wants to be asked again, to go on.
    Paused,
    /// It meant to call a tool, and no valid call came of it.
    BrokenCall,
}

/// All that a model is sent. [`History::request`](crate::History::request) makes one, and
/// cloning it is cheap.
#[derive(Clone, Debug)]
pub struct Request {
    pub(crate) system: Arc<str>,
    pub(crate) tools: Arc<[ToolSpec]>,
    pub(crate) messages: Arc<Vec<Message>>,
    pub(crate) options: RequestOptions,
    pub(crate) cache: EncodingCache,
}

impl Request {
    /// A request with any messages at all. Unlike one from a history, it may be invalid.
    pub fn new(system: &str, tools: Vec<ToolSpec>, messages: Vec<Message>) -> Self {
        let messages = Arc::new(messages.iter().map(Message::for_model).collect());
        let (options, cache) = Default::default();
        Self { system: system.into(), tools: tools.into(), messages, options, cache }
    }

    /// This request, asking for these things.
    #[must_use]
    pub fn with_options(self, options: RequestOptions) -> Self {
        Self { options, ..self }
    }

    /// What it asks of the reply.
    pub fn options(&self) -> &RequestOptions {
        &self.options
    }

    /// The system prompt, which may be empty.
    pub fn system(&self) -> &str {
        &self.system
    }

    /// The tools on offer.
    pub fn tools(&self) -> &[ToolSpec] {
        &self.tools
    }

    /// The conversation so far. Its results have no facts or details, which are not for the model.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// Where the provider may keep its encoding of this request for the next one.
    pub fn cache(&self) -> &EncodingCache {
        &self.cache
    }

    /// Checks the rules that real providers enforce.
    pub fn validate(&self) -> Result<(), InvalidRequest> {
        let invalid = |position, rule| Err(InvalidRequest { position, rule });
        let mut open = Vec::new();
        for (at, message) in self.messages.iter().enumerate() {
            if message.is_blank() {
                return invalid(at, "a message must not be empty");
            }
            if !message.results().map(|result| &result.call_id).eq(open) {
                return invalid(at, "each call needs exactly one result, directly after it");
            }
            open = message.calls().map(|call| &call.id).collect();
            if open
                .iter()
                .enumerate()
                .any(|(n, id)| id.as_str().is_empty() || open[..n].contains(id))
            {
                return invalid(at, "each call needs an id of its own");
            }
            if message.calls().any(|call| call.name.is_empty() || !call.arguments.is_object()) {
                return invalid(at, "a call needs a name and an object as arguments");
            }
        }
        match self.messages.last() {
            Some(last) if last.role() != Role::Assistant || last.is_paused() => Ok(()),
            _ => invalid(self.messages.len(), "a request must end with the user or with results"),
        }
    }
}

/// Why a provider would reject a request.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("message {position}: {rule}")]
pub struct InvalidRequest {
    position: usize,
    rule: &'static str,
}

/// A slot that lives as long as one epoch of one conversation.
///
/// Requests only grow, so a provider that keeps its encoded bytes here encodes each message once.
/// Clones of a history share the slot and may diverge, so a provider must check that what it
/// kept is its own and that the last message it encoded is still the same.
#[derive(Clone, Default)]
pub struct EncodingCache(Arc<Mutex<Option<Box<dyn Any + Send>>>>);

impl EncodingCache {
    /// Empties the slot, and returns what it held if that is a `T`.
    pub fn take<T: Any + Send>(&self) -> Option<Box<T>> {
        self.0.lock().take()?.downcast().ok()
    }

    /// Fills the slot.
    pub fn put<T: Any + Send>(&self, value: Box<T>) {
        *self.0.lock() = Some(value);
    }
}

impl fmt::Debug for EncodingCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("EncodingCache")
    }
}
