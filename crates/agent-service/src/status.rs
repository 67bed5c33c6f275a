//! What a conversation is doing, as callers are told it.

use agent_loop::{PendingCall, StopReason, Timestamp, Usage};
use agent_session::store::{ListQuery, SessionId};
use serde::Serialize;

use crate::conversations::Conversation;

/// What a conversation is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Activity {
    /// Nothing. Its last turn, if it had one, completed or was aborted.
    Idle,
    /// A turn waits for a worker.
    Queued,
    /// A turn is running.
    Running,
    /// Calls wait for a decision, and the inbox waits behind them.
    WaitingForApproval,
    /// Its last turn ended with no answer, by an error or at a limit. New input still gets a turn.
    Failed,
}

/// A conversation, without its messages.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// Its id.
    pub id: SessionId,
    /// The start of its first prompt.
    pub title: String,
    /// When its log last grew.
    pub updated: Timestamp,
    /// What it is doing.
    #[serde(rename = "status")]
    pub activity: Activity,
    /// Why it has failed, if it has.
    pub cause: Option<String>,
    /// What all its ended turns used.
    pub usage: Usage,
    /// How many inputs wait for a later turn.
    pub inbox: usize,
    /// The calls that wait for a decision.
    pub pending: Vec<PendingCall>,
}

impl Status {
    pub(crate) fn of(Conversation { row, state }: Conversation) -> Self {
        use StopReason::{Aborted, Completed, Paused};
        let failure = state.last_stop.filter(|it| !matches!(it.0, Completed | Aborted | Paused));
        let activity = match state.turn {
            _ if row.is_held => Activity::Running,
            Some(_) => Activity::Queued,
            None if !state.pending.is_empty() => Activity::WaitingForApproval,
            None if failure.is_some() => Activity::Failed,
            None => Activity::Idle,
        };
        Self {
            id: row.summary.header.id,
            title: row.summary.header.title,
            updated: row.summary.updated,
            activity,
            cause: failure.filter(|_| activity == Activity::Failed).map(|(_, cause)| cause),
            usage: state.usage,
            inbox: state.inbox.len(),
            pending: if state.turn.is_none() { state.pending } else { Vec::new() },
        }
    }
}

/// Which part of a list to give.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Page {
    /// The most to give.
    pub limit: usize,
    /// The `updated` and `id` of the last conversation on the page before.
    pub after: Option<(Timestamp, SessionId)>,
}

impl Page {
    /// The first `limit` conversations.
    pub fn new(limit: usize) -> Self {
        Self { limit, after: None }
    }

    pub(crate) fn to_query(&self, tenant: &str) -> ListQuery {
        let mut query = ListQuery::new(self.limit);
        (query.owner, query.after) = (Some(tenant.into()), self.after.clone());
        query
    }
}
