//! What can be wrong with the settings.

use std::path::{Path, PathBuf};

use agent_loop::ProviderError;
use agent_loop::providers::SetupError;

/// Why the settings cannot be used. The message says what to do, and never holds a key.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// A file cannot be read, understood or saved.
    #[error("{}{}: {problem}", .path.display(), .line.map_or(String::new(), |n| format!(":{n}")))]
    #[non_exhaustive]
    File {
        /// The file.
        path: PathBuf,
        /// The line, from 1, if the fault is on one.
        line: Option<usize>,
        /// What is wrong.
        problem: String,
    },
    /// No provider is named, and no preset's variables are set.
    #[error(
        "no provider is set up. Run `agent --login`; or set one of {}; or name a local server, as in --provider ollama; \
         or try the offline demo model with --mock",
        .variables.join(", ")
    )]
    #[non_exhaustive]
    NoProvider {
        /// The variables that were tried.
        variables: Vec<String>,
    },
    /// The provider that was chosen has no key.
    #[error(
        "{provider} needs a key: set {}, run `agent --login {provider}`, or try the offline demo \
         model with --mock",
        .variables.join(" or ")
    )]
    #[non_exhaustive]
    NoKey {
        /// Its name.
        provider: String,
        /// The variables that may hold the key.
        variables: Vec<String>,
    },
    /// A setting is missing or has a value that cannot be used.
    #[error("{0}")]
    Invalid(String),
    /// The settings may be right, but a local server could not be asked for its model.
    #[error(transparent)]
    Unreachable(ProviderError),
}

impl ConfigError {
    pub(crate) fn in_file(path: &Path, line: Option<usize>, problem: impl Into<String>) -> Self {
        Self::File { path: path.into(), line, problem: problem.into() }
    }

    /// The library's error, with the next step that a user of the command can take.
    pub(crate) fn of_setup(error: SetupError) -> Self {
        match error {
            SetupError::NoProvider { variables, .. } => Self::NoProvider { variables },
            SetupError::Discovery(error) => Self::Unreachable(error),
            SetupError::MissingKey { provider, variables, .. } => {
                Self::NoKey { provider, variables }
            }
            SetupError::MissingModel { .. } => Self::Invalid(format!("{error} with --model")),
            _ => Self::Invalid(error.to_string()),
        }
    }
}

/// The choice that `word` is most like, if it is near enough to be a typing mistake or a
/// longer or shorter name for the same thing.
pub(crate) fn nearest<'a>(word: &str, choices: &[&'a str]) -> Option<&'a str> {
    let word = word.to_lowercase().replace('-', "_");
    let likeness = |choice: &str| {
        let choice = choice.to_lowercase().replace('-', "_");
        let is_part = word.len() > 2 && (choice.contains(&word) || word.contains(&choice));
        strsim::normalized_damerau_levenshtein(&word, &choice) + if is_part { 0.3 } else { 0.0 }
    };
    let scored = choices.iter().rev().map(|&choice| (likeness(choice), choice));
    let (score, best) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (score >= 0.5).then_some(best)
}
