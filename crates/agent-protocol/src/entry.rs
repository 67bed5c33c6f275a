//! The log: everything that happens in a conversation, as entries that never change.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{CallId, Message, ModelId, ToolCall, ToolResult, ToolSpec};

/// One thing that happened. [`History`](crate::History) folds these into a request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", content = "data", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Entry {
    /// The user, the program or the model said something.
    Message(Message),
    /// A call is about to run. From here on it may have had its effect.
    #[non_exhaustive]
    CallStarted {
        /// Which call.
        call_id: CallId,
    },
    /// A call ended, or was refused.
    CallFinished(ToolResult),
    /// A call waits for a decision from outside the run.
    CallDeferred(PendingCall),
    /// The next request will not extend the last one.
    Rebase(Rebase),
}

impl Entry {
    /// Says that a call is about to run.
    pub fn call_started(call_id: CallId) -> Self {
        Self::CallStarted { call_id }
    }
}

impl From<Message> for Entry {
    fn from(message: Message) -> Self {
        Self::Message(message)
    }
}

impl From<Rebase> for Entry {
    fn from(rebase: Rebase) -> Self {
        Self::Rebase(rebase)
    }
}

/// A call that waits for a decision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PendingCall {
    /// The call, with exactly the arguments that it will run with if approved.
    pub call: ToolCall,
    /// Whatever the hook or tool that deferred it wants the decider to know.
    pub detail: Value,
}

impl PendingCall {
    /// Marks `call` as waiting.
    pub fn new(call: ToolCall, detail: impl Into<Value>) -> Self {
        Self { call, detail: detail.into() }
    }
}

/// The start of a new epoch: the only way to change what earlier requests held.
///
/// Every rebase drops the reasoning and vendor data so far, which are bound to the old prefix.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rebase {
    /// Why the prefix had to change, for people to read.
    pub reason: String,
    /// The model from now on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<ModelId>,
    /// The system prompt from now on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub system: Option<Arc<str>>,
    /// The tools from now on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tools: Option<Arc<[ToolSpec]>>,
    /// Changes to the messages. Each sees the positions that the one before left.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub edits: Vec<Edit>,
}

impl Rebase {
    /// A rebase that only drops reasoning. Set its fields to change more.
    pub fn new(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), model: None, system: None, tools: None, edits: Vec::new() }
    }
}

/// A change to the messages, by position. A position between calls and their results counts as
/// the one after the results, so no edit can part the two.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Edit {
    /// Takes messages out.
    #[non_exhaustive]
    Remove {
        /// Which.
        range: Range<usize>,
    },
    /// Puts a message in.
    #[non_exhaustive]
    Insert {
        /// The position that it takes.
        at: usize,
        /// The message.
        message: Message,
    },
    /// Puts a text in place of each result that is longer than it.
    #[non_exhaustive]
    ClearResults {
        /// The messages to look among.
        range: Range<usize>,
        /// What stands for a cleared result.
        text: String,
    },
}

impl Edit {
    /// Takes these messages out.
    pub fn remove(range: Range<usize>) -> Self {
        Self::Remove { range }
    }

    /// Puts `message` at this position.
    pub fn insert(at: usize, message: Message) -> Self {
        Self::Insert { at, message }
    }

    /// Puts `text` in place of each result among these messages that is longer than it.
    pub fn clear_results(range: Range<usize>, text: impl Into<String>) -> Self {
        Self::ClearResults { range, text: text.into() }
    }
}
