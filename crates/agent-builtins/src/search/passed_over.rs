//! What a search that found nothing did not look at: ignored files, and links.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use super::tree::{SKIPPED_FOLDERS, Tree};
use crate::Workspace;

/// In a tree with more entries, only the top levels are looked at again.
const MAX_ENTRIES: usize = 2000;
const MAX_NAMES: usize = 10;

/// A note for the model, which is empty if nothing was passed over.
pub(super) fn note(workspace: &Workspace, tree: &Tree) -> String {
    let walk = |depth| Some((walked_paths(tree, depth)?, depth));
    let (walked, depth) =
        [None, Some(2), Some(1)].into_iter().find_map(walk).unwrap_or((BTreeSet::new(), Some(0)));
    let was_opened = |folder: &&PathBuf| {
        let level = folder.iter().count() - tree.real.iter().count();
        depth.is_none_or(|depth| level < depth) && !folder.is_symlink()
    };
    let entries = walked.iter().filter(was_opened).flat_map(fs::read_dir).flatten().flatten();
    let ignored = entries.take(2 * MAX_ENTRIES).filter(|entry| {
        !walked.contains(&entry.path())
            && !SKIPPED_FOLDERS.iter().any(|name| entry.file_name() == *name)
            && entry.file_type().is_ok_and(|kind| !workspace.hides_entry(&entry.path(), kind))
    });
    let mut ignored = names(tree, ignored.map(|entry| entry.path()).collect());
    ignored.extend(depth.map(|_| "any ignored files further down".to_owned()));
    let mut links = tree.links();
    links.retain(|link| link.canonicalize().is_ok_and(|real| !workspace.hides(&real)));
    links.retain(|link| !workspace.hides(link));

    let line = |what: &str, names: Vec<String>| match names.join(", ") {
        none if none.is_empty() => none,
        names => format!("[Not searched, {what}: {names}. Give one as `path` to search it.]\n"),
    };
    line("being ignored", ignored) + &line("being links", names(tree, links))
}

/// All that the search walked down to `depth`, unless that is too much.
fn walked_paths(tree: &Tree, depth: Option<usize>) -> Option<BTreeSet<PathBuf>> {
    let entries = tree.walker().max_depth(depth).build().flatten().take(MAX_ENTRIES + 1);
    let paths: BTreeSet<PathBuf> = entries.map(ignore::DirEntry::into_path).collect();
    (paths.len() <= MAX_ENTRIES).then_some(paths)
}

fn names(tree: &Tree, mut paths: Vec<PathBuf>) -> Vec<String> {
    paths.sort_by_cached_key(|path| (path.iter().count(), path.clone()));
    let shown = paths.iter().take(MAX_NAMES).map(|path| tree.name_of_path(path));
    let more = paths.len().saturating_sub(MAX_NAMES);
    shown.chain((more > 0).then(|| format!("{more} more"))).collect()
}
