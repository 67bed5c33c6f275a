//! What the process tells its caller.

use std::process::ExitCode;

use agent_coder::Ending;

/// How the program ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Exit {
    /// 0: the turn completed, or the user left.
    Completed,
    /// 1: the provider or the program failed, or the model refused.
    Failed,
    /// 2: the flags, the configuration or the input cannot be used.
    Usage,
    /// 3: a limit stopped the turn.
    Limit,
    /// 4: a call needed an approval that nobody could give.
    Unapproved,
    /// 128 plus the number of the signal that cut the turn.
    Signal(u8),
}

impl Exit {
    pub(crate) const HUNG_UP: Self = Self::Signal(libc::SIGHUP as u8);
    pub(crate) const INTERRUPTED: Self = Self::Signal(libc::SIGINT as u8);
    pub(crate) const STDOUT_CLOSED: Self = Self::Signal(libc::SIGPIPE as u8);

    /// The exit status.
    pub fn code(self) -> u8 {
        match self {
            Self::Completed => 0,
            Self::Failed => 1,
            Self::Usage => 2,
            Self::Limit => 3,
            Self::Unapproved => 4,
            Self::Signal(number) => number.saturating_add(128),
        }
    }

    /// Whether this signal cuts clean-up short. SIGHUP does not: a closing terminal sends several.
    pub(crate) fn can_force(self) -> bool {
        self != Self::HUNG_UP
    }

    pub(crate) fn after(ending: Ending) -> Self {
        match ending {
            Ending::Completed => Self::Completed,
            Ending::Aborted => Self::INTERRUPTED,
            Ending::Blocked => Self::Unapproved,
            Ending::Limit => Self::Limit,
            _ => Self::Failed,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        exit.code().into()
    }
}

/// The user asked twice to stop: the program ends now, with no more clean-up.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Forced(pub(crate) Exit);
