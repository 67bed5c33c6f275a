//! The rules files: the user's own, then the project's from its root down, with what they import.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use agent_builtins::read_text;
use ignore::gitignore::GitignoreBuilder;

use super::{imports, repository_root};
use crate::coding::front_matter;
use crate::coding::markdown_files::{self, is_markdown};

/// The rules files that a folder may have, the weakest first.
const SHARED_FILES: [&str; 3] = ["AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md"];
const RULES_FOLDER: &str = ".claude/rules";
const LOCAL_FILE: &str = "CLAUDE.local.md";

const MAX_FILE_BYTES: usize = 32 * 1024;
const MAX_TOTAL_BYTES: usize = 96 * 1024;
/// How many imports may lie between a rules file and a file that is read for it.
const MAX_IMPORT_DEPTH: usize = 5;
const TIME_LIMIT: Duration = Duration::from_secs(2);

type PathTest = dyn Fn(&Path) -> bool + Send + Sync;

/// Where the rules files of one working folder are.
#[derive(Clone, Default)]
pub(super) struct Sources {
    pub(super) folder: PathBuf,
    pub(super) user_file: Option<PathBuf>,
    /// The user's own `.claude`.
    pub(super) claude_folder: Option<PathBuf>,
    pub(super) home: Option<PathBuf>,
    pub(super) is_hidden: Option<Arc<PathTest>>,
}

#[derive(Default)]
pub(super) struct Rules {
    /// Each path with its text. Where they differ, a later one wins.
    pub(super) files: Vec<(PathBuf, String)>,
    pub(super) warnings: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Owner {
    User,
    Project,
}

impl Sources {
    pub(super) fn root(&self) -> &Path {
        repository_root(&self.folder).unwrap_or(&self.folder)
    }

    /// As [`Self::read`], off the runtime's threads and within a time limit.
    pub(super) async fn gather(&self, touched: Vec<PathBuf>) -> Rules {
        let sources = self.clone();
        let reading = tokio::task::spawn_blocking(move || sources.read(&touched));
        match tokio::time::timeout(TIME_LIMIT, reading).await {
            Ok(Ok(rules)) => rules,
            _ => Rules {
                files: Vec::new(),
                warnings: vec![format!("the rules files could not be read in {TIME_LIMIT:?}")],
            },
        }
    }

    /// With no path `touched`, the rules that hold from the start. Otherwise those that the paths
    /// add: of the folders that they are in, and those whose `paths` field matches one.
    pub(super) fn read(&self, touched: &[PathBuf]) -> Rules {
        let root = self.root();
        let mut reader =
            Reader { sources: self, root, touched, room: MAX_TOTAL_BYTES, rules: Rules::default() };
        // The user's own and the nearest matter most, so they have first claim on the space.
        let mut own = Vec::from_iter(self.user_file.clone());
        if let Some(claude) = &self.claude_folder {
            own.push(claude.join("CLAUDE.md"));
            own.extend(markdown_files::under(&claude.join("rules"), &mut reader.rules.warnings));
        }
        own.iter().for_each(|path| reader.add(path, root, Owner::User));
        let own_count = reader.rules.files.len();

        for folder in self.folders_of(touched, root).into_iter().rev() {
            for path in files_of(folder, &mut reader.rules.warnings).iter().rev() {
                let count = reader.rules.files.len();
                reader.add(path, folder, Owner::Project);
                // All are turned round below, and a file's imports must then still follow it.
                reader.rules.files[count..].reverse();
            }
        }
        reader.rules.files[own_count..].reverse();
        reader.rules
    }

    /// Whether the user or a folder from `root` down to the working folder may have rules that wait
    /// for their `paths` to match.
    pub(super) fn has_rules_folder(&self, root: &Path) -> bool {
        self.claude_folder.iter().any(|claude| has(claude, "rules"))
            || self.folders_of(&[], root).into_iter().any(|folder| has(folder, RULES_FOLDER))
    }

    /// Whether any other folder that `touched` reaches has rules. In most rounds none has, and
    /// finding that out here costs far less than handing the work to a thread.
    pub(super) fn other_folder_has_rules(&self, touched: &[PathBuf], root: &Path) -> bool {
        let names = || SHARED_FILES.into_iter().chain([RULES_FOLDER, LOCAL_FILE]);
        (self.folders_of(touched, root).into_iter())
            .any(|folder| !self.folder.starts_with(folder) && names().any(|it| has(folder, it)))
    }

    /// The folders from `root` down to the working folder and to each of `touched`, in order.
    fn folders_of<'a>(&'a self, touched: &'a [PathBuf], root: &Path) -> Vec<&'a Path> {
        let nearest =
            touched.iter().filter_map(|it| if it.is_dir() { Some(&**it) } else { it.parent() });
        let up_to_root =
            |folder: &'a Path| folder.ancestors().take_while(|it| it.starts_with(root));
        let mut folders: Vec<&Path> = nearest.chain([&*self.folder]).flat_map(up_to_root).collect();
        folders.sort();
        folders.dedup();
        folders
    }
}

fn has(folder: &Path, name: &str) -> bool {
    !is_missing(&folder.join(name))
}

fn is_missing(path: &Path) -> bool {
    path.symlink_metadata().is_err_and(|error| means_missing(&error))
}

fn means_missing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// Where the rules files of `folder` would be, the weakest first.
fn files_of(folder: &Path, warnings: &mut Vec<String>) -> Vec<PathBuf> {
    let mut files = SHARED_FILES.map(|it| folder.join(it)).to_vec();
    files.extend(markdown_files::under(&folder.join(RULES_FOLDER), warnings));
    files.push(folder.join(LOCAL_FILE));
    files
}

struct Reader<'a> {
    sources: &'a Sources,
    root: &'a Path,
    touched: &'a [PathBuf],
    room: usize,
    rules: Rules,
}

