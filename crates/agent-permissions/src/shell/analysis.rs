//! The state of one line's analysis: the parts found so far, and the possible working folders.

use std::mem;
use std::path::{Path, PathBuf};

use super::{Access, FileAccess, Part, Word, is_listed};
use crate::places::{Places, normalize, resolve};

/// Linux's limit on one argument, and so on the line given to `bash -c`.
const MAX_LINE_BYTES: usize = 128 * 1024;

/// How deep syntax, substitutions and wrappers may nest. Each `&&` of a chain is a level.
const MAX_DEPTH: usize = 100;

/// How many nodes, words and parts one line may have, with its loops unrolled.
const MAX_STEPS: usize = 50_000;

/// How many working folders are followed.
const MAX_FOLDERS: usize = 32;

/// Paths that stand for a stream, not for a file.
const STREAMS: &str = "/dev/null /dev/stdout /dev/stderr";

pub(super) struct Analysis<'a> {
    pub(super) places: &'a Places,
    /// Every folder that the shell may be in. A `cd` may fail or be skipped, so it only adds one.
    pub(super) folders: Vec<PathBuf>,
    /// The fewer folders that it may be in if the last statement succeeded, for what follows `&&`.
    pub(super) after_success: Option<Vec<PathBuf>>,
    /// The variables of the `for` loops that are being unrolled.
    pub(super) variables: Vec<(String, String)>,
    /// Whether some path is only known when the line runs.
    pub(super) has_unknown_paths: bool,
    /// Whether some command is only known when the line runs.
    pub(super) has_unknown_commands: bool,
    /// Whether the line is one command of plain words, so that nothing in it feeds that command.
    pub(super) is_lone_command: bool,
    parts: Vec<Part>,
    depth: usize,
    steps: usize,
}

/// What a command gets on its standard input, or gives to the next in a pipeline.
#[derive(Clone, Debug)]
pub(super) enum Stream {
    Other,
    Pipe,
    /// The names of the files that these searches find.
    Names(Vec<FileAccess>),
}

/// What `line` does if it starts in `folder`, whose links are resolved.
pub(crate) fn parts_of(line: &str, folder: PathBuf, places: &Places) -> Vec<Part> {
    if line.len() > MAX_LINE_BYTES {
        return vec![Part::TooLarge];
    }
    let mut analysis = Analysis {
        places,
        folders: vec![folder],
        after_success: None,
        variables: Vec::new(),
        has_unknown_paths: false,
        has_unknown_commands: false,
        is_lone_command: line
            .trim()
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || " -_./=".contains(c)),
        parts: Vec::new(),
        depth: 0,
        steps: 0,
    };
    analysis.script(line);
    if analysis.has_unknown_commands {
        analysis.guess_commands(line);
        analysis.guess_paths(line);
    } else if analysis.has_unknown_paths {
        // Leave out a here-document: it holds prose or code, such as a commit message, not paths.
        analysis.guess_paths(line.split("<<").next().unwrap_or(line));
    }
    if analysis.steps > MAX_STEPS {
        analysis.parts.push(Part::TooLarge);
    }
    analysis.parts
}

