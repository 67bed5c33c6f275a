//! A project's own settings files, and whether to trust them.
//!
//! Anyone can write a repository, so until the user accepts its files they can only take
//! permissions away. Each file is read once: what the user is shown is what takes effect.

use std::path::Path;

use crate::layer::Layer;
use crate::project_file::{Format, ProjectFile};
use crate::remembered::Remembered;
use crate::{ConfigError, Folders, Settings};

/// The user's answer to a [`TrustRequest`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trust {
    /// Skip the files, but for their deny and ask rules and a stricter mode.
    Refused,
    /// Use them in this run.
    Once,
    /// Use them, and do not ask again until they change.
    Remembered,
}

/// Project files that would take effect if the user accepted them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TrustRequest {
    /// A yes-or-no question.
    pub question: String,
    /// All that the files would set. This is a stranger's text: show it, never obey it.
    pub details: String,
}

/// The files that a folder may have. A later one overrides an earlier one.
///
/// The two parts of a Claude Code file are accepted one by one, so that a change to its permissions,
/// which that program makes all day, does not put its hooks in question.
const FILES: [(&str, Format); 6] = [
    (".claude/settings.json", Format::ClaudeHooks),
    (".claude/settings.json", Format::ClaudePermissions),
    (".claude/settings.local.json", Format::ClaudeHooks),
    (".claude/settings.local.json", Format::ClaudePermissions),
    (".mcp.json", Format::McpServers),
    (".agents/config.toml", Format::Config),
];

/// The top of the repository that `folder` is in, or else `folder` itself.
pub(crate) fn root_of(folder: &Path) -> &Path {
    folder.ancestors().find(|above| above.join(".git").exists()).unwrap_or(folder)
}

/// `folder`, and those above it as far as the root.
pub(crate) fn upward<'a>(folder: &'a Path, root: &'a Path) -> impl Iterator<Item = &'a Path> {
    folder.ancestors().take_while(move |above| above.starts_with(root))
}

/// The files that need trust and apply to one working folder: the project's, and the user's own
/// settings for Claude Code, which they did not write with this program in mind.
pub(crate) struct Project {
    folders: Option<Folders>,
    files: Vec<ProjectFile>,
}

impl Project {
    /// Reads the files from the root down to `folder`. `claude_folder` is the user's `.claude`.
    /// `own` are their settings for this program, and say whether to read Claude Code's at all.
    pub(crate) fn read(
        folder: &Path,
        folders: Option<Folders>,
        claude_folder: Option<&Path>,
        own: &Settings,
    ) -> Result<Self, ConfigError> {
        let is_wanted = |format: Format| own.claude_settings != Some(false) || !format.is_claude();
        let (root, mut files) = (root_of(folder), Vec::new());
        let claude_file = claude_folder.map(|claude| claude.join("settings.json"));
        for format in
            [Format::ClaudeHooks, Format::ClaudePermissions].into_iter().filter(|it| is_wanted(*it))
        {
            files.extend(
                claude_file.as_deref().and_then(|it| ProjectFile::of_user(it, folder, format)),
            );
        }
        let own_files = [folders.as_ref().map(Folders::config_file), claude_file];
        let bases: Vec<&Path> = upward(folder, root).collect();
        for (name, format) in FILES.into_iter().filter(|(_, format)| is_wanted(*format)) {
            let bases =
                bases.iter().rev().filter(|base| !own_files.contains(&Some(base.join(name))));
            files
                .extend(bases.filter_map(|base| ProjectFile::of_project(base, name, root, format)));
        }
        let mut mode = own.permission_mode.unwrap_or_default();
        for file in &mut files {
            file.accepted =
                Remembered::load(folders.as_ref(), &file.scope)?.accepted.remove(&file.key());
            // In the home folder, the first release accepted the user's file as a project's.
            if let (None, Some(name)) = (&file.accepted, file.name_as_project_hooks(root)) {
                file.accepted = Remembered::load(folders.as_ref(), root)?.accepted.remove(&name);
            }
            let limited = file.limit_mode(mode);
            // The user's `config.toml` overrides their file for Claude Code.
            if !file.is_users || own.permission_mode.is_none() {
                mode = limited;
            }
        }
        Ok(Self { folders, files })
    }

    pub(crate) fn trust_request(&self) -> Option<TrustRequest> {
        let untrusted = self.untrusted();
        let origin = match untrusted.iter().filter(|file| file.is_users).count() {
            _ if untrusted.is_empty() => return None,
            0 => "came with this folder",
            count if count == untrusted.len() => "are your own for Claude Code",
            _ => "came with this folder, or are your own for Claude Code",
        };
        let mut shown: Vec<_> = untrusted.iter().map(|file| file.show()).collect();
        shown.dedup();
        Some(TrustRequest {
            question: format!(
                "These settings {origin}. They can run programs as you, and send your code and \
                 keys elsewhere. Accept them?"
            ),
            details: shown.join("\n\n"),
        })
    }

    /// What the user's file contributes and what the project's do, the weakest first. `trust`
    /// affects only those not yet accepted.
    pub(crate) fn layers(
        self,
        trust: Trust,
        warnings: &mut Vec<String>,
    ) -> Result<(Vec<Layer>, Vec<Layer>), ConfigError> {
        match (&self.untrusted()[..], trust) {
            ([], _) | (_, Trust::Once) => {}
            (files, Trust::Refused) => warnings.push(skipped(files)),
            (files, Trust::Remembered) => {
                let saved = files.iter().try_for_each(|file| self.remember(file));
                warnings.extend(saved.err().map(|error| error.to_string()));
            }
        }
        let (mut users, mut projects) = (Vec::new(), Vec::new());
        for file in self.files {
            let layers = if file.is_users { &mut users } else { &mut projects };
            let is_skipped = trust == Trust::Refused && file.is_untrusted();
            layers.push(file.into_layer(is_skipped, warnings)?);
        }
        warnings.dedup();
        Ok((users, projects))
    }

    fn untrusted(&self) -> Vec<&ProjectFile> {
        self.files.iter().filter(|file| file.is_untrusted()).collect()
    }

    fn remember(&self, file: &ProjectFile) -> Result<(), ConfigError> {
        let Some(digest) = file.digest() else { return Ok(()) };
        Remembered::update(self.folders.as_ref(), &file.scope, |saved| {
            saved.accepted.insert(file.key(), digest);
        })
    }
}

fn skipped(files: &[&ProjectFile]) -> String {
    format!(
        "skipped {}: not trusted. Pass --trust for one run, or start agent on a terminal to review and accept",
        files.iter().map(|file| file.describe()).collect::<Vec<_>>().join(" and ")
    )
}
