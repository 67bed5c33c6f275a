//! Moving between modes: the next in turn, accepting a plan, and the tip that `auto` exists.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use agent_builtins::Shell;
use agent_loop::async_trait;
use agent_permissions::{Mode, Policy};
use agent_session::approval::{Approval, ApprovalRequest, Approver, Subject};

use crate::{Coder, Person};

const CYCLE: [Mode; 4] = [Mode::Ask, Mode::Edits, Mode::Auto, Mode::Plan];

const AUTO_TIP: &str =
    "In auto mode, commands run in a sandbox without asking: /permissions auto turns it on.";

impl Coder {
    /// Changes to the next of `ask`, `edits`, `auto` and `plan`. `read-only` or `bypass` is among
    /// them only if the coder started in it, so that one key too many cannot turn questions off.
    #[doc(hidden)]
    pub fn cycle_mode(&self) {
        let extra = Some(self.first_mode).filter(|mode| !CYCLE.contains(mode));
        let mut from_current = CYCLE.into_iter().chain(extra).skip_while(|it| *it != self.mode());
        self.set_mode(from_current.nth(1).unwrap_or(Mode::Ask));
    }

    /// Leaves plan mode for `mode`, and returns the prompt that sets the model to work.
    #[must_use]
    #[doc(hidden)]
    pub fn accept_plan(&self, mode: Mode) -> &'static str {
        self.set_mode(mode);
        "Go ahead with the plan."
    }
}

/// Asks a person, and adds a tip to the first question about a command.
pub(crate) struct WithAutoTip {
    person: Arc<dyn Person>,
    policy: Policy,
    has_given_tip: AtomicBool,
}

impl WithAutoTip {
    pub(crate) fn new(person: Arc<dyn Person>, policy: Policy) -> Self {
        Self { person, policy, has_given_tip: AtomicBool::new(false) }
    }
}

#[async_trait]
impl Approver for WithAutoTip {
    async fn approve(&self, request: &ApprovalRequest) -> Approval {
        let mut request = request.clone();
        if matches!(request.subject, Subject::Command(_))
            && matches!(self.policy.mode(), Mode::Ask | Mode::Edits)
            && !self.has_given_tip.swap(true, Ordering::Relaxed)
            && Shell::check_sandbox().is_ok()
        {
            request.tip = Some(AUTO_TIP.into());
        }
        self.person.approve(&request).await
    }
}
