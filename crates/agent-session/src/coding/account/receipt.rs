//! The receipt, as data and as text.

use std::fmt;

use agent_loop::{ChangeKind, CommandRun, CommandState, PipelineStatuses};
use serde::{Deserialize, Serialize};

use crate::excerpt;

/// How many files, and how many commands, the text lists.
const MAX_SHOWN: usize = 10;

/// What a turn changed, its sub-agents included, and what ran afterwards. It displays as a few
/// lines, or as nothing if no file changed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Receipt {
    /// The files that changed, in order of path. One that was changed back is not among them.
    pub files: Vec<ChangedFile>,
    /// How many more files changed than are listed.
    pub files_left_out: usize,
    /// The commands that ended after the last change, in order, the one that made it included.
    pub commands: Vec<EndedCommand>,
    /// Why the list of files may not be whole, in sentences.
    pub caveats: Vec<String>,
}

/// The net change to one file. Lines are not counted in a file that is binary or too large to save.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ChangedFile {
    /// From the workspace, or absolute if it lies outside.
    pub path: String,
    /// Whether it was created, modified or deleted.
    pub change: ChangeKind,
    /// How many lines were added.
    pub added: usize,
    /// How many lines were removed.
    pub removed: usize,
}

/// A command that ran to some end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct EndedCommand {
    /// The command line.
    pub command: String,
    /// Its exit status, if it exited.
    pub status: Option<i32>,
    /// For a pipeline, the status of each stage, as in [`CommandRun::statuses`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub statuses: Option<PipelineStatuses>,
    /// How it ended.
    pub state: CommandState,
    /// Whether it made the last change.
    #[serde(default)]
    pub changed_files: bool,
}

impl EndedCommand {
    pub(super) fn of(run: &CommandRun) -> Option<Self> {
        let (command, status, state) = (run.line.clone(), run.status, run.state);
        (state != CommandState::Running).then_some(Self {
            command,
            status,
            statuses: run.statuses.clone(),
            state,
            changed_files: false,
        })
    }

    fn ending(&self) -> String {
        let failed_pipeline = self.statuses.as_ref().filter(|it| it.has_earlier_failure());
        match (self.status, self.state) {
            (Some(status), _) if let Some(statuses) = failed_pipeline => {
                format!("exit {status} (a stage failed: {statuses})")
            }
            (Some(status), _) => format!("exit {status}"),
            (_, CommandState::Killed) => "killed".into(),
            (_, CommandState::TimedOut) => "timed out".into(),
            (_, CommandState::Stopped) => "stopped".into(),
            _ => "unknown".into(),
        }
    }
}

impl fmt::Display for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = self.files.len() + self.files_left_out;
        let mut lines = Vec::new();
        if count > 0 {
            lines.push(format!("Changed {count} file{}:", if count == 1 { "" } else { "s" }));
            lines.extend(self.files.iter().take(MAX_SHOWN).map(ChangedFile::line));
            lines.extend((count > MAX_SHOWN).then(|| format!("  and {} more", count - MAX_SHOWN)));
            self.describe_commands(&mut lines);
        }
        lines.extend(self.caveats.iter().cloned());
        // A line break in a path must not be able to fake a line of the receipt.
        let lines: Vec<_> = lines.iter().map(|line| line.replace(char::is_control, "?")).collect();
        f.write_str(&lines.join("\n"))
    }
}

impl Receipt {
    fn describe_commands(&self, lines: &mut Vec<String>) {
        let line = |it: &EndedCommand| format!("  {:<9} {}", it.ending(), excerpt(&it.command));
        let (maker, since) = match self.commands.split_first() {
            Some((first, rest)) if first.changed_files => (Some(first), rest),
            _ => (None, &self.commands[..]),
        };
        lines.extend(
            maker.into_iter().flat_map(|it| ["The last change was made by:".into(), line(it)]),
        );
        lines.push(match since.len() {
            0 => "Nothing was run since.".into(),
            1..=MAX_SHOWN => "Run since:".into(),
            count => format!("Run since, the last {MAX_SHOWN} of {count}:"),
        });
        lines.extend(since[since.len().saturating_sub(MAX_SHOWN)..].iter().map(line));
    }
}

impl ChangedFile {
    fn line(&self) -> String {
        let change = match self.change {
            ChangeKind::Created => "created",
            ChangeKind::Deleted => "deleted",
            _ => "modified",
        };
        match (self.added, self.removed) {
            (0, 0) => format!("  {change:<9} {}", self.path),
            (added, removed) => format!("  {change:<9} {} (+{added} -{removed})", self.path),
        }
    }
}
