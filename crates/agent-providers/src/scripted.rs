//! A model for tests: it says what it is told to, and is as strict as a real one.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use agent_protocol::{
    Block, ErrorKind, Finish, Model, Provider, ProviderError, Reply, ReplyStream, Request,
    StreamEvent, ToolCall, Usage,
};
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::Value;

/// How many of the latest requests are kept unless [`Scripted::keep_requests`] says otherwise.
const KEPT_REQUESTS: usize = 1000;
/// Text streams word by word, up to this many deltas; the last one holds the rest.
const MAX_DELTAS: usize = 256;

/// A provider that follows a script. Clones share the script and the record of requests.
///
/// Like a real provider, it answers a request that breaks the rules of [`Request::validate`] with
/// an [`ErrorKind::InvalidRequest`] error. That uses up no step.
///
/// ```
/// use agent_providers::{Scripted, Step};
/// use serde_json::json;
///
/// let model = Scripted::new([
///     Step::say("Let me look.").and_call("weather", json!({"city": "Oslo"})),
///     Step::say("Take a coat."),
/// ]);
/// // Give a clone to an agent, run it, then look at what it sent.
/// assert!(model.requests().is_empty());
/// ```
#[derive(Clone)]
pub struct Scripted {
    model: Arc<Model>,
    script: Arc<dyn Fn(&Request) -> Step + Send + Sync>,
    requests: Arc<Mutex<VecDeque<Request>>>,
    kept_requests: usize,
}

impl Scripted {
    /// Answers each request with the next step, and with an error once they have run out.
    pub fn new(steps: impl IntoIterator<Item = Step>) -> Self {
        let steps = Mutex::new(steps.into_iter().collect::<VecDeque<_>>());
        Self::from_fn(move |_| {
            steps.lock().pop_front().unwrap_or_else(|| {
                let why = "the script has run out: add a step for this request";
                Step::fail(ProviderError::new(ErrorKind::Protocol, why))
            })
        })
    }

    /// Decides each step from the request.
    pub fn from_fn(script: impl Fn(&Request) -> Step + Send + Sync + 'static) -> Self {
        Self {
            model: Arc::new(Model::new("scripted", "scripted")),
            script: Arc::new(script),
            requests: Arc::default(),
            kept_requests: KEPT_REQUESTS,
        }
    }

    /// Poses as this model, to test context windows, prices or a switch of model.
    #[must_use]
    pub fn with_model(mut self, model: Model) -> Self {
        self.model = Arc::new(model);
        self
    }

    /// Keeps the latest `count` requests in place of 1,000. A load test wants 0.
    #[must_use]
    pub fn keep_requests(mut self, count: usize) -> Self {
        self.kept_requests = count;
        self
    }

    /// The latest requests, oldest first, rejected ones included.
    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().iter().cloned().collect()
    }

    fn answer(&self, request: Request) -> Step {
        if self.kept_requests > 0 {
            let mut requests = self.requests.lock();
            if requests.len() >= self.kept_requests {
                requests.pop_front();
            }
            requests.push_back(request.clone());
        }
        match request.validate() {
            Ok(()) => (self.script)(&request),
            Err(why) => Step::fail(ProviderError::new(ErrorKind::InvalidRequest, why.to_string())),
        }
    }
}

impl Provider for Scripted {
    fn model(&self) -> &Model {
        &self.model
    }

    fn stream(&self, request: Request) -> ReplyStream {
        let this = self.clone();
        stream::once(async move { this.answer(request).into_stream() }).flatten().boxed()
    }
}

impl fmt::Debug for Scripted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scripted").field("model", &self.model.id).finish_non_exhaustive()
    }
}

/// What a [`Scripted`] model does with one request.
#[derive(Clone, Debug)]
pub struct Step {
    reply: Reply,
    usage: Option<Usage>,
    ending: Ending,
}

#[derive(Clone, Debug)]
enum Ending {
    Done,
    Stall,
    Fail(ProviderError),
}

impl Step {
    /// Answers with this text, a word to a delta.
    pub fn say(text: impl Into<String>) -> Self {
        Self::reply(Reply::new(vec![Block::text(text)], Finish::Complete))
    }

    /// Calls a tool.
    pub fn call(name: impl Into<String>, arguments: Value) -> Self {
        Self::reply(Reply::new(Vec::new(), Finish::Complete)).and_call(name, arguments)
    }

    /// Fails at once.
    pub fn fail(error: ProviderError) -> Self {
        Self::reply(Reply::new(Vec::new(), Finish::Complete)).then_fail(error)
    }

    /// Gives exactly this reply, after streaming its text and reasoning.
    pub fn reply(reply: Reply) -> Self {
        Self { reply, usage: None, ending: Ending::Done }
    }

    /// Calls one more tool in the same reply.
    #[must_use]
    pub fn and_call(mut self, name: impl Into<String>, arguments: Value) -> Self {
        static CALLS: AtomicU64 = AtomicU64::new(1);
        let id = format!("call_{}", CALLS.fetch_add(1, Ordering::Relaxed));
        self.reply.blocks.push(Block::ToolCall(ToolCall::new(id, name, arguments)));
        self
    }

    /// Reports this usage after the text, however the step ends.
    #[must_use]
    pub fn usage(mut self, usage: Usage) -> Self {
        self.usage = Some(usage);
        self
    }

    /// Streams the text and then never ends, so that a test can abort or time out there.
    #[must_use]
    pub fn then_stall(mut self) -> Self {
        self.ending = Ending::Stall;
        self
    }

    /// Streams the text and then fails, as a cut connection does.
    #[must_use]
    pub fn then_fail(mut self, error: ProviderError) -> Self {
        self.ending = Ending::Fail(error);
        self
    }

    pub(crate) fn into_stream(self) -> ReplyStream {
        let mut events = Vec::new();
        for block in &self.reply.blocks {
            match block {
                Block::Text(text) => events.extend(words(&text.text).map(StreamEvent::Text)),
                Block::Reasoning(reasoning) => {
                    events.extend(words(&reasoning.text).map(StreamEvent::Reasoning));
                }
                _ => {}
            }
        }
        events.extend(self.usage.map(StreamEvent::Usage));
        let start = stream::iter(events).map(Ok);
        match self.ending {
            Ending::Done => start.chain(stream::iter([Ok(StreamEvent::Done(self.reply))])).boxed(),
            Ending::Fail(error) => start.chain(stream::iter([Err(error)])).boxed(),
            Ending::Stall => start.chain(stream::pending()).boxed(),
        }
    }
}

fn words(text: &str) -> impl Iterator<Item = String> {
    let first: Vec<&str> = text.split_inclusive(' ').take(MAX_DELTAS - 1).collect();
    let rest = &text[first.iter().map(|word| word.len()).sum()..];
    first.into_iter().chain([rest]).filter(|delta| !delta.is_empty()).map(str::to_owned)
}
