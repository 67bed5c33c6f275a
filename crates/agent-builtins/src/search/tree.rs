//! Walking the files of a folder on several threads, as its ignore files allow.

use std::collections::BTreeSet;
use std::fs::FileType;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use agent_tools::ToolError;
use ignore::{WalkBuilder, WalkState};
use parking_lot::Mutex;

use crate::Workspace;
use crate::blocking::{Stop, TIME_LIMIT};
use crate::read::explain;

/// The folders in which version control keeps its own data.
pub(super) const SKIPPED_FOLDERS: [&str; 4] = [".git", ".hg", ".jj", ".svn"];
/// How many links are remembered, to name if nothing is found.
const MAX_LINKS: usize = 100;

/// The file or folder that a search starts from.
pub(super) struct Tree {
    /// With links resolved. The walk follows none, so every path under this is real too.
    pub(super) real: PathBuf,
    /// As the model is told it; empty for the workspace itself.
    shown: PathBuf,
    unreadable: Arc<AtomicUsize>,
    /// The first links that the walk met.
    links: Mutex<BTreeSet<PathBuf>>,
}

/// Something in the tree that is not a folder.
pub(super) struct FileEntry<'a> {
    pub(super) path: &'a Path,
    /// From the top of the tree.
    pub(super) relative: &'a Path,
    pub(super) file_type: FileType,
}

impl Tree {
    pub(super) fn open(workspace: &Workspace, path: &Path) -> Result<Self, ToolError> {
        let real = workspace.source_of(path).canonicalize();
        let real = real.map_err(|why| explain(workspace.shorten(path), &why))?;
        let shown = path.strip_prefix(workspace.root()).unwrap_or(path).to_owned();
        Ok(Self { real, shown, unreadable: Arc::default(), links: Mutex::default() })
    }

    /// The path that the model can use for `file`.
    pub(super) fn name_of(&self, file: &FileEntry) -> String {
        self.shown.join(file.relative).to_string_lossy().into_owned()
    }

    /// The same for any real path in the tree.
    pub(super) fn name_of_path(&self, path: &Path) -> String {
        self.shown.join(path.strip_prefix(&self.real).unwrap_or(path)).display().to_string()
    }

    /// Links that the walk did not follow.
    pub(super) fn links(&self) -> Vec<PathBuf> {
        self.links.lock().iter().cloned().collect()
    }

    /// Passes every file, in no order, to a visitor. Each thread makes its own with `visitor`.
    pub(super) fn walk<V: FnMut(FileEntry) + Send>(
        &self,
        max_depth: Option<usize>,
        stop: &Stop,
        visitor: impl Fn() -> V,
    ) {
        self.walker().max_depth(max_depth).build_parallel().run(|| {
            let mut visit = visitor();
            Box::new(move |entry| {
                match &entry {
                    Ok(entry) => self.file(entry).into_iter().for_each(&mut visit),
                    Err(error) if error.is_io() => self.count_unreadable(),
                    Err(_) => {}
                }
                if stop.is_cancelled_or_timed_out() { WalkState::Quit } else { WalkState::Continue }
            })
        });
    }

    pub(super) fn walker(&self) -> WalkBuilder {
        // Outside a repository a `.gitignore` still counts. Inside one, none above its top does.
        let is_in_repository = self.real.ancestors().any(|folder| folder.join(".git").exists());
        let unreadable = self.unreadable.clone();
        let mut walker = WalkBuilder::new(&self.real);
        walker
            .current_dir(&self.real)
            .standard_filters(!self.real.ancestors().any(has_special_ignore_file))
            .hidden(false)
            .require_git(is_in_repository)
            .filter_entry(move |entry| {
                let is_folder = entry.file_type().is_some_and(|file_type| file_type.is_dir());
                if is_folder && has_special_ignore_file(entry.path()) {
                    unreadable.fetch_add(1, Ordering::Relaxed);
                    return false;
                }
                !SKIPPED_FOLDERS.iter().any(|name| entry.file_name() == *name)
            });
        walker
    }

    fn file<'a>(&self, entry: &'a ignore::DirEntry) -> Option<FileEntry<'a>> {
        let file_type = entry.file_type().filter(|file_type| !file_type.is_dir())?;
        if file_type.is_symlink() {
            let mut links = self.links.lock();
            if links.insert(entry.path().to_owned()) && links.len() > MAX_LINKS {
                links.pop_last();
            }
        }
        let relative = entry.path().strip_prefix(&self.real).ok()?;
        Some(FileEntry { path: entry.path(), relative, file_type })
    }

    pub(super) fn count_unreadable(&self) {
        self.unreadable.fetch_add(1, Ordering::Relaxed);
    }

    /// Adds to the `report` of a search whatever made it incomplete.
    pub(super) fn finish(&self, mut report: String, stop: &Stop) -> Result<String, ToolError> {
        if let count @ 1.. = self.unreadable.load(Ordering::Relaxed) {
            report += &format!("[{count} files or folders could not be read in full.]\n");
        }
        if stop.is_cancelled() {
            return Err(report.into());
        }
        if stop.is_cancelled_or_timed_out() {
            report += &format!("[Stopped after {TIME_LIMIT:?}. Search a smaller folder.]\n");
        }
        Ok(report)
    }
}

/// Whether an ignore file here is a pipe or a device, which the walker could read for ever.
fn has_special_ignore_file(folder: &Path) -> bool {
    let rules = [".gitignore", ".ignore"].map(|name| folder.join(name).metadata());
    rules.iter().flatten().any(|rules| !rules.is_file() && !rules.is_dir())
}
