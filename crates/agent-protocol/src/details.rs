//! What a call did, as data for front ends and programs. The model reads the result's content.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::facts::lossy_path;
use crate::{CallFacts, ResultStatus};

/// What a call did. The model is never sent this.
///
/// A tool fills in what applies and need not mind the size, which is capped after it returns.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Details {
    /// The files that it changed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<FileChange>,
    /// How many more files it changed than are listed.
    #[serde(skip_serializing_if = "is_default")]
    pub files_left_out: usize,
    /// The command that it ran, or whose job it looked at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<CommandRun>,
    /// The latest calls of the sub-agent that it ran, in the order in which they ended.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<SubAgentCall>,
    /// How many calls came before those listed.
    #[serde(skip_serializing_if = "is_default")]
    pub calls_left_out: usize,
    /// Why it was not allowed to run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub denial: Option<String>,
}

impl Details {
    /// These details without what files hold and commands printed. Paths, counts and statuses stay.
    #[must_use]
    pub fn without_output(mut self) -> Self {
        self.files.iter_mut().for_each(|file| file.diff = None);
        if let Some(command) = &mut self.command {
            (command.output, command.note) = (None, None);
        }
        self
    }
}

impl From<FileChange> for Details {
    fn from(file: FileChange) -> Self {
        Self { files: vec![file], ..Self::default() }
    }
}

impl From<CommandRun> for Details {
    fn from(command: CommandRun) -> Self {
        Self { command: Some(command), ..Self::default() }
    }
}

/// What happened to one file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileChange {
    /// Its absolute path.
    #[serde(serialize_with = "lossy_path")]
    pub path: PathBuf,
    /// Whether it was created, modified or deleted.
    pub change: ChangeKind,
    /// How many lines were added.
    pub added: usize,
    /// How many lines were removed.
    pub removed: usize,
    /// The hunks of a unified diff, without the two lines that name the file. A cut keeps the start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<Excerpt>,
}

impl FileChange {
    /// A change with these hunks of a unified diff, from which the lines are counted.
    pub fn new(path: impl Into<PathBuf>, change: ChangeKind, hunks: impl Into<String>) -> Self {
        let diff = Excerpt::new(hunks);
        let count = |sign| diff.text.lines().filter(|line| line.starts_with(sign)).count();
        Self { path: path.into(), change, added: count('+'), removed: count('-'), diff: Some(diff) }
    }
}

/// Whether a file existed before a change, and does after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ChangeKind {
    /// It is new.
    Created,
    /// It is gone.
    Deleted,
    /// It was changed in any other way.
    #[serde(other)]
    Modified,
}

/// A command, and how far it got.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CommandRun {
    /// The command line.
    pub line: String,
    /// Whether it has ended, and how.
    pub state: CommandState,
    /// Its exit status, if it [exited](CommandState::Exited).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<i32>,
    /// The statuses of a pipeline in it: the last in which an earlier stage failed, or else the one
    /// that it ended with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub statuses: Option<PipelineStatuses>,
    /// The number of the signal, if it was [killed](CommandState::Killed).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signal: Option<i32>,
    /// The id of the background job that it is, or that holds the processes which it left running.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<u64>,
    /// What it printed since the last call that reported on it. A cut keeps the end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Excerpt>,
    /// What else a person should know, such as where all of a long output is saved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

impl CommandRun {
    /// A command in this state. Set its fields to say more.
    pub fn new(line: impl Into<String>, state: CommandState) -> Self {
        Self {
            line: line.into(),
            state,
            status: None,
            statuses: None,
            signal: None,
            job: None,
            output: None,
            note: None,
        }
    }
}

/// The exit status of each stage of a pipeline, in order. It displays as `3 | 0`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PipelineStatuses(pub Vec<i32>);

impl PipelineStatuses {
    /// Whether a stage before the last failed, which the pipeline's own status does not show. One
    /// that ended only because its reader had, as `yes` does in `yes | head`, has not failed.
    pub fn has_earlier_failure(&self) -> bool {
        const ENDED_BY_SIGPIPE: i32 = 128 + 13;
        self.0.iter().rev().skip(1).any(|status| ![0, ENDED_BY_SIGPIPE].contains(status))
    }
}

impl fmt::Display for PipelineStatuses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(i32::to_string).collect::<Vec<_>>().join(" | "))
    }
}

/// Whether a command has ended, and how.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CommandState {
    /// It runs on in the background.
    Running,
    /// It exited with a status.
    Exited,
    /// A signal ended it.
    Killed,
    /// It was stopped at its time limit.
    TimedOut,
    /// It was stopped on request, or by an abort.
    Stopped,
    /// How it ended is not known.
    #[serde(other)]
    Unknown,
}

/// One call that a sub-agent made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SubAgentCall {
    /// The tool's name.
    pub name: String,
    /// What the call was about.
    pub facts: CallFacts,
    /// How it ended.
    pub status: ResultStatus,
    /// What it did, [without output](Details::without_output). If it ran a sub-agent in turn, the
    /// calls of that one are listed before this call and not inside it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub details: Details,
}

impl SubAgentCall {
    /// A call that ended with this status.
    pub fn new(
        name: impl Into<String>,
        facts: CallFacts,
        status: ResultStatus,
        details: Details,
    ) -> Self {
        Self { name: name.into(), facts, status, details: details.without_output() }
    }
}

/// A text, or as much of it as was kept.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Excerpt {
    /// The part that was kept.
    pub text: String,
    /// How many lines the whole text has.
    pub lines: usize,
    /// Whether any of it is missing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cut: bool,
}

impl Excerpt {
    /// All of `text`.
    pub fn new(text: impl Into<String>) -> Self {
        let text = text.into();
        Self { lines: text.lines().count(), text, cut: false }
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
