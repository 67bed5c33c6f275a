//! The tools that change a file. Each works out the new bytes; loading, previewing, saving and
//! reporting are the same for all, and are here.

mod diff;
mod edit;
mod lock;
mod matching;
mod patch;
mod save;
mod write;

use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::time::Duration;

use agent_protocol::ToolSpec;
use agent_tools::{
    Effect, Effects, Timing, Tool, ToolContext, ToolError, ToolOutput, cap_text, parse_arguments,
};
use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

pub use edit::edit;
#[doc(hidden)]
pub use lock::FileLock;
pub use patch::apply_patch;
pub use write::write;

use self::diff::Diff;
use crate::blocking::{self, Stop};
use crate::seen::{Freshness, Version};
use crate::text::{Format, read_up_to};
use crate::workspace::unexpanded_start;
use crate::{Workspace, regular_file};

/// A file is changed in memory, so it must not be larger than this.
const MAX_FILE_BYTES: usize = 64 * 1024 * 1024;
/// The most of a diff that the model is shown. It knows what it wrote.
const MAX_DIFF_BYTES: usize = 8000;
/// The most of a diff that the user is shown before approving it.
const MAX_PREVIEW_BYTES: usize = 1024 * 1024;
/// A save that has begun is waited for, so that the result tells whether the file changed.
const SAVE_GRACE: Duration = Duration::from_secs(10);

/// The arguments of a tool that changes one file.
trait Request: DeserializeOwned + Send + 'static {
    fn spec() -> ToolSpec;

    fn path(&self) -> &str;

    fn plan(&self, target: &Target, stop: &Stop) -> Result<Plan, ToolError>;
}

/// What a file is to hold.
struct Plan {
    bytes: Vec<u8>,
    /// The first line of the result.
    summary: String,
}

/// The path that a request names, and what is there now.
struct Target {
    path: PathBuf,
    /// The path as the model is told it.
    name: String,
    existing: Option<Existing>,
}

struct Existing {
    bytes: Vec<u8>,
    metadata: Metadata,
    freshness: Freshness,
}

impl Existing {
    /// A notice for the model, if the file is no longer as the model read it.
    fn change_notice(&self, name: &str) -> Option<String> {
        let Freshness::Changed(seen) = &self.freshness else { return None };
        let mut change_notice = format!("{name} has changed since you read it. Read it again.");
        if let Some(seen) = seen {
            let diff = Diff::between(Some(seen), &self.bytes).unified(name);
            change_notice += &format!(" What changed:\n{}", cap_text(&diff, MAX_DIFF_BYTES));
        }
        Some(change_notice)
    }
}

impl Target {
    fn load(workspace: &Workspace, given: &str) -> Result<Self, ToolError> {
        if given.ends_with('/') {
            return Err(format!("{given} names a folder. Give the path of a file.").into());
        }
        let target = Self::at(workspace, workspace.resolve(given))?;
        // A folder called `~` or `$HOME` is hard to notice, and dangerous to remove.
        match unexpanded_start(Path::new(&target.name)) {
            Some(why) if target.existing.is_none() && !given.starts_with("./") => {
                Err(target.refuse(why))
            }
            _ => Ok(target),
        }
    }

    fn at(workspace: &Workspace, path: PathBuf) -> Result<Self, ToolError> {
        let name = workspace.shorten(&path).display().to_string();
        let mut target = Self { path, name, existing: None };
        match target.load_existing(workspace) {
            Ok(existing) => target.existing = Some(existing),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(target.refuse(error)),
        }
        Ok(target)
    }

    fn load_existing(&self, workspace: &Workspace) -> io::Result<Existing> {
        let (file, metadata) = regular_file::open(&self.path)?;
        let mut bytes = Vec::new();
        if metadata.len() > MAX_FILE_BYTES as u64
            || !read_up_to(file, MAX_FILE_BYTES + 1, &mut bytes)?
        {
            let why = format!("it is over the limit of {MAX_FILE_BYTES} bytes; use the shell");
            return Err(io::Error::other(why));
        }
        let bytes = workspace.unsaved_bytes(&self.path).unwrap_or(bytes);
        let freshness = workspace.seen().freshness(&self.path, Version::of(&metadata, &bytes));
        Ok(Existing { bytes, metadata, freshness })
    }

    fn bytes(&self) -> Option<&[u8]> {
        self.existing.as_ref().map(|existing| &*existing.bytes)
    }

    /// The file that is there, if its text can be edited.
    fn text_file(&self) -> Result<(&Existing, Format), ToolError> {
        let Some(existing) = &self.existing else {
            return Err(self.refuse("it does not exist. Use write to create it"));
        };
        match Format::detect(&existing.bytes) {
            format if format.is_binary => Err(self.refuse("it is a binary file")),
            format => Ok((existing, format)),
        }
    }

