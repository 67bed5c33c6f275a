//! The settings of a run.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use agent_protocol::{History, Provider};
use agent_tools::{Extensions, Meter, Tool, ToolContext, Toolset, ToolsetError};
use tokio_util::sync::CancellationToken;

use crate::call_state::CallStates;
use crate::caller::{Caller, InheritedHook};
use crate::hook::Hooks;
use crate::hooks::{Backoff, NoAnswer, Retries};
use crate::{EventSender, Hook, Inbox, TakeOver, Turn};

const DEFAULT_MAX_ROUNDS: u32 = 16;

/// The settings of one run. Cloning them is cheap.
///
/// Given to [`Agent::run_with`](crate::Agent::run_with), they add to the agent's own: tools and
/// hooks come after the agent's, and any other setting replaces the agent's.
#[derive(Clone, Default)]
#[must_use]
pub struct RunOptions {
    pub(crate) system: Option<Arc<str>>,
    pub(crate) tools: Toolset,
    pub(crate) rejected_tool: Option<ToolsetError>,
    pub(crate) hooks: Hooks,
    pub(crate) extensions: Extensions,
    pub(crate) max_rounds: Option<u32>,
    pub(crate) retries: Option<Retries>,
    pub(crate) trace_content: Option<bool>,
    pub(crate) session_id: Option<String>,
    pub(crate) cancel: Option<CancellationToken>,
    pub(crate) meter: Option<Meter>,
    pub(crate) inbox: Option<Inbox>,
    pub(crate) take_over: Option<TakeOver>,
}

impl RunOptions {
    /// No tools, no hooks, and the default limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the system prompt. Without this, the history keeps the one that it has.
    pub fn system(self, prompt: impl Into<Arc<str>>) -> Self {
        Self { system: Some(prompt.into()), ..self }
    }

    /// Offers a tool.
    pub fn tool(mut self, tool: impl Tool) -> Self {
        self.rejected_tool = self.rejected_tool.or(self.tools.add(tool).err());
        self
    }

    /// Offers several tools.
    pub fn tools(mut self, tools: &Toolset) -> Self {
        self.rejected_tool = self.rejected_tool.or(self.tools.extend(tools).err());
        self
    }

    /// Adds a hook after those so far.
    pub fn hook(mut self, hook: impl Hook) -> Self {
        self.hooks.push(Arc::new(hook));
        self
    }

    /// Gives tools and hooks a value that they find by its type.
    pub fn context<T: Any + Send + Sync>(mut self, value: T) -> Self {
        self.extensions.insert(value);
        self
    }

    /// Limits the rounds of a turn. The default is 16.
    pub fn max_rounds(self, rounds: u32) -> Self {
        Self { max_rounds: Some(rounds), ..self }
    }

    /// Limits how often one request is made again after a fault that waiting can cure. The default
    /// is 4.
    pub fn max_retries(self, retries: u32) -> Self {
        Self { retries: Some(Retries::at_most(retries)), ..self }
    }

    /// Goes on retrying a request for up to `limit`, if the provider says that it is limiting the
    /// rate, or has answered any run with these options. Until then a fault may mean a wrong
    /// address, and gets the default retries. This and [`Self::max_retries`] replace each other.
    pub fn wait_out_outages(self, limit: Duration) -> Self {
        Self { retries: Some(Retries::through_outages(limit)), ..self }
    }

    /// Sets whether tracing spans record messages, arguments and results. By default they do not.
    pub fn trace_content(self, record: bool) -> Self {
        Self { trace_content: Some(record), ..self }
    }

    /// Names the conversation in the outcome and in tracing spans.
    pub fn session_id(self, id: impl Into<String>) -> Self {
        Self { session_id: Some(id.into()), ..self }
    }

    /// Lets `token` abort the run. The run never cancels it.
    pub fn cancellation(self, token: CancellationToken) -> Self {
        Self { cancel: Some(token), ..self }
    }

    /// Takes steering and follow-ups from `inbox`. An [`Agent`](crate::Agent) uses its own instead.
    pub fn inbox(self, inbox: Inbox) -> Self {
        Self { inbox: Some(inbox), ..self }
    }

