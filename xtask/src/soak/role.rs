//! The ways in which a worker uses the agent.

use super::agent::Front;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    /// One process for all its turns, with `/clear` between sessions. Its memory must stay flat.
    ManySessions,
    /// One process and one session. Its memory may grow only with the log.
    OneSession,
    /// On a terminal, the only place to steer.
    Typist,
    /// Is often killed, and resumes in any dialect.
    Crasher,
    /// As a crasher, but takes up each cut turn with `--finish`.
    Finisher,
    /// As a crasher, but its commands run in the sandbox, and try to get out.
    Sandboxed,
    /// As a crasher, but through `--acp`, where it approves each change.
    Editor,
    /// Two agents in one workspace, which undo their turns.
    Pair,
}

impl Role {
    pub(super) fn is_long_lived(self) -> bool {
        matches!(self, Self::ManySessions | Self::OneSession)
    }

    pub(super) fn front(self) -> Front {
        match self {
            Self::Typist => Front::Terminal,
            Self::Editor => Front::Editor,
            _ => Front::Pipes,
        }
    }

    pub(super) fn flags(self) -> &'static str {
        match self {
            Self::Sandboxed => "--permission-mode auto --deny edit(guarded.txt)",
            Self::Editor => "--permission-mode ask",
            _ => "--permission-mode bypass",
        }
    }
}
