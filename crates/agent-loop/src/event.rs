//! What a run tells its watchers.

use std::sync::Arc;

use agent_protocol::{CallFacts, CallId, Message, ToolCall, ToolResult, Usage};
use serde::{Deserialize, Serialize};

use crate::Outcome;

/// One thing that happened in a run. It serialises as a JSON object with a `type`, and can be
/// read back from that.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// The model is being asked.
    #[non_exhaustive]
    RoundStarted {
        /// Counts from 1 in each turn.
        round: u32,
    },
    /// More of the answer, for display.
    #[non_exhaustive]
    TextDelta {
        /// The new text.
        text: String,
    },
    /// More of the model's thinking, for display.
    #[non_exhaustive]
    ReasoningDelta {
        /// The new text.
        text: String,
    },
    /// The request failed and will be made again. This round's deltas so far are void.
    #[non_exhaustive]
    Retry {
        /// How many attempts have failed in this round.
        attempt: u32,
        /// How long until the next.
        wait_ms: u64,
        /// What went wrong.
        reason: String,
    },
    /// A request ended and the provider said what it used.
    #[non_exhaustive]
    Usage {
        /// That request's share.
        request: Usage,
        /// The turn's total so far.
        turn: Usage,
    },
    /// A whole message entered the history: the user's, a notice or the model's.
    #[non_exhaustive]
    Message {
        /// The message.
        message: Message,
    },
    /// A tool began to run.
    #[non_exhaustive]
    ToolStarted {
        /// The call, with its final arguments.
        call: ToolCall,
        /// Its kind, title and paths.
        #[serde(default)]
        facts: Arc<CallFacts>,
    },
    /// More output of a running tool, for display.
    #[non_exhaustive]
    ToolProgress {
        /// The call that it comes from.
        call_id: CallId,
        /// The new text.
        text: String,
    },
    /// A call has its result. One that was refused has no `ToolStarted` before this.
    #[non_exhaustive]
    ToolFinished {
        /// The call.
        call: ToolCall,
        /// Its kind, title and paths.
        #[serde(default)]
        facts: Arc<CallFacts>,
        /// What the model will read, and the details of what the call did.
        result: ToolResult,
        /// How long it ran.
        elapsed_ms: u64,
    },
    /// Earlier parts of the conversation were changed, as by compaction or a new model.
    #[non_exhaustive]
    Rebased {
        /// Why.
        reason: String,
    },
    /// A hook is busy with something slow, until the next event of another kind.
    #[non_exhaustive]
    Waiting {
        /// A word or two, such as `compaction`.
        what: String,
    },
    /// Something that the user should know. The model is not told.
    #[non_exhaustive]
    Notice {
        /// The words.
        text: String,
    },
    /// This subscriber fell behind and missed events. A run's own stream never does.
    #[non_exhaustive]
    Lagged {
        /// How many.
        missed: u64,
    },
    /// The run is over. This is always its last event.
    Result(Box<Outcome>),
    /// An event of a later release, read from JSON. A run never sends this.
    #[serde(other)]
    Unknown,
}

pub(crate) fn millis(duration: std::time::Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
