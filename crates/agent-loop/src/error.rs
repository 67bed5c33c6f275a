//! What can fail in a run.

use std::error::Error;
use std::sync::Arc;

use agent_protocol::{ErrorKind, ProviderError};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::json;

const CRASH_PREFIX: &str = "the run crashed: ";

/// Any error. When a hook returns one, the run ends with it.
pub type HookError = Box<dyn Error + Send + Sync>;

/// What failed. It serialises as `{"kind", "message"}`, so only those two can be read back.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RunError {
    /// A request failed, and no hook asked for another try.
    #[error(transparent)]
    Provider(ProviderError),
    /// A hook failed, as when a session cannot be saved. Downcast it to learn more.
    #[error(transparent)]
    Hook(Arc<dyn Error + Send + Sync>),
    /// The run was asked for something that makes no sense.
    #[error("{0}")]
    Misuse(String),
    /// A hook or provider panicked, or the runtime shut down.
    #[error("{CRASH_PREFIX}{0}")]
    Crash(String),
    /// Read from JSON, and of a kind that no run has, such as the command's `usage` and `startup`.
    #[error("{message}")]
    #[non_exhaustive]
    Other {
        /// The kind, as it was written.
        kind: String,
        /// What went wrong.
        message: String,
    },
}

impl RunError {
    /// Whether the same run may succeed later, as after an outage or a rate limit.
    pub fn is_retryable(&self) -> bool {
        matches!(self, Self::Provider(error) if error.transient)
    }
}

impl Serialize for RunError {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let kind = match self {
            Self::Provider(error) => json!(error.kind),
            Self::Hook(_) => json!("hook"),
            Self::Misuse(_) => json!("misuse"),
            Self::Crash(_) => json!("crash"),
            Self::Other { kind, .. } => json!(kind),
        };
        json!({ "kind": kind, "message": self.to_string() }).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for RunError {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Fields {
            kind: String,
            message: String,
        }
        let Fields { kind, message } = Fields::deserialize(deserializer)?;
        Ok(match (kind.as_str(), ErrorKind::deserialize(json!(kind))) {
            (_, Ok(kind)) => Self::Provider(ProviderError::new(kind, message)),
            ("hook", _) => Self::Hook(HookError::from(message).into()),
            ("misuse", _) => Self::Misuse(message),
            ("crash", _) => {
                Self::Crash(message.strip_prefix(CRASH_PREFIX).unwrap_or(&message).into())
            }
            _ => Self::Other { kind, message },
        })
    }
}
