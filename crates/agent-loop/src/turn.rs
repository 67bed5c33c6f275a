//! The state of a running turn, and the view of it that hooks get.

use std::any::Any;
use std::collections::HashSet;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use agent_protocol::{CallId, Entry, History, Input, Provider, Source, Usage};
use agent_tools::{Extensions, Meter, ToolContext, Toolset, panic_message};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::call_state::CallStates;
use crate::hooks::Backoff;
use crate::outcome::Stop;
use crate::query::query_from;
use crate::siblings::Place;
use crate::{
    Caller, Event, EventSender, Hook, HookError, Inbox, Outcome, RunError, RunOptions, StopReason,
};

const DEFAULT_MAX_ROUNDS: u32 = 16;
const DEFAULT_MAX_RETRIES: u32 = 4;
/// How long hooks may go on saving and cleaning up after an abort.
const CLEAN_UP_TIME: Duration = Duration::from_secs(5);

/// A running turn, as a [`Hook`] sees it.
pub struct Turn {
    pub(crate) history: History,
    pub(crate) provider: Arc<dyn Provider>,
    pub(crate) tools: Toolset,
    pub(crate) hooks: Arc<[Arc<dyn Hook>]>,
    pub(crate) inbox: Inbox,
    pub(crate) meter: Meter,
    pub(crate) round: u32,
    pub(crate) max_rounds: u32,
    pub(crate) trace_content: bool,
    /// The model's latest text.
    pub(crate) text: String,
    /// Every call id in the history, so that a decision can never meet two calls.
    pub(crate) call_ids: HashSet<CallId>,
    /// The pending calls that this run was told to approve.
    pub(crate) approved: Vec<CallId>,
    pub(crate) call_states: CallStates,
    max_retries: u32,
    extensions: Extensions,
    events: EventSender,
    cancel: CancellationToken,
    /// Why `cancel` fired, if it was not a plain abort.
    stopped: Arc<OnceLock<Stop>>,
    clean_up_deadline: OnceLock<Instant>,
}

impl Turn {
    /// The conversation so far.
    pub fn history(&self) -> &History {
        &self.history
    }

    /// The model that this turn asks.
    pub fn provider(&self) -> &Arc<dyn Provider> {
        &self.provider
    }

    /// The current round, from 1. It is 0 until the first begins.
    pub fn round(&self) -> u32 {
        self.round
    }

    /// What the turn has used so far. Within a sub-agent, this is the parent's whole turn.
    pub fn usage(&self) -> Usage {
        self.meter.overall()
    }

    /// The embedder's value of this type, if it gave one.
    pub fn get<T: Any>(&self) -> Option<&T> {
        self.extensions.get()
    }

    /// Fires when the turn is aborted or stopped, and once it is over.
    pub fn cancellation(&self) -> &CancellationToken {
        &self.cancel
    }

    /// Whether this call was pending, and the run was resumed with its approval.
    pub fn is_approved(&self, call: &CallId) -> bool {
        self.approved.contains(call)
    }

    /// Keeps `value` with a call, for a later stage of it to [take](Self::take_for_call). A call
    /// holds one value of each type, so use a type of your own.
    ///
    /// A call can hold values from [`Hook::rewrite_call`] until [`Hook::on_entry`] has seen its
    /// end. They are dropped with it, whether it finishes, is denied, is aborted or has to wait for
    /// a decision. So a resumed call starts with none.
    pub fn set_for_call<T: Any + Send>(&self, call: &CallId, value: T) {
        self.call_states.set(call, value);
    }

    /// Takes the value of this type that was [kept](Self::set_for_call) with a call.
    pub fn take_for_call<T: Any>(&self, call: &CallId) -> Option<T> {
        self.call_states.take(call)
    }

    /// Tells the user something. The model is not told.
    pub async fn notify(&self, text: impl Into<String>) {
        self.emit(Event::Notice { text: text.into() }).await;
    }

    /// Tells the user what the turn is about to wait for, in a word or two.
    pub async fn waiting_for(&self, what: impl Into<String>) {
        self.emit(Event::Waiting { what: what.into() }).await;
    }

    /// Ends the turn as an abort would, but for this reason.
    pub fn stop(&self, reason: StopReason, explanation: impl Into<String>) {
        stop(&self.cancel, &self.stopped, Stop::new(reason, explanation));
    }

    /// Calls [`Self::stop`] after `delay`, unless the turn is over by then.
    pub fn stop_after(&self, delay: Duration, reason: StopReason, explanation: impl Into<String>) {
        let (cancel, stopped) = (self.cancel.clone(), self.stopped.clone());
        let why = Stop::new(reason, explanation);
        tokio::spawn(async move {
            if cancel.run_until_cancelled(sleep(delay)).await.is_some() {
                stop(&cancel, &stopped, why);
            }
        });
    }

    /// Asks the model one question on the side, with no tools and outside the history, as
    /// compaction does. It shares the turn's retries and abort, and its usage counts.
    pub fn ask_aside(&self, system: &str, prompt: impl Into<Input>) -> BoxFuture<'static, Outcome> {
        let mut options =
            RunOptions::new().system(system).max_rounds(1).max_retries(self.max_retries);
        options.cancel = Some(self.cancel.clone());
        options.meter = Some(self.meter.clone());
        query_from(self.provider.clone(), prompt.into(), options)
    }
}

fn stop(cancel: &CancellationToken, stopped: &OnceLock<Stop>, why: Stop) {
    if !cancel.is_cancelled() {
        let _ = stopped.set(why);
        cancel.cancel();
    }
}

