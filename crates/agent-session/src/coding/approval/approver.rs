//! The question about one call, and its answers.

use std::sync::Arc;

use agent_loop::{CallFacts, Effect, PreparedCall, ToolCall};
use async_trait::async_trait;
use serde::Serialize;

use super::Rule;

/// Whoever decides about the calls that the policy asks about.
#[async_trait]
pub trait Approver: Send + Sync + 'static {
    /// Answers one question. The next waits until then, and an abort drops this future.
    async fn approve(&self, request: &ApprovalRequest) -> Approval;
}

#[async_trait]
impl<T: Approver + ?Sized> Approver for Arc<T> {
    async fn approve(&self, request: &ApprovalRequest) -> Approval {
        (**self).approve(request).await
    }
}

/// A question about one call. Its texts come from the model: make them safe before showing them.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ApprovalRequest {
    /// The tool's name, and the arguments that it would run with.
    #[serde(skip)]
    pub call: ToolCall,
    /// The call's kind, title and paths.
    pub facts: Arc<CallFacts>,
    /// What to show.
    pub subject: Subject,
    /// Why it needs approval, as a clause: "it writes to src/main.rs".
    pub reason: String,
    /// What [`Approval::Always`] would save. If there is none, do not offer that answer.
    pub rules: Vec<Rule>,
    /// A sentence to show with the question, on how to be asked less.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tip: Option<String>,
}

impl ApprovalRequest {
    /// A question, as the tests of an [`Approver`] need one. Its facts are those that the
    /// arguments alone tell.
    pub fn new(
        call: ToolCall,
        subject: Subject,
        reason: impl Into<String>,
        rules: Vec<Rule>,
    ) -> Self {
        let facts = CallFacts::from_arguments(&call).into();
        Self { call, facts, subject, reason: reason.into(), rules, tip: None }
    }

    pub(super) async fn about(call: &PreparedCall, reason: String, rules: Vec<Rule>) -> Self {
        let (facts, subject) = (call.facts().clone(), Subject::of(call).await);
        Self { call: call.call().clone(), facts, subject, reason, rules, tip: None }
    }
}

/// What a call would do, in the form that is best to judge it by.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Subject {
    /// The exact command line.
    Command(String),
    /// The change, as a unified diff.
    Diff(String),
    /// A path to read, a URL, what is typed into a program, or else the arguments as JSON.
    Other(String),
}

impl Subject {
    async fn of(call: &PreparedCall) -> Self {
        let effects: Vec<_> = call.effects().iter().collect();
        match effects[..] {
            [Effect::Command(line) | Effect::SandboxedCommand(line)]
            | [Effect::Command(line) | Effect::SandboxedCommand(line), Effect::WorkingFolder(_)] => {
                Self::Command(call.effects().line_with_folder(line))
            }
            [Effect::Command(line) | Effect::SandboxedCommand(line), .., Effect::Input(keys)] => {
                let program = call.effects().line_with_folder(line);
                Self::Other(format!("Into the running `{program}`:\n{keys}"))
            }
            [Effect::Read(path)] => Self::Other(path.display().to_string()),
            [Effect::Network(url)] => Self::Other(url.clone()),
            _ => match call.preview().await {
                Some(diff) => Self::Diff(diff),
                None => Self::Other(format!("{:#}", call.call().arguments)),
            },
        }
    }
}

/// The answer to an [`ApprovalRequest`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Approval {
    /// Run it this time.
    Once,
    /// Run it, and keep the request's rules.
    Always,
    /// Do not run it. The model is given this reason, which may be empty.
    No(String),
    /// Pause the run. The pending call's detail holds the request's `facts`, `subject`, `reason`
    /// and `rules` as JSON.
    Defer,
    /// Nobody can be asked. The call is denied, and counts as [`Unapproved`](super::Unapproved).
    CannotAsk,
}
