//! One conversation: the loop, with state and control around it.

mod builder;
mod delegate;
mod run;

use std::fmt;
use std::sync::{Arc, OnceLock};

use agent_protocol::{Entry, History, Input, Message, Provider};
use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

pub use self::builder::AgentBuilder;
pub use self::run::Run;
use crate::channel::Subscribers;
use crate::{
    Event, Events, Hook, HookError, Idle, Inbox, Outcome, RunOptions, Start, Turn, event_channel,
    query,
};

/// One conversation with a model. Clones are handles to the same one, usable from any task.
#[derive(Clone)]
pub struct Agent(Arc<Shared>);

struct Shared {
    options: RunOptions,
    subscribers: Subscribers,
    state: Mutex<State>,
}

struct State {
    provider: Arc<dyn Provider>,
    history: SharedHistory,
    latest_run: Option<RunControl>,
}

/// A turn is already running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, thiserror::Error)]
#[error("a turn is already running; `steer` it, queue a `follow_up`, or `abort` it first")]
#[non_exhaustive]
pub struct Busy;

impl Agent {
    /// Starts building an agent on this model.
    pub fn builder(provider: impl Provider) -> AgentBuilder {
        AgentBuilder {
            provider: Arc::new(provider),
            options: RunOptions::new(),
            history: History::new(),
        }
    }

    fn new(AgentBuilder { provider, options, history }: AgentBuilder) -> Self {
        let state = Mutex::new(State { provider, history: history.into(), latest_run: None });
        Self(Arc::new(Shared { options, subscribers: Subscribers::default(), state }))
    }

    /// Starts a turn: with a prompt, or with [`Start::Resume`] to take up one that paused or
    /// failed.
    ///
    /// # Panics
    /// Outside a tokio runtime.
    pub fn run(&self, start: impl Into<Start>) -> Result<Run, Busy> {
        self.run_with(start, RunOptions::new())
    }

    /// Like [`Self::run`], with more settings for this turn alone.
    pub fn run_with(&self, start: impl Into<Start>, options: RunOptions) -> Result<Run, Busy> {
        let (start, options) = (start.into(), self.0.options.clone().and(options));
        let control = RunControl {
            cancel: options.cancel.as_ref().map(CancellationToken::child_token).unwrap_or_default(),
            ..RunControl::default()
        };
        let (provider, shared_history, previous) = {
            let mut state = self.lock_unless_busy()?;
            (
                state.provider.clone(),
                state.history.clone(),
                state.latest_run.replace(control.clone()),
            )
        };
        let options = RunOptions::new()
            .hook(shared_history.clone())
            .and(options)
            .cancellation(control.cancel.clone())
            .inbox(control.inbox.clone());
        let (sender, events) = event_channel();
        let sender = sender.with_subscribers(self.0.subscribers.clone());
        let run = Run::new(events, control.cancel.clone().drop_guard());

        let over = control.over.clone().drop_guard();
        let task = async move {
            if let Some(previous) = previous {
                // `abort` cancels only the latest run. If that comes while the previous run is
                // still ending, cancel that one too.
                if control.cancel.run_until_cancelled(previous.over.cancelled()).await.is_none() {
                    previous.cancel.cancel();
                    previous.over.cancelled().await;
                }
            }
            let mut history = shared_history.get();
            let outcome = query(&mut history, provider, start, options, sender.clone()).await;
            *shared_history.0.lock() = history;
            // In this order, whoever gets the last event finds the agent idle, and the next run
            // sends no event before it.
            let _ = control.outcome.set(outcome.clone());
            sender.send_last(Event::Result(Box::new(outcome)));
            drop(over);
        };
        // Spawning would copy so large a future across the stack several times.
        tokio::spawn(Box::pin(task).in_current_span());
        Ok(run)
    }

    /// Gives the running turn more input, which the model reads at its next call. Input that
    /// arrives during the final answer causes another round.
    pub fn steer(&self, input: impl Into<Input>) -> Result<(), Idle> {
        match self.live_run() {
            Some(run) => run.inbox.steer(input),
            None => Err(Idle(input.into())),
        }
    }

    /// Queues input for when the running turn would otherwise end.
    pub fn follow_up(&self, input: impl Into<Input>) -> Result<(), Idle> {
        match self.live_run() {
            Some(run) => run.inbox.follow_up(input),
            None => Err(Idle(input.into())),
        }
    }

