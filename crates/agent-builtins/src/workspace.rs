//! The folder that the tools work in, and what they share.

use std::fmt;
use std::fs::FileType;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use crate::seen::Seen;
use crate::{Buffers, Shell, spelling};

/// The ways in which a path can start at the home folder.
const HOME_NAMES: [&str; 3] = ["~", "$HOME", "${HOME}"];

type HideFn = dyn Fn(&Path) -> bool + Send + Sync;

/// The folder that the tools of one conversation work in. Clones are cheap, and share the memory
/// of which files the model has read.
///
/// It does not restrict access: tools declare the paths that they use, and permissions judge those.
#[derive(Clone)]
pub struct Workspace {
    root: Arc<Path>,
    home: Option<Arc<Path>>,
    seen: Arc<Mutex<Seen>>,
    hide: Option<Arc<HideFn>>,
    buffers: Option<Buffers>,
    shell: Option<Shell>,
}

impl Workspace {
    /// A workspace at `root`, which should be absolute. This does no I/O.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self {
            root: root.into().into(),
            home: None,
            seen: Arc::default(),
            hide: None,
            buffers: None,
            shell: None,
        }
    }

    /// Keeps each file for which `hide` is true out of searches and listings. It is given absolute
    /// paths with links resolved. Set this before making the tools.
    #[must_use]
    pub fn hiding(self, hide: impl Fn(&Path) -> bool + Send + Sync + 'static) -> Self {
        Self { hide: Some(Arc::new(hide)), ..self }
    }

    /// Says what `~` and `$HOME` mean at the start of a path. Without it, such a path is refused.
    #[must_use]
    pub fn with_home(self, home: impl AsRef<Path>) -> Self {
        Self { home: Some(self.root.join(home).into()), ..self }
    }

    /// Makes the tools read an editor's unsaved text in place of a file's. Searches still read the
    /// disk. Set this before making the tools.
    #[must_use]
    #[doc(hidden)]
    pub fn with_buffers(self, buffers: Buffers) -> Self {
        Self { buffers: Some(buffers), ..self }
    }

    /// Lets the tools read what the sandboxed commands of `shell` have added to caches, such as a
    /// new dependency's source. Set this before making the tools.
    #[must_use]
    #[doc(hidden)]
    pub fn with_caches_of(self, shell: &Shell) -> Self {
        Self { shell: Some(shell.clone()), ..self }
    }

    /// The same workspace for another conversation, such as a sub-agent's, which has read nothing.
    #[must_use]
    pub fn with_own_reads(&self) -> Self {
        Self { seen: Arc::default(), ..self.clone() }
    }

    /// The folder that relative paths start from.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Forgets which files the model has read. Call it when the conversation is cleared or
    /// rewound, so that a file must be read again before it is overwritten.
    pub fn forget_reads(&self) {
        *self.seen() = Seen::default();
    }

    /// The absolute path that the model means by `path`. Links and `..` are left as they are.
    pub(crate) fn resolve(&self, path: &str) -> PathBuf {
        let in_home = HOME_NAMES.iter().find_map(|name| Path::new(path).strip_prefix(name).ok());
        let absolute = match (&self.home, in_home) {
            (Some(home), Some(rest)) => home.join(rest),
            _ => self.root.join(path),
        };
        spelling::as_on_disk(absolute.components().collect())
    }

    /// Where to read `path` from: itself, unless only the sandbox's layer over a cache has it.
    pub(crate) fn source_of(&self, path: &Path) -> PathBuf {
        let in_layer = self.shell.as_ref().and_then(|shell| shell.in_cache_layer(path));
        in_layer.filter(|_| !path.exists()).unwrap_or_else(|| path.to_owned())
    }

    /// The short form of an absolute path, which [`Self::resolve`] turns back.
    pub(crate) fn shorten<'a>(&self, path: &'a Path) -> &'a Path {
        match path.strip_prefix(&self.root) {
            Ok(inside) if inside.as_os_str().is_empty() => Path::new("."),
            Ok(inside) => inside,
            Err(_) => path,
        }
    }

    /// Whether an entry of a folder is hidden, or is a link to something hidden. All links in
    /// `path` but its last part must be resolved.
    pub(crate) fn hides_entry(&self, path: &Path, file_type: FileType) -> bool {
        self.hides(path)
            || file_type.is_symlink() && path.canonicalize().is_ok_and(|real| self.hides(&real))
    }

    pub(crate) fn hides(&self, real_path: &Path) -> bool {
        self.hide.as_ref().is_some_and(|hide| hide(real_path))
    }

    /// Whether a file's text may have to be asked of an editor.
    #[cfg(target_os = "linux")]
    pub(crate) fn has_editor(&self) -> bool {
        self.buffers.is_some()
    }

    /// What a file would hold if the user saved it now, if that differs. This may block its thread.
    pub(crate) fn unsaved_bytes(&self, path: &Path) -> Option<Vec<u8>> {
        self.buffers.as_ref()?.as_if_saved(path)
    }

    pub(crate) fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock()
    }
}

impl fmt::Debug for Workspace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Workspace").field("root", &self.root).finish_non_exhaustive()
    }
}

/// Why a relative `path` leads nowhere, if it starts with something that only a shell expands.
pub(crate) fn unexpanded_start(path: &Path) -> Option<String> {
    let first = path.iter().next()?.to_str()?;
    // Lower case is left alone: routers name folders `$id`.
    let is_variable = first.strip_prefix('$').is_some_and(|name| {
        name.starts_with(['{', '('])
            || name.chars().all(|it| matches!(it, 'A'..='Z' | '0'..='9' | '_'))
    });
    let is_folder = path.iter().count() > 1;
    (first == "~" || is_variable || is_folder && first.starts_with('~'))
        .then(|| format!("`{first}` is not expanded. Give the absolute path"))
}
