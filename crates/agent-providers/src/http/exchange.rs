//! One request and its reply, from the first poll to the last event.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use agent_protocol::{
    Block, ErrorKind, ProviderError, Reply, ReplyStream, Request, StreamEvent, Usage,
};
use bytes::Bytes;
use futures_util::{StreamExt, stream};

use super::body::Encoded;
use super::dialect::{Deltas, conversation_key};
use super::fault::Fault;
use super::reader::Reader;
use super::redactor::StreamRedactor;
use super::workaround::{Objection, Workarounds};
use super::{Settings, abilities, classify, local, transport};

pub(super) fn stream(settings: Arc<Settings>, request: Request) -> ReplyStream {
    Exchange::start(settings, Phase::Prepare(request))
}

struct Exchange {
    settings: Arc<Settings>,
    phase: Phase,
    ready: VecDeque<Result<StreamEvent, ProviderError>>,
    text: StreamRedactor,
    reasoning: StreamRedactor,
    /// The request whose reply is being read, in case it must be sent again.
    sent: Option<Request>,
    /// The provider's latest objection to it, and the ways around that which are left to try.
    untried: Option<(Objection, std::vec::IntoIter<Workarounds>)>,
    suspicion: Option<Suspicion>,
}

/// PDFs are being left out on a guess, which only a reply can confirm.
struct Suspicion {
    /// What to go back to if the guess is wrong.
    before: Workarounds,
    refusal: String,
}

enum Phase {
    Prepare(Request),
    Send(Request),
    /// With the usage that the caller was last told.
    Read(Box<Reader>, Option<Usage>),
    Over,
}

impl Exchange {
    fn start(settings: Arc<Settings>, phase: Phase) -> ReplyStream {
        let (text, reasoning) = (StreamRedactor::default(), StreamRedactor::default());
        let exchange = Self {
            settings,
            phase,
            ready: VecDeque::new(),
            text,
            reasoning,
            sent: None,
            untried: None,
            suspicion: None,
        };
        let next = |mut exchange: Self| async { Some((exchange.next().await?, exchange)) };
        stream::unfold(exchange, next).fuse().boxed()
    }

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

    /// Fails if the model cannot do what is asked. Warns, once, of a setting that had to change,
    /// and if the server will cut the prompt.
    async fn prepare(&mut self, request: Request) -> Phase {
        if let Err(error) = abilities::check(&self.settings, &request) {
            self.ready.push_back(Err(error));
            return Phase::Over;
        }
        self.ready.extend(self.settings.notice.lock().take().map(StreamEvent::Warning).map(Ok));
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
        let Settings { endpoint, quirks, .. } = &*self.settings;
        let encoded = Encoded::of(&self.settings, &request);
        let frames = encoded.frames();
        request.cache().put(encoded);

        let key = conversation_key(&request);
        let session = quirks.session_header.as_deref().zip(key.as_deref());
        match post(&self.settings, session, frames).await {
            Ok(body) => {
                let reader =
                    Reader::new(body, self.settings.dialect().decoder(), endpoint.idle_timeout);
                self.sent = Some(request);
                Phase::Read(Box::new(reader), None)
            }
            Err(fault) => self.work_around(fault, request, false),
        }
    }

    /// Sends `request` again in another form, if that may get around `fault`, and fails otherwise.
    fn work_around(&mut self, fault: Fault, request: Request, has_streamed: bool) -> Phase {
        let settings = self.settings.clone();
        let Some(objection) = fault.objection(&settings.quirks) else {
            return self.give_up(fault, &request);
        };
        let is_new = self.untried.as_ref().is_none_or(|(earlier, _)| *earlier != objection);
        let encoded = Encoded::of(&settings, &request);
        if is_new {
            self.untried =
                Some((objection, encoded.ways_around(objection, settings.api).into_iter()));
        }
        let before = encoded.workarounds.clone();
        request.cache().put(encoded);
        let Some(workarounds) = self.untried.as_mut().and_then(|(_, ways)| ways.next()) else {
            return self.give_up(fault, &request);
        };
        request.cache().put(Encoded::from_scratch(&settings, &request, workarounds));
        let error = fault.into_error(&settings.endpoint, &settings.quirks);
        if has_streamed {
            (self.text, self.reasoning) = Default::default();
            self.ready.push_back(Ok(StreamEvent::Restart(error.to_string())));
        }
        if is_new && objection == Objection::Image {
            let warning = format!("going on without the refused images: {error}");
            self.ready.push_back(Ok(StreamEvent::Warning(warning)));
        }
        if objection == Objection::Unexplained {
            self.suspicion.get_or_insert(Suspicion { before, refusal: error.to_string() });
        }
        Phase::Send(request)
    }

