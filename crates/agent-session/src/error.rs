//! How an operation on a session fails.

use agent_loop::{Busy, ToolsetError};

use crate::store::StoreError;

/// Why a session could not be opened or changed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SessionError {
    /// A turn is running.
    #[error(transparent)]
    Busy(#[from] Busy),
    /// The store failed or refused.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// A tool cannot be offered.
    #[error(transparent)]
    Tools(#[from] ToolsetError),
    /// The session has no turn of this number.
    #[error("there is no turn {0}; /tree lists them")]
    NoSuchTurn(u32),
    /// The checkpoints of the workspace could not be read or written. Only the `coding` feature
    /// gives this.
    #[error("cannot use the checkpoints: {0}; --keep-files rewinds without them")]
    Checkpoint(#[source] std::io::Error),
    /// This needs a store, and the session has none.
    #[error("sessions are not being saved, so there is no other to open")]
    NoStore,
}
