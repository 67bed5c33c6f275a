//! The `glob` tool: finding files by name.

use std::path::{Path, PathBuf};

use agent_protocol::{CallFacts, CallKind, ToolSpec};
use agent_tools::{Effect, Effects, Tool, ToolContext, ToolError, ToolOutput, parse_arguments};
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::findings::Findings;
use super::passed_over;
use super::pattern::Pattern;
use super::tree::{FileEntry, Tree};
use crate::Workspace;
use crate::blocking::{self, Stop};

/// The `glob` tool. It lists the files whose paths match a pattern, in order, leaving out those that
/// are ignored or hidden.
pub fn glob(workspace: &Workspace) -> impl Tool + use<> {
    Glob(workspace.clone())
}

struct Glob(Workspace);

#[derive(Deserialize)]
struct Arguments {
    pattern: String,
    path: Option<String>,
}

impl Arguments {
    /// The folder to walk, and the pattern below it. Plain folders at the start of the pattern
    /// belong to the first, so `../*` or `/etc/*` is judged by where it really looks.
    fn split(&self, workspace: &Workspace) -> (PathBuf, &str) {
        let plain_len = self.pattern.find(['*', '?', '[', '{', '\\']).unwrap_or(self.pattern.len());
        let folders_len = self.pattern[..plain_len].rfind('/').map_or(0, |slash| slash + 1);
        let (folders, pattern) = self.pattern.split_at(folders_len);
        let start = Path::new(self.path.as_deref().unwrap_or_default()).join(folders);
        (
            workspace.resolve(&start.to_string_lossy()),
            if pattern.is_empty() { "**" } else { pattern },
        )
    }
}

#[async_trait]
impl Tool for Glob {
    fn spec(&self) -> ToolSpec {
        let parameters = json!({
            "type": "object",
            "properties": {
                "pattern": {"type": "string"},
                "path": {"type": "string", "description": "Folder to search"},
            },
            "required": ["pattern"],
        });
        let description = "List files that match a glob such as **/*.rs. Skips ignored files.";
        ToolSpec::new("glob", description, parameters)
    }

    fn effects(&self, arguments: &Value) -> Effects {
        match Arguments::deserialize(arguments) {
            Ok(arguments) => Effect::Read(arguments.split(&self.0).0).into(),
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
    let (start, pattern) = arguments.split(workspace);
    let tree = Tree::open(workspace, &start)?;
    if !tree.real.is_dir() {
        let name = workspace.shorten(&start).display();
        return Err(format!("{name} is not a folder. Give the folder that holds it.").into());
    }
    let mut report = list(workspace, &tree, pattern, stop)?;
    if report.is_none() && !arguments.pattern.contains('/') && !pattern.contains("**") {
        // Models often write `*.rs` when they mean `**/*.rs`.
        let deeper = list(workspace, &tree, &format!("**/{pattern}"), stop)?;
        report = deeper.map(|files| files + "[None at the top level; these are further down.]\n");
    }
    let nothing = || format!("No files match.\n{}", passed_over::note(workspace, &tree));
    tree.finish(report.unwrap_or_else(nothing), stop)
}

fn list(
    workspace: &Workspace,
    tree: &Tree,
    pattern: &str,
    stop: &Stop,
) -> Result<Option<String>, ToolError> {
    let glob = Pattern::new(pattern)?;
    let max_depth = (!pattern.contains("**")).then(|| pattern.split('/').count());
    let findings = Findings::default();
    tree.walk(max_depth, stop, || {
        let (glob, findings) = (glob.clone(), &findings);
        move |file: FileEntry| {
            if glob.is_match(file.relative) && !workspace.hides_entry(file.path, file.file_type) {
                let name = tree.name_of(&file);
                let line = format!("{name}\n");
                findings.add(name, line);
            }
        }
    });
    Ok(findings.into_report())
}