    fn give_up(&mut self, fault: Fault, request: &Request) -> Phase {
        if let Some(Suspicion { before, .. }) = self.suspicion.take() {
            request.cache().put(Encoded::from_scratch(&self.settings, request, before));
        }
        self.end(Err(fault))
    }

    async fn read(&mut self, mut reader: Box<Reader>, reported_usage: Option<Usage>) -> Phase {
        let mut deltas = Deltas::default();
        let ending = reader.read(&mut deltas).await;
        for delta in deltas.0 {
            self.queue_redacted(delta);
        }
        let usage = reader.usage();
        if usage != reported_usage {
            self.ready.extend(usage.map(StreamEvent::Usage).map(Ok));
        }
        let Some(outcome) = ending else { return Phase::Read(reader, usage) };
        reader.close().await;
        let Some(request) = self.sent.take() else { return self.end(outcome) };
        if let Err(fault) = outcome {
            return self.work_around(fault, request, true);
        }
        if let Some(Suspicion { refusal, .. }) = self.suspicion.take() {
            let warning = format!("going on without the refused PDFs: {refusal}");
            self.ready.push_back(Ok(StreamEvent::Warning(warning)));
        }
        if let Some(mut encoded) = request.cache().take::<Encoded>() {
            encoded.mark_accepted();
            request.cache().put(encoded);
        }
        self.end(outcome)
    }

    fn end(&mut self, outcome: Result<Reply, Fault>) -> Phase {
        let settings = self.settings.clone();
        let Settings { endpoint, quirks, .. } = &*settings;
        let last = outcome.map_err(|fault| fault.into_error(endpoint, quirks)).map(|mut reply| {
            let held = (self.reasoning.finish(), self.text.finish());
            self.queue_delta(StreamEvent::Reasoning, held.0);
            self.queue_delta(StreamEvent::Text, held.1);
            for block in &mut reply.blocks {
                match block {
                    Block::Text(text) => endpoint.redact_answer(&mut text.text),
                    Block::Reasoning(reasoning) => endpoint.redact_answer(&mut reasoning.text),
                    _ => {}
                }
            }
            StreamEvent::Done(reply)
        });
        self.ready.push_back(last);
        Phase::Over
    }

    /// Queues a delta for the caller, with any key in it redacted.
    fn queue_redacted(&mut self, delta: StreamEvent) {
        let endpoint = &self.settings.endpoint;
        match delta {
            StreamEvent::Text(text) => {
                let text = self.text.push(text, endpoint);
                self.queue_delta(StreamEvent::Text, text);
            }
            StreamEvent::Reasoning(text) => {
                let text = self.reasoning.push(text, endpoint);
                self.queue_delta(StreamEvent::Reasoning, text);
            }
            other => self.ready.push_back(Ok(other)),
        }
    }

    fn queue_delta(&mut self, event: fn(String) -> StreamEvent, text: String) {
        if !text.is_empty() {
            self.ready.push_back(Ok(event(text)));
        }
    }
}

/// Sends a body. If its key is refused and another can be fetched, it is sent once more.
async fn post(
    Settings { endpoint, quirks, .. }: &Settings,
    session: Option<(&str, &str)>,
    frames: Vec<Bytes>,
) -> Result<transport::Incoming, Fault> {
    let credentials = &endpoint.credentials;
    let url = &endpoint.url;
    if credentials.current().is_none() {
        credentials.replace(None).await.map_err(|why| Fault::NoKey(None, why))?;
    }
    let key = credentials.current();
    let refusal = match transport::send(endpoint, url, key.as_ref(), session, Some(frames.clone()))
        .await
    {
        Err(Fault::Rejected(it)) if classify::classify(&it, quirks).kind == ErrorKind::Auth => it,
        other => return other,
    };
    match credentials.replace(key.as_ref()).await {
        Ok(true) => {
            let key = credentials.current();
            transport::send(endpoint, url, key.as_ref(), session, Some(frames)).await
        }
        Ok(false) => Err(Fault::Rejected(refusal)),
        Err(why) => Err(Fault::NoKey(Some(refusal), why)),
    }
}

/// Encoding and decoding without a connection, for the fuzz targets.
#[cfg(fuzzing)]
impl super::HttpProvider {
    /// The body that `request` would be sent as.
    pub fn encode(&self, request: &Request) -> Vec<u8> {
        Encoded::of(&self.settings, request).frames().concat()
    }

    /// What comes of a successful response whose body arrives in these pieces.
    pub fn decode(&self, pieces: Vec<Vec<u8>>) -> ReplyStream {
        let pieces = stream::iter(pieces).map(Ok::<_, std::convert::Infallible>);
        let body = transport::Incoming(reqwest::Body::wrap_stream(pieces));
        let reader = Reader::new(
            body,
            self.settings.dialect().decoder(),
            self.settings.endpoint.idle_timeout,
        );
        Exchange::start(self.settings.clone(), Phase::Read(Box::new(reader), None))
    }
}
