//! Finds the Markdown files in a folder of commands, sub-agents or rules.

use std::path::{Path, PathBuf};

use ignore::WalkBuilder;

const MAX_DEPTH: usize = 6;
const MAX_ENTRIES: usize = 2000;

/// The `.md` files in `folder` and below, in a stable order. The folder need not exist.
pub(super) fn under(folder: &Path, warnings: &mut Vec<String>) -> Vec<PathBuf> {
    if !folder.is_dir() {
        return Vec::new();
    }
    let mut walk = WalkBuilder::new(folder);
    walk.standard_filters(false).follow_links(true).max_depth(Some(MAX_DEPTH));
    let mut files = Vec::new();
    for (count, entry) in walk.sort_by_file_name(Ord::cmp).build().enumerate() {
        if count == MAX_ENTRIES {
            warnings.push(format!(
                "only the first {MAX_ENTRIES} entries of {} are read",
                folder.display()
            ));
            break;
        }
        match entry.map(ignore::DirEntry::into_path) {
            Ok(path) if !is_markdown(&path) || path.is_dir() => {}
            // A cloned repository could otherwise link to a key file, and have that sent.
            Ok(path) if path.canonicalize().is_ok_and(|real| !is_markdown(&real)) => {
                warnings.push(format!(
                    "{} was skipped: it links to a file that is not .md",
                    path.display()
                ));
            }
            Ok(path) => files.push(path),
            Err(error) => {
                warnings.push(format!("a file in {} was skipped: {error}", folder.display()))
            }
        }
    }
    files
}

pub(super) fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
}
