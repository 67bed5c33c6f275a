//! A limit on requests in flight, shared by any number of agents.

use std::sync::Arc;

use agent_protocol::{Model, Provider, ReplyStream, Request, StreamEvent};
use futures_util::{StreamExt, stream};
use tokio::sync::Semaphore;

/// Makes a burst of requests queue, first come first served, instead of drawing rate limits.
///
/// Clones share the limit. A request holds its place from its first poll until its reply ends or
/// is dropped, and not while tools run or a retry waits.
#[derive(Clone, Debug)]
pub struct ConcurrencyLimit {
    permits: Arc<Semaphore>,
}

impl ConcurrencyLimit {
    /// Lets `requests` run at once, and at least one.
    pub fn new(requests: usize) -> Self {
        Self { permits: Arc::new(Semaphore::new(requests.clamp(1, Semaphore::MAX_PERMITS))) }
    }

    /// `provider`, with its requests counted against this limit.
    pub fn wrap<P: Provider>(&self, provider: P) -> impl Provider + Clone + use<P> {
        Limited { permits: self.permits.clone(), provider: Arc::new(provider) }
    }
}

#[derive(Clone)]
struct Limited {
    permits: Arc<Semaphore>,
    provider: Arc<dyn Provider>,
}

impl Provider for Limited {
    fn model(&self) -> &Model {
        self.provider.model()
    }

    fn stream(&self, request: Request) -> ReplyStream {
        let Self { permits, provider } = self.clone();
        let admitted = async move {
            let mut permit = permits.acquire_owned().await.ok();
            provider.stream(request).inspect(move |item| {
                // The caller may keep the stream while it runs tools, which may ask a model too.
                if matches!(item, Ok(StreamEvent::Done(_)) | Err(_)) {
                    drop(permit.take());
                }
            })
        };
        stream::once(admitted).flatten().boxed()
    }
}
