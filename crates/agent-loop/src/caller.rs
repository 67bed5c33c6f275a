//! What a tool, and any sub-agent that it runs, is given of the turn that calls it.

use std::fmt;
use std::sync::Arc;

use agent_protocol::{CallId, Entry, Provider, ToolCall, ToolResult};
use agent_tools::{PreparedCall, ToolContext, Toolset};
use async_trait::async_trait;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::hooks::Retries;
use crate::siblings::SubAgentSlot;
use crate::{Event, EventSender, Hook, HookError, Turn, Verdict};

/// The turn that made a call. Every tool finds it with `cx.get::<Caller>()`, and can make a
/// sub-agent with the same model and tools.
#[derive(Clone)]
pub struct Caller {
    pub(crate) provider: Arc<dyn Provider>,
    pub(crate) tools: Toolset,
    pub(crate) hooks: Arc<[Arc<dyn Hook>]>,
    pub(crate) events: EventSender,
    /// Set for a call with [`Effect::Delegate`](crate::Effect::Delegate).
    pub(crate) slot: Option<SubAgentSlot>,
    pub(crate) max_rounds: u32,
    pub(crate) retries: Retries,
    pub(crate) trace_content: bool,
}

impl Caller {
    /// The model that it asks.
    pub fn provider(&self) -> &Arc<dyn Provider> {
        &self.provider
    }

    /// The tools that it offers, those from hooks included.
    pub fn tools(&self) -> &Toolset {
        &self.tools
    }
}

impl fmt::Debug for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Caller").field("tools", &self.tools).finish_non_exhaustive()
    }
}

impl Turn {
    /// Lets tools find this turn as their [`Caller`]. Call it once hooks have added their tools.
    pub(crate) fn add_caller_to_context(&mut self) {
        self.extensions.insert(Caller {
            provider: self.provider.clone(),
            tools: self.tools.clone(),
            hooks: self.hooks.clone(),
            events: self.events.clone(),
            slot: None,
            max_rounds: self.max_rounds,
            retries: self.retries.clone(),
            trace_content: self.trace_content,
        });
    }

    /// The context to give a call. `cancel` stops the call.
    pub(crate) fn tool_context(
        &self,
        call_id: CallId,
        cancel: CancellationToken,
        slot: Option<SubAgentSlot>,
    ) -> ToolContext {
        let mut extensions = self.extensions.clone();
        if let (Some(caller), Some(_)) = (self.extensions.get::<Caller>(), &slot) {
            extensions.insert(Caller { slot, ..caller.clone() });
        }
        let (events, abort) = (self.events.clone(), cancel.clone());
        // Providers reuse call ids, so the key also has the id of the message that made the call.
        let reply = self.history.messages().iter().rfind(|it| it.calls().next().is_some());
        let key = reply.map_or(call_id.to_string(), |reply| format!("{}-{call_id}", reply.id()));
        ToolContext::new(call_id.clone())
            .with_idempotency_key(key)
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

/// One of the caller's hooks, in a sub-agent's run. It is told only of calls and requests, since it
/// would mistake the start, entries and end of the sub-agent's turn for the caller's own.
pub(crate) struct InheritedHook(pub(crate) Arc<dyn Hook>);

#[async_trait]
impl Hook for InheritedHook {
    async fn before_request(&self, turn: &Turn) -> Result<Vec<Entry>, HookError> {
        self.0.before_sub_agent_request(turn).await?;
        Ok(Vec::new())
    }

    async fn before_sub_agent_request(&self, turn: &Turn) -> Result<(), HookError> {
        self.0.before_sub_agent_request(turn).await
    }

    async fn rewrite_call(&self, turn: &Turn, call: &ToolCall) -> Result<Option<Value>, HookError> {
        self.0.rewrite_call(turn, call).await
    }

    async fn only_reads(&self, call: &PreparedCall) -> bool {
        self.0.only_reads(call).await
    }

    async fn before_tool(&self, turn: &Turn, call: &PreparedCall) -> Result<Verdict, HookError> {
        Ok(match self.0.before_tool(turn, call).await? {
            // Whoever resumes the caller sees only its pending calls, never a sub-agent's.
            Verdict::Defer(_) => Verdict::Deny(
                "this call needs a decision, and a sub-agent cannot wait for one. Describe the \
                 call in your report, so that the main agent can make it."
                    .into(),
            ),
            verdict => verdict,
        })
    }

    async fn after_tool(
        &self,
        turn: &Turn,
        call: &ToolCall,
        result: &mut ToolResult,
    ) -> Result<(), HookError> {
        self.0.after_tool(turn, call, result).await
    }
}
