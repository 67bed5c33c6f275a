//! The pattern in `read(...)` and `edit(...)`. As in `.gitignore`, a bare name matches at any
//! depth, a pattern with a slash is anchored, and a folder stands for all that is in it.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use super::AllowOrDeny;
use crate::places::{Places, resolve};
use crate::secrets::is_secret;

/// macOS file systems ignore case by default, so `.ENV` opens `.env` there.
const IGNORE_CASE: bool = cfg!(target_os = "macos");

#[derive(Clone, Debug)]
pub(crate) struct PathPattern {
    /// Paths that match, along with all that is in them.
    literals: Vec<PathBuf>,
    /// Base folders, and a glob that is matched against paths relative to them.
    glob: Option<(Vec<PathBuf>, GlobMatcher)>,
    names_secret: bool,
}

pub(crate) fn check_path(pattern: &str) -> Result<(), String> {
    compile(pattern).map(drop)
}

fn compile(glob: &str) -> Result<GlobMatcher, String> {
    let mut builder = GlobBuilder::new(glob);
    let built = builder.literal_separator(true).case_insensitive(IGNORE_CASE).build();
    built.map(|glob| glob.compile_matcher()).map_err(|error| error.kind().to_string())
}

impl PathPattern {
    pub(crate) fn new(pattern: &str, places: &Places, list: AllowOrDeny) -> Self {
        let names_secret = is_secret(Path::new(&pattern.replace('*', "")));
        let (start, rest) = match (pattern.strip_prefix("~/"), &places.home) {
            (Some(rest), Some(home)) => (home.as_path(), rest),
            (None, Some(home)) if pattern == "~" => (home.as_path(), ""),
            _ if pattern.starts_with('/') => (Path::new("/"), pattern),
            _ => (places.workspace.as_path(), pattern),
        };
        let is_relative = !pattern.starts_with(['/', '~']);
        let is_bare_name = is_relative
            && !pattern.trim_end_matches('/').contains('/')
            && !matches!(pattern.trim_end_matches('/'), "." | "..");

        let names: Vec<&str> = rest.split('/').filter(|name| !name.is_empty()).collect();
        let plain = names.iter().take_while(|name| !name.contains(['*', '?', '[', '{', '\\']));
        let (plain, wild) = names.split_at(plain.count());
        let written = crate::places::normalize(&start.join(plain.join("/")));
        // A relative allow rule does not follow links: a repository could point `src` anywhere.
        let bases = match list {
            AllowOrDeny::Allow if is_relative => vec![written],
            _ => vec![resolve(&written), written],
        };

        let below = |bases, glob: &str| compile(glob).ok().map(|glob| (bases, glob));
        let is_literal = matches!(wild, [] | ["**"]);
        let literals = if is_literal { bases.clone() } else { Vec::new() };
        let glob = if is_bare_name || pattern.starts_with("**/") {
            // Denying `.env` means every `.env`; allowing it means those of this workspace.
            let everywhere = list == AllowOrDeny::Deny && !pattern.chars().all(|c| c == '*');
            let root = if everywhere { Path::new("/") } else { start };
            below(vec![root.to_owned()], &format!("**/{}", names.join("/")))
        } else if is_literal {
            None
        } else {
            below(bases, &wild.join("/"))
        };
        Self { literals, glob, names_secret }
    }

    pub(crate) fn literals(&self) -> &[PathBuf] {
        &self.literals
    }

    /// The folders in which it may match more than its literals.
    pub(crate) fn glob_bases(&self) -> &[PathBuf] {
        self.glob.as_ref().map_or(&[], |(bases, _)| bases)
    }

    /// Whether the pattern spells out a secret file, unlike `src/**`, which may merely hold one.
    pub(crate) fn names_secret(&self) -> bool {
        self.names_secret
    }

    /// `workspace` bounds the search for a matching folder: `read(build)` does not deny a whole
    /// workspace that happens to lie in `/srv/build`.
    pub(crate) fn matches(&self, path: &Path, workspace: &Path) -> bool {
        if self.literals.iter().any(|literal| starts_with(path, literal)) {
            return true;
        }
        let Some((bases, glob)) = &self.glob else { return false };
        bases.iter().any(|base| {
            let is_everywhere = base.parent().is_none();
            path.ancestors()
                .take_while(|folder| !(is_everywhere && *folder == workspace))
                .filter_map(|folder| folder.strip_prefix(base).ok())
                .any(|rest| !rest.as_os_str().is_empty() && glob.is_match(rest))
        })
    }
}

fn starts_with(path: &Path, start: &Path) -> bool {
    if !IGNORE_CASE {
        return path.starts_with(start);
    }
    let mut names = path.iter();
    start.iter().all(|wanted| names.next().is_some_and(|name| name.eq_ignore_ascii_case(wanted)))
}
