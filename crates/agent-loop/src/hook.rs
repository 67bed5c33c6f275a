//! The one way to extend the loop.

use std::sync::Arc;
use std::time::Duration;

use agent_protocol::{Entry, Input, ProviderError, Rebase, RequestOptions, ToolCall, ToolResult};
use agent_tools::{PreparedCall, Toolset};
use async_trait::async_trait;
use serde_json::Value;

use crate::{HookError, StopReason, Turn};

/// Watches and steers a run. Every method has a default that does nothing.
///
/// Hooks run in the order in which they were added. They never change the history themselves:
/// they return entries, and the loop logs those before it asks the next hook.
///
/// An abort drops a hook's future wherever it waits, except in [`Hook::after_tool`],
/// [`Hook::on_entry`] and [`Hook::on_end`], which share 5 seconds to finish.
///
/// The calls of a sub-agent come to [`Hook::rewrite_call`], [`Hook::before_tool`] and
/// [`Hook::after_tool`] too, with the sub-agent's turn, and several may come at once. The only
/// other methods that its turn calls are [`Hook::only_reads`] and
/// [`Hook::before_sub_agent_request`].
#[async_trait]
#[allow(unused_variables)]
pub trait Hook: Send + Sync + 'static {
    /// The turn begins. Returns more tools to offer during it.
    async fn on_start(&self, turn: &Turn) -> Result<Toolset, HookError> {
        Ok(Toolset::new())
    }

    /// A prompt, steering or a follow-up is about to be logged. Returns entries to log before it.
    /// After an error the input stays out of the history and comes back in the outcome.
    async fn on_input(&self, turn: &Turn, input: &Input) -> Result<Vec<Entry>, HookError> {
        Ok(Vec::new())
    }

    /// A request is about to be made, or made again. Returns messages or a rebase to log first.
    async fn before_request(&self, turn: &Turn) -> Result<Vec<Entry>, HookError> {
        Ok(Vec::new())
    }

    /// Changes what the coming request asks for, such as its tool choice. It holds for that request
    /// alone.
    fn request_options(&self, turn: &Turn, options: &mut RequestOptions) {}

    /// A sub-agent is about to make a request, and `turn` is its turn. This is where to limit it.
    async fn before_sub_agent_request(&self, turn: &Turn) -> Result<(), HookError> {
        Ok(())
    }

    /// A request failed, for the `attempt`th time in this round. The first hook to return a
    /// recovery decides; the built-in back-off is asked last.
    async fn on_provider_error(
        &self,
        turn: &Turn,
        error: &ProviderError,
        attempt: u32,
    ) -> Result<Option<Recovery>, HookError> {
        Ok(None)
    }

    /// Returns other arguments for a call. All rewrites run before any [`Hook::before_tool`].
    async fn rewrite_call(&self, turn: &Turn, call: &ToolCall) -> Result<Option<Value>, HookError> {
        Ok(None)
    }

    /// Whether a call is known to change nothing although its effects do not say so, as with the
    /// command `ls`. Sub-agents make such calls side by side. It permits nothing.
    async fn only_reads(&self, call: &PreparedCall) -> bool {
        false
    }

    /// Judges a call by its final arguments. A denial wins over all else, and a deferral over
    /// permission.
    async fn before_tool(&self, turn: &Turn, call: &PreparedCall) -> Result<Verdict, HookError> {
        Ok(Verdict::Allow)
    }

    /// A tool has run. The hook may change its result before that is logged.
    ///
    /// The result's details repeat some of its content. So that a hook which hides a secret is not
    /// undone by them, they [lose their output](crate::Details::without_output) if the hook changes
    /// or removes a part of the content, unless it also puts a new `Arc` in `result.details`.
    async fn after_tool(
        &self,
        turn: &Turn,
        call: &ToolCall,
        result: &mut ToolResult,
    ) -> Result<(), HookError> {
        Ok(())
    }

    /// An entry was logged. Nothing acts on it until this returns, so this is where to save it.
    async fn on_entry(&self, turn: &Turn, entry: &Entry) -> Result<(), HookError> {
        Ok(())
    }

    /// The model has given this answer. Returning any entries makes the turn go on.
    async fn on_stop(&self, turn: &Turn, answer: &str) -> Result<Vec<Entry>, HookError> {
        Ok(Vec::new())
    }

    /// The turn is over, whatever ended it. Hooks are told in reverse order, so that the first
    /// added, such as the one that saves, runs last.
    async fn on_end(&self, turn: &Turn, stop: StopReason) -> Result<(), HookError> {
        Ok(())
    }
}

pub(crate) type Hooks = Vec<Arc<dyn Hook>>;

/// A hook's judgement of a call.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Verdict {
    /// This hook has no objection.
    Allow,
    /// It must not run. The model is given this reason.
    Deny(String),
    /// Someone must decide first, and is shown this detail. The run ends as paused, and the later
    /// calls of the batch wait with it.
    Defer(Value),
}

/// How to try a failed request again.
#[derive(Clone, Debug)]
pub struct Recovery {
    pub(crate) wait: Duration,
    pub(crate) rebase: Option<Rebase>,
}

impl Recovery {
    /// The same request, after a wait.
    pub fn after(wait: Duration) -> Self {
        Self { wait, rebase: None }
    }

    /// A changed request, at once.
    pub fn rebased(rebase: Rebase) -> Self {
        Self { wait: Duration::ZERO, rebase: Some(rebase) }
    }
}
