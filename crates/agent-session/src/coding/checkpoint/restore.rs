//! Working out what a restore would do, and saying so.

use std::collections::HashSet;
use std::fmt;
use std::io;
use std::path::{Path, PathBuf};

use super::changes::{Author, Change, State, Step, changes, is_same, on_disk};
use super::listing::{Node, Reason, stamp_of};
use super::objects::ObjectId;
use super::{Operation, git};

/// The most paths that are shown of each kind: those that change, and those left alone.
const MAX_SHOWN_PATHS: usize = 50;
pub(super) const CHANGED_SINCE: &str = "changed since";
pub(super) const ONLY_COPY: &str = "it may be the only copy of something that cannot be put back";
const BY_COMMAND: &str = "Whatever was saved while one of the commands ran counts as its work.";
const AMONG_OTHERS: &str = "A background job or another agent's command ran at the same time, and may have made some of these changes.";

/// What a restore would do or, once applied, what it did. It displays as one line for each path.
#[derive(Clone, Debug, Default)]
pub struct Restore {
    /// In order of path.
    pub(super) changes: Vec<PathChange>,
    pub(super) left_alone: Vec<(PathBuf, String)>,
    pub(super) warnings: Vec<String>,
    pub(super) has_failed: bool,
}

#[derive(Clone, Debug)]
pub(super) struct PathChange {
    pub(super) path: PathBuf,
    pub(super) from: State,
    pub(super) to: State,
}

impl PathChange {
    pub(super) fn new(path: &Path, from: State, to: State) -> Self {
        Self { path: path.into(), from, to }
    }

    /// The content that this takes off the disk.
    pub(super) fn removed(&self) -> Option<ObjectId> {
        self.from.and_then(Node::content).filter(|&id| Some(id) != self.written())
    }

    pub(super) fn written(&self) -> Option<ObjectId> {
        self.to.and_then(Node::content)
    }
}

impl Restore {
    /// The files, links and folders that change, relative to the workspace if they are in it.
    pub fn changed(&self) -> impl Iterator<Item = &Path> {
        self.changes.iter().map(|change| &*change.path)
    }

    /// The paths that cannot be restored, each with the reason.
    pub fn left_alone(&self) -> impl Iterator<Item = (&Path, &str)> {
        self.left_alone.iter().map(|(path, why)| (&**path, &**why))
    }

    /// Whether a checkpoint was missing or a file could not be written. A path that is left alone
    /// on purpose, such as one that was changed since, is no failure.
    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    pub(super) fn leave(&mut self, path: &Path, why: impl ToString) {
        self.left_alone.push((path.into(), why.to_string()));
    }

    pub(super) fn sort(&mut self) {
        self.changes.sort_by(|a, b| a.path.cmp(&b.path));
        self.left_alone.sort();
        self.left_alone.dedup_by(|a, b| a.0 == b.0);
    }

    /// Leaves alone each path that holds `stranded` content, which belongs somewhere that it cannot
    /// go. So half of a move is never undone. What those paths were to get is then stranded too.
    pub(super) fn keep_last_copies(&mut self, mut stranded: HashSet<ObjectId>) {
        stranded.remove(&ObjectId::of(b""));
        while !stranded.is_empty() {
            let is_last =
                |change: &mut PathChange| change.removed().is_some_and(|id| stranded.contains(&id));
            let kept: Vec<_> = self.changes.extract_if(.., is_last).collect();
            kept.iter().for_each(|change| self.leave(&change.path, ONLY_COPY));
            stranded = kept.iter().filter_map(PathChange::written).collect();
        }
    }
}

/// Applies the steps to each path separately, starting from what it holds now. A step skips a path
/// that is not as it expects, so somebody else's change between two calls survives undoing both.
pub(super) fn plan(operation: &Operation, steps: &[Step]) -> io::Result<Restore> {
    let (mut restore, mut changes) = (Restore::default(), changes(operation, steps)?);
    git::plan_repositories(operation, &mut changes, &mut restore);

    let mut found = Findings::default();
    for (path, steps) in changes {
        operation.check_cancelled()?;
        let now = on_disk(&operation.root, &path);
        let (state, problem) = found.follow(&operation.root.join(&path), now, &steps);
        problem.into_iter().for_each(|why| restore.leave(&path, why));
        if !is_same(now, state) {
            if state.is_none() && steps.iter().any(|step| step.author != Author::FileTool) {
                found.made_by_commands.extend(now.and_then(Node::content));
            }
            if let Some(present) = now.and_then(Node::content) {
                let earlier = steps.iter().filter_map(|step| step.from?.content());
                found.became.extend(earlier.map(|earlier| (earlier, present)));
            }
            restore.changes.push(PathChange { path, from: now, to: state });
        }
    }
    let written = restore.changes.iter().filter_map(PathChange::written).collect();
    restore.keep_last_copies(found.content_to_keep(&written));
    restore.sort();
    let doubt = found.doubt.filter(|_| !restore.changes.is_empty());
    restore.warnings.splice(..0, doubt.map(String::from));
    Ok(restore)
}

