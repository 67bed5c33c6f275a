//! The error of building a provider, or of choosing a preset or an option by name.

use agent_protocol::ProviderError;

/// Why a provider could not be set up. It never holds a key.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// No preset's variables are set.
    #[error("no provider is set up: set one of {}", .variables.join(", "))]
    #[non_exhaustive]
    NoProvider {
        /// The variables that were tried.
        variables: Vec<String>,
    },
    /// There is no preset, dialect or thinking level of this name.
    #[error("there is no {what} called `{name}`; choose from {}", .choices.join(", "))]
    #[non_exhaustive]
    UnknownName {
        /// What was being named.
        what: &'static str,
        /// The name that was given.
        name: String,
        /// The names that exist.
        choices: Vec<String>,
    },
    /// The provider needs a key and has none.
    #[error("{provider} needs a key: set {}", .variables.join(" or "))]
    #[non_exhaustive]
    MissingKey {
        /// The preset's name.
        provider: String,
        /// The variables that may hold the key.
        variables: Vec<String>,
    },
    /// No model was named, and the preset has no default and its server offers none.
    #[error("{provider} has no model to use by default: name one")]
    #[non_exhaustive]
    MissingModel {
        /// The preset's name.
        provider: String,
    },
    /// A setting has a value that cannot be sent.
    #[error("{setting} is not valid: {why}")]
    #[non_exhaustive]
    Invalid {
        /// Which setting.
        setting: String,
        /// What is wrong with it.
        why: String,
    },
    /// A local server could not be asked for its model.
    #[error(transparent)]
    Discovery(ProviderError),
}

impl SetupError {
    pub(super) fn invalid(setting: impl Into<String>, why: impl Into<String>) -> Self {
        Self::Invalid { setting: setting.into(), why: why.into() }
    }
}
