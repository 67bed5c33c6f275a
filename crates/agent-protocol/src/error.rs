//! How a request to a provider fails.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The class of a provider's failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The key is missing, wrong or not allowed to do this.
    Auth,
    /// The money or the allowance has run out; waiting does not help.
    Quota,
    /// Too many requests for now.
    RateLimit,
    /// The request does not fit the model's window.
    ContextOverflow,
    /// The provider rejects the request as it stands.
    InvalidRequest,
    /// There is no such model or endpoint.
    NotFound,
    /// The provider failed on its side.
    Server,
    /// The connection failed, stalled or was cut.
    Network,
    /// The answer was not in the expected format.
    Protocol,
}

/// A failed request. It never holds a key.
#[derive(Clone, Debug, PartialEq, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
#[non_exhaustive]
pub struct ProviderError {
    /// The class of failure.
    pub kind: ErrorKind,
    /// The host, the provider's own words and the next step.
    pub message: String,
    /// Whether the same request may succeed later.
    #[serde(default)]
    pub transient: bool,
    /// How long the provider asked the client to wait.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_after: Option<Duration>,
    /// Whether the provider rejected reasoning in the history, and would take it without.
    #[serde(default)]
    pub stale_reasoning: bool,
    /// Whether a content filter rejected something in the request.
    #[serde(default)]
    pub content_filtered: bool,
}

impl ProviderError {
    /// An error that is transient if its kind usually is.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            transient: matches!(
                kind,
                ErrorKind::RateLimit | ErrorKind::Server | ErrorKind::Network
            ),
            retry_after: None,
            stale_reasoning: false,
            content_filtered: false,
        }
    }
}
