//! Resolves paths, and tells whether they are in the workspace, readable or protected.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Read;
use std::path::{Component, Path, PathBuf};

/// The same limit as in Linux, so a path with more links cannot be opened either.
const MAX_LINKS: usize = 40;

/// How much of `.git/config` is searched for a setting.
const MAX_GIT_CONFIG_BYTES: u64 = 1 << 20;

/// Whoever writes to one of these, at any depth, chooses what git or the agent runs later.
const PROTECTED_NAMES: &[&str] = &[".agents", ".git", ".gitconfig", ".mcp.json"];

/// Places in the workspace that are protected wherever a link takes them.
const PROTECTED_IN_WORKSPACE: &[&str] = &[".agents", ".agents/config.toml", ".mcp.json"];

#[derive(Clone, Debug)]
pub(crate) struct Places {
    /// With links resolved.
    pub(crate) workspace: PathBuf,
    /// Other folders that count as the workspace, with links resolved.
    pub(crate) added: Vec<PathBuf>,
    pub(crate) home: Option<PathBuf>,
    pub(crate) protected: Vec<PathBuf>,
    pub(crate) readable: Vec<PathBuf>,
    /// With links resolved.
    pub(crate) private: Vec<PathBuf>,
}

/// A path as written, and with links resolved. Deny rules check both; allow rules only the real
/// one.
pub(crate) struct PathForms {
    pub(crate) written: PathBuf,
    pub(crate) real: PathBuf,
}

impl PathForms {
    pub(crate) fn forms(&self) -> impl Iterator<Item = &Path> {
        let written = (self.written != self.real).then_some(self.written.as_path());
        written.into_iter().chain([self.real.as_path()])
    }
}

impl Places {
    pub(crate) fn locate(&self, path: &Path) -> PathForms {
        let path = self.workspace.join(path);
        PathForms { written: normalize(&path), real: resolve(&path) }
    }

    /// The workspace, and the folders that count as it.
    pub(crate) fn roots(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.workspace].into_iter().chain(&self.added)
    }

    pub(crate) fn is_inside(&self, real: &Path) -> bool {
        self.roots().any(|root| real.starts_with(root))
    }

    pub(crate) fn is_readable(&self, real: &Path) -> bool {
        self.is_inside(real) || self.is_in_readable_folder(real)
    }

    pub(crate) fn is_in_readable_folder(&self, real: &Path) -> bool {
        self.readable.iter().any(|folder| real.starts_with(resolve(folder)))
    }

    /// Makes no system call, so `real` must have its links resolved.
    pub(crate) fn is_in_private_folder(&self, real: &Path) -> bool {
        self.private.iter().any(|folder| real.starts_with(folder))
    }

    pub(crate) fn is_private(&self, path: &PathForms) -> bool {
        // `resolve` leaves the links in /proc, and one of them leads to the root.
        let through_proc = path.real.starts_with("/proc").then(|| path.real.canonicalize().ok());
        self.is_in_private_folder(through_proc.flatten().as_ref().unwrap_or(&path.real))
    }

    pub(crate) fn has_protected_name(&self, path: &Path) -> bool {
        let path = path.strip_prefix(&self.workspace).unwrap_or(path);
        path.iter().any(is_protected_name)
    }

    /// The current protected paths that [`Self::has_protected_name`] may miss.
    pub(crate) fn protected_paths(&self) -> Vec<PathBuf> {
        let of_git = self.roots().flat_map(|root| {
            // Tools such as husky move git's hooks into the working tree.
            let moved_hooks = git_settings(&root.join(".git/config"), "hookspath").pop();
            let paths = [".git/config".into(), ".git/hooks".into()].into_iter().chain(moved_hooks);
            paths.map(|path| root.join(path))
        });
        self.protected_apart_from_git().chain(of_git).map(|path| resolve(&path)).collect()
    }

    /// The protected paths that are no part of a repository, with their links as they are.
    pub(crate) fn protected_apart_from_git(&self) -> impl Iterator<Item = PathBuf> {
        let in_workspace =
            self.roots().flat_map(|root| PROTECTED_IN_WORKSPACE.iter().map(|name| root.join(name)));
        let in_home = self.home.iter().flat_map(|home| {
            [".config/git", ".gitconfig"].map(|name| home.join(name)) // git's own settings
        });
        self.protected.iter().cloned().chain(in_workspace).chain(in_home)
    }

    /// The path as a person in the workspace would write it.
    pub(crate) fn show(&self, path: &Path) -> String {
        match path.strip_prefix(&self.workspace) {
            Ok(rest) if rest.as_os_str().is_empty() => ".".into(),
            Ok(rest) => rest.display().to_string(),
            Err(_) => path.display().to_string(),
        }
    }
}

pub(crate) fn is_protected_name(name: &OsStr) -> bool {
    PROTECTED_NAMES.iter().any(|held| name.eq_ignore_ascii_case(held))
}

/// The values of `key` in one of git's config files, in whatever section.
pub(crate) fn git_settings(file: &Path, key: &str) -> Vec<String> {
    let mut config = String::new();
    if let Some(opened) = file.is_file().then(|| File::open(file).ok()).flatten() {
        let _ = opened.take(MAX_GIT_CONFIG_BYTES).read_to_string(&mut config);
    }
    let settings = config.lines().filter_map(|line| line.split_once('='));
    let named = settings.filter(|(name, _)| name.trim().eq_ignore_ascii_case(key));
    named
        .map(|(_, value)| value.trim().trim_matches('"').to_owned())
        .filter(|it| !it.is_empty())
        .collect()
}

/// Removes `.` and `..` without looking at the disk.
pub(crate) fn normalize(path: &Path) -> PathBuf {
    let mut tidied = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => _ = tidied.pop(),
            Component::CurDir => {}
            name => tidied.push(name),
        }
    }
    tidied
}

/// Follows every link. Unlike `canonicalize` it works for a path that does not exist yet, and
/// so for a dangling link, through which a write would create the target.
pub(crate) fn resolve(path: &Path) -> PathBuf {
    let names_of = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
    let mut pending = names_of(path);
    let mut real = PathBuf::new();
    let mut links = 0;
    while let Some(name) = pending.pop() {
        if name == ".." {
            real.pop();
        } else if name != "." {
            real.push(name);
        }
        // Links in /proc lead elsewhere for a command than they do for this process.
        if real == Path::new("/proc") {
            real.extend(pending.iter().rev());
            break;
        }
        if let Some(target) = fs::read_link(&real).ok().filter(|_| links < MAX_LINKS) {
            links += 1;
            real.pop();
            pending.extend(names_of(&target));
        }
    }
    real
}
