//! Whether a turn did its work.

use agent_loop::StopReason;

/// How a turn ended, as a caller should report it. Only [`Ending::Completed`] is a success.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// The model gave its answer, and no call lacked an approval.
    Completed,
    /// A call needed an approval that nobody could give, or still waits for one. The model may
    /// have given an answer all the same.
    Blocked,
    /// A limit on rounds, repetition, tokens, time or cost stopped it.
    Limit,
    /// It was aborted.
    Aborted,
    /// The provider or the program failed, or the model refused.
    Failed,
}

impl Ending {
    pub(crate) fn of(stop: StopReason, has_unapproved_call: bool) -> Self {
        use StopReason::{Aborted, Budget, Completed, MaxRounds, MaxTokens, Paused, Repetition};
        match stop {
            Completed if !has_unapproved_call => Self::Completed,
            Completed | Paused => Self::Blocked,
            MaxRounds | Repetition | MaxTokens | Budget => Self::Limit,
            Aborted => Self::Aborted,
            _ => Self::Failed,
        }
    }
}
