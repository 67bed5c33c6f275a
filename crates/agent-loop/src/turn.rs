//! The state of a running turn, and the view of it that hooks get.

use std::any::Any;
use std::collections::HashSet;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use agent_protocol::{CallId, Entry, Finish, History, Provider, Source, Usage};
use agent_tools::{Extensions, Meter, Toolset, panic_message};
use futures_util::FutureExt;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::call_state::CallStates;
use crate::hooks::Retries;
use crate::outcome::Stop;
use crate::{Event, EventSender, Hook, HookError, Inbox, RunError, StopReason, TakeOver};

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
    /// Set if this run goes on with a turn that was cut.
    pub(crate) take_over: Option<TakeOver>,
    pub(crate) max_rounds: u32,
    pub(crate) trace_content: bool,
    /// The model's latest text.
    pub(crate) text: String,
    /// Why the model stopped writing its latest reply of this turn.
    pub(crate) last_finish: Option<Finish>,
    /// Every call id in the history. Ids are kept unique, so that a decision names only one call.
    pub(crate) call_ids: HashSet<CallId>,
    /// The pending calls that this run was told to approve.
    pub(crate) approved: Vec<CallId>,
    pub(crate) call_states: CallStates,
    pub(crate) retries: Retries,
    pub(crate) extensions: Extensions,
    pub(crate) events: EventSender,
    pub(crate) cancel: CancellationToken,
    /// Why `cancel` fired, if it was not a plain abort.
    pub(crate) stopped: Arc<OnceLock<Stop>>,
    pub(crate) clean_up_deadline: OnceLock<Instant>,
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
}

fn stop(cancel: &CancellationToken, stopped: &OnceLock<Stop>, why: Stop) {
    if !cancel.is_cancelled() {
        let _ = stopped.set(why);
        cancel.cancel();
    }
}

impl Turn {
    pub(crate) async fn emit(&self, event: Event) {
        self.events.send(event, &self.cancel).await;
    }

    /// The one way in which the history grows. Every hook is given the entry, even if one fails.
    pub(crate) async fn log(&mut self, entry: impl Into<Entry>) -> Result<(), Stop> {
        let entry = entry.into();
        self.history.apply(&entry);
        let mut saved = Ok(());
        for hook in self.hooks.iter() {
            saved = saved.and(self.despite_abort(hook.on_entry(self, &entry)).await);
        }
        // Emit only after saving; subscribers rely on that.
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

    /// Whether a request may have been sent. Notices do not count: they can precede the first
    /// prompt.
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

    /// Waits for `work`, but not past an abort. Work that is ready at once is done even then.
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
}

/// Turns a panic into a [`Stop`], so that the calls still running get their results.
pub(crate) async fn without_panic<T>(work: impl Future<Output = T>) -> Result<T, Stop> {
    let caught = AssertUnwindSafe(work).catch_unwind().await;
    caught.map_err(|panic| RunError::Crash(panic_message(&*panic).into()).into())
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.cancel.cancel();
    }
}
