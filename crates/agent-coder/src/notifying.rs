//! Runs the user's `Notification` hooks while a question waits for them.

use agent_loop::async_trait;
use agent_session::approval::{Approval, ApprovalRequest, Approver};
use agent_session::command_hooks::CommandHooks;

pub(crate) struct Notifying<A> {
    pub(crate) approver: A,
    pub(crate) hooks: Option<CommandHooks>,
}

#[async_trait]
impl<A: Approver> Approver for Notifying<A> {
    async fn approve(&self, request: &ApprovalRequest) -> Approval {
        let message = format!("The agent needs your permission to use {}", request.call.name);
        let asking = self.approver.approve(request);
        notify_while(self.hooks.as_ref(), "permission_prompt", &message, asking).await
    }
}

pub(crate) async fn notify_while<T>(
    hooks: Option<&CommandHooks>,
    kind: &'static str,
    message: &str,
    question: impl Future<Output = T>,
) -> T {
    match hooks {
        Some(hooks) => hooks.notify_while(kind, message, question).await,
        None => question.await,
    }
}
