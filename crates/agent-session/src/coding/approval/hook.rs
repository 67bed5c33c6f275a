//! What permissions do during a turn: judge each call, ask about it, and tell the model its mode.

use agent_loop::{
    Effect, Entry, Hook, HookError, Message, PreparedCall, StopReason, Toolset, Turn, Verdict,
};
use agent_permissions::Ruling;
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use super::{Approval, ApprovalRequest, Mark, Mode, Permissions, Rule, Unapproved};
use crate::journal::Journal;
use crate::session::RunStart;
use crate::store::{Body, Log, Record};

/// The kind of the note about a call that nobody could approve.
const UNAPPROVED: &str = "unapproved";

/// Compaction keeps the latest notice of each topic that starts with `context:`.
const MODE_TOPIC: &str = "context:permissions";

const READ_ONLY_BEGINS: &str = "The session is in read-only mode. You can read and search files \
    in the workspace; edits, commands and all else will be denied. Propose a plan instead.";

const READ_ONLY_ENDS: &str = "Read-only mode is over. You can change files and run commands again.";

const PLAN_BEGINS: &str = "The session is in plan mode. You can read, search, and run commands \
    that only read; all that could change something will be denied. Look into the task, then end \
    with a plan for the user to accept.";

const PLAN_ENDS: &str = "Plan mode is over. You can change files and run commands again.";

/// What is left to do about a call, given the policy and any mark.
enum Step {
    Done(Verdict),
    Ask { reason: String, rules: Vec<Rule> },
}

#[async_trait]
impl Hook for Permissions {
    async fn on_start(&self, turn: &Turn) -> Result<Toolset, HookError> {
        self.take_unapproved();
        // A turn that is taken up again still lacks the approvals that it lacked before.
        if let (Some(RunStart::Resume), Some(journal)) = (turn.get(), turn.get::<Journal>()) {
            for call in journal.with_log(|log| noted_unapproved(log)) {
                self.remember_unapproved(&call);
            }
        }
        Ok(Toolset::new())
    }

    /// The mode is told in a message, since a changed system prompt would cost the cache. The
    /// history says what the model knows, so this is right after a resume or a rewind too.
    async fn before_request(&self, turn: &Turn) -> Result<Vec<Entry>, HookError> {
        self.pass_on_notes(turn).await;
        let last_told = turn.history().last_notice(MODE_TOPIC).map(Message::text);
        let notice = match (self.policy().mode(), last_told.as_deref()) {
            (Mode::ReadOnly, Some(READ_ONLY_BEGINS)) | (Mode::Plan, Some(PLAN_BEGINS)) => {
                return Ok(Vec::new());
            }
            (Mode::ReadOnly, _) => READ_ONLY_BEGINS,
            (Mode::Plan, _) => PLAN_BEGINS,
            (_, None | Some(READ_ONLY_ENDS | PLAN_ENDS)) => return Ok(Vec::new()),
            (_, Some(PLAN_BEGINS)) => PLAN_ENDS,
            (_, Some(_)) => READ_ONLY_ENDS,
        };
        Ok(vec![Message::notice(MODE_TOPIC, notice).into()])
    }

    async fn only_reads(&self, call: &PreparedCall) -> bool {
        let (policy, effects) = (self.policy().clone(), call.effects().clone());
        tokio::task::spawn_blocking(move || policy.only_reads(&effects)).await.unwrap_or(false)
    }

    async fn before_tool(&self, turn: &Turn, call: &PreparedCall) -> Result<Verdict, HookError> {
        let mark = self.shared.marks.take(turn, call.call());
        if let Step::Done(verdict) = self.next_step(call, mark.as_ref()).await? {
            return Ok(verdict);
        }
        if turn.is_approved(&call.call().id) {
            self.remember_approved(turn, call);
            return Ok(Verdict::Allow);
        }
        // Judge again after the wait: an "always" to the question before may allow this call too.
        let _one_question_at_a_time = self.shared.question.lock().await;
        match self.next_step(call, mark.as_ref()).await? {
            Step::Done(verdict) => Ok(verdict),
            Step::Ask { reason, rules } => self.ask(turn, call, reason, rules).await,
        }
    }

    async fn on_end(&self, turn: &Turn, _: StopReason) -> Result<(), HookError> {
        // A command's connection can be refused at any time, not only when its call is judged.
        self.note_unapproved(turn);
        self.pass_on_notes(turn).await;
        self.shared.marks.end_turn();
        Ok(())
    }
}

