//! What stops the command before a turn can start, and the exit status that each cause gets.

use agent_coder::{CoderError, ConfigError};
use agent_session::SessionError;
use agent_session::store::StoreError;
use agent_terminal::{Exit, Terminal};

pub(crate) struct Failure {
    pub(crate) exit: Exit,
    message: String,
    is_retryable: bool,
}

impl Failure {
    pub(crate) fn new(exit: Exit, message: impl ToString) -> Self {
        Self { exit, message: message.to_string(), is_retryable: false }
    }

    pub(crate) fn usage(message: impl ToString) -> Self {
        Self::new(Exit::Usage, message)
    }

    pub(crate) fn failed(message: impl ToString) -> Self {
        Self::new(Exit::Failed, message)
    }

    pub(crate) fn report(self, terminal: &Terminal) -> Exit {
        match self.is_retryable {
            true => terminal.fail_for_now(self.exit, self.message),
            false => terminal.fail(self.exit, self.message),
        }
    }
}

impl From<CoderError> for Failure {
    fn from(error: CoderError) -> Self {
        const SEE_LIST: &str = "see `agent sessions list --all`";
        match &error {
            _ if error.is_retryable() => Self { is_retryable: true, ..Self::failed(error) },
            CoderError::Config(ConfigError::Unreachable(_)) => Self::failed(error),
            CoderError::NoSavedSession => Self::usage(format!("{error}; {SEE_LIST}")),
            CoderError::Session(SessionError::Store(StoreError::NotFound(id))) => {
                Self::usage(format!("there is no session `{id}`; {SEE_LIST}"))
            }
            CoderError::Session(SessionError::Store(StoreError::Ambiguous(_)))
            | CoderError::Import { .. }
            | CoderError::IdTaken(_)
            | CoderError::Config(_) => Self::usage(error),
            _ => Self::failed(error),
        }
    }
}
