//! The handle that a front end keeps: how it is set up, and what it remembers between calls.

use std::sync::{Arc, Weak};
use std::{fmt, io, mem};

use agent_loop::{Effect, PreparedCall, ToolCall, Turn};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::marks::{Mark, Marks};
use super::{Approver, Mode, Policy, Rule, joined};

/// How many different calls that nobody could approve are remembered in one turn.
pub(super) const MAX_UNAPPROVED: usize = 32;

/// What one call was approved to reach.
struct ApprovedUrls(Vec<String>);

type Saver = dyn Fn(&Rule) -> io::Result<()> + Send + Sync;

/// The [`Hook`](agent_loop::Hook) that lets a call run only if the policy or an approver allows it.
///
/// Add it after the hooks that may deny or [mark](Self::mark) a call. Set it up before cloning it:
/// clones share the policy and ask one question at a time, so a service gives each conversation
/// its own.
#[derive(Clone)]
pub struct Permissions {
    policy: Policy,
    pub(super) approver: Option<Arc<dyn Approver>>,
    saver: Option<Arc<Saver>>,
    mode_listener: Option<Arc<dyn Fn(Mode) + Send + Sync>>,
    pub(super) shared: Arc<Shared>,
}

#[derive(Default)]
pub(super) struct Shared {
    /// Held while a question is open.
    pub(super) question: tokio::sync::Mutex<()>,
    pub(super) marks: Marks,
    unapproved: Mutex<Vec<Unapproved>>,
    /// Each is owned by its call, and so ends with it.
    approved_urls: Mutex<Vec<Weak<ApprovedUrls>>>,
    /// What the user is yet to be told about connections, which come with no turn to tell it in.
    pub(super) notes: Mutex<Vec<String>>,
}

/// A call that was denied only because nobody could be asked. It displays as one sentence.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Unapproved {
    /// The tool's name.
    pub tool: String,
    /// Why it needed approval.
    pub reason: String,
    /// The rules that together would allow it. It is empty if no narrow rule can.
    pub rules: Vec<Rule>,
}

impl Unapproved {
    /// What the model is told.
    pub(super) fn refusal(&self) -> String {
        format!(
            "this needs approval ({}), and nobody can be asked. Do not try to get around that; do \
             what you can without it, and say what is left.",
            self.reason
        )
    }
}

impl fmt::Display for Unapproved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} needed approval, and nobody could be asked: {}. ", self.tool, self.reason)?;
        match self.rules.len() {
            0 => write!(f, "No narrow rule allows it; it needs a person, or another mode."),
            1 => write!(f, "This rule would allow it: {}", self.rules[0]),
            _ => write!(f, "These rules would allow it: {}", joined(&self.rules, " and ")),
        }
    }
}

impl Permissions {
    /// Enforces `policy`. Without an approver, a call that needs approval is denied.
    pub fn new(policy: Policy) -> Self {
        Self { policy, approver: None, saver: None, mode_listener: None, shared: Arc::default() }
    }

    /// Sets who is asked.
    #[must_use]
    pub fn with_approver(self, approver: impl Approver) -> Self {
        Self { approver: Some(Arc::new(approver)), ..self }
    }

    /// Sets where the rules of an "always" answer are kept for later runs.
    #[must_use]
    pub fn with_saver(
        self,
        save: impl Fn(&Rule) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self { saver: Some(Arc::new(save)), ..self }
    }

    /// Sets who hears of each [`Self::set_mode`], for instance to turn a sandbox on or off.
    #[must_use]
    pub fn with_mode_listener(self, listen: impl Fn(Mode) + Send + Sync + 'static) -> Self {
        Self { mode_listener: Some(Arc::new(listen)), ..self }
    }

    /// The policy that it enforces.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// The URLs of the running calls that a person has said yes to. A mode or a mark is no such yes.
    #[doc(hidden)]
    pub fn approved_urls(&self) -> Vec<String> {
        let calls = self.shared.approved_urls.lock();
        calls.iter().filter_map(Weak::upgrade).flat_map(|urls| urls.0.clone()).collect()
    }

    pub(super) fn remember_approved(&self, turn: &Turn, call: &PreparedCall) {
        let url_of = |effect: &Effect| match effect {
            Effect::Network(url) => Some(url.clone()),
            _ => None,
        };
        let urls = Arc::new(ApprovedUrls(call.effects().iter().filter_map(url_of).collect()));
        let mut calls = self.shared.approved_urls.lock();
        calls.retain(|urls| urls.strong_count() > 0);
        calls.push(Arc::downgrade(&urls));
        turn.set_for_call(&call.call().id, urls);
    }

    /// Changes the policy's mode, and tells the listener.
    pub fn set_mode(&self, mode: Mode) {
        self.policy.set_mode(mode);
        if let Some(listen) = &self.mode_listener {
            listen(mode);
        }
    }

    /// Marks a call that is about to be judged. [`Mark::MustAsk`] wins over [`Mark::Approved`].
    ///
    /// At most 256 marks wait for their call. Past that, approvals are dropped first. If a
    /// `MustAsk` has to go, every call asks for the rest of the turn.
    pub fn mark(&self, call: &ToolCall, mark: Mark) {
        self.shared.marks.add_waiting(call, mark);
    }

    /// Like [`Self::mark`], but the mark is kept with the call, and so is never dropped early.
    pub(crate) fn mark_in(&self, turn: &Turn, call: &ToolCall, mark: Mark) {
        self.shared.marks.add_to_call(turn, call, mark);
    }

    /// The calls of the latest turn, its sub-agents included, that were denied only because
    /// nobody could be asked. Denials by a rule, by the mode or by a person are not among them.
    pub fn unapproved(&self) -> Vec<Unapproved> {
        self.shared.unapproved.lock().clone()
    }

    /// Like [`Self::unapproved`], and forgets them.
    pub fn take_unapproved(&self) -> Vec<Unapproved> {
        mem::take(&mut self.shared.unapproved.lock())
    }

    /// Returns whether the call is new in this turn, so that the user is told only once.
    pub(super) fn remember_unapproved(&self, call: &Unapproved) -> bool {
        let mut calls = self.shared.unapproved.lock();
        let is_new = !calls.contains(call);
        if is_new && calls.len() < MAX_UNAPPROVED {
            calls.push(call.clone());
        }
        is_new
    }

    /// The rule holds from now on, even if it cannot be saved. The error is for the user.
    pub(super) fn allow_and_save(&self, rule: &Rule) -> Result<(), String> {
        self.policy.allow(rule.clone());
        let saved = self.saver.as_ref().map_or(Ok(()), |save| save(rule));
        saved.map_err(|error| format!("{rule} holds until you leave, but was not saved: {error}"))
    }
}

impl fmt::Debug for Permissions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Permissions").field("policy", &self.policy).finish_non_exhaustive()
    }
}
