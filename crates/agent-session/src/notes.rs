//! How a hook of another crate keeps something in a session's log.

use std::fmt;

use serde_json::Value;

use crate::journal::Journal;
use crate::store::{Body, Log, SessionId, StoreError};

/// The notes of one session, which the model never sees. Hooks find them in the turn's typed
/// context.
#[derive(Clone)]
#[doc(hidden)]
pub struct Notes(pub(crate) Journal);

impl Notes {
    /// Whose they are.
    pub fn session_id(&self) -> SessionId {
        self.0.id()
    }

    /// See [`Log::last_note`].
    pub fn last(&self, kind: &str) -> Option<Value> {
        self.0.with_log(|log| log.last_note(kind).cloned())
    }

    /// Adds a note as [`Session::note`](crate::Session::note) does, and saves it at once.
    pub async fn save(&self, kind: &str, data: Value) -> Result<(), StoreError> {
        self.0.note(kind, data).await
    }
}

impl Log {
    /// The data of the latest note of this kind, on any branch.
    pub fn last_note(&self, kind: &str) -> Option<&Value> {
        self.records.iter().rev().find_map(|record| match &record.body {
            Body::Note(own, data) if own == kind => Some(data),
            _ => None,
        })
    }
}

impl fmt::Debug for Notes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Notes").field(&self.session_id()).finish()
    }
}
