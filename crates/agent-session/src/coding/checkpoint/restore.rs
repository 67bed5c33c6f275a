//! Working out what a restore would do, and saying so.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};

use super::changes::{State, changes, is_same, on_disk};
use super::listing::{Node, stamp_of};
use super::{Operation, Snapshot};

/// The most paths that are shown of each kind: those that change, and those left alone.
const MAX_SHOWN_PATHS: usize = 50;
pub(super) const CHANGED_SINCE: &str = "changed since";

/// What a restore would do or, once applied, what it did. It displays as one line for each path.
#[derive(Clone, Debug, Default)]
pub struct Restore {
    /// In order of path.
    pub(super) changes: Vec<PathChange>,
    pub(super) left_alone: Vec<(PathBuf, String)>,
    pub(super) warnings: Vec<String>,
}

#[derive(Clone, Debug)]
pub(super) struct PathChange {
    pub(super) path: PathBuf,
    pub(super) from: State,
    pub(super) to: State,
}

impl Restore {
    /// The files, links and folders that change, relative to the workspace.
    pub fn changed(&self) -> impl Iterator<Item = &Path> {
        self.changes.iter().map(|change| &*change.path)
    }

    /// The paths that cannot be restored, each with the reason.
    pub fn left_alone(&self) -> impl Iterator<Item = (&Path, &str)> {
        self.left_alone.iter().map(|(path, why)| (&**path, &**why))
    }
}

/// Applies the steps to each path separately, starting from what it holds now. A step skips a path
/// that is not as it expects, so the user's change between two turns survives undoing both.
pub(super) fn plan(operation: &Operation, steps: &[(Snapshot, Snapshot)]) -> io::Result<Restore> {
    let mut restore = Restore::default();
    for (path, steps) in changes(operation, steps)? {
        operation.check_cancelled()?;
        let now = on_disk(&operation.root, &path);
        let (mut state, mut problem) = (now, None);
        for (from, to) in steps {
            match (from, to) {
                _ if is_same(state, to)
                    || is_left_out_and_unchanged(&operation.root.join(&path), to) =>
                {
                    problem = None
                }
                (Some(Node::LeftOut { reason, .. }), _)
                | (_, Some(Node::LeftOut { reason, .. })) => {
                    problem = Some(reason.to_string());
                }
                _ if is_same(state, from) => state = to,
                _ => problem = Some(CHANGED_SINCE.into()),
            }
        }
        restore.left_alone.extend(problem.map(|why| (path.clone(), why)));
        if !is_same(now, state) {
            restore.changes.push(PathChange { path, from: now, to: state });
        }
    }
    Ok(restore)
}

/// Whether something that was left out has not changed since.
fn is_left_out_and_unchanged(path: &Path, state: State) -> bool {
    let Some(Node::LeftOut { stamp, .. }) = state else { return false };
    path.symlink_metadata().is_ok_and(|now| stamp_of(path, &now) == stamp)
}

impl fmt::Display for Restore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for PathChange { path, from, to } in self.changes.iter().take(MAX_SHOWN_PATHS) {
            let verb = match (from, to) {
                (_, None) => "delete",
                (None, _) => "recreate",
                _ => "restore",
            };
            let slash = if to.or(*from).and_then(Node::listing).is_some() { "/" } else { "" };
            writeln!(f, "  {verb:<12} {}{slash}", one_line(path))?;
        }
        write_rest(f, self.changes.len())?;
        for (path, why) in self.left_alone().take(MAX_SHOWN_PATHS) {
            writeln!(f, "  not restored {} ({why})", one_line(path))?;
        }
        write_rest(f, self.left_alone.len())?;
        self.warnings.iter().try_for_each(|warning| writeln!(f, "{warning}"))
    }
}

fn write_rest(f: &mut fmt::Formatter<'_>, count: usize) -> fmt::Result {
    match count.saturating_sub(MAX_SHOWN_PATHS) {
        0 => Ok(()),
        rest => writeln!(f, "  and {rest} more"),
    }
}

/// The path without control characters, so that a line break in it cannot fake a second entry.
pub(super) fn one_line(path: &Path) -> String {
    path.to_string_lossy().replace(char::is_control, "?")
}
