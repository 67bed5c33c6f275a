//! One request and its reply, from the first poll to the last event.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use agent_protocol::{Block, ProviderError, Reply, ReplyStream, Request, StreamEvent, Usage};
use futures_util::{StreamExt, stream};

use super::body::Encoded;
use super::dialect::{Deltas, conversation_key};
use super::fault::Fault;
use super::reader::Reader;
use super::{Settings, local, transport};

pub(super) fn stream(settings: Arc<Settings>, request: Request) -> ReplyStream {
    let exchange = Exchange { settings, phase: Phase::Prepare(request), ready: VecDeque::new() };
    let next = |mut exchange: Exchange| async { Some((exchange.next().await?, exchange)) };
    stream::unfold(exchange, next).fuse().boxed()
}

struct Exchange {
    settings: Arc<Settings>,
    phase: Phase,
    ready: VecDeque<Result<StreamEvent, ProviderError>>,
}

enum Phase {
    Prepare(Request),
    Send(Request),
    /// With the usage that the caller was last told.
    Read(Box<Reader>, Option<Usage>),
    Over,
}

impl Exchange {
    async fn next(&mut self) -> Option<Result<StreamEvent, ProviderError>> {
        while self.ready.is_empty() {
            self.phase = match mem::replace(&mut self.phase, Phase::Over) {
                // Boxed, so that a stream does not carry these large futures while it reads.
                Phase::Prepare(request) => Box::pin(self.prepare(request)).await,
                Phase::Send(request) => Box::pin(self.send(request)).await,
                Phase::Read(reader, usage) => self.read(reader, usage).await,
                Phase::Over => return None,
            };
        }
        self.ready.pop_front()
    }

    /// Warns, once in a conversation, if the server will cut the prompt.
    async fn prepare(&mut self, request: Request) -> Phase {
        if self.settings.quirks.truncates_silently {
            let mut encoded = Encoded::of(&self.settings, &request);
            if !encoded.has_warned {
                let tokens = encoded.estimated_tokens();
                let warning = local::truncation_warning(&self.settings, tokens).await;
                encoded.has_warned = warning.is_some();
                self.ready.extend(warning.map(StreamEvent::Warning).map(Ok));
            }
            request.cache().put(encoded);
        }
        Phase::Send(request)
    }

    async fn send(&mut self, request: Request) -> Phase {
        let Settings { endpoint, quirks, api, .. } = &*self.settings;
        let encoded = Encoded::of(&self.settings, &request);
        let (frames, has_images) = (encoded.frames(), encoded.has_images());
        request.cache().put(encoded);

        let key = conversation_key(&request);
        let session = quirks.session_header.as_deref().zip(key.as_deref());
        match transport::send(endpoint, &endpoint.url, session, Some(frames)).await {
            Ok(body) => {
                let reader = Reader::new(body, api.dialect().decoder(), endpoint.idle_timeout);
                Phase::Read(Box::new(reader), None)
            }
            // A picture stays in the history, so its rejection would repeat for ever.
            Err(fault) if has_images && fault.is_about_images(quirks) => {
                let error = fault.into_error(endpoint, quirks);
                let warning = format!("going on without this conversation's images: {error}");
                self.ready.push_back(Ok(StreamEvent::Warning(warning)));
                request.cache().put(Encoded::afresh(&self.settings, &request, false));
                Phase::Send(request)
            }
            Err(fault) => self.end(Err(fault)),
        }
    }

    async fn read(&mut self, mut reader: Box<Reader>, told: Option<Usage>) -> Phase {
        let mut deltas = Deltas::default();
        let ending = reader.read(&mut deltas).await;
        for delta in deltas.0 {
            self.emit(delta);
        }
        let usage = reader.usage();
        if usage != told {
            self.ready.extend(usage.map(StreamEvent::Usage).map(Ok));
        }
        let Some(outcome) = ending else { return Phase::Read(reader, usage) };
        reader.close().await;
        self.end(outcome)
    }

    fn end(&mut self, outcome: Result<Reply, Fault>) -> Phase {
        let Settings { endpoint, quirks, .. } = &*self.settings;
        match outcome {
            Ok(reply) => self.emit(StreamEvent::Done(reply)),
            Err(fault) => self.ready.push_back(Err(fault.into_error(endpoint, quirks))),
        }
        Phase::Over
    }

    /// Passes on what the model wrote, less any key in its text.
    fn emit(&mut self, mut event: StreamEvent) {
        let endpoint = &self.settings.endpoint;
        match &mut event {
            StreamEvent::Text(text) | StreamEvent::Reasoning(text) => endpoint.redact_answer(text),
            StreamEvent::Done(reply) => {
                for block in &mut reply.blocks {
                    match block {
                        Block::Text(text) => endpoint.redact_answer(&mut text.text),
                        Block::Reasoning(reasoning) => endpoint.redact_answer(&mut reasoning.text),
                        _ => {}
                    }
                }
            }
            _ => {}
        }
        self.ready.push_back(Ok(event));
    }
}
