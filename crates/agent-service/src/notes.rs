//! What the service writes in a session's log, so that another worker can tell how far a turn came.

use agent_loop::{Outcome, Usage};
use agent_session::store::{Body, Record};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) const KIND: &str = "service";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Note {
    /// What follows belongs to the turn of this id.
    Began(u64),
    /// The next message of the user's is the input of this id.
    Input(u64),
    /// What the turn has used, where that is more than its replies show.
    Used(Usage),
    Ended {
        turn: u64,
        outcome: Box<Outcome>,
    },
}

impl Note {
    pub(crate) fn of(record: &Record) -> Option<Self> {
        match &record.body {
            Body::Note(kind, data) if kind == KIND => Self::deserialize(data).ok(),
            _ => None,
        }
    }

    pub(crate) fn to_json(&self) -> Value {
        serde_json::to_value(self).expect("every key in a note is a string")
    }
}
