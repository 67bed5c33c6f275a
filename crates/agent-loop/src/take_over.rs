//! What a run inherits when it goes on with a turn that another run left unfinished.

use std::time::Duration;

use agent_protocol::{ToolCall, Usage};

/// How far a turn had come when its run was cut. Give it to
/// [`RunOptions::take_over`](crate::RunOptions::take_over).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TakeOver {
    /// What the turn has used. It counts towards budgets and the outcome.
    pub usage: Usage,
    /// How many rounds it has had.
    pub rounds: u32,
    /// How long ago it began.
    pub elapsed: Duration,
    /// The calls that were approved in it, as they were shown. One that is made again needs no
    /// second approval.
    pub approved: Vec<ToolCall>,
    /// The model's latest text in it, which is the outcome's until the model says more.
    pub text: String,
}
