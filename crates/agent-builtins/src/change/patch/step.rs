//! What a patch does to one file: planned in memory, carried out, and if need be taken back.

use std::path::Path;
use std::{fs, io};

use agent_protocol::{ChangeKind, FileChange};
use agent_tools::ToolError;

use super::hunks;
use super::parse::{Action, Hunk, Section};
use crate::Workspace;
use crate::blocking::Stop;
use crate::change::diff::Diff;
use crate::change::write::Write;
use crate::change::{Request, Target};
use crate::text::Document;

pub(super) struct Step {
    target: Target,
    /// What the file is to hold. `None` deletes it.
    bytes: Option<Vec<u8>>,
    /// Where it is to move.
    destination: Option<Target>,
}

impl Step {
    pub(super) fn plan(
        workspace: &Workspace,
        section: Section,
        stop: &Stop,
    ) -> Result<Self, ToolError> {
        let target = Target::load(workspace, section.path)?;
        let (bytes, move_to) = match section.action {
            Action::Add(content) => {
                let write = Write { path: section.path.into(), content };
                (Some(write.plan(&target, stop)?.bytes), None)
            }
            Action::Delete => match &target.existing {
                None => return Err(target.refuse("it does not exist")),
                Some(existing) => match existing.change_notice(&target.name) {
                    Some(notice) => return Err(notice.into()),
                    None => (None, None),
                },
            },
            Action::Update { hunks, move_to } => (Some(updated(&target, &hunks, stop)?), move_to),
        };
        let destination = move_to.map(|path| Target::load(workspace, path)).transpose()?;
        let destination = destination.filter(|destination| destination.path != target.path);
        if let Some(taken) = destination.iter().find(|it| it.path.symlink_metadata().is_ok()) {
            return Err(target.refuse(format!("{} exists already", taken.name)));
        }
        Ok(Self { target, bytes, destination })
    }

    pub(super) fn targets(&self) -> impl Iterator<Item = &Target> {
        [&self.target].into_iter().chain(&self.destination)
    }

    pub(super) fn is_deletion(&self) -> bool {
        self.bytes.is_none()
    }

    /// Does all of it, or nothing.
    pub(super) fn carry_out(&self, workspace: &Workspace) -> Result<(), ToolError> {
        let Self { target, bytes, destination } = self;
        let Some(bytes) = bytes else { return target.delete() };
        if target.bytes() != Some(bytes) {
            target.save(workspace, bytes)?;
        }
        let Some(destination) = destination else { return Ok(()) };
        rename(&target.path, &destination.path).map_err(|why| {
            self.restore_content(workspace);
            destination.refuse(why)
        })
    }

    /// Undoes [`Self::carry_out`], and tells whether that worked.
    pub(super) fn take_back(&self, workspace: &Workspace) -> bool {
        let move_back = |moved: &Target| rename(&moved.path, &self.target.path).is_ok();
        self.destination.iter().all(move_back) && self.restore_content(workspace)
    }

    /// Leaves the file alone if another program has changed it meanwhile.
    fn restore_content(&self, workspace: &Workspace) -> bool {
        let now = Target::at(workspace, self.target.path.clone()).ok();
        let Some(now) = now.filter(|now| now.bytes() == self.bytes.as_deref()) else {
            return false;
        };
        match &self.target.existing {
            Some(before) => {
                now.save(workspace, &before.bytes).is_ok()
                    && fs::set_permissions(&now.path, before.metadata.permissions()).is_ok()
            }
            None => now.delete().is_ok(),
        }
    }

    pub(super) fn summary(&self) -> String {
        let name = &self.target.name;
        match (&self.target.existing, &self.bytes, &self.destination) {
            (_, None, _) => format!("Deleted {name}."),
            (_, _, Some(destination)) => format!("Moved {name} to {}.", destination.name),
            (None, ..) => format!("Created {name}."),
            (Some(old), Some(new), _) if old.bytes == *new => format!("{name} needed no change."),
            _ => format!("Edited {name}."),
        }
    }

    fn diff(&self) -> Diff {
        Diff::between(self.target.bytes(), self.bytes.as_deref().unwrap_or_default())
    }

    pub(super) fn unified(&self) -> String {
        let (name, diff) = (&self.target.name, self.diff().unified(&self.target.name));
        match &self.destination {
            Some(moved) => format!("rename from {name}\nrename to {}\n{diff}", moved.name),
            None if self.is_deletion() => format!("deleted file {name}\n{diff}"),
            None => diff,
        }
    }

    /// A move counts as one file deleted and another created.
    pub(super) fn file_changes(&self) -> Vec<FileChange> {
        let Self { target, bytes, destination } = self;
        let deletion = || {
            let mut change = Diff::between(target.bytes(), &[]).into_change(&target.path);
            change.change = ChangeKind::Deleted;
            change
        };
        match (bytes, destination) {
            (None, _) => vec![deletion()],
            (Some(bytes), Some(moved)) => {
                vec![deletion(), Diff::between(None, bytes).into_change(&moved.path)]
            }
            (Some(bytes), None) if target.bytes() == Some(bytes) => Vec::new(),
            (Some(_), None) => vec![self.diff().into_change(&target.path)],
        }
    }
}

fn updated(target: &Target, hunks: &[Hunk], stop: &Stop) -> Result<Vec<u8>, ToolError> {
    if let Some(bytes) = target.bytes().filter(|_| hunks.is_empty()) {
        return Ok(bytes.to_vec());
    }
    let (existing, format) = target.text_file()?;
    let document = Document::new(&existing.bytes, format);
    let replacements = hunks::locate(document.text(), hunks, stop).map_err(|why| {
        let notice = existing.change_notice(&target.name).unwrap_or_default();
        format!("{}: {}\n{notice}", target.name, why.trim_end())
    })?;
    let replacements = replacements.iter().map(|(span, new)| (span, new.as_str()));
    document.replace_each(replacements).map_err(|why| target.refuse(why))
}

/// Renaming keeps the file's mode, owner and hard links.
fn rename(from: &Path, to: &Path) -> io::Result<()> {
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    if to.symlink_metadata().is_ok() {
        return Err(io::ErrorKind::AlreadyExists.into());
    }
    fs::rename(from, to)
}
