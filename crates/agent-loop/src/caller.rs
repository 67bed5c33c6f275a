//! What a sub-agent takes from the turn that calls it.

use std::fmt;
use std::sync::Arc;

use agent_protocol::{Entry, Provider, ToolCall, ToolResult};
use agent_tools::{PreparedCall, Toolset};
use async_trait::async_trait;
use serde_json::Value;

use crate::siblings::Place;
use crate::{EventSender, Hook, HookError, Turn, Verdict};

/// The turn that made a call. Every tool finds it with `cx.get::<Caller>()`, and can make a
/// sub-agent in its likeness.
#[derive(Clone)]
pub struct Caller {
    pub(crate) provider: Arc<dyn Provider>,
    pub(crate) tools: Toolset,
    pub(crate) hooks: Arc<[Arc<dyn Hook>]>,
    pub(crate) events: EventSender,
    /// Set for a call with [`Effect::Delegate`](crate::Effect::Delegate).
    pub(crate) place: Option<Place>,
    pub(crate) max_rounds: u32,
    pub(crate) max_retries: u32,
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

/// One of the caller's hooks, in a sub-agent's run. It hears of calls and requests only: the start,
/// entries and end of the sub-agent's turn would be taken for those of the caller's.
pub(crate) struct Inherited(pub(crate) Arc<dyn Hook>);

#[async_trait]
impl Hook for Inherited {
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
