//! Running one call to an end, whatever the tool does.

use std::any::Any;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;

use agent_protocol::{
    CallFacts, Content, Details, Entry, PendingCall, ResultStatus, ToolCall, ToolResult,
};
use futures_util::FutureExt;
use tokio::time::{sleep, timeout};

use crate::cap::cap_content;
use crate::cap_details::{cap_details, cap_facts};
use crate::output::Answer;
use crate::{Effects, Tool, ToolContext, ToolError, ToolOutput, facts};

/// A call together with its tool: ready to be judged, and then run.
#[derive(Clone)]
pub struct PreparedCall {
    call: ToolCall,
    effects: Effects,
    facts: Arc<CallFacts>,
    tool: Arc<dyn Tool>,
    /// Text for the model, to follow the result.
    note: Option<String>,
}

/// What became of a call.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum CallEnd {
    /// It has a result.
    Finished(ToolResult),
    /// It waits for a decision from outside the run.
    Deferred(PendingCall),
}

impl CallEnd {
    /// The end of `call` if it returns `output`, which is capped here.
    #[doc(hidden)]
    pub fn from_output(call: &ToolCall, output: ToolOutput) -> Self {
        match output.0 {
            Answer::Ready { content, details } => {
                finished(call, ResultStatus::Ok, content, details)
            }
            Answer::Deferred(detail) => Self::Deferred(PendingCall::new(call.clone(), detail)),
        }
    }

    /// The end of `call` if it has no output, only this explanation, which is capped here.
    #[doc(hidden)]
    pub fn from_failure(call: &ToolCall, status: ResultStatus, text: impl Into<String>) -> Self {
        finished(call, status, vec![Content::text(text)], None)
    }

    /// The end of `call` if it is denied for this reason.
    #[doc(hidden)]
    pub fn from_denial(call: &ToolCall, reason: &str) -> Self {
        let mut details = Details::default();
        details.denial = Some(reason.to_owned());
        let content = vec![Content::text(format!("Denied: {reason}"))];
        finished(call, ResultStatus::Denied, content, Some(details.into()))
    }
}

impl From<CallEnd> for Entry {
    fn from(end: CallEnd) -> Self {
        match end {
            CallEnd::Finished(result) => Self::CallFinished(result),
            CallEnd::Deferred(pending) => Self::CallDeferred(pending),
        }
    }
}

fn finished(
    call: &ToolCall,
    status: ResultStatus,
    content: Vec<Content>,
    details: Option<Box<Details>>,
) -> CallEnd {
    let mut result = ToolResult::new(call.id.clone(), status, cap_content(content));
    result.details = details.map(|details| cap_details(*details).into());
    CallEnd::Finished(result)
}

impl PreparedCall {
    pub(crate) fn new(call: ToolCall, tool: Arc<dyn Tool>) -> Self {
        let effects =
            catch_unwind(AssertUnwindSafe(|| tool.effects(&call.arguments))).unwrap_or_default();
        let inferred = facts::infer(&call, &effects);
        let given =
            catch_unwind(AssertUnwindSafe(|| tool.facts(&call.arguments, inferred.clone())));
        Self { facts: cap_facts(given.unwrap_or(inferred)).into(), call, effects, tool, note: None }
    }

    pub(crate) fn with_note(self, note: Option<String>) -> Self {
        Self { note, ..self }
    }

    /// The call, with the arguments that it will run with.
    pub fn call(&self) -> &ToolCall {
        &self.call
    }

    /// What it would do.
    pub fn effects(&self) -> &Effects {
        &self.effects
    }

    /// Its kind, title and paths.
    pub fn facts(&self) -> &Arc<CallFacts> {
        &self.facts
    }

    /// The change that it would make, as a unified diff, if its tool can tell.
    pub async fn preview(&self) -> Option<String> {
        self.tool.preview(&self.call.arguments).await
    }

    /// Runs it. An error, a panic, a time-out and a cancellation each become a result.
    pub async fn run(&self, cx: ToolContext) -> CallEnd {
        let mut end = self.run_tool(cx).await;
        if let CallEnd::Finished(result) = &mut end {
            result.facts = Some(self.facts.clone());
            if let Some(note) = &self.note {
                let parts = result.content.iter().cloned().chain([Content::text(note)]);
                result.content = cap_content(parts.collect()).into();
            }
        }
        end
    }

    async fn run_tool(&self, cx: ToolContext) -> CallEnd {
        let timing = self.tool.timing();
        let abort = cx.cancellation().clone();
        let cx =
            cx.with_cancellation(abort.child_token()).with_declared_effects(self.effects.clone());
        let fail = |status, text, details| {
            finished(&self.call, status, vec![Content::text(text)], details)
        };
        let mut work = pin!(
            AssertUnwindSafe(async { self.tool.call(&self.call.arguments, cx.clone()).await })
                .catch_unwind()
        );

        let returned = tokio::select! {
            biased;
            returned = &mut work => Some(returned),
            () = abort.cancelled() => None,
            () = sleep(timing.timeout) => None,
        };
        let cut_short = returned.is_none() || abort.is_cancelled();
        let returned = match returned {
            Some(returned) => Some(returned),
            None => {
                cx.cancellation().cancel();
                timeout(timing.grace, work).await.ok()
            }
        };

        let (so_far, details) = match returned {
            Some(Ok(Ok(output))) => return CallEnd::from_output(&self.call, output),
            Some(Ok(Err(error))) if !cut_short => {
                return fail(ResultStatus::Error, error.text, error.details);
            }
            Some(Err(panic)) => {
                let text = format!("The tool crashed: {}", panic_message(&*panic));
                return fail(ResultStatus::Error, text, None);
            }
            Some(Ok(Err(ToolError { text, details }))) => (text, details),
            None => (cx.latest_progress(), None),
        };
        let (status, what) = match abort.is_cancelled() {
            true => (ResultStatus::Interrupted, "Interrupted before it finished".to_owned()),
            false => (ResultStatus::Error, format!("Timed out after {:?}", timing.timeout)),
        };
        let so_far = if so_far.is_empty() { so_far } else { format!(" Output so far:\n{so_far}") };
        fail(status, format!("{what}; it may have had part of its effect.{so_far}"), details)
    }
}

impl fmt::Debug for PreparedCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PreparedCall")
            .field("call", &self.call)
            .field("effects", &self.effects)
            .finish()
    }
}

/// The text of a caught panic. It is public only so that the loop can share it.
#[doc(hidden)]
pub fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let owned = panic.downcast_ref::<String>().map(String::as_str);
    owned.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("a panic with no message")
}
