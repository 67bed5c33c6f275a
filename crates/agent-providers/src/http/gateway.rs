//! Finds out whether a gateway wants Chat Completions or Responses.
//!
//! OpenAI's newest models take tools only in Responses. But a server that is asked for one of them
//! may speak only Chat, and translate the request or ignore the model's name.

use std::future::ready;
use std::sync::{Arc, OnceLock};

use agent_protocol::{ErrorKind, ProviderError, ReplyStream, Request, StreamEvent};
use futures_util::{StreamExt, stream};

use super::{Api, Settings, exchange};

/// One model at one address, in two dialects.
pub(super) struct Gateway {
    first: Arc<Settings>,
    second: Arc<Settings>,
    /// The one that has answered a request with tools. It is kept, so that requests only grow.
    proven: OnceLock<Arc<Settings>>,
}

impl Gateway {
    pub(super) fn new(first: Arc<Settings>, second: Arc<Settings>) -> Self {
        Self { first, second, proven: OnceLock::new() }
    }

    /// The dialect that the next request is sent in.
    pub(super) fn current(&self) -> &Settings {
        self.proven.get().unwrap_or(&self.first)
    }

    pub(super) fn stream(self: Arc<Self>, request: Request) -> ReplyStream {
        if let Some(proven) = self.proven.get() {
            return exchange::stream(proven.clone(), request);
        }
        let events = self.attempt(&self.first, request.clone());
        let or_second = move |event| match event {
            Err(error) if may_blame_dialect(self.first.api, &error) => {
                self.attempt_second(request.clone(), error).left_stream()
            }
            other => stream::once(ready(other)).right_stream(),
        };
        events.flat_map(or_second).boxed()
    }

    fn attempt(self: &Arc<Self>, settings: &Arc<Settings>, request: Request) -> ReplyStream {
        let (gateway, tried, has_tools) =
            (self.clone(), settings.clone(), !request.tools().is_empty());
        let note_success = move |event: &Result<_, _>| {
            if has_tools && matches!(event, Ok(StreamEvent::Done(_))) {
                gateway.proven.get_or_init(|| tried.clone());
            }
        };
        exchange::stream(settings.clone(), request).inspect(note_success).boxed()
    }

    /// If the server has no such endpoint, the first dialect's `refusal` is the one that matters.
    fn attempt_second(self: &Arc<Self>, request: Request, refusal: ProviderError) -> ReplyStream {
        let clearest = move |error| if is_missing(&error) { refusal.clone() } else { error };
        self.attempt(&self.second, request).map(move |event| event.map_err(&clearest)).boxed()
    }
}

fn may_blame_dialect(api: Api, error: &ProviderError) -> bool {
    // Gateways word their refusal of tools in Chat in many ways.
    let is_unexplained = error.kind == ErrorKind::InvalidRequest
        && !error.content_filtered
        && !error.stale_reasoning;
    is_missing(error) || api == Api::Chat && is_unexplained
}

/// LM Studio answers an unknown path with status 200, and these words.
fn is_missing(error: &ProviderError) -> bool {
    error.kind == ErrorKind::NotFound || error.message.contains("Unexpected endpoint")
}
