//! What stops the command before a turn can start, and the exit status that each cause gets.

use agent_coder::{CoderError, ConfigError};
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

impl From<CoderError> for Failure {
    fn from(error: CoderError) -> Self {
        const SEE_LIST: &str = "see `agent sessions list --all`";
        match &error {
            CoderError::Config(ConfigError::Unreachable(_)) => Self::failed(error),
            CoderError::NoSavedSession => Self::usage(format!("{error}; {SEE_LIST}")),
            CoderError::Session(SessionError::Store(StoreError::NotFound(id))) => {
                Self::usage(format!("there is no session `{id}`; {SEE_LIST}"))
            }
            CoderError::Session(SessionError::Store(StoreError::Ambiguous(_)))
            | CoderError::Config(_) => Self::usage(error),
            _ => Self::failed(error),
        }
    }
}
