//! What a call would do, declared before it runs. Scheduling and permissions both read this.

use std::path::{Path, PathBuf};

/// One thing that a call would do.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Effect {
    /// Reads this file, or what is in this folder. The path is absolute; links are not resolved.
    Read(PathBuf),
    /// Creates or changes this file. The path is absolute; links are not resolved.
    Write(PathBuf),
    /// Runs this shell command line with the user's full rights.
    Command(String),
    /// Runs this shell command line inside a sandbox that is known to be enforced.
    SandboxedCommand(String),
    /// Connects to this URL.
    Network(String),
    /// Does nothing that needs permission by itself, but must run alone and in order, as a call
    /// that controls the agent's own jobs must.
    Internal,
    /// Only runs a sub-agent, whose calls are judged one by one. Neighbouring calls of this kind
    /// run side by side for as long as their sub-agents only read.
    Delegate,
    /// Might do anything.
    Unknown,
    /// Types this into a running program that is not a shell. Unless it only stops the program, the
    /// call also declares the command that started it.
    Input(String),
    /// The call's command starts in this folder, and not in the workspace. The path is absolute;
    /// links are not resolved.
    WorkingFolder(PathBuf),
}

/// All that a call would do. The default is [`Effect::Unknown`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Effects(Vec<Effect>);

impl Effects {
    /// A call that changes nothing and reads no file, such as a sum or a look-up.
    pub fn none() -> Self {
        Self(Vec::new())
    }

    /// Whether the call may run beside others of its kind.
    pub fn is_read_only(&self) -> bool {
        self.iter().all(|effect| matches!(effect, Effect::Read(_)))
    }

    /// The folder of its [`Effect::WorkingFolder`], if it has one.
    pub fn working_folder(&self) -> Option<&Path> {
        self.iter().find_map(|effect| match effect {
            Effect::WorkingFolder(folder) => Some(folder.as_path()),
            _ => None,
        })
    }

    /// A command `line` of this call as a person approves it: after a `cd` to any working folder.
    #[doc(hidden)]
    pub fn line_with_folder(&self, line: &str) -> String {
        let Some(folder) = self.working_folder() else { return line.to_owned() };
        format!("cd '{}' && {line}", folder.to_string_lossy().replace('\'', r"'\''"))
    }

    /// Each effect.
    pub fn iter(&self) -> impl Iterator<Item = &Effect> {
        self.0.iter()
    }
}

impl Default for Effects {
    fn default() -> Self {
        Effect::Unknown.into()
    }
}

impl From<Effect> for Effects {
    fn from(effect: Effect) -> Self {
        Self(vec![effect])
    }
}

impl FromIterator<Effect> for Effects {
    fn from_iter<I: IntoIterator<Item = Effect>>(effects: I) -> Self {
        Self(effects.into_iter().collect())
    }
}