    /// Stops the running turn, if any, wherever it is. It returns at once; see [`Self::idle`].
    pub fn abort(&self) {
        if let Some(run) = self.latest_run() {
            run.cancel.cancel();
        }
    }

    /// Waits until no turn runs or cleans up. Returns the outcome of the latest, if there was one.
    pub async fn idle(&self) -> Option<Outcome> {
        loop {
            let run = self.latest_run()?;
            if run.over.is_cancelled() {
                return run.outcome.get().cloned();
            }
            run.over.cancelled().await;
        }
    }

    /// Like [`Self::idle`], but it waits only for clean-up, and refuses to wait for a live turn.
    #[doc(hidden)]
    pub async fn ready(&self) -> Result<(), Busy> {
        let latest = self.lock_unless_busy()?.latest_run.clone();
        if let Some(run) = latest {
            run.over.cancelled().await;
        }
        Ok(())
    }

    /// Whether a turn runs or is still cleaning up.
    pub fn is_running(&self) -> bool {
        self.latest_run().is_some_and(|run| run.outcome.get().is_none() && !run.over.is_cancelled())
    }

    /// The events of all runs from now on. A subscriber never slows a run; one that falls 1,024
    /// events behind gets [`Event::Lagged`].
    pub fn subscribe(&self) -> Events {
        self.0.subscribers.subscribe()
    }

    /// The conversation as of now, even in the middle of a turn.
    pub fn history(&self) -> History {
        self.0.state.lock().history.get()
    }

    /// The messages as of now.
    pub fn messages(&self) -> Vec<Message> {
        self.history().messages().to_vec()
    }

    /// How many messages there are.
    pub fn message_count(&self) -> usize {
        self.history().messages().len()
    }

    /// Forgets the conversation.
    pub fn clear(&self) -> Result<(), Busy> {
        self.set_history(History::new())
    }

    /// Goes on from another conversation, or from an earlier state of this one.
    pub fn set_history(&self, history: History) -> Result<(), Busy> {
        // A new `SharedHistory`, since an aborted run that is still cleaning up writes to the old
        // one.
        self.lock_unless_busy()?.history = history.into();
        Ok(())
    }

    /// The model that the next turn will ask.
    pub fn provider(&self) -> Arc<dyn Provider> {
        self.0.state.lock().provider.clone()
    }

    /// Switches the model, from the next turn on.
    pub fn set_provider(&self, provider: impl Provider) {
        self.0.state.lock().provider = Arc::new(provider);
    }

    fn latest_run(&self) -> Option<RunControl> {
        self.0.state.lock().latest_run.clone()
    }

    fn live_run(&self) -> Option<RunControl> {
        self.latest_run().filter(RunControl::is_live)
    }

    fn lock_unless_busy(&self) -> Result<MutexGuard<'_, State>, Busy> {
        let state = self.0.state.lock();
        if state.latest_run.as_ref().is_some_and(RunControl::is_live) {
            Err(Busy)
        } else {
            Ok(state)
        }
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Agent")
            .field("model", &self.provider().model().id)
            .field("running", &self.is_running())
            .finish_non_exhaustive()
    }
}

/// What the agent keeps of a run, to steer it, abort it and wait for it.
#[derive(Clone, Default)]
struct RunControl {
    inbox: Inbox,
    cancel: CancellationToken,
    /// Fires when the run's task ends, however it does.
    over: CancellationToken,
    outcome: Arc<OnceLock<Outcome>>,
}

impl RunControl {
    /// Whether the run can still take input. Once it cannot, the next may queue behind it.
    fn is_live(&self) -> bool {
        !self.cancel.is_cancelled() && !self.inbox.is_closed() && !self.over.is_cancelled()
    }
}

/// The history as other tasks see it. As a hook, it keeps in step with the run's own copy.
#[derive(Clone)]
struct SharedHistory(Arc<Mutex<History>>);

impl SharedHistory {
    fn get(&self) -> History {
        self.0.lock().clone()
    }
}

impl From<History> for SharedHistory {
    fn from(history: History) -> Self {
        Self(Arc::new(Mutex::new(history)))
    }
}

#[async_trait]
impl Hook for SharedHistory {
    async fn on_entry(&self, _: &Turn, entry: &Entry) -> Result<(), HookError> {
        self.0.lock().apply(entry);
        Ok(())
    }
}
