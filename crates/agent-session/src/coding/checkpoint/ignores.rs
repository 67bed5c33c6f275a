//! Git's ignore rules, read without git.

use std::path::Path;

use agent_builtins::read_text;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

/// The most that is read of one ignore file.
const MAX_RULES_BYTES: usize = 1024 * 1024;

/// The rules that hold in one folder: its own, which win, and those of the folders above.
pub(super) struct Ignores<'a> {
    own: Vec<Gitignore>,
    above: Option<&'a Ignores<'a>>,
}

impl Ignores<'_> {
    /// The rules from the folders above `root`, up to the top of its repository. If they ignore
    /// `root` itself, it is not part of that repository and none apply.
    pub(super) fn above(root: &Path) -> Self {
        let folders: Vec<_> = root.ancestors().collect();
        let top = folders.iter().position(|folder| folder.join(".git").exists()).unwrap_or(0);
        let mut rules = Self { own: Vec::new(), above: None };
        for level in (1..=top).rev() {
            rules.own.extend(rules_in(folders[level]));
            if rules.ignores(folders[level - 1], true) {
                return Self { own: Vec::new(), above: None };
            }
        }
        rules
    }

    /// The rules for `folder`, which is directly in this one. `has` tells which names it holds.
    pub(super) fn within(&self, folder: &Path, has: impl Fn(&str) -> bool) -> Ignores<'_> {
        let is_repository = has(".git");
        let own = if is_repository || has(".gitignore") { rules_in(folder) } else { Vec::new() };
        Ignores { own, above: (!is_repository).then_some(self) }
    }

    pub(super) fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        let mut verdicts = self.own.iter().rev().map(|rules| rules.matched(path, is_folder));
        match verdicts.find(|verdict| !verdict.is_none()) {
            Some(verdict) => verdict.is_ignore(),
            None => self.above.is_some_and(|above| above.ignores(path, is_folder)),
        }
    }
}

/// Weakest first. A file or a line that cannot be read ignores nothing.
fn rules_in(folder: &Path) -> Vec<Gitignore> {
    let parse = |name: &str| {
        let mut builder = GitignoreBuilder::new(folder);
        for line in read_text(folder.join(name), MAX_RULES_BYTES).ok()?.text.lines() {
            _ = builder.add_line(None, line);
        }
        builder.build().ok()
    };
    [".git/info/exclude", ".gitignore"].into_iter().filter_map(parse).collect()
}

/// Whether a folder or file that is ignored has a name that tools give to what they can make again.
pub(super) fn is_build_output(path: &Path, is_folder: bool) -> bool {
    const FOLDERS: &str = "target build _build dist out obj bin node_modules vendor venv .venv \
        __pycache__ .pytest_cache .mypy_cache .ruff_cache .tox .gradle .next .nuxt .cache coverage";
    const EXTENSIONS: &str = "o a so dylib dll exe obj ko d cmd pyc pyo class rlib rmeta";
    let (names, name) =
        if is_folder { (FOLDERS, path.file_name()) } else { (EXTENSIONS, path.extension()) };
    name.is_some_and(|name| names.split(' ').any(|known| name == known))
}
