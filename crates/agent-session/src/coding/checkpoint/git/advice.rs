//! What a restore does about a repository. It puts back what was destroyed. Commits, branches, the
//! index and the stash stay as they are, and it names the git commands that would restore them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::repository_of;
use crate::checkpoint::Operation;
use crate::checkpoint::capture::{MAX_REPOSITORY_FILE_BYTES, read_file};
use crate::checkpoint::changes::{Changes, State, is_same};
use crate::checkpoint::listing::Node;
use crate::checkpoint::restore::{PathChange, Restore, one_line};

/// These are a repository's settings and not its history, so they are restored as any file is.
const SETTINGS: [&str; 3] = ["config", "hooks", "info"];
/// A repository that lacks one of these is destroyed.
const VITAL: [&str; 3] = ["HEAD", "objects", "refs"];
const STASH: &str = "refs/stash";
const MAX_COMMANDS: usize = 50;

/// Plans the changes in git folders, and takes them out of `changes`.
pub(crate) fn plan_repositories(
    operation: &Operation,
    changes: &mut Changes,
    restore: &mut Restore,
) {
    let repositories: BTreeSet<PathBuf> =
        changes.keys().filter_map(|path| repository_of(path).map(Path::to_owned)).collect();
    for top in repositories {
        let head = changes.get(&top.join("HEAD"));
        let always_existed = head.is_none_or(|it| it.iter().all(|it| it.from.and(it.to).is_some()));
        let is_setting = |path: &Path| {
            always_existed
                && top.is_relative()
                && SETTINGS.iter().any(|it| path.starts_with(top.join(it)))
        };
        let is_history = |path: &PathBuf, _: &mut _| path.starts_with(&top) && !is_setting(path);
        let changes = changes.extract_if(.., is_history).collect();
        Repository { operation, top: &top, changes, put_back: BTreeMap::new() }.plan(restore);
    }
}

struct Repository<'a> {
    operation: &'a Operation,
    top: &'a Path,
    changes: Changes,
    put_back: BTreeMap<PathBuf, Node>,
}

#[derive(Clone, Copy)]
enum When {
    /// As the turns left it, before the restore.
    Left,
    /// As it will be after the restore.
    Present,
    /// As it was at the point that the restore goes to.
    Wanted,
}