/// What planning learns beyond each path's own fate.
#[derive(Default)]
struct Findings {
    /// Content that a step wanted at a path which it had to skip.
    stranded: HashSet<ObjectId>,
    /// Of that, what the agent deleted there, or moved away.
    not_put_back: HashSet<ObjectId>,
    /// Content that a path held at some step, each with what the path holds now.
    became: Vec<(ObjectId, ObjectId)>,
    /// The content of the files that commands made, and that are to be deleted.
    made_by_commands: HashSet<ObjectId>,
    /// Something of value is gone, and there is no copy of it.
    has_lost_unsaved: bool,
    /// Why some changes may not be the agent's.
    doubt: Option<&'static str>,
}

impl Findings {
    /// The content that must stay on disk, given what the restore writes.
    fn content_to_keep(&self, written: &HashSet<ObjectId>) -> HashSet<ObjectId> {
        let mut keep = self.stranded.clone();
        // A file that was moved and then edited is all that is left of the original.
        let gone = &self.not_put_back - written;
        keep.extend(self.became.iter().filter(|(was, _)| gone.contains(was)).map(|(_, is)| is));
        // A command may have packed or converted what it then deleted or emptied.
        if self.has_lost_unsaved {
            keep.extend(&self.made_by_commands);
        }
        &keep - written
    }

    /// What `path` is to hold, and why that is not what it held then.
    fn follow(
        &mut self,
        path: &Path,
        mut state: State,
        steps: &[Change],
    ) -> (State, Option<String>) {
        let mut skipped: Option<(State, String)> = None;
        for &Change { from, to, author } in steps {
            let why = match (from, to, author.reason_to_stay()) {
                _ if is_same(state, to) || is_left_out_and_unchanged(path, to) => {
                    skipped = None;
                    continue;
                }
                (_, Some(Node::LeftOut { reason, .. }), _)
                | (Some(Node::LeftOut { reason, .. }), ..) => {
                    let has_value =
                        matches!(reason, Reason::Ignored | Reason::TooLarge | Reason::Unreadable);
                    let is_gone = !matches!(from, Some(Node::LeftOut { .. }));
                    self.has_lost_unsaved |= has_value && is_gone && author.is_the_agent();
                    reason.to_string()
                }
                (.., Some(why)) => why.into(),
                _ if !is_same(state, from) => CHANGED_SINCE.into(),
                _ => {
                    state = to;
                    skipped.take_if(|(wanted, _)| is_same(*wanted, state));
                    match author {
                        Author::CommandAmongOthers => self.doubt = Some(AMONG_OTHERS),
                        Author::Command => self.doubt = self.doubt.or(Some(BY_COMMAND)),
                        _ => {}
                    }
                    continue;
                }
            };
            self.stranded.extend(to.and_then(Node::content));
            if from.is_none() && author.is_the_agent() {
                self.not_put_back.extend(to.and_then(Node::content));
            }
            skipped = Some((to, why));
        }
        (state, skipped.map(|(_, why)| why))
    }
}

/// Whether something that was left out has not changed since.
fn is_left_out_and_unchanged(path: &Path, state: State) -> bool {
    let Some(Node::LeftOut { stamp, .. }) = state else { return false };
    path.symlink_metadata().is_ok_and(|now| stamp_of(path, &now) == stamp)
}

impl fmt::Display for Restore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = Vec::new();
        for PathChange { path, from, to } in &self.changes {
            let line = match (git::repository_of(path), from, to) {
                // One line stands for the many files of a repository.
                (Some(top), None, _) => ("recreate", top, "/"),
                _ => {
                    let verb = if to.is_none() {
                        "delete"
                    } else if from.is_none() {
                        "recreate"
                    } else {
                        "restore"
                    };
                    (
                        verb,
                        &**path,
                        if to.or(*from).and_then(Node::listing).is_some() { "/" } else { "" },
                    )
                }
            };
            lines.extend((lines.last() != Some(&line)).then_some(line));
        }
        for (verb, path, slash) in lines.iter().take(MAX_SHOWN_PATHS) {
            writeln!(f, "  {verb:<12} {}{slash}", one_line(path))?;
        }
        write_rest(f, lines.len())?;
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