impl Permissions {
    async fn next_step(&self, call: &PreparedCall, mark: Option<&Mark>) -> Result<Step, HookError> {
        Ok(match (self.judge(call).await?, mark) {
            (Ruling::Deny { reason, .. }, _) => Step::Done(Verdict::Deny(reason)),
            (Ruling::Allow, Some(Mark::MustAsk(why))) => {
                Step::Ask { reason: why.clone(), rules: Vec::new() }
            }
            (Ruling::Ask { reason, .. }, Some(Mark::MustAsk(why))) => {
                Step::Ask { reason: format!("{why}; {reason}"), rules: Vec::new() }
            }
            (Ruling::Allow, _)
            | (Ruling::Ask { is_protected: false, .. }, Some(Mark::Approved)) => {
                Step::Done(Verdict::Allow)
            }
            (Ruling::Ask { reason, rules, .. }, _) => Step::Ask { reason, rules },
            _ => Step::Done(Verdict::Deny("the policy did not allow it".into())),
        })
    }

    /// Judging a command may walk a large folder, which must not hold up an abort.
    async fn judge(&self, call: &PreparedCall) -> Result<Ruling, HookError> {
        let is_command = |e: &Effect| matches!(e, Effect::Command(_) | Effect::SandboxedCommand(_));
        if !call.effects().iter().any(is_command) {
            return Ok(self.policy().judge(&call.call().name, call.effects()));
        }
        let (policy, call) = (self.policy().clone(), call.clone());
        let judge = move || policy.judge(&call.call().name, call.effects());
        Ok(tokio::task::spawn_blocking(judge).await?)
    }

    async fn ask(
        &self,
        turn: &Turn,
        call: &PreparedCall,
        reason: String,
        rules: Vec<Rule>,
    ) -> Result<Verdict, HookError> {
        let tool = call.call().name.clone();
        let Some(approver) = &self.approver else {
            return Ok(self.deny_unasked(turn, Unapproved { tool, reason, rules }).await);
        };
        let request = ApprovalRequest::about(call, reason, rules).await;
        match approver.approve(&request).await {
            Approval::Once => {}
            Approval::Always => self.save_rules(turn, &request.rules).await,
            Approval::No(why) => return Ok(Verdict::Deny(refusal(why.trim()))),
            Approval::Defer => return Ok(Verdict::Defer(serde_json::to_value(&request)?)),
            Approval::CannotAsk => {
                let ApprovalRequest { reason, rules, .. } = request;
                return Ok(self.deny_unasked(turn, Unapproved { tool, reason, rules }).await);
            }
        }
        self.remember_approved(turn, call);
        // A question can stay open for long, while rules, the mode or links change.
        Ok(match self.judge(call).await? {
            Ruling::Deny { reason, .. } => Verdict::Deny(reason),
            _ => Verdict::Allow,
        })
    }

    async fn deny_unasked(&self, turn: &Turn, call: Unapproved) -> Verdict {
        if self.remember_unapproved(&call) {
            self.note_unapproved(turn);
            turn.notify(call.to_string()).await;
        }
        Verdict::Deny(call.refusal())
    }

    /// Adds to the session's log those that it lacks. They are saved with its next entry.
    fn note_unapproved(&self, turn: &Turn) {
        let (Some(journal), mut calls) = (turn.get::<Journal>(), self.unapproved()) else { return };
        if !calls.is_empty() {
            journal.with_log(|log| {
                let noted = noted_unapproved(log);
                calls.retain(|call| !noted.contains(call));
                calls.iter().for_each(|call| log.push(Body::Note(UNAPPROVED.into(), json!(call))));
            });
        }
    }

    async fn save_rules(&self, turn: &Turn, rules: &[Rule]) {
        for rule in rules {
            if let Err(note) = self.allow_and_save(rule) {
                turn.notify(note).await;
            }
        }
    }
}

fn noted_unapproved(log: &Log) -> Vec<Unapproved> {
    let call_of = |record: &Record| match &record.body {
        Body::Note(kind, data) if kind == UNAPPROVED => Unapproved::deserialize(data).ok(),
        _ => None,
    };
    log.current_turn_notes().into_iter().filter_map(call_of).collect()
}

pub(super) fn refusal(why: &str) -> String {
    match why {
        "" => "the user said no. Do not try it in another way; ask what they want instead.".into(),
        _ => format!("the user said no: {why}"),
    }
}
