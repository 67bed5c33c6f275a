//! What is known while one line is taken apart: the parts so far, and where its commands may be.

use std::mem;
use std::path::{Path, PathBuf};

use super::{Access, Part, Touch, Word, is_listed};
use crate::places::{Places, resolve, tidy};

/// Linux passes no longer argument to `bash -c`.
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
    /// Whether a path is put together when the line runs.
    pub(super) hides_paths: bool,
    /// Whether a command is.
    pub(super) hides_commands: bool,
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
    Names(Vec<Touch>),
}

pub(crate) fn parts_of(line: &str, places: &Places) -> Vec<Part> {
    if line.len() > MAX_LINE_BYTES {
        return vec![Part::TooLarge];
    }
    let mut analysis = Analysis {
        places,
        folders: vec![places.workspace.clone()],
        after_success: None,
        variables: Vec::new(),
        hides_paths: false,
        hides_commands: false,
        parts: Vec::new(),
        depth: 0,
        steps: 0,
    };
    analysis.script(line);
    if analysis.hides_commands {
        analysis.guess_commands(line);
        analysis.guess_paths(line);
    } else if analysis.hides_paths {
        // A here-document is prose or code, such as a commit message.
        analysis.guess_paths(line.split("<<").next().unwrap_or(line));
    }
    if analysis.steps > MAX_STEPS {
        analysis.parts.push(Part::TooLarge);
    }
    analysis.parts
}

impl Analysis<'_> {
    /// Counts work, and tells whether there is room for it.
    pub(super) fn spend(&mut self, steps: usize) -> bool {
        self.steps += steps;
        self.steps <= MAX_STEPS
    }

    pub(super) fn push(&mut self, part: Part) {
        if self.spend(1) {
            self.parts.push(part);
        }
    }

    /// Does `work` one level further down, unless a bound has been passed.
    pub(super) fn nested<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> Option<T> {
        if self.depth == MAX_DEPTH || !self.spend(1) {
            self.give_up();
            return None;
        }
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        Some(result)
    }

    pub(super) fn give_up(&mut self) {
        self.push(Part::TooLarge);
        self.hides_commands = true;
    }

    /// Notes syntax whose meaning is not certain.
    pub(super) fn doubt(&mut self) {
        self.push(Part::Unclear("it uses shell syntax that cannot be checked"));
        self.hides_commands = true;
    }

    /// Notes that the line runs a command that is only decided then.
    pub(super) fn hidden_command(&mut self) {
        self.push(Part::MayRun(vec![Word::unknown()]));
        self.hides_commands = true;
    }

    /// The files that `path` may name, one for each working folder.
    pub(super) fn touches(&self, access: &Access, path: &str) -> Vec<Touch> {
        // Writing to `/dev/stdin` opens the file behind it again.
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
        paths.into_iter().map(|path| Touch { access: access.clone(), path }).collect()
    }

    pub(super) fn touch(&mut self, access: &Access, path: &str) {
        for touch in self.touches(access, path) {
            self.push(Part::Touch(touch));
        }
    }

    pub(super) fn exists(&self, path: &str) -> bool {
        self.folders.iter().any(|folder| may_exist(&folder.join(path)))
    }

    /// Where `cd target` may lead: it takes `..` by name, or by the disk if that fails.
    pub(super) fn destinations(&self, target: &str) -> Vec<PathBuf> {
        let paths = self.touches(&Access::List, target).into_iter().map(|touch| touch.path);
        let by_name = self.folders.iter().map(|folder| tidy(&folder.join(target)));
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
                return self.give_up();
            }
            self.folders.push(path.clone());
            self.push(Part::Touch(Touch { access: Access::List, path }));
        }
    }

    /// Notes that the shell may also be in any of `folders`.
    pub(super) fn may_be_in(&mut self, mut folders: Vec<PathBuf>) {
        self.folders.retain(|folder| !folders.contains(folder));
        folders.append(&mut self.folders);
        self.folders = folders;
        if self.folders.len() > MAX_FOLDERS {
            self.folders.truncate(MAX_FOLDERS);
            self.give_up();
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