impl Turn {
    pub(crate) fn new(
        history: History,
        provider: Arc<dyn Provider>,
        options: RunOptions,
        events: EventSender,
    ) -> Self {
        let max_retries = options.max_retries.unwrap_or(DEFAULT_MAX_RETRIES);
        let options = options.hook(Backoff { max_retries });
        let calls = history.messages().iter().flat_map(|message| message.calls());
        Self {
            call_ids: calls.map(|call| call.id.clone()).collect(),
            history,
            provider,
            tools: options.tools,
            hooks: options.hooks.into(),
            inbox: options.inbox.unwrap_or_default(),
            meter: options.meter.map(|parent| parent.child()).unwrap_or_default(),
            round: 0,
            max_rounds: options.max_rounds.unwrap_or(DEFAULT_MAX_ROUNDS),
            trace_content: options.trace_content.unwrap_or(false),
            text: String::new(),
            approved: Vec::new(),
            call_states: CallStates::default(),
            max_retries,
            extensions: options.extensions,
            events,
            cancel: options.cancel.map(|token| token.child_token()).unwrap_or_default(),
            stopped: Arc::default(),
            clean_up_deadline: OnceLock::new(),
        }
    }

    pub(crate) async fn emit(&self, event: Event) {
        self.events.send(event, &self.cancel).await;
    }

    /// The one way in which the history grows. Every hook hears of the entry even if one fails.
    pub(crate) async fn log(&mut self, entry: impl Into<Entry>) -> Result<(), Stop> {
        let entry = entry.into();
        self.history.apply(&entry);
        let mut saved = Ok(());
        for hook in self.hooks.iter() {
            saved = saved.and(self.despite_abort(hook.on_entry(self, &entry)).await);
        }
        // Watchers take an event as the word that its entry is saved.
        saved?;
        match entry {
            Entry::Message(message) => self.emit(Event::Message { message }).await,
            Entry::Rebase(rebase) if self.has_begun() => {
                self.emit(Event::Rebased { reason: rebase.reason }).await;
            }
            _ => {}
        }
        Ok(())
    }

    /// Notices may come before the first prompt, and nothing has been sent by then.
    fn has_begun(&self) -> bool {
        self.history.messages().iter().any(|it| !matches!(it.source(), Source::Notice { .. }))
    }

    pub(crate) async fn log_all(&mut self, entries: Vec<Entry>) -> Result<(), Stop> {
        for entry in entries {
            self.log(entry).await?;
        }
        Ok(())
    }

    pub(crate) fn check_abort(&self) -> Result<(), Stop> {
        if self.cancel.is_cancelled() { Err(self.abort_reason()) } else { Ok(()) }
    }

    fn abort_reason(&self) -> Stop {
        self.stopped.get().cloned().unwrap_or_else(|| Stop::new(StopReason::Aborted, "aborted"))
    }

    /// Waits for `work`, but not past an abort. Work that needs no waiting is always done.
    pub(crate) async fn unless_aborted<T>(&self, work: impl Future<Output = T>) -> Result<T, Stop> {
        tokio::select! {
            biased;
            done = without_panic(work) => done,
            () = self.cancel.cancelled() => Err(self.abort_reason()),
        }
    }

    /// Waits for a hook whose work must not be lost: past an abort, up to the clean-up deadline.
    pub(crate) async fn despite_abort(
        &self,
        work: impl Future<Output = Result<(), HookError>>,
    ) -> Result<(), Stop> {
        let deadline = async {
            self.cancel.cancelled().await;
            sleep_until(*self.clean_up_deadline.get_or_init(|| Instant::now() + CLEAN_UP_TIME))
                .await;
        };
        let done = tokio::select! {
            biased;
            done = without_panic(work) => done?,
            () = deadline => Err(format!("a hook was still cleaning up {CLEAN_UP_TIME:?} after the abort").into()),
        };
        Ok(done?)
    }

    /// Lets tools find this turn as their [`Caller`], once its own tools are all known.
    pub(crate) fn introduce_to_tools(&mut self) {
        self.extensions.insert(Caller {
            provider: self.provider.clone(),
            tools: self.tools.clone(),
            hooks: self.hooks.clone(),
            events: self.events.clone(),
            place: None,
            max_rounds: self.max_rounds,
            max_retries: self.max_retries,
            trace_content: self.trace_content,
        });
    }

    /// The context of a call that `cancel` stops.
    pub(crate) fn tool_context(
        &self,
        call_id: CallId,
        cancel: CancellationToken,
        place: Option<Place>,
    ) -> ToolContext {
        let mut extensions = self.extensions.clone();
        if let (Some(caller), Some(_)) = (self.extensions.get::<Caller>(), &place) {
            extensions.insert(Caller { place, ..caller.clone() });
        }
        let (events, abort) = (self.events.clone(), cancel.clone());
        ToolContext::new(call_id.clone())
            .with_cancellation(cancel)
            .with_extensions(extensions)
            .with_meter(self.meter.clone())
            .with_approval(self.is_approved(&call_id))
            .with_progress(move |text| {
                let (events, abort, call_id) = (events.clone(), abort.clone(), call_id.clone());
                async move { events.send(Event::ToolProgress { call_id, text }, &abort).await }
            })
    }
}

/// Makes a panic an ending like any other, so that the calls still running get their results.
pub(crate) async fn without_panic<T>(work: impl Future<Output = T>) -> Result<T, Stop> {
    let caught = AssertUnwindSafe(work).catch_unwind().await;
    caught.map_err(|panic| RunError::Crash(panic_message(&*panic).into()).into())
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.cancel.cancel();
    }
}
