//! Why the service refuses a request.

use agent_loop::CallId;
use agent_session::store::StoreError;

/// Why a request was refused, or failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServiceError {
    /// The tenant has no conversation of this id.
    #[error("there is no such conversation")]
    NotFound,
    /// The input has nothing in it.
    #[error("the text is blank")]
    Blank,
    /// The input is larger than a whole inbox.
    #[error("the input is larger than {limit} bytes; send less")]
    #[non_exhaustive]
    TooLarge {
        /// The most that may wait in one conversation.
        limit: usize,
    },
    /// Too much input waits already. Nothing was stored.
    #[error("the inbox is full; send this again once the conversation has caught up")]
    InboxFull,
    /// The key was used before, for other input.
    #[error("this key was used for other input; use a new key")]
    KeyReused,
    /// A turn is running or queued.
    #[error("a turn is running; steer it or wait")]
    Busy,
    /// No turn is running or queued.
    #[error("no turn is running")]
    Idle,
    /// A decision names a call that does not wait for one, or that another decision names too.
    #[error("call `{0}` is not pending; it may have been decided already")]
    NotPending(CallId),
    /// The conversation has not reached the event that a follower says it saw.
    #[error("there is no event {0} in this conversation; follow it from 0")]
    UnknownEvent(u64),
    /// This copy has shut down, and the turn goes on elsewhere.
    #[error("this server has shut down; follow the conversation on another")]
    ShutDown,
    /// The store failed. The request may have taken effect, so repeat it with the same key.
    #[error(transparent)]
    Store(StoreError),
}

impl From<StoreError> for ServiceError {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::NotFound(_) => Self::NotFound,
            error => Self::Store(error),
        }
    }
}

pub(crate) type Result<T, E = ServiceError> = std::result::Result<T, E>;