impl Repository<'_> {
    fn plan(mut self, restore: &mut Restore) {
        let is_destroyed = VITAL.iter().any(|name| self.missing(&self.top.join(name)).is_some());
        for path in self.changes.keys() {
            let is_object = || path.iter().any(|name| name == "objects");
            match self.missing(path).filter(|_| is_destroyed || is_object()) {
                Some(Node::LeftOut { reason, .. }) => restore.leave(path, reason),
                Some(node) => _ = self.put_back.insert(path.clone(), node),
                None => {}
            }
        }
        self.advise(restore);
        // Advice on the index adds trees to the repository, which may be among the missing objects.
        let put_back = self.put_back.iter().filter(|(path, _)| self.missing(path).is_some());
        let changes = put_back.map(|(path, &node)| PathChange::new(path, None, Some(node)));
        restore.changes.extend(changes);
    }

    fn advise(&self, restore: &mut Restore) {
        if self.read(&self.top.join("HEAD"), When::Wanted).is_none() {
            if self.read(&self.top.join("HEAD"), When::Present).is_some() {
                restore.leave(self.top, "a repository is never deleted");
            }
            return;
        }
        let folders: BTreeSet<_> = self.changes.keys().filter_map(|it| owner_of(it)).collect();
        let mut lines: Vec<_> = folders.into_iter().flat_map(|it| self.advice_for(it)).collect();
        if lines.len() > MAX_COMMANDS {
            let rest = format!("  and {} more", lines.len() - MAX_COMMANDS);
            lines.splice(MAX_COMMANDS.., [rest]);
        }
        if !lines.is_empty() {
            let heading = "Git's own state is not rolled back. To restore it, run:";
            restore.warnings.extend([heading.into()].into_iter().chain(lines));
        }
    }

    /// What was at `path` just before a call deleted it, if nothing is there now.
    fn missing(&self, path: &Path) -> Option<Node> {
        let deleted = self.changes.get(path)?.iter().find(|change| change.from.is_none())?;
        deleted.to.filter(|_| self.operation.root.join(path).symlink_metadata().is_err())
    }

    fn recorded(&self, path: &Path, when: When) -> Option<State> {
        match when {
            When::Left => Some(self.changes.get(path)?.first()?.from),
            When::Wanted => Some(self.changes.get(path)?.last()?.to),
            When::Present => self.put_back.get(path).map(|&node| Some(node)),
        }
    }

    fn read(&self, path: &Path, when: When) -> Option<Vec<u8>> {
        match self.recorded(path, when) {
            Some(Some(Node::File { content, .. })) => self.operation.objects.get(content).ok(),
            Some(_) => None,
            None => read_file(&self.operation.root.join(path), MAX_REPOSITORY_FILE_BYTES).ok(),
        }
    }

    fn text(&self, path: &Path, when: When) -> String {
        String::from_utf8_lossy(&self.read(path, when).unwrap_or_default()).trim().into()
    }

    /// A line for each thing that changed in one git folder: the command, and what it restores.
    fn advice_for(&self, folder: &Path) -> Vec<String> {
        if self.read(&folder.join("HEAD"), When::Wanted).is_none() {
            return Vec::new();
        }
        let git = match folder == Path::new(".git") {
            true => "git".to_owned(),
            false => format!("git --git-dir={}", quoted(&one_line(folder))),
        };
        let mut advice = self.refs(folder);
        advice.extend(self.head(folder));
        advice.extend(self.stash(folder));
        advice.extend(self.index(folder));
        advice.into_iter().map(|(command, what)| format!("  {git} {command}  # {what}")).collect()
    }

    fn refs(&self, folder: &Path) -> Vec<(String, &'static str)> {
        let packed = [When::Left, When::Present, When::Wanted].map(|when| {
            let text = self.text(&folder.join("packed-refs"), when);
            let pairs = text.lines().filter_map(|line| line.split_once(" refs/"));
            let by_name = pairs.map(|(id, name)| (format!("refs/{name}"), id.to_owned()));
            (when, by_name.collect::<BTreeMap<_, _>>())
        });
        let loose = self.changes.keys().filter_map(|it| it.strip_prefix(folder).ok()?.to_str());
        let mut names: BTreeSet<&str> = loose.filter(|name| name.starts_with("refs/")).collect();
        let [(_, left), _, (_, wanted)] = &packed;
        let repacked =
            left.keys().chain(wanted.keys()).filter(|it| left.get(*it) != wanted.get(*it));
        names.extend(repacked.map(String::as_str));
        names.remove(STASH);

        let advise = |name: &str| {
            let [left, present, wanted] = packed.each_ref().map(|(when, packed)| {
                let loose = Some(self.text(&folder.join(name), *when)).filter(|it| !it.is_empty());
                loose.or_else(|| packed.get(name).cloned()).filter(|id| is_id(id))
            });
            // With the value that the turn left, git refuses to drop a commit that was made since.
            let expected = left.as_ref().or(present.as_ref()).map_or("", |id| &**id);
            let command = match &wanted {
                _ if wanted == left || wanted == present => return None,
                Some(id) => format!("update-ref {} {id} {expected}", quoted(name)),
                None => format!("update-ref -d {} {expected}", quoted(name)),
            };
            let what = match name.split('/').nth(1) {
                Some("heads") => "the branch and its commits",
                Some("tags") => "the tag",
                _ => "the ref",
            };
            Some((command.trim_end().to_owned(), what))
        };
        names.into_iter().filter_map(advise).collect()
    }

    fn head(&self, folder: &Path) -> Option<(String, &'static str)> {
        let [left, present, wanted] =
            [When::Left, When::Present, When::Wanted].map(|it| self.text(&folder.join("HEAD"), it));
        let command = match wanted.strip_prefix("ref: ") {
            _ if wanted == left || wanted == present => return None,
            Some(branch) => format!("symbolic-ref HEAD {}", quoted(branch)),
            None => format!("update-ref --no-deref HEAD {}", quoted(&wanted)),
        };
        Some((command, "the branch that is checked out"))
    }

    /// The stash is the log of its ref, oldest first.
    fn stash(&self, folder: &Path) -> Vec<(String, &'static str)> {
        let [left, present, wanted] = [When::Left, When::Present, When::Wanted].map(|when| {
            let log = self.text(&folder.join("logs").join(STASH), when);
            let ids = log.lines().filter_map(|line| line.split(' ').nth(1).filter(|it| is_id(it)));
            ids.map(String::from).collect::<Vec<_>>()
        });
        let is_pushed = |id| left.contains(id) && !wanted.contains(id);
        let oldest_first = present.iter().zip((0..present.len()).rev());
        let drops = oldest_first.filter(|(id, _)| is_pushed(id));
        let stores = wanted.iter().filter(|id| !left.contains(id) && !present.contains(id));
        (drops.map(|(_, at)| format!("stash drop 'stash@{{{at}}}'")))
            .chain(stores.map(|id| format!("stash store {id}")))
            .map(|command| (command, "the stash"))
            .collect()
    }

    fn index(&self, folder: &Path) -> Option<(String, &'static str)> {
        let path = folder.join("index");
        let wanted = self.recorded(&path, When::Wanted)?;
        if self.recorded(&path, When::Present).is_some_and(|present| is_same(present, wanted)) {
            return None;
        }
        // Even `git status` rewrites the file, so compare what is staged.
        let wanted = self.staged_tree(folder, When::Wanted);
        if [When::Left, When::Present].into_iter().any(|it| self.staged_tree(folder, it) == wanted)
        {
            return None;
        }
        Some(match wanted {
            Some(tree) => (format!("read-tree {tree}"), "the index, as it was staged"),
            None => ("reset".into(), "the index, though not what was staged or in conflict"),
        })
    }

    /// Adds the index of that time to the repository as a tree, to which nothing refers.
    fn staged_tree(&self, folder: &Path, when: When) -> Option<String> {
        let objects = &self.operation.objects;
        let scratch = objects.scratch_folder().ok()?;
        let index = scratch.path().join("index");
        if let Some(bytes) = self.read(&folder.join("index"), when) {
            fs::write(&index, bytes).ok()?;
        }
        let mut folders = folder.ancestors().map(|it| self.operation.root.join(it).join("objects"));
        let mut command = objects.pool.command()?;
        command.args(["write-tree", "--missing-ok"]).env("GIT_INDEX_FILE", index);
        command.envs(folders.find(|it| it.is_dir()).map(|it| ("GIT_OBJECT_DIRECTORY", it)));
        let tree = String::from_utf8(objects.pool.git.output(command, b"")?).ok()?;
        Some(tree.trim().to_owned()).filter(|id| is_id(id))
    }
}

/// The git folder whose state this file is part of: the repository's, a worktree's or a submodule's.
fn owner_of(path: &Path) -> Option<&Path> {
    let top = repository_of(path)?;
    let inside = path.ancestors().take_while(|it| *it != top);
    match inside.filter(|it| it.ends_with("refs") || it.ends_with("logs")).last() {
        Some(refs) => refs.parent(),
        None => path
            .parent()
            .filter(|_| ["HEAD", "index", "packed-refs"].iter().any(|it| path.ends_with(it))),
    }
}

fn is_id(text: &str) -> bool {
    text.len() >= 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// One word for a shell. The model chose these names, and the user may paste them.
fn quoted(word: &str) -> String {
    match word.chars().all(|it| it.is_alphanumeric() || "/._-".contains(it)) {
        true => word.into(),
        false => format!("'{}'", word.replace(char::is_control, "?").replace('\'', r"'\''")),
    }
}
