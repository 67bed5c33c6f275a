//! Recording a real provider once, to replay it in tests.

use std::fmt;
use std::sync::Arc;

use agent_protocol::{
    Block, ErrorKind, Model, ModelId, Provider, ProviderError, Reply, ReplyStream, Request,
    StreamEvent, Usage,
};
use futures_util::StreamExt;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::hash::stable_hash;
use crate::{Scripted, Step};

/// Later exchanges pass through unrecorded.
const MAX_EXCHANGES: usize = 10_000;

/// Passes requests to a provider and notes what came of them. Clones share the notes.
#[derive(Clone)]
pub struct Recorder {
    provider: Arc<dyn Provider>,
    exchanges: Arc<Mutex<Vec<Exchange>>>,
}

impl Recorder {
    /// Records the first 10,000 requests to `provider` that end in a reply or an error.
    pub fn new(provider: impl Provider) -> Self {
        Self { provider: Arc::new(provider), exchanges: Arc::default() }
    }

    /// All that has been recorded so far.
    pub fn recording(&self) -> Recording {
        let model = self.provider.model();
        Recording {
            model: model.id.clone(),
            context_window: model.context_window,
            takes_images: model.takes_images,
            exchanges: self.exchanges.lock().clone(),
        }
    }
}

impl Provider for Recorder {
    fn model(&self) -> &Model {
        self.provider.model()
    }

    fn stream(&self, request: Request) -> ReplyStream {
        let digest = digest(&request);
        let exchanges = self.exchanges.clone();
        let prices = self.model().prices;
        let mut usage = None;
        let note = move |item: &Result<StreamEvent, ProviderError>| {
            let outcome = match item {
                Ok(StreamEvent::Done(reply)) => Outcome::Reply(reply.clone()),
                Err(error) => Outcome::Error(error.clone()),
                Ok(StreamEvent::Usage(latest)) => {
                    let mut latest = *latest;
                    latest.cost = latest.cost.or(prices.map(|prices| prices.cost_of(&latest)));
                    usage = Some(latest);
                    return;
                }
                Ok(_) => return,
            };
            let mut exchanges = exchanges.lock();
            if exchanges.len() < MAX_EXCHANGES {
                exchanges.push(Exchange { request: digest.clone(), usage, outcome });
            }
        };
        self.provider.stream(request).inspect(note).boxed()
    }
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Recorder").field(&self.model().id).finish()
    }
}

/// What a [`Recorder`] saw. Save it with serde. It holds replies, but of requests only a digest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recording {
    model: ModelId,
    context_window: Option<u64>,
    takes_images: bool,
    exchanges: Vec<Exchange>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Exchange {
    request: String,
    usage: Option<Usage>,
    outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Reply(Reply),
    Error(ProviderError),
}

impl Recording {
    /// A provider that answers each recorded request once, in any order, and fails on any other.
    /// So a test notices when a prompt, a tool or a result has changed since the recording.
    pub fn replay(self) -> Scripted {
        let model = self.model();
        let unused = Mutex::new(self.exchanges);
        let answer = move |request: &Request| {
            let digest = digest(request);
            let mut unused = unused.lock();
            match unused.iter().position(|exchange| exchange.request == digest) {
                Some(at) => unused.remove(at).into_step(),
                None => Step::fail(not_recorded(request)),
            }
        };
        Scripted::from_fn(answer).with_model(model)
    }

    /// A provider that gives the recorded answers in order, whatever it is asked. It suits
    /// requests that differ from run to run, as those with a date or a temporary path do.
    pub fn replay_in_order(self) -> Scripted {
        let model = self.model();
        Scripted::new(self.exchanges.into_iter().map(Exchange::into_step)).with_model(model)
    }

    fn model(&self) -> Model {
        let mut model = Model::new(&self.model.provider, &self.model.name);
        model.context_window = self.context_window;
        model.takes_images = self.takes_images;
        model.reports_cost =
            self.exchanges.iter().any(|exchange| exchange.usage.is_some_and(|u| u.cost.is_some()));
        model
    }
}

impl Exchange {
    fn into_step(self) -> Step {
        let step = match self.outcome {
            Outcome::Reply(reply) => Step::reply(reply),
            Outcome::Error(error) => Step::fail(error),
        };
        match self.usage {
            Some(usage) => step.usage(usage),
            None => step,
        }
    }
}

fn not_recorded(request: &Request) -> ProviderError {
    let count = request.messages().len();
    let message = format!(
        "the recording has no answer left for this request of {count} messages. If the prompt, \
         the tools or a result changed on purpose, record again."
    );
    ProviderError::new(ErrorKind::InvalidRequest, message)
}

/// A hash of what a model would read. Ids and times, which differ in each run, are left out.
fn digest(request: &Request) -> String {
    let mut parts = vec![request.system().to_owned()];
    for tool in request.tools() {
        parts.push(format!("{} {} {}", tool.name, tool.description, tool.parameters));
    }
    for message in request.messages() {
        parts.push(format!("{:?}", message.role()));
        parts.extend(message.blocks().iter().filter_map(|block| match block {
            Block::Text(text) => Some(text.text.clone()),
            Block::Image(image) => Some(image.data.to_string()),
            Block::ToolCall(call) => Some(format!("{} {}", call.name, call.arguments)),
            Block::ToolResult(result) => serde_json::to_string(&result.content).ok(),
            _ => None,
        }));
    }
    format!("{:016x}", stable_hash(parts))
}
