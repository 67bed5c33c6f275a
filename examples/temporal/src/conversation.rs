//! The workflow. It holds the inbox and decides what runs next; the messages stay in the store, so
//! Temporal's history stays small.

use std::collections::VecDeque;
use std::time::Duration;

use agent_loop::CallId;
use serde::{Deserialize, Serialize};
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{
    ActivityOptions, ContinueAsNewOptions, SyncWorkflowContext, WorkflowContext,
    WorkflowContextView, WorkflowResult,
};

use crate::turn::{Ended, Request, Turns};

/// A worker that is silent for this long is taken for dead.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(5);
/// For all attempts at a turn together.
const MAX_TURN_TIME: Duration = Duration::from_secs(3600);

#[derive(Clone, Serialize, Deserialize)]
pub struct Approval {
    pub call_id: CallId,
    pub approve: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    inbox: VecDeque<String>,
    approvals: VecDeque<Approval>,
    last: Ended,
}

impl State {
    /// Input waits behind pending calls, since a prompt would deny them.
    fn has_work(&self) -> bool {
        !self.approvals.is_empty() || self.last.pending.is_empty() && !self.inbox.is_empty()
    }

    fn next_request(&mut self) -> Option<Request> {
        let approval = self.approvals.pop_front().map(Request::Decide);
        approval.or_else(|| self.inbox.pop_front().map(Request::Prompt))
    }
}

#[workflow]
pub struct Conversation {
    state: State,
}

#[workflow_methods]
impl Conversation {
    #[init]
    fn new(_: &WorkflowContextView, state: State) -> Self {
        Self { state }
    }

    #[run]
    pub async fn run(ctx: &mut WorkflowContext<Self>) -> WorkflowResult<()> {
        while !ctx.continue_as_new_suggested() {
            ctx.wait_condition(|it| it.state.has_work()).await?;
            let Some(request) = ctx.state_mut(|it| it.state.next_request()) else { continue };
            let options = ActivityOptions::with_schedule_to_close_timeout(MAX_TURN_TIME)
                .heartbeat_timeout(HEARTBEAT_TIMEOUT)
                .build();
            let ended = ctx.execute_activity(Turns::run_turn, request, options).await;
            let ended = ended.unwrap_or_else(|error| Ended::failed(error.to_string()));
            ctx.state_mut(|it| it.state.last = ended);
        }
        ctx.continue_as_new(ctx.state(|it| it.state.clone()), ContinueAsNewOptions::default())?;
        Ok(())
    }

    #[signal]
    pub fn send(&mut self, _: &mut SyncWorkflowContext<Self>, text: String) {
        self.state.inbox.push_back(text);
    }

    /// A decision on a call that does not wait for one, such as a second, is dropped.
    #[signal]
    pub fn decide(&mut self, _: &mut SyncWorkflowContext<Self>, approval: Approval) {
        let pending = &mut self.state.last.pending;
        if let Some(at) = pending.iter().position(|it| it.call.id == approval.call_id) {
            pending.remove(at);
            self.state.approvals.push_back(approval);
        }
    }

    #[query]
    pub fn status(&self, _: &WorkflowContextView) -> State {
        self.state.clone()
    }
}