    fn save(&self, workspace: &Workspace, bytes: &[u8]) -> Result<(), ToolError> {
        let existing = self.existing.as_ref();
        let saved = save::save(&self.path, existing, bytes).map_err(|why| self.refuse(why))?;
        // Editing a file that the model has not read in its current state does not count as
        // reading it.
        if existing.is_none_or(|existing| matches!(existing.freshness, Freshness::Fresh)) {
            workspace.seen().record(&self.path, &saved, bytes);
        }
        Ok(())
    }

    fn delete(&self) -> Result<(), ToolError> {
        let existing = self.existing.as_ref().ok_or_else(|| self.refuse("it does not exist"))?;
        save::delete(&self.path, existing).map_err(|why| self.refuse(why))
    }

    fn refuse(&self, why: impl std::fmt::Display) -> ToolError {
        format!("Cannot change {}: {why}.", self.name).into()
    }
}

/// Saves `new` at `path` as a tool would, unless the file no longer holds `old`.
pub(crate) fn save_over(path: &Path, old: Option<Vec<u8>>, new: &[u8]) -> io::Result<()> {
    let existing = match old {
        Some(bytes) => {
            Some(Existing { bytes, metadata: path.metadata()?, freshness: Freshness::Unread })
        }
        None => None,
    };
    save::save(path, existing.as_ref(), new).map(drop)
}

/// The diff that a user is shown before `new` replaces `old` at `path`.
pub(crate) fn preview_diff(path: &Path, old: Option<&[u8]>, new: &[u8]) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    cap_text(&Diff::between(old, new).unified(&name), MAX_PREVIEW_BYTES).into_owned()
}

struct ChangeTool<R> {
    workspace: Workspace,
    request: PhantomData<fn(R)>,
}

impl<R> ChangeTool<R> {
    fn new(workspace: &Workspace) -> Self {
        Self { workspace: workspace.clone(), request: PhantomData }
    }
}

#[async_trait]
impl<R: Request> Tool for ChangeTool<R> {
    fn spec(&self) -> ToolSpec {
        R::spec()
    }

    fn effects(&self, arguments: &Value) -> Effects {
        let Ok(request) = R::deserialize(arguments) else { return Effects::none() };
        effects_of_changing(self.workspace.resolve(request.path())).collect()
    }

    async fn preview(&self, arguments: &Value) -> Option<String> {
        let request = R::deserialize(arguments).ok()?;
        let workspace = self.workspace.clone();
        let cancel = CancellationToken::new();
        let previewing = blocking::run(&cancel, move |stop| {
            let target = Target::load(&workspace, request.path())?;
            let plan = request.plan(&target, stop)?;
            let diff = Diff::between(target.bytes(), &plan.bytes).unified(&target.name);
            Ok(cap_text(&diff, MAX_PREVIEW_BYTES).into_owned())
        });
        previewing.await.ok()
    }

    async fn call(&self, arguments: &Value, cx: ToolContext) -> Result<ToolOutput, ToolError> {
        let request: R = parse_arguments(arguments)?;
        let workspace = self.workspace.clone();
        let changing = move |stop: &Stop| apply_change(&workspace, &request, stop);
        blocking::run(cx.cancellation(), changing).await
    }

    fn timing(&self) -> Timing {
        Timing::default().grace(SAVE_GRACE)
    }
}

/// Diffs and near misses show what a file holds, so changing it also reads it.
fn effects_of_changing(path: PathBuf) -> impl Iterator<Item = Effect> {
    let read = path.exists().then(|| Effect::Read(path.clone()));
    [Effect::Write(path)].into_iter().chain(read)
}

fn apply_change(
    workspace: &Workspace,
    request: &impl Request,
    stop: &Stop,
) -> Result<ToolOutput, ToolError> {
    let target = Target::load(workspace, request.path())?;
    let Plan { bytes, summary } = request.plan(&target, stop)?;
    if target.bytes() == Some(&bytes) {
        return Ok(format!("{} already holds that text. Nothing changed.", target.name).into());
    }
    let diff = Diff::between(target.bytes(), &bytes);
    if stop.is_cancelled() {
        return Err(format!("{} was not changed.", target.name).into());
    }
    target.save(workspace, &bytes)?;
    let text = match target.existing {
        Some(_) => format!("{summary}\n{}", cap_text(&diff.unified(&target.name), MAX_DIFF_BYTES)),
        // The diff of a new file would only repeat the call, in every later request.
        None => summary,
    };
    Ok(ToolOutput::from(text).with_details(diff.into_change(&target.path)))
}
