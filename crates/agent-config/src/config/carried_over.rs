//! The folders that other agents' files name or live in, and the files of theirs that are not read.

use std::fs;
use std::path::{Path, PathBuf};

use super::Config;
use crate::file::File;
use crate::layer::Layer;
use crate::project;

/// Codex's settings, which may hold guards, and its rules for commands, which are guards.
const CODEX_CONFIG: &str = ".codex/config.toml";
const CODEX_RULES: &str = ".codex/rules";

impl Config {
    /// The folders that hold `commands/` and `agents/`, the strongest first: up through the
    /// project, then the user's.
    #[doc(hidden)]
    pub fn definition_folders(&self) -> Vec<PathBuf> {
        let project = project::upward(&self.folder, &self.root);
        let mut folders: Vec<_> =
            project.flat_map(|it| [it.join(".agents"), it.join(".claude")]).collect();
        let own = self.user_folders().into_iter().flat_map(|own| {
            [
                Some(own.config().into()),
                own.home().map(|it| it.join(".agents")),
                own.claude().map(Into::into),
            ]
        });
        let own: Vec<PathBuf> = own.flatten().filter(|it| !folders.contains(it)).collect();
        folders.extend(own);
        folders
    }

    /// The other folders that count as the workspace, of those that exist.
    #[doc(hidden)]
    pub fn added_folders(&self) -> Vec<PathBuf> {
        let named = self.named_folders().filter_map(|path| path.canonicalize().ok());
        named.filter(|path| path.is_dir()).collect()
    }

    fn named_folders(&self) -> impl Iterator<Item = PathBuf> {
        self.files.iter().flat_map(|Layer { base, settings, .. }| {
            settings.added_folders.iter().map(|path| self.folders().expand(path, base))
        })
    }

    /// A warning for each guard that the user set up and that does not hold here.
    pub(super) fn guards_without_effect(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.get(|it| &it.disable_hooks) == Some(true) && !self.hooks().is_empty() {
            warnings
                .push("no hook runs, since Claude Code's settings say `disableAllHooks`".into());
        }
        let rules = project::upward(&self.folder, &self.root).map(|it| it.join(CODEX_RULES));
        let mut rules: Vec<PathBuf> = rules.filter(|path| path.exists()).collect();
        let own = self.folders().home().map(|home| home.join(CODEX_RULES));
        rules.extend(own.filter(|path| !rules.contains(path) && has_codex_guards(path)));
        warnings.extend(rules.iter().map(|path| {
            format!(
                "{} is not read; write its rules as `deny` or `ask` in .agents/config.toml",
                path.display()
            )
        }));
        warnings
    }

    /// A line for each file or folder of another agent's that is there but not used, or is missing.
    pub(crate) fn unread(&self) -> Vec<String> {
        let in_project = project::upward(&self.folder, &self.root).flat_map(|folder| {
            [CODEX_CONFIG, CODEX_RULES, "AGENTS.override.md"].map(|name| folder.join(name))
        });
        let in_home = self.folders().home().into_iter().flat_map(|home| {
            [CODEX_CONFIG, CODEX_RULES, ".codex/AGENTS.md", ".codex/prompts", ".claude.json"]
                .map(|name| home.join(name))
        });
        let found = in_project.chain(in_home).filter(|path| path.exists());
        let missing = self.named_folders().filter(|path| !path.is_dir());
        let missing = missing
            .map(|path| format!("{} (an additional folder that is not there)", path.display()));
        found.map(|path| path.display().to_string()).chain(missing).collect()
    }
}

/// Codex saves each approval in the user's folder of rules, so most such folders only allow.
fn has_codex_guards(folder: &Path) -> bool {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut files = entries.filter_map(|entry| File::read(&entry.path()).ok()?);
    files.any(|file| ["forbidden", "prompt"].iter().any(|decision| file.text.contains(decision)))
}
