//! The `grep` tool: finding lines by what they hold.

use std::path::{Path, PathBuf};

use agent_protocol::{CallFacts, CallKind, ToolSpec};
use agent_tools::{Effect, Effects, Tool, ToolContext, ToolError, ToolOutput, parse_arguments};
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::findings::Findings;
use super::passed_over;
use super::pattern::Pattern;
use super::scanner::{ScanOptions, Scanner};
use super::tree::{FileEntry, Tree};
use crate::blocking::{self, Stop};
use crate::read::explain;
use crate::{Workspace, regular_file};

/// The `grep` tool. It shows the lines that match a regular expression, in order of path, leaving
/// out files that are ignored, hidden or binary.
pub fn grep(workspace: &Workspace) -> impl Tool + use<> {
    Grep(workspace.clone())
}

struct Grep(Workspace);

#[derive(Deserialize)]
struct Arguments {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
    ignore_case: Option<bool>,
    context: Option<usize>,
    files_only: Option<bool>,
}

impl Arguments {
    fn start(&self, workspace: &Workspace) -> PathBuf {
        workspace.resolve(self.path.as_deref().unwrap_or_default())
    }
}

#[async_trait]
impl Tool for Grep {
    fn spec(&self) -> ToolSpec {
        let parameters = json!({
            "type": "object",
            "properties": {
                "pattern": {"type": "string"},
                "path": {"type": "string", "description": "File or folder"},
                "glob": {"type": "string", "description": "Only these files, e.g. *.rs"},
                "ignore_case": {"type": "boolean"},
                "context": {"type": "integer", "description": "Lines around each match"},
                "files_only": {"type": "boolean"},
            },
            "required": ["pattern"],
        });
        let description = "Search file contents with a regex (ripgrep). Skips ignored files.";
        ToolSpec::new("grep", description, parameters)
    }

    fn effects(&self, arguments: &Value) -> Effects {
        match Arguments::deserialize(arguments) {
            Ok(arguments) => Effect::Read(arguments.start(&self.0)).into(),
            Err(_) => Effects::none(),
        }
    }

    fn facts(&self, _: &Value, inferred: CallFacts) -> CallFacts {
        inferred.with_kind(CallKind::Search)
    }

    async fn call(&self, arguments: &Value, cx: ToolContext) -> Result<ToolOutput, ToolError> {
        let arguments = parse_arguments(arguments)?;
        let workspace = self.0.clone();
        let searching = move |stop: &Stop| search(&workspace, &arguments, stop);
        blocking::run(cx.cancellation(), searching).await.map(Into::into)
    }
}

fn search(workspace: &Workspace, arguments: &Arguments, stop: &Stop) -> Result<String, ToolError> {
    let start = arguments.start(workspace);
    let tree = Tree::open(workspace, &start)?;
    let options = ScanOptions {
        ignore_case: arguments.ignore_case == Some(true),
        files_only: arguments.files_only == Some(true),
        context_lines: arguments.context.unwrap_or(0),
    };
    let mut scanner = Scanner::new(&arguments.pattern, options, stop)?;
    let findings = Findings::default();
    if tree.real.is_dir() {
        let glob = arguments.glob.as_deref().filter(|glob| !glob.is_empty());
        let filter = glob.map(FileFilter::new).transpose()?;
        search_folder(workspace, &tree, filter.as_ref(), &scanner, &findings);
    } else {
        let name = workspace.shorten(&start);
        scanner
            .search_named_file(&workspace.source_of(&start), name, &findings)
            .map_err(|why| explain(name, &why))?;
    }
    let nothing = || format!("No matches.\n{}", passed_over::note(workspace, &tree));
    tree.finish(findings.into_report().unwrap_or_else(nothing), stop)
}

fn search_folder(
    workspace: &Workspace,
    tree: &Tree,
    filter: Option<&FileFilter>,
    scanner: &Scanner,
    findings: &Findings,
) {
    tree.walk(None, scanner.stop, || {
        let mut scanner = scanner.clone();
        move |file: FileEntry| {
            // A link could lead out of the folder that the call was allowed to read.
            if !file.file_type.is_file() {
                return;
            }
            let name = tree.name_of(&file);
            if filter.is_some_and(|filter| !filter.allows(file.relative, name.as_ref())) {
                return;
            }
            let mut lines = String::new();
            let scanned = regular_file::open_without_blocking(file.path)
                .and_then(|opened| scanner.scan(&opened, &name, findings, &mut lines));
            if (scanned.is_ok() && lines.is_empty()) || workspace.hides(file.path) {
                return;
            }
            if scanned.is_err() {
                tree.count_unreadable();
            }
            if !lines.is_empty() {
                findings.add(name, lines);
            }
        }
    });
}

/// The `glob` argument. As in ripgrep, one without a slash matches at any depth, and `!` inverts it.
struct FileFilter {
    glob: Pattern,
    is_inverted: bool,
}

impl FileFilter {
    fn new(pattern: &str) -> Result<Self, ToolError> {
        let is_inverted = pattern.starts_with('!');
        let pattern = pattern.trim_start_matches('!').trim_start_matches("./");
        let depth = if pattern.contains('/') { "" } else { "**/" };
        Ok(Self { glob: Pattern::new(&format!("{depth}{pattern}"))?, is_inverted })
    }

    /// The model may have written it from the folder that is searched, or from the workspace.
    fn allows(&self, from_folder: &Path, from_workspace: &Path) -> bool {
        (self.glob.is_match(from_folder) || self.glob.is_match(from_workspace)) != self.is_inverted
    }
}
