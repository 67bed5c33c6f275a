//! The `apply_patch` tool: changing several files at once, or none of them.

mod hunks;
mod parse;
mod step;

use agent_protocol::{CallFacts, CallKind, Details, ToolSpec};
use agent_tools::{
    Effects, Timing, Tool, ToolContext, ToolError, ToolOutput, cap_text, parse_arguments,
};
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use self::parse::{Action, parse};
use self::step::Step;
use super::{MAX_DIFF_BYTES, MAX_PREVIEW_BYTES, SAVE_GRACE, Target, effects_of_changing};
use crate::Workspace;
use crate::blocking::{self, Stop};

const DESCRIPTION: &str = "Change files with a patch:\n*** Begin Patch\n*** Update File: PATH\n\
    @@ optional line above\n context\n-old\n+new\n*** Add File: PATH\n+line\n\
    *** Delete File: PATH\n*** End Patch";

/// The `apply_patch` tool, in the format that OpenAI's models are trained on. It adds, updates,
/// moves and deletes files, and like [`edit`](super::edit()) leaves each other byte as it is.
pub fn apply_patch(workspace: &Workspace) -> impl Tool + use<> {
    ApplyPatch(workspace.clone())
}

struct ApplyPatch(Workspace);

#[derive(Deserialize)]
struct Arguments {
    patch: String,
}

/// The paths that a patch names. One that cannot be read names none, and changes none.
fn named_paths(arguments: &Value) -> Vec<&str> {
    let sections = parse(arguments["patch"].as_str().unwrap_or_default()).unwrap_or_default();
    let paths = sections.into_iter().flat_map(|section| match section.action {
        Action::Update { move_to, .. } => [Some(section.path), move_to],
        _ => [Some(section.path), None],
    });
    paths.flatten().collect()
}

#[async_trait]
impl Tool for ApplyPatch {
    fn spec(&self) -> ToolSpec {
        let parameters = json!({
            "type": "object",
            "properties": {"patch": {"type": "string"}},
            "required": ["patch"],
        });
        ToolSpec::new("apply_patch", DESCRIPTION, parameters)
    }

    fn effects(&self, arguments: &Value) -> Effects {
        let paths = named_paths(arguments).into_iter();
        paths.flat_map(|path| effects_of_changing(self.0.resolve(path))).collect()
    }

    fn facts(&self, arguments: &Value, inferred: CallFacts) -> CallFacts {
        inferred.with_kind(CallKind::Edit).with_title(named_paths(arguments).join(", "))
    }

    async fn preview(&self, arguments: &Value) -> Option<String> {
        let (Arguments { patch }, workspace) = (parse_arguments(arguments).ok()?, self.0.clone());
        let cancel = CancellationToken::new();
        let previewing = blocking::run(&cancel, move |stop| {
            let diffs: String = plan(&workspace, &patch, stop)?.iter().map(Step::unified).collect();
            Ok(cap_text(&diffs, MAX_PREVIEW_BYTES).into_owned())
        });
        previewing.await.ok()
    }

    async fn call(&self, arguments: &Value, cx: ToolContext) -> Result<ToolOutput, ToolError> {
        let (Arguments { patch }, workspace) = (parse_arguments(arguments)?, self.0.clone());
        blocking::run(cx.cancellation(), move |stop| apply(&workspace, &patch, stop)).await
    }

    fn timing(&self) -> Timing {
        Timing::default().grace(SAVE_GRACE)
    }
}

/// Works out every change before any is made.
fn plan(workspace: &Workspace, patch: &str, stop: &Stop) -> Result<Vec<Step>, ToolError> {
    let unchanged = |why: String| format!("No file was changed. {why}");
    let sections = parse(patch).map_err(|why| unchanged(format!("Invalid patch: {why}.")))?;
    let mut steps: Vec<Step> = Vec::new();
    for section in sections {
        let step = Step::plan(workspace, section, stop).map_err(|it| unchanged(it.to_string()))?;
        let is_own = |other: &&Target| step.targets().any(|own| own.path == other.path);
        if let Some(twice) = steps.iter().flat_map(Step::targets).find(is_own) {
            let why = format!("{} is named twice. Put all of its hunks together.", twice.name);
            return Err(unchanged(why).into());
        }
        steps.push(step);
    }
    Ok(steps)
}

fn apply(workspace: &Workspace, patch: &str, stop: &Stop) -> Result<ToolOutput, ToolError> {
    let mut steps = plan(workspace, patch, stop)?;
    if stop.is_cancelled() {
        return Err("No file was changed.".into());
    }
    // A deletion is the hardest to take back, so nothing else may fail after one.
    steps.sort_by_key(Step::is_deletion);
    for (done, step) in steps.iter().enumerate() {
        if let Err(failure) = step.carry_out(workspace) {
            return Err(take_back(workspace, &steps[..done], &failure));
        }
    }
    let summaries: Vec<String> = steps.iter().map(Step::summary).collect();
    let diffs: String = steps.iter().map(Step::unified).collect();
    let text = format!("{}\n{}", summaries.join("\n"), cap_text(&diffs, MAX_DIFF_BYTES));
    Ok(ToolOutput::from(text).with_details(details(steps.iter())))
}

/// Undoes the steps that were `done` before `failure`, and says which of them still stand.
fn take_back(workspace: &Workspace, done: &[Step], failure: &ToolError) -> ToolError {
    let standing: Vec<&Step> = done.iter().rev().filter(|it| !it.take_back(workspace)).collect();
    if standing.is_empty() {
        return format!("No file was changed. {failure}").into();
    }
    let summaries: Vec<String> = standing.iter().map(|step| step.summary()).collect();
    let text =
        format!("{failure} Only this part of the patch was applied:\n{}", summaries.join("\n"));
    ToolError::from(text).with_details(details(standing.into_iter()))
}

fn details<'a>(steps: impl Iterator<Item = &'a Step>) -> Details {
    let mut details = Details::default();
    details.files = steps.flat_map(Step::file_changes).collect();
    details
}
