//! The settings of one copy of a service.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use agent_loop::HookError;
use agent_session::SessionBuilder;
use agent_session::store::SessionId;
use futures_util::future::BoxFuture;

use crate::engine::Engine;
use crate::{Service, TraceContext};

pub(crate) type SetUp = dyn Fn(String, SessionId) -> BoxFuture<'static, Result<SessionBuilder, HookError>>
    + Send
    + Sync;

/// The settings of a [`Service`].
#[derive(Clone)]
#[must_use]
pub struct ServiceBuilder {
    pub(crate) engine: Arc<dyn Engine>,
    pub(crate) set_up: Arc<SetUp>,
    pub(crate) trace: Option<Arc<dyn TraceContext>>,
    pub(crate) max_turns: u32,
    pub(crate) max_turns_per_tenant: u32,
    pub(crate) max_inbox: usize,
    pub(crate) max_attempts: u32,
    pub(crate) drain_time: Duration,
    pub(crate) poll_interval: Duration,
}

impl ServiceBuilder {
    pub(crate) fn new(engine: Arc<dyn Engine>, set_up: Arc<SetUp>) -> Self {
        Self {
            engine,
            set_up,
            trace: None,
            max_turns: 256,
            max_turns_per_tenant: 64,
            max_inbox: 32,
            max_attempts: 5,
            drain_time: Duration::from_secs(20),
            poll_interval: Duration::from_secs(1),
        }
    }

    /// How many turns this copy runs at once: 256 by default. With 0 it only serves requests.
    pub fn max_turns(self, count: u32) -> Self {
        Self { max_turns: count, ..self }
    }

    /// How many turns of one tenant run at once, on all copies together: 64 by default, and at
    /// least 1.
    pub fn max_turns_per_tenant(self, count: u32) -> Self {
        Self { max_turns_per_tenant: count.max(1), ..self }
    }

    /// How many inputs a conversation holds, those of its current turn included: 32 by default,
    /// and at least 1.
    pub fn max_inbox(self, count: usize) -> Self {
        Self { max_inbox: count.max(1), ..self }
    }

    /// How often a turn is tried before it fails, if its worker dies or cannot set it up: 5 times
    /// by default, and at least once. A hand-over does not count.
    pub fn max_attempts(self, count: u32) -> Self {
        Self { max_attempts: count.max(1), ..self }
    }

    /// How long running calls get to end at [shutdown](Service::shut_down): 20 s by default.
    pub fn drain_time(self, time: Duration) -> Self {
        Self { drain_time: time, ..self }
    }

    /// How often it looks for what no signal told it of, such as a dead copy's turns: every second
    /// by default, and between 10 ms and an hour.
    pub fn poll_interval(self, time: Duration) -> Self {
        let poll_interval = time.clamp(Duration::from_millis(10), Duration::from_secs(3600));
        Self { poll_interval, ..self }
    }

    /// Keeps each turn in the trace of the call that asked for it, on any machine.
    pub fn trace_context(self, context: impl TraceContext) -> Self {
        Self { trace: Some(Arc::new(context)), ..self }
    }

    /// Starts to take turns, those that an earlier process left unfinished included.
    ///
    /// # Panics
    /// Outside a tokio runtime.
    pub fn start(self) -> Service {
        Service::start(self)
    }
}

impl fmt::Debug for ServiceBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServiceBuilder")
            .field("max_turns", &self.max_turns)
            .field("max_turns_per_tenant", &self.max_turns_per_tenant)
            .finish_non_exhaustive()
    }
}
