//! How a run ends.

use std::fmt;

use agent_protocol::{Input, PendingCall, ProviderError, Usage};
use serde::{Deserialize, Serialize};

use crate::{HookError, RunError};

/// Why a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StopReason {
    /// The model gave its answer.
    Completed,
    /// It was aborted, or its handle was dropped.
    Aborted,
    /// Calls wait for decisions; see [`Outcome::pending`].
    Paused,
    /// It used all the rounds that it was allowed.
    #[serde(rename = "max_turns")]
    MaxRounds,
    /// The model kept making the same calls with the same results.
    Repetition,
    /// The model hit its output cap.
    MaxTokens,
    /// A limit on time, tokens or cost was reached.
    Budget,
    /// The model or its provider refused.
    Refusal,
    /// Something failed; see [`Outcome::error`]. A reason that a later release adds is read as
    /// this.
    #[serde(other)]
    Error,
}

/// The end of a run, whatever ended it. The history keeps all the work done before.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    pub(crate) stop: StopReason,
    pub(crate) text: String,
    pub(crate) session_id: Option<String>,
    pub(crate) usage: Usage,
    pub(crate) error: Option<RunError>,
    pub(crate) explanation: String,
    pub(crate) rounds: u32,
    pub(crate) pending: Vec<PendingCall>,
    pub(crate) undelivered: Vec<Input>,
}

impl Outcome {
    /// Why the run ended.
    pub fn stop(&self) -> StopReason {
        self.stop
    }

    /// Why the run ended, in a sentence for people.
    pub fn explanation(&self) -> &str {
        &self.explanation
    }

    /// The model's last text in this turn: the answer, if the run completed.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// What the whole turn used: failed attempts, compaction and sub-agents included.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// How many rounds were begun.
    pub fn rounds(&self) -> u32 {
        self.rounds
    }

    /// What failed, if the reason is [`StopReason::Error`].
    pub fn error(&self) -> Option<&RunError> {
        self.error.as_ref()
    }

    /// The calls that wait for a [`Decision`](crate::Decision).
    pub fn pending(&self) -> &[PendingCall] {
        &self.pending
    }

    /// The input that never reached the history: steering, follow-ups, or the prompt itself.
    pub fn undelivered(&self) -> &[Input] {
        &self.undelivered
    }

    /// The id given to [`RunOptions::session_id`](crate::RunOptions::session_id).
    pub fn session_id(&self) -> Option<&str> {
        self.session_id.as_deref()
    }

    /// This outcome if the run completed, and an error that holds it otherwise.
    pub fn into_result(self) -> Result<Self, Incomplete> {
        match self.stop {
            StopReason::Completed => Ok(self),
            _ => Err(Incomplete(Box::new(self))),
        }
    }
}

/// A run that ended in any way but with an answer.
#[derive(Clone, thiserror::Error)]
#[error("{}", .0.explanation)]
pub struct Incomplete(Box<Outcome>);

impl Incomplete {
    /// How it ended.
    pub fn outcome(&self) -> &Outcome {
        &self.0
    }
}

// `main` prints its error with `Debug`, where the reason matters more than the whole outcome.
impl fmt::Debug for Incomplete {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.0.stop)
    }
}

/// Why a turn ends. It is used as an error, so that `?` ends the turn from anywhere in the loop.
#[derive(Clone, Debug)]
pub(crate) struct Stop {
    pub(crate) reason: StopReason,
    explanation: String,
    error: Option<RunError>,
}

impl Stop {
    pub(crate) fn new(reason: StopReason, explanation: impl Into<String>) -> Self {
        Self { reason, explanation: explanation.into(), error: None }
    }

    pub(crate) fn misuse(why: impl ToString) -> Self {
        RunError::Misuse(why.to_string()).into()
    }

    pub(crate) fn into_outcome(self) -> Outcome {
        Outcome {
            stop: self.reason,
            explanation: self.explanation,
            error: self.error,
            text: String::new(),
            session_id: None,
            usage: Usage::default(),
            rounds: 0,
            pending: Vec::new(),
            undelivered: Vec::new(),
        }
    }
}

impl From<RunError> for Stop {
    fn from(error: RunError) -> Self {
        Self { reason: StopReason::Error, explanation: error.to_string(), error: Some(error) }
    }
}

impl From<HookError> for Stop {
    fn from(error: HookError) -> Self {
        match error.downcast::<ProviderError>() {
            Ok(error) => RunError::Provider(*error).into(),
            Err(other) => RunError::Hook(other.into()).into(),
        }
    }
}
