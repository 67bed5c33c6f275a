//! Which files a command that searches a folder would read.

use std::ffi::OsStr;
use std::path::Path;

use globset::{Glob, GlobMatcher};
use ignore::{DirEntry, WalkBuilder};

use crate::places::{PathForms, resolve};
use crate::required_literals::RequiredLiterals;

/// How many files and folders are looked at for one call.
pub(crate) const MAX_WALKED_ENTRIES: usize = 200_000;

/// The default reads every file, and follows no link.
#[derive(Clone, Debug, Default)]
pub(crate) struct Search {
    pub(crate) skips_ignored: bool,
    pub(crate) skips_hidden: bool,
    pub(crate) follows_links: bool,
    pub(crate) name_passing: NamePassing,
    /// If set, nothing is printed from a file that holds none of these.
    pub(crate) literals: Option<RequiredLiterals>,
    /// If there are any, only files with such a name are read.
    pub(crate) only_names: Vec<GlobMatcher>,
    pub(crate) skipped_names: Vec<GlobMatcher>,
    pub(crate) skipped_folders: Vec<GlobMatcher>,
}

/// Whether the names that a search finds are handed to another program, and how.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum NamePassing {
    #[default]
    No,
    /// One argument each, as by `find -exec` and `xargs -0`.
    Whole,
    /// Split at spaces and unquoted, as by plain `xargs`.
    Split,
}

/// A matcher for a file name, if the glob is one that every program reads in the same way.
pub(crate) fn name_glob(glob: &str) -> Option<GlobMatcher> {
    let is_simple = !glob.contains(['/', '{', '[', '\\', '!']);
    Glob::new(glob).ok().filter(|_| is_simple).map(|glob| glob.compile_matcher())
}

fn any_match(globs: &[GlobMatcher], name: &OsStr) -> bool {
    globs.iter().any(|glob| glob.is_match(name))
}

impl Search {
    /// Every entry below `root`. What cannot be listed cannot be searched either.
    pub(crate) fn walk(&self, root: &Path) -> impl Iterator<Item = DirEntry> + use<> {
        let skipped = self.skipped_folders.clone();
        let mut builder = WalkBuilder::new(root);
        builder.standard_filters(self.skips_ignored).git_global(false);
        builder.hidden(self.skips_hidden).follow_links(self.follows_links);
        builder.filter_entry(move |entry| {
            !(is_folder(entry) && any_match(&skipped, entry.file_name()))
        });
        builder.build().flatten()
    }

    /// Whether a search of `root` goes down into `folder`, which exists.
    pub(crate) fn reaches(&self, root: &Path, folder: &Path) -> bool {
        let is_skipped = |name: &OsStr| {
            self.skips_hidden && name.as_encoded_bytes().starts_with(b".")
                || any_match(&self.skipped_folders, name)
        };
        folder.strip_prefix(root).is_ok_and(|way| !way.iter().any(is_skipped)) && folder.exists()
    }

    pub(crate) fn opens_links(&self) -> bool {
        self.follows_links || self.name_passing != NamePassing::No
    }

    /// The file that the command reads at this entry, if it reads one.
    pub(crate) fn file_read(&self, entry: &DirEntry) -> Option<PathForms> {
        let is_skipped_link = entry.path_is_symlink() && !self.opens_links();
        if is_folder(entry) || is_skipped_link || !self.selects(entry) {
            return None;
        }
        let written = entry.path().to_owned();
        let may_be_link = self.follows_links || entry.path_is_symlink();
        let real = if may_be_link { resolve(&written) } else { written.clone() };
        Some(PathForms { written, real })
    }

    /// Whether any of this file's content could be printed.
    pub(crate) fn may_show(&self, file: &Path) -> bool {
        self.literals.as_ref().is_none_or(|literals| literals.may_be_in(file))
    }

    /// Whether this entry's name could reach the next program as an option, or as other names.
    pub(crate) fn may_misread_name(&self, entry: &DirEntry) -> bool {
        let is_misread = |name: &str| match self.name_passing {
            NamePassing::No => false,
            NamePassing::Whole => name.starts_with('-') || name.contains('\n'),
            NamePassing::Split => is_unsafe_as_argument(name),
        };
        let mut names = entry.path().iter().rev().take(entry.depth());
        names.any(|name| is_misread(&name.to_string_lossy()))
            && self.selects(entry)
            && self.may_show(entry.path())
    }

    /// Whether the search finds this entry, or a folder that it lies in.
    pub(crate) fn covers(&self, entry: &DirEntry) -> bool {
        let mut names = entry.path().iter().rev().take(entry.depth() + 1);
        (self.only_names.is_empty() || names.any(|name| any_match(&self.only_names, name)))
            && (self.literals.is_none() || !is_folder(entry) && self.may_show(entry.path()))
    }

    fn selects(&self, entry: &DirEntry) -> bool {
        (self.only_names.is_empty() || any_match(&self.only_names, entry.file_name()))
            && !any_match(&self.skipped_names, entry.file_name())
    }
}

pub(crate) fn is_unsafe_as_argument(name: &str) -> bool {
    name.starts_with('-') || name.contains([' ', '\t', '\n', '\'', '"', '\\'])
}

fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_dir())
}
