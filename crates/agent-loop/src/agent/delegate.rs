//! An agent as a tool of another.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use agent_protocol::{Details, Input, SubAgentCall, ToolCall};
use agent_tools::{Effect, Timing, Tool, ToolContext, ToolError, ToolOutput, ToolsetError, tool};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{AgentBuilder, Caller, Event, Outcome, StopReason};

/// Rounds and budgets are the real limits. This only ends a sub-agent that waits for ever.
const TIME_LIMIT: Duration = Duration::from_secs(4 * 3600);
/// Just above the time that a sub-agent's hooks get to save after an abort.
const GRACE: Duration = Duration::from_secs(6);
/// How many of a sub-agent's latest calls are listed when it does not finish.
const LISTED_CALLS: usize = 30;
const MAX_LINE_CHARS: usize = 160;

#[derive(Deserialize, JsonSchema)]
struct Request {
    /// The whole request: nothing else of this conversation is passed on.
    prompt: String,
}

impl AgentBuilder {
    /// Offers this agent as a tool that takes a `prompt`. Each call is a fresh conversation, run
    /// by [`Self::delegate_with_details`]. This fails where [`Self::build`] would.
    pub fn into_tool(
        self,
        name: impl Into<String>,
        description: impl Into<String>,
    ) -> Result<impl Tool, ToolsetError> {
        self.clone().build()?;
        let run = move |request: Request, cx: ToolContext| {
            let builder = self.clone();
            async move { builder.delegate_with_details(request.prompt, &cx).await }
        };
        Ok(tool(name, description, run)
            .with_effects(|_| Effect::Delegate.into())
            .with_timing(Self::delegate_timing()))
    }

    /// Runs one turn of a new agent as part of a tool call (see [`RunOptions::within`]), shows each
    /// of its calls as a line of progress, and returns its answer. If it stops short, the error
    /// says why, what it did and what it last said.
    ///
    /// [`RunOptions::within`]: crate::RunOptions::within
    pub async fn delegate(
        self,
        prompt: impl Into<Input>,
        cx: &ToolContext,
    ) -> Result<String, ToolError> {
        Ok(self.run_sub_agent(prompt.into(), cx).await?.0)
    }

    /// As [`Self::delegate`], but the answer comes with the sub-agent's calls as its [`Details`].
    pub async fn delegate_with_details(
        self,
        prompt: impl Into<Input>,
        cx: &ToolContext,
    ) -> Result<ToolOutput, ToolError> {
        let (answer, details) = self.run_sub_agent(prompt.into(), cx).await?;
        Ok(ToolOutput::from(answer).with_details(details))
    }

    async fn run_sub_agent(
        mut self,
        prompt: Input,
        cx: &ToolContext,
    ) -> Result<(String, Details), ToolError> {
        self.options = self.options.within(cx);
        let mut run = self.build()?.run(prompt)?;
        let (mut calls, mut details) = (VecDeque::new(), Details::default());
        while let Some(event) = run.next().await {
            if let Some(line) = progress_line(&event) {
                cx.progress(line + "\n").await;
            }
            // Notices are passed on as notices, since progress scrolls away and one may name the
            // permission rule that the user has to add.
            if let (Event::Notice { .. }, Some(caller)) = (&event, cx.get::<Caller>()) {
                caller.events.send(event.clone(), cx.cancellation()).await;
            }
            if let Event::ToolFinished { call, facts, result, .. } = event {
                if calls.len() == LISTED_CALLS {
                    calls.pop_front();
                }
                calls.push_back(format!("\n- {} ({:?})", call_line(&call), result.status));
                let did = result.details.map(Arc::unwrap_or_clone).unwrap_or_default();
                let facts = Arc::unwrap_or_clone(facts);
                details.calls.push(SubAgentCall::new(call.name, facts, result.status, did));
            }
        }
        match report(&run.await, calls.into_iter().collect()) {
            Ok(answer) => Ok((answer, details)),
            Err(error) => Err(error.with_details(details)),
        }
    }

    /// The timing that suits a tool which calls [`Self::delegate`].
    pub fn delegate_timing() -> Timing {
        Timing::default().timeout(TIME_LIMIT).grace(GRACE)
    }
}

fn progress_line(event: &Event) -> Option<String> {
    match event {
        Event::ToolStarted { call, .. } => Some(call_line(call)),
        Event::ToolFinished { call, result, .. } if result.is_error() => {
            Some(one_line(&format!("{}: {}", call.name, result.text())))
        }
        Event::Retry { reason, .. } => Some(one_line(&format!("retrying: {reason}"))),
        _ => None,
    }
}

fn call_line(call: &ToolCall) -> String {
    one_line(&format!("{} {}", call.name, call.arguments))
}

fn one_line(text: &str) -> String {
    let line: String = text.lines().next().unwrap_or("").chars().take(MAX_LINE_CHARS).collect();
    if line.len() < text.len() { line + "…" } else { line }
}

fn report(outcome: &Outcome, calls: String) -> Result<String, ToolError> {
    let text = outcome.text().trim();
    let mut report = match (outcome.stop(), text) {
        (StopReason::Completed, "") => "The sub-agent ended without a report.".to_owned(),
        (StopReason::Completed, _) => return Ok(text.to_owned()),
        _ => format!("The sub-agent did not finish: {}", outcome.explanation()),
    };
    if !calls.is_empty() {
        report += &format!("\nIts latest calls, whose effects remain:{calls}");
    }
    if !text.is_empty() {
        report += &format!("\nIts last words, which are not a final report:\n{text}");
    }
    Err(report.into())
}
