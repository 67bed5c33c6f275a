//! Where a repository keeps its data, and which parts of that make git run a program.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::places::{Places, git_settings, resolve};

/// `commondir` tells git to take the config and hooks from another folder.
const RUN_PROGRAMS: [&str; 3] = ["config", "commondir", "hooks"];
/// How many folders of submodules and worktrees are looked at in one repository.
const MAX_INNER_FOLDERS: usize = 1000;
const MAX_POINTER_BYTES: u64 = 4096;

/// The `.git` of the repository that `folder` is in. One that holds the whole home folder is not a
/// project's.
pub(super) fn entry_above(folder: &Path, home: Option<&Path>) -> Option<PathBuf> {
    let tops = folder
        .ancestors()
        .take_while(|top| *top == folder || home.is_none_or(|home| !home.starts_with(top)));
    tops.map(|top| top.join(".git")).find(|entry| entry.exists())
}

/// The folders outside the workspace that a commit in it writes to.
///
/// Anyone who can write to the workspace can make `.git` point anywhere, so the folder that it
/// names counts only if it points back, or belongs to a repository further up.
pub(crate) fn folders_outside(places: &Places) -> Vec<PathBuf> {
    let folder_of = |entry: PathBuf| {
        if entry.symlink_metadata().ok()?.is_dir() {
            return entry.join("HEAD").exists().then_some(entry);
        }
        let own = pointer_in(&entry)?;
        if pointer_in(&own.join("gitdir")) == Some(entry.clone()) && !places.is_inside(&own) {
            return pointer_in(&own.join("commondir")).filter(|common| own.starts_with(common));
        }
        let is_submodule =
            entry.ancestors().skip(2).any(|top| own.starts_with(top.join(".git/modules")));
        is_submodule.then_some(own)
    };
    let entries = places.roots().filter_map(|root| entry_above(root, places.home.as_deref()));
    entries.filter_map(folder_of).filter(|folder| !places.is_inside(folder)).collect()
}

/// `entry` is a `.git` folder, or a file or link that points to one.
pub(super) fn paths_that_run_programs(entry: &Path) -> Vec<PathBuf> {
    let own = pointer_in(entry).unwrap_or_else(|| resolve(entry));
    let common = pointer_in(&own.join("commondir")).unwrap_or_else(|| own.clone());
    let mut paths = Vec::from_iter((own != entry).then(|| entry.to_owned()));
    let config = common.join("config");
    paths.extend(git_settings(&config, "hookspath").iter().map(|path| entry.with_file_name(path)));
    paths.extend(git_settings(&config, "path").iter().map(|included| common.join(included)));
    let has_worktree_config = !git_settings(&config, "worktreeconfig").is_empty();

    let mut folders = vec![own, common];
    folders.dedup();
    for _ in 0..MAX_INNER_FOLDERS {
        let Some(folder) = folders.pop() else { break };
        // A submodule's name may hold slashes, so not each folder on the way is a repository.
        if folder.parent().is_some_and(|it| it.iter().any(|name| name == "modules"))
            && !folder.join("HEAD").exists()
        {
            folders.extend(folders_in(&folder));
            continue;
        }
        paths.extend(RUN_PROGRAMS.map(|name| folder.join(name)));
        paths.extend(has_worktree_config.then(|| folder.join("config.worktree")));
        folders.extend(["modules", "worktrees"].iter().flat_map(|it| folders_in(&folder.join(it))));
    }
    paths
}

fn folders_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir()))
        .map(|it| it.path())
        .collect()
}

/// The path that a file such as `.git` or `commondir` holds.
fn pointer_in(file: &Path) -> Option<PathBuf> {
    let mut text = String::new();
    let opened = File::open(Some(file).filter(|it| it.is_file())?).ok()?;
    opened.take(MAX_POINTER_BYTES).read_to_string(&mut text).ok()?;
    Some(resolve(&file.with_file_name(text.trim_start_matches("gitdir:").trim())))
}
