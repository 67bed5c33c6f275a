//! How a hook of another crate keeps something in a session's log.

use std::fmt;

use serde_json::Value;

use crate::journal::Journal;
use crate::store::{Log, SessionId, StoreError};
use crate::tree::note;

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

    /// The data of the latest note of this kind, on any branch.
    pub fn last(&self, kind: &str) -> Option<Value> {
        self.0.with_log(|log| log.last_note(kind).cloned())
    }

    /// Adds a note as [`Session::note`](crate::Session::note) does, and saves it at once.
    pub async fn save(&self, kind: &str, data: Value) -> Result<(), StoreError> {
        self.0.note(kind, data).await
    }
}

impl Log {
    pub(crate) fn last_note(&self, kind: &str) -> Option<&Value> {
        let held = self.records.iter().rev().find_map(|record| note(record, kind));
        held.or_else(|| self.earlier.last_notes.get(kind))
    }
}

impl fmt::Debug for Notes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Notes").field(&self.session_id()).finish()
    }
}