impl Analysis<'_> {
    /// Counts work, and returns whether the total is still within [`MAX_STEPS`].
    pub(super) fn count_steps(&mut self, steps: usize) -> bool {
        self.steps += steps;
        self.steps <= MAX_STEPS
    }

    pub(super) fn push(&mut self, part: Part) {
        if self.count_steps(1) {
            self.parts.push(part);
        }
    }

    /// Does `work` one level further down, unless a bound has been passed.
    pub(super) fn nested<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> Option<T> {
        if self.depth == MAX_DEPTH || !self.count_steps(1) {
            self.mark_too_large();
            return None;
        }
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        Some(result)
    }

    pub(super) fn mark_too_large(&mut self) {
        self.push(Part::TooLarge);
        self.has_unknown_commands = true;
    }

    /// Notes syntax whose meaning is not certain.
    pub(super) fn mark_unclear(&mut self) {
        self.push(Part::Unclear("it uses shell syntax that cannot be checked"));
        self.has_unknown_commands = true;
    }

    /// Notes a command that is only known when the line runs.
    pub(super) fn mark_unknown_command(&mut self) {
        self.push(Part::MayRun(vec![Word::unknown()]));
        self.has_unknown_commands = true;
    }

    /// The files that `path` may name, one for each working folder.
    pub(super) fn accesses_to(&self, access: &Access, path: &str) -> Vec<FileAccess> {
        // Streams are not files, except that writing to `/dev/stdin` reopens the file behind it.
        if is_listed(STREAMS, path) || path == "/dev/stdin" && !matches!(access, Access::Write) {
            return Vec::new();
        }
        let mut paths: Vec<_> = self.folders.iter().map(|folder| folder.join(path)).collect();
        paths.dedup();
        // Reading what is not there does nothing, so `cd src; cat ../x` need not ask about `../x`.
        let only_reads = matches!(access, Access::List | Access::Read | Access::Search(_));
        if only_reads && paths.len() > 1 {
            let last = paths.last().cloned();
            paths.retain(|path| may_exist(path));
            paths.extend(last.filter(|_| paths.is_empty()));
        }
        paths.into_iter().map(|path| FileAccess { access: access.clone(), path }).collect()
    }

    pub(super) fn push_access(&mut self, access: &Access, path: &str) {
        for file in self.accesses_to(access, path) {
            self.push(Part::File(file));
        }
    }

    pub(super) fn exists(&self, path: &str) -> bool {
        self.folders.iter().any(|folder| may_exist(&folder.join(path)))
    }

    /// Where `cd target` may lead. Bash resolves `..` in the text first, and on disk if that fails.
    pub(super) fn destinations(&self, target: &str) -> Vec<PathBuf> {
        let paths = self.accesses_to(&Access::List, target).into_iter().map(|file| file.path);
        let by_name = self.folders.iter().map(|folder| normalize(&folder.join(target)));
        let mut found: Vec<_> = paths.map(|path| resolve(&path)).collect();
        found.extend(by_name.filter(|path| path.is_dir()));
        found.dedup();
        found
    }

    pub(super) fn change_folder(&mut self, target: &str) {
        for path in self.destinations(target) {
            if self.folders.contains(&path) {
                continue;
            }
            if self.folders.len() == MAX_FOLDERS {
                return self.mark_too_large();
            }
            self.folders.push(path.clone());
            self.push(Part::File(FileAccess { access: Access::List, path }));
        }
    }

    /// Notes that the shell may also be in any of `folders`.
    pub(super) fn may_be_in(&mut self, mut folders: Vec<PathBuf>) {
        self.folders.retain(|folder| !folders.contains(folder));
        folders.append(&mut self.folders);
        self.folders = folders;
        if self.folders.len() > MAX_FOLDERS {
            self.folders.truncate(MAX_FOLDERS);
            self.mark_too_large();
        }
    }

    /// Does `work` as if in `folders`, and comes back.
    pub(super) fn within<T>(
        &mut self,
        folders: Vec<PathBuf>,
        work: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let before = mem::replace(&mut self.folders, folders);
        let result = work(self);
        self.folders = before;
        result
    }

    /// The value of a variable, if it is certain. Assigning to `HOME` or `PWD` always asks.
    pub(super) fn variable(&self, name: &str) -> Option<&str> {
        match (name, self.folders.as_slice()) {
            ("HOME", _) => self.places.home.as_deref()?.to_str(),
            ("PWD", [only]) => only.to_str(),
            // Bash sets it anew after each command.
            ("_", _) => None,
            _ => self.variables.iter().find(|(held, _)| held == name).map(|(_, value)| &**value),
        }
    }
}

/// What is in `/proc` differs from one process to the next.
fn may_exist(path: &Path) -> bool {
    path.symlink_metadata().is_ok() || resolve(path).starts_with("/proc")
}
