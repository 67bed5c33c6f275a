//! The question about a host that a running command wants to reach.

use std::mem;

use agent_loop::{CallFacts, CallId, CallKind, ToolCall, Turn};
use agent_permissions::Ruling;
use serde_json::json;

use super::hook::refusal;
use super::permissions::MAX_UNAPPROVED;
use super::{Approval, ApprovalRequest, Permissions, Rule, Subject, Unapproved};

/// The name of the call that stands for a connection in a question. No tool has it.
const CALL_NAME: &str = "network";

impl Permissions {
    /// Whether a sandboxed command may connect to `host`, by a rule or else by the approver's
    /// answer. The error tells the model why not.
    ///
    /// `private_name` is for a host that is a private address: the name that led to it, or the
    /// address itself. The question is about a call named `network`, which is in no history, and
    /// it cannot be deferred.
    #[doc(hidden)]
    pub async fn approve_connection(
        &self,
        host: &str,
        port: u16,
        private_name: Option<&str>,
    ) -> Result<(), String> {
        let question = || match self.policy().judge_connection(host, port, private_name.is_some()) {
            Ruling::Allow => Ok(None),
            Ruling::Ask { rules, .. } => Ok(Some(rules)),
            Ruling::Deny { reason, .. } => Err(reason),
            _ => Err("the policy did not allow it".to_owned()),
        };
        if question()?.is_none() {
            return Ok(());
        }
        // Judge again after the wait: an "always" to the question before may allow this too.
        let _one_question_at_a_time = self.shared.question.lock().await;
        let Some(rules) = question()? else { return Ok(()) };
        let request = request_about(host, port, private_name, rules);
        let answer = match &self.approver {
            Some(approver) => approver.approve(&request).await,
            None => Approval::CannotAsk,
        };
        let ApprovalRequest { reason, rules, .. } = request;
        match answer {
            Approval::Once => {}
            Approval::Always => {
                let failures = rules.iter().filter_map(|rule| self.allow_and_save(rule).err());
                failures.for_each(|note| self.keep_note(note));
            }
            Approval::No(why) => return Err(refusal(why.trim())),
            Approval::Defer | Approval::CannotAsk => {
                let call = Unapproved { tool: "bash".into(), reason, rules };
                if self.remember_unapproved(&call) {
                    self.keep_note(call.to_string());
                }
                return Err(call.refusal());
            }
        }
        question().map(drop)
    }

    fn keep_note(&self, note: String) {
        let mut notes = self.shared.notes.lock();
        if notes.len() < MAX_UNAPPROVED {
            notes.push(note);
        }
    }

    pub(super) async fn pass_on_notes(&self, turn: &Turn) {
        let notes = mem::take(&mut *self.shared.notes.lock());
        for note in notes {
            turn.notify(note).await;
        }
    }
}

fn request_about(
    host: &str,
    port: u16,
    private_name: Option<&str>,
    rules: Vec<Rule>,
) -> ApprovalRequest {
    let target = match private_name {
        None => host.to_owned(),
        Some(name) if name == host => format!("{host}, a private address"),
        Some(name) => format!("{name}, which leads to the private address {host}"),
    };
    let address = format!("{host}:{port}");
    let facts = CallFacts::default().with_kind(CallKind::Fetch).with_title(&address);
    let call = ToolCall::new(CallId::random(), CALL_NAME, json!({ "host": host, "port": port }));
    let reason = format!("a sandboxed command connects to {target}");
    ApprovalRequest {
        facts: facts.into(),
        ..ApprovalRequest::new(call, Subject::Other(address), reason, rules)
    }
}