impl Reader<'_> {
    /// Adds a rules file of `folder`, if it is due.
    fn add(&mut self, path: &Path, folder: &Path, owner: Owner) {
        let holds_from_start = self.sources.folder.starts_with(folder);
        let may_have_paths = path.ancestors().any(|above| above.ends_with(RULES_FOLDER));
        if holds_from_start && !may_have_paths && !self.touched.is_empty() || is_missing(path) {
            return;
        }
        if owner == Owner::Project
            && let Some(why) = self.reason_to_skip(path, folder)
        {
            return self.skip(path, why);
        }
        let Some(text) = self.text_of(path) else { return };
        let (fields, body) =
            front_matter::split(&text).ok().filter(|_| may_have_paths).unwrap_or(("", &text));
        let is_due = match front_matter::list(fields, "paths").filter(|it| !it.is_empty()) {
            Some(patterns) => self.touches(&patterns, folder),
            None => holds_from_start == self.touched.is_empty(),
        };
        if is_due {
            self.keep(path, body.trim(), owner, 0);
        }
    }

    /// A pattern that is not valid counts as matched, so that its rules are not lost.
    fn touches(&self, patterns: &[String], folder: &Path) -> bool {
        let mut builder = GitignoreBuilder::new(folder);
        let added = patterns
            .iter()
            .try_for_each(|it| builder.add_line(None, it.trim_start_matches("./")).map(drop));
        let matcher = added.and_then(|()| builder.build());
        let mut inside = self.touched.iter().filter_map(|path| path.strip_prefix(folder).ok());
        inside.any(|path| {
            matcher
                .as_ref()
                .map_or(true, |it| it.matched_path_or_any_parents(path, false).is_ignore())
        })
    }

    fn keep(&mut self, path: &Path, text: &str, owner: Owner, depth: usize) {
        if text.is_empty()
            || self.rules.files.iter().any(|(seen, same)| seen == path || same == text)
        {
            return;
        }
        self.room = self.room.saturating_sub(text.len());
        self.rules.files.push((path.into(), text.into()));
        for name in imports::named_in(text) {
            let wanted = match (name.strip_prefix("~/"), &self.sources.home) {
                (Some(rest), Some(home)) => home.join(rest),
                _ => path.with_file_name(&name),
            };
            match wanted.canonicalize().ok().filter(|real| real.is_file()) {
                Some(real) => self.import(&real, owner, depth + 1),
                None if is_markdown(&wanted) => {
                    self.skip(
                        &wanted,
                        &format!("{} imports it, but it is not there", path.display()),
                    );
                }
                // Most such words name a person or a package.
                None => {}
            }
        }
    }

    fn import(&mut self, real: &Path, owner: Owner, depth: usize) {
        let is_inside = self.root.canonicalize().is_ok_and(|root| real.starts_with(root));
        if owner == Owner::Project && !is_inside {
            self.skip(real, "a project's rules cannot import from outside the project");
        } else if real.iter().any(|name| name == ".git") || self.is_hidden(real) {
            self.skip(real, "it is imported, but a rule denies reading it or it may hold secrets");
        } else if depth > MAX_IMPORT_DEPTH {
            self.skip(real, &format!("imports are followed to a depth of {MAX_IMPORT_DEPTH}"));
        } else if let Some(text) = self.text_of(real) {
            self.keep(real, &text, owner, depth);
        }
    }

    fn is_hidden(&self, real: &Path) -> bool {
        self.sources.is_hidden.as_ref().is_some_and(|is_hidden| is_hidden(real))
    }

    /// Why a project's rules file in `folder` may not be sent. A cloned repository could otherwise
    /// link its rules to a key file or to a folder of the user's notes.
    fn reason_to_skip(&self, path: &Path, folder: &Path) -> Option<&'static str> {
        let (real, root) = (path.canonicalize().ok()?, self.root.canonicalize().ok()?);
        let is_linked = real.strip_prefix(&root).ok() != path.strip_prefix(self.root).ok();
        let is_in_subfolder = !self.sources.folder.starts_with(folder);
        if (is_linked || is_in_subfolder) && self.is_hidden(&real) {
            Some("a rule denies reading it or it may hold secrets")
        } else if real.starts_with(&root) {
            None
        } else if path.parent() != Some(folder) {
            Some("it links outside the project")
        } else {
            (!is_markdown(&real)).then_some("it links outside the project, and not to a .md file")
        }
    }

    fn text_of(&mut self, path: &Path) -> Option<String> {
        read_one(path, self.room.min(MAX_FILE_BYTES), &mut self.rules.warnings)
    }

    fn skip(&mut self, path: &Path, why: &str) {
        self.rules.warnings.push(format!("{} was skipped: {why}", path.display()));
    }
}

fn read_one(path: &Path, limit: usize, warnings: &mut Vec<String>) -> Option<String> {
    match read_text(path, limit) {
        Ok(file) if file.is_cut => {
            let name = path.display();
            warnings.push(if limit < MAX_FILE_BYTES {
                let total = MAX_TOTAL_BYTES >> 10;
                format!("{name} is cut, since all rules files share {total} KiB; shorten them")
            } else {
                format!("only the first {limit} bytes of {name} are given to the model; shorten it")
            });
            Some(format!("{}\n[The file is cut here. Read it for the rest.]", file.text))
        }
        Ok(file) => Some(file.text.trim().to_owned()).filter(|text| !text.is_empty()),
        Err(error) if means_missing(&error) => None,
        Err(error) => {
            warnings.push(format!("{} was skipped: {error}", path.display()));
            None
        }
    }
}
