//! What a call is about, so that a front end can show it without knowing the tool.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use crate::ToolCall;

const MAX_TITLE_CHARS: usize = 200;

/// The names of the arguments that usually say most about a call, best first.
const TITLE_ARGUMENTS: [&str; 7] =
    ["command", "pattern", "path", "url", "description", "name", "query"];

/// What is known of a call before it runs. The model is never sent this.
///
/// The texts come from the model: make them safe before showing them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct CallFacts {
    /// The sort of work that it does.
    pub kind: CallKind,
    /// What it acts on, on one line to show after the tool's name. It may be empty.
    pub title: String,
    /// The absolute paths of the files and folders that it names.
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "lossy_paths")]
    pub paths: Vec<PathBuf>,
}

/// The sort of work that a call does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CallKind {
    /// Reads something that is at hand, such as a file.
    Read,
    /// Looks for files, or through them.
    Search,
    /// Creates, changes or deletes files.
    Edit,
    /// Runs a command. Its progress is the command's output.
    Execute,
    /// Reads, waits for or stops a command that runs in the background.
    Job,
    /// Gets something from the network.
    Fetch,
    /// Runs a sub-agent. Its progress is a line for each step.
    SubAgent,
    /// Is passed to another program, such as an MCP server. Its progress is a line for each step.
    Remote,
    /// Anything else, and any kind that a later release adds.
    #[default]
    #[serde(other)]
    Other,
}

impl CallFacts {
    /// What the arguments alone tell: a title. Use it for a call whose facts were not saved.
    pub fn from_arguments(call: &ToolCall) -> Self {
        let text_of = |name: &str| call.arguments.get(name).and_then(Value::as_str);
        let first_text = || call.arguments.as_object()?.values().find_map(Value::as_str);
        let subject = TITLE_ARGUMENTS.into_iter().find_map(text_of).or_else(first_text);
        let subject = subject.unwrap_or_default().trim();
        match (text_of("pattern"), text_of("path")) {
            (Some(_), Some(path)) if !matches!(path, "" | ".") => {
                Self::default().with_title(format!("{subject} in {path}"))
            }
            _ => Self::default().with_title(subject),
        }
    }

    /// These facts with another kind.
    #[must_use]
    pub fn with_kind(self, kind: CallKind) -> Self {
        Self { kind, ..self }
    }

    /// These facts with another title, which is put on one line and cut after 200 characters.
    #[must_use]
    pub fn with_title(self, title: impl AsRef<str>) -> Self {
        let mut chars = title.as_ref().trim().chars().map(|it| if it == '\n' { '↵' } else { it });
        let mut title: String = chars.by_ref().take(MAX_TITLE_CHARS).collect();
        title.extend(chars.next().map(|_| '…'));
        Self { title, ..self }
    }
}

/// Serde refuses a path that is not UTF-8, which would make its session impossible to save.
pub(crate) fn lossy_path<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.to_string_lossy())
}

fn lossy_paths<S: Serializer>(paths: &[PathBuf], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(paths.iter().map(|path| path.to_string_lossy()))
}
