//! Working out what a restore would do, and saying so.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};

use super::changes::{State, changes, is_alike, present};
use super::listing::{Node, stamp_of};
use super::{Job, Snapshot};

/// The most paths that are shown of each kind: those that change, and those left alone.
const MAX_SHOWN_PATHS: usize = 50;
pub(super) const CHANGED_SINCE: &str = "changed since";

/// What a restore would do or, once applied, what it did. It displays as one line for each path.
#[derive(Clone, Debug, Default)]
pub struct Restore {
    /// In order of path.
    pub(super) moves: Vec<Move>,
    pub(super) left_alone: Vec<(PathBuf, String)>,
    pub(super) warnings: Vec<String>,
}

#[derive(Clone, Debug)]
pub(super) struct Move {
    pub(super) path: PathBuf,
    pub(super) from: State,
    pub(super) to: State,
}

impl Restore {
    /// The files, links and folders that change, relative to the workspace.
    pub fn changed(&self) -> impl Iterator<Item = &Path> {
        self.moves.iter().map(|one| &*one.path)
    }

    /// The paths that cannot be restored, each with the reason.
    pub fn left_alone(&self) -> impl Iterator<Item = (&Path, &str)> {
        self.left_alone.iter().map(|(path, why)| (&**path, &**why))
    }
}

/// Each path goes through the steps by itself, starting from what it holds now. A step that does not
/// find what it expects passes it by, so a change made between two turns survives undoing both.
pub(super) fn plan(job: &Job, steps: &[(Snapshot, Snapshot)]) -> io::Result<Restore> {
    let mut restore = Restore::default();
    for (path, steps) in changes(job, steps)? {
        job.check_is_wanted()?;
        let now = present(&job.root, &path);
        let (mut state, mut problem) = (now, None);
        for (from, to) in steps {
            match (from, to) {
                _ if is_alike(state, to) || still_is(&job.root.join(&path), to) => problem = None,
                (Some(Node::LeftOut { reason, .. }), _)
                | (_, Some(Node::LeftOut { reason, .. })) => {
                    problem = Some(reason.to_string());
                }
                _ if is_alike(state, from) => state = to,
                _ => problem = Some(CHANGED_SINCE.into()),
            }
        }
        restore.left_alone.extend(problem.map(|why| (path.clone(), why)));
        if !is_alike(now, state) {
            restore.moves.push(Move { path, from: now, to: state });
        }
    }
    Ok(restore)
}

/// Whether something that was left out has not changed since.
fn still_is(path: &Path, state: State) -> bool {
    let Some(Node::LeftOut { stamp, .. }) = state else { return false };
    path.symlink_metadata().is_ok_and(|now| stamp_of(path, &now) == stamp)
}

impl fmt::Display for Restore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Move { path, from, to } in self.moves.iter().take(MAX_SHOWN_PATHS) {
            let verb = match (from, to) {
                (_, None) => "delete",
                (None, _) => "recreate",
                _ => "restore",
            };
            let slash = if to.or(*from).and_then(Node::listing).is_some() { "/" } else { "" };
            writeln!(f, "  {verb:<12} {}{slash}", one_line(path))?;
        }
        write_rest(f, self.moves.len())?;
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

/// A name may hold a line break, and must not pass for two.
pub(super) fn one_line(path: &Path) -> String {
    path.to_string_lossy().replace(char::is_control, "?")
}
