//! Why a coder cannot start, or its sessions cannot be used.

use std::io;
use std::path::PathBuf;

use agent_config::ConfigError;
use agent_loop::{RunError, ToolsetError};
use agent_session::SessionError;
use agent_session::store::{SessionId, StoreError};
use serde_json::{Value, json};

use crate::Warning;

/// A failure of the coder, and not of its model. The message says what to do next.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CoderError {
    /// The settings cannot be used, or name no model that can be.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// A session cannot be found, opened, saved or rewound.
    #[error(transparent)]
    Session(#[from] SessionError),
    /// The folder to work in cannot be used.
    #[error("cannot work in {}: {source}", .path.display())]
    #[non_exhaustive]
    Folder {
        /// The folder, as it was given.
        path: PathBuf,
        /// What is wrong with it.
        source: io::Error,
    },
    /// The latest session was asked for, and the folder has none.
    #[error("this folder has no saved session")]
    NoSavedSession,
    /// Sessions were deleted, but not all of their checkpoints.
    #[error("some checkpoints stay until the next delete: {0}")]
    Prune(io::Error),
    /// The request that [`doctor`](crate::doctor()) makes failed, for this reason.
    #[error("the test request failed: {0}")]
    #[doc(hidden)]
    TestRequest(String),
    /// A [`login`](crate::login()) came to nothing, for this reason.
    #[error("no key was saved: {0}")]
    #[doc(hidden)]
    NoKeySaved(String),
    /// A [strict](crate::CoderBuilder::strict) coder has lost this part of its set-up.
    #[error("a strict run needs all of its set-up: {}", .0.message)]
    Strict(Warning),
    /// A file is not an exported session.
    #[error("cannot import {}: {why}. Make it with `sessions export --format jsonl`", .path.display())]
    #[non_exhaustive]
    Import {
        /// The file, as it was given.
        path: PathBuf,
        /// What is wrong with it.
        why: String,
    },
    /// A session cannot be imported, since a saved one has this id.
    #[error("there is a session `{0}` already; delete it, or import under another id with --id")]
    IdTaken(SessionId),
}

impl CoderError {
    /// Whether the cure is to set up a provider or its key.
    pub fn needs_login(&self) -> bool {
        matches!(self, Self::Config(ConfigError::NoProvider { .. } | ConfigError::NoKey { .. }))
    }

    /// Whether the same start may succeed later: a server was not up, or the session was in use.
    pub fn is_retryable(&self) -> bool {
        match self {
            Self::Config(ConfigError::Unreachable(error)) => error.transient,
            other => matches!(other, Self::Session(SessionError::Store(StoreError::Locked(_)))),
        }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        ConfigError::Invalid(message.into()).into()
    }
}

impl From<StoreError> for CoderError {
    fn from(error: StoreError) -> Self {
        Self::Session(error.into())
    }
}

impl From<ToolsetError> for CoderError {
    fn from(error: ToolsetError) -> Self {
        Self::Session(error.into())
    }
}

/// A turn's error as a script gets it: with `retryable`, and the kind `strict` if that is the cause.
#[doc(hidden)]
pub fn error_as_json(error: &RunError) -> Value {
    let mut fields = json!(error);
    fields["retryable"] = error.is_retryable().into();
    if let RunError::Hook(cause) = error {
        if let Some(CoderError::Strict(_)) = cause.downcast_ref() {
            fields["kind"] = "strict".into();
        }
        // Of two runs that start a session under one id, the loser learns it only as it saves.
        if let Some(StoreError::Conflict(_) | StoreError::Locked(_)) = cause.downcast_ref() {
            fields["retryable"] = true.into();
        }
    }
    fields
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn a_lost_race_for_a_session_id_is_retryable_and_a_full_disk_is_not() {
        let is_retryable = |cause: StoreError| {
            error_as_json(&RunError::Hook(Arc::new(cause)))["retryable"] == true
        };
        assert!(is_retryable(StoreError::Conflict("build-1".parse().unwrap())));
        assert!(!is_retryable(StoreError::Failed("no space left".into())));
    }
}
