//! What a running tool can see of the turn around it.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use agent_protocol::CallId;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::{Effects, Meter};

/// How much of a call's latest progress is kept, to serve as its output if it is cut short.
const KEPT_PROGRESS_BYTES: usize = 4096;

type ProgressFn = dyn Fn(String) -> BoxFuture<'static, ()> + Send + Sync;

/// Values of the embedder's own types, one of each: the user, the tenant, a connection pool.
#[derive(Clone, Default)]
pub struct Extensions(Vec<Arc<dyn Any + Send + Sync>>);

impl Extensions {
    /// Adds `value`, in place of any other of its type.
    pub fn insert<T: Any + Send + Sync>(&mut self, value: T) {
        self.0.retain(|held| !held.is::<T>());
        self.0.push(Arc::new(value));
    }

    /// Adds all of `other`, whose values win.
    #[doc(hidden)]
    pub fn extend(&mut self, other: &Self) {
        self.0.retain(|held| other.0.iter().all(|new| (**new).type_id() != (**held).type_id()));
        self.0.extend(other.0.iter().cloned());
    }

    /// The value of this type.
    pub fn get<T: Any>(&self) -> Option<&T> {
        self.0.iter().find_map(|held| held.downcast_ref())
    }
}

impl fmt::Debug for Extensions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Extensions({})", self.0.len())
    }
}

/// Given to a tool with each call. The loop builds it; a tool's own tests can too.
#[derive(Clone)]
pub struct ToolContext {
    call_id: CallId,
    idempotency_key: Option<Arc<str>>,
    cancel: CancellationToken,
    declared_effects: Option<Effects>,
    extensions: Extensions,
    meter: Meter,
    approved: bool,
    on_progress: Option<Arc<ProgressFn>>,
    latest_progress: Arc<Mutex<String>>,
}

impl ToolContext {
    /// A context that nobody cancels or listens to.
    pub fn new(call_id: impl Into<CallId>) -> Self {
        Self {
            call_id: call_id.into(),
            idempotency_key: None,
            cancel: CancellationToken::new(),
            declared_effects: None,
            extensions: Extensions::default(),
            meter: Meter::default(),
            approved: false,
            on_progress: None,
            latest_progress: Arc::default(),
        }
    }

    /// Lets `cancel` stop the call.
    #[must_use]
    pub fn with_cancellation(self, cancel: CancellationToken) -> Self {
        Self { cancel, ..self }
    }

    /// Sets the values that [`Self::get`] finds.
    #[must_use]
    pub fn with_extensions(self, extensions: Extensions) -> Self {
        Self { extensions, ..self }
    }

    /// Sets where the call's own use of a model is counted.
    #[must_use]
    pub fn with_meter(self, meter: Meter) -> Self {
        Self { meter, ..self }
    }

    /// Sets what [`Self::is_approved`] says.
    #[must_use]
    pub fn with_approval(self, approved: bool) -> Self {
        Self { approved, ..self }
    }

    /// Sets what [`Self::idempotency_key`] says. Without this, it is the call's id.
    #[must_use]
    pub fn with_idempotency_key(self, key: impl Into<Arc<str>>) -> Self {
        Self { idempotency_key: Some(key.into()), ..self }
    }

    /// Sets who hears of progress.
    #[must_use]
    pub fn with_progress<F>(self, listen: impl Fn(String) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        Self { on_progress: Some(Arc::new(move |text| Box::pin(listen(text)))), ..self }
    }

    /// The id of this call.
    pub fn call_id(&self) -> &CallId {
        &self.call_id
    }

    /// A key that is the same in every attempt at this call, on any machine, and in no other call.
    /// Pass it to an outside service that drops repeated requests.
    pub fn idempotency_key(&self) -> &str {
        self.idempotency_key.as_deref().unwrap_or(self.call_id.as_str())
    }

    /// Whether this call was pending, and the run was resumed with its approval. A tool that wants
    /// a person's consent [defers](crate::ToolOutput::deferred) unless this holds.
    pub fn is_approved(&self) -> bool {
        self.approved
    }

    /// Fires on an abort or a time-out. The tool then has its [`Timing::grace`](crate::Timing)
    /// to return before its future is dropped.
    pub fn cancellation(&self) -> &CancellationToken {
        &self.cancel
    }

    /// The effects that the tool declared for this call, and that were judged. A tool whose effects
    /// depend on a setting keeps to these if the setting has changed since.
    pub fn declared_effects(&self) -> Option<&Effects> {
        self.declared_effects.as_ref()
    }

    pub(crate) fn with_declared_effects(self, effects: Effects) -> Self {
        Self { declared_effects: Some(effects), ..self }
    }

    /// The embedder's value of this type, if it gave one.
    pub fn get<T: Any>(&self) -> Option<&T> {
        self.extensions.get()
    }

    /// All of the embedder's values, to hand on to a sub-agent.
    #[doc(hidden)]
    pub fn extensions(&self) -> &Extensions {
        &self.extensions
    }

    /// Where to count any model usage of this call.
    pub fn meter(&self) -> &Meter {
        &self.meter
    }

    /// Shows more output to whoever watches. Pieces are joined as they are, so end lines with
    /// `\n`. It waits while the run's events are not being read, but never past an abort.
    pub async fn progress(&self, text: impl Into<String>) {
        let text = text.into();
        self.remember_progress(&text);
        if let Some(listen) = &self.on_progress {
            self.cancel.run_until_cancelled(listen(text)).await;
        }
    }

    fn remember_progress(&self, text: &str) {
        let tail_start =
            |text: &str| text.ceil_char_boundary(text.len().saturating_sub(KEPT_PROGRESS_BYTES));
        let mut kept = self.latest_progress.lock();
        kept.push_str(&text[tail_start(text)..]);
        let excess = tail_start(&kept);
        kept.drain(..excess);
    }

    /// The end of the progress so far, for a tool that enforces its own time limit.
    #[doc(hidden)]
    pub fn latest_progress(&self) -> String {
        self.latest_progress.lock().clone()
    }
}

impl fmt::Debug for ToolContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ToolContext").field("call_id", &self.call_id).finish_non_exhaustive()
    }
}
