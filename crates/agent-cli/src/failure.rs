//! What stops the command before a turn can start, and the exit status that each cause gets.

use agent_config::ConfigError;
use agent_session::SessionError;
use agent_session::store::StoreError;
use agent_terminal::Exit;

pub(crate) struct Failure {
    pub(crate) exit: Exit,
    pub(crate) message: String,
}

impl Failure {
    pub(crate) fn usage(message: impl ToString) -> Self {
        Self { exit: Exit::Usage, message: message.to_string() }
    }

    pub(crate) fn failed(message: impl ToString) -> Self {
        Self { exit: Exit::Failed, message: message.to_string() }
    }
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        match error {
            ConfigError::Unreachable(_) => Self::failed(error),
            _ => Self::usage(error),
        }
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::NotFound(id) => {
                Self::usage(format!("there is no session `{id}`; see `agent sessions list --all`"))
            }
            StoreError::Ambiguous(_) => Self::usage(error),
            _ => Self::failed(error),
        }
    }
}

impl From<SessionError> for Failure {
    fn from(error: SessionError) -> Self {
        match error {
            SessionError::Store(error) => error.into(),
            _ => Self::failed(error),
        }
    }
}