    /// Makes a [resumed](crate::Start::Resume) run the rest of a turn that was cut, as by a crash.
    /// Its limits count from `so_far`, and it first finishes the latest batch: it makes the calls
    /// that never began, and again those that were running if they are
    /// [idempotent](crate::Timing::idempotent).
    pub fn take_over(self, so_far: TakeOver) -> Self {
        Self { take_over: Some(so_far), ..self }
    }

    /// Makes the run part of a tool call: it shares the call's abort and typed context, and its
    /// usage counts towards the caller's turn and budget. The caller's hooks judge its calls, after
    /// the hooks added so far, and the caller's limits hold unless others are set.
    pub fn within(mut self, cx: &ToolContext) -> Self {
        if let Some(caller) = cx.get::<Caller>() {
            if let Some(slot) = &caller.slot {
                self = self.hook(slot.clone());
            }
            for hook in caller.hooks.iter() {
                self = self.hook(InheritedHook(hook.clone()));
            }
            self.max_rounds.get_or_insert(caller.max_rounds);
            self.retries.get_or_insert_with(|| caller.retries.clone());
            self.trace_content.get_or_insert(caller.trace_content);
        }
        self.extensions.extend(cx.extensions());
        Self { cancel: Some(cx.cancellation().clone()), meter: Some(cx.meter().clone()), ..self }
    }

    /// These options with `other` on top.
    pub fn and(self, other: Self) -> Self {
        let mut base = self.tools(&other.tools);
        base.hooks.extend(other.hooks);
        base.extensions.extend(&other.extensions);
        Self {
            system: other.system.or(base.system),
            rejected_tool: base.rejected_tool.or(other.rejected_tool),
            max_rounds: other.max_rounds.or(base.max_rounds),
            retries: other.retries.or(base.retries),
            trace_content: other.trace_content.or(base.trace_content),
            session_id: other.session_id.or(base.session_id),
            cancel: other.cancel.or(base.cancel),
            meter: other.meter.or(base.meter),
            inbox: other.inbox.or(base.inbox),
            take_over: other.take_over.or(base.take_over),
            ..base
        }
    }

    /// A turn with these settings, and the defaults for those that are not set.
    pub(crate) fn into_turn(
        self,
        history: History,
        provider: Arc<dyn Provider>,
        events: EventSender,
    ) -> Turn {
        let retries = self.retries.clone().unwrap_or_default();
        let mut options = self.hook(Backoff::new(retries.clone()));
        options.hooks.insert(0, Arc::new(NoAnswer));
        let calls = history.messages().iter().flat_map(|message| message.calls());
        let meter = options.meter.map(|parent| parent.child()).unwrap_or_default();
        if let Some(so_far) = &options.take_over {
            meter.add(so_far.usage);
        }
        Turn {
            call_ids: calls.map(|call| call.id.clone()).collect(),
            history,
            provider,
            tools: options.tools,
            hooks: options.hooks.into(),
            inbox: options.inbox.unwrap_or_default(),
            meter,
            round: options.take_over.as_ref().map_or(0, |so_far| so_far.rounds),
            text: options.take_over.as_ref().map(|so_far| so_far.text.clone()).unwrap_or_default(),
            take_over: options.take_over,
            max_rounds: options.max_rounds.unwrap_or(DEFAULT_MAX_ROUNDS),
            trace_content: options.trace_content.unwrap_or(false),
            last_finish: None,
            approved: Vec::new(),
            call_states: CallStates::default(),
            retries,
            extensions: options.extensions,
            events,
            cancel: options.cancel.map(|token| token.child_token()).unwrap_or_default(),
            stopped: Arc::default(),
            clean_up_deadline: OnceLock::new(),
        }
    }
}

impl fmt::Debug for RunOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunOptions")
            .field("tools", &self.tools)
            .field("hooks", &self.hooks.len())
            .field("max_rounds", &self.max_rounds)
            .finish_non_exhaustive()
    }
}
