//! The one way in which a coder reaches a person.

use std::sync::Arc;

use agent_loop::async_trait;
use agent_session::approval::{Approval, ApprovalRequest};
use agent_session::commands::{Picked, Ui};

/// Whoever a [`Coder`](crate::Coder) works for: a terminal, an editor or a bot. The defaults are
/// those of nobody being there, so every question that is not implemented is answered with no.
///
/// A question may come at any time, in the middle of a call too, and an abort drops its future.
/// Tools and hooks find the person in their typed context, as `Arc<dyn Person>`. The texts may
/// come from a model or a stranger's file: make them safe before showing them.
#[async_trait]
pub trait Person: Send + Sync + 'static {
    /// Whether a call may run. A running command that wants to reach a host is asked about here
    /// too, as a call named `network` that no event announces.
    async fn approve(&self, _request: &ApprovalRequest) -> Approval {
        Approval::CannotAsk
    }

    /// Shows `details` and asks a yes-or-no `question`, such as whether to trust a project's
    /// settings or to go ahead with an undo.
    async fn confirm(&self, _question: &str, _details: &str) -> bool {
        false
    }

    /// Offers `choices`, and returns the position of the one that is picked.
    async fn pick(&self, _title: &str, _choices: &[String]) -> Picked {
        Picked::CannotAsk
    }

    /// Asks for a key or the like, which must be neither shown nor kept as it is typed.
    async fn secret(&self, _question: &str) -> Option<String> {
        None
    }

    /// Shows `details` and asks for a line of text, such as a field of an MCP server's form. It is
    /// empty if the person declines, and `None` if nobody can be asked.
    async fn text(&self, _question: &str, _details: &str) -> Option<String> {
        None
    }

    /// Tells of a problem outside any turn, such as a settings file that was skipped. It must not
    /// block. By default it is a `tracing` warning.
    fn warn(&self, text: &str) {
        tracing::warn!("{text}");
    }
}

pub(crate) struct Nobody;

impl Person for Nobody {}

/// Adapts a [`Person`] to the trait through which slash commands ask.
pub(crate) struct Asking(pub(crate) Arc<dyn Person>);

#[async_trait]
impl Ui for Asking {
    async fn confirm(&self, question: &str, preview: &str) -> bool {
        self.0.confirm(question, preview).await
    }

    async fn pick(&self, title: &str, choices: &[String]) -> Picked {
        self.0.pick(title, choices).await
    }
}
