//! How much may run without asking.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// How much may run without asking. Deny rules hold in every mode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Mode {
    /// Reads in the workspace. All else is denied.
    ReadOnly,
    /// Reads in the workspace, and commands that only read.
    #[default]
    Ask,
    /// Also edits in the workspace, and any command inside the sandbox.
    Auto,
    /// Everything that no deny rule names.
    Bypass,
    /// As [`Self::Ask`], but edits in the workspace run.
    Edits,
    /// Reads, and commands that only read. All that could change something is denied.
    Plan,
}

impl Mode {
    /// Every mode, the strictest first.
    pub const ALL: &[Self] =
        &[Self::ReadOnly, Self::Plan, Self::Ask, Self::Edits, Self::Auto, Self::Bypass];

    /// What runs in it, as a clause for a menu.
    pub fn meaning(self) -> &'static str {
        match self {
            Self::ReadOnly => "reads in the workspace run; all else is denied",
            Self::Plan => "reads and commands that only read run; nothing changes",
            Self::Edits => {
                "reads, edits in the workspace and commands that only read run; all else asks"
            }
            Self::Auto => "edits in the workspace and sandboxed commands run too",
            Self::Bypass => "everything runs that no deny rule names",
            Self::Ask => "reads in the workspace and commands that only read run; all else asks",
        }
    }

    /// The name that flags and settings use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::ReadOnly => "read-only",
            Self::Plan => "plan",
            Self::Ask => "ask",
            Self::Edits => "edits",
            Self::Auto => "auto",
            Self::Bypass => "bypass",
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for Mode {
    type Err = ParseModeError;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let found = Self::ALL.iter().find(|mode| mode.as_str() == name);
        found.copied().ok_or_else(|| ParseModeError(name.to_owned()))
    }
}

/// The text names no [`Mode`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a permission mode; use read-only, plan, ask, edits, auto or bypass")]
pub struct ParseModeError(String);
