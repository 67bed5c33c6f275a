//! How a run starts: a prompt, or decisions on the calls that a paused run left.

use agent_protocol::{CallId, Input};
use agent_tools::ToolOutput;
use serde::{Deserialize, Serialize};

/// How a run begins. A string or an [`Input`] converts into a prompt.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Start {
    /// The user says something. Any pending calls are thereby denied.
    Prompt(Input),
    /// The conversation goes on from where it stopped, with these decisions on its pending calls.
    /// A pending call with no decision stays pending.
    Resume(Vec<(CallId, Decision)>),
}

impl<T: Into<Input>> From<T> for Start {
    fn from(prompt: T) -> Self {
        Self::Prompt(prompt.into())
    }
}

/// What to do with a pending call.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Decision {
    /// Run it, with exactly the logged arguments. A hook can still deny it.
    Approve,
    /// Do not run it, and give the model this reason.
    Deny(String),
    /// Do not run it: this is its output.
    Output(ToolOutput),
    /// Do not run it: it was carried out elsewhere, and failed with this message.
    Failure(String),
}
