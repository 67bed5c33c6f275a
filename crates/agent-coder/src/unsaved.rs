//! When an editor's unsaved text is saved, and when the editor is given a changed file.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent_builtins::Buffers;
use agent_loop::{
    Effect, Hook, HookError, PreparedCall, ToolCall, ToolResult, Turn, Verdict, async_trait,
};

use crate::Person;

/// A hook around each call that writes files. It must come after permissions, so that a denied call
/// saves nothing, and before checkpoints, so that an undo goes back to what the user had typed.
pub(crate) struct SaveAndReload {
    pub(crate) buffers: Buffers,
    pub(crate) person: Arc<dyn Person>,
}

struct Written(Vec<PathBuf>);

impl SaveAndReload {
    /// The error says why the file must not be changed.
    async fn save(&self, turn: &Turn, path: &Path) -> Result<(), String> {
        let name = path.display();
        let confirm = |diff: String| async move {
            let question = format!(
                "The editor's text of {} may be outdated. Save it over the file, with these changes?",
                path.display()
            );
            self.person.confirm(&question, &diff).await
        };
        match self.buffers.save(path, confirm).await {
            Ok(None) => {}
            Ok(Some(diff)) => {
                turn.notify(format!("saved the editor's text of {name}:\n{diff}")).await
            }
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
                let question =
                    format!("{name} is too large to check for unsaved text. Change it on disk?");
                if !self.person.confirm(&question, "").await {
                    return Err(format!("{name} may have unsaved text. Ask the user to save it."));
                }
            }
            Err(why) => {
                return Err(format!(
                    "{name} differs in the editor, whose text was not saved ({why}). Ask the user \
                     to save or reload it."
                ));
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Hook for SaveAndReload {
    async fn before_tool(&self, turn: &Turn, call: &PreparedCall) -> Result<Verdict, HookError> {
        let mut written = Vec::new();
        for effect in call.effects().iter() {
            let Effect::Write(path) = effect else { continue };
            if let Err(why) = self.save(turn, path).await {
                return Ok(Verdict::Deny(why));
            }
            written.push(path.clone());
        }
        turn.set_for_call(&call.call().id, Written(written));
        Ok(Verdict::Allow)
    }

    async fn after_tool(
        &self,
        turn: &Turn,
        call: &ToolCall,
        _: &mut ToolResult,
    ) -> Result<(), HookError> {
        let Some(Written(paths)) = turn.take_for_call(&call.id) else { return Ok(()) };
        let reloading = reload(&self.buffers, paths);
        for warning in turn.cancellation().run_until_cancelled(reloading).await.unwrap_or_default()
        {
            turn.notify(warning).await;
        }
        Ok(())
    }
}

/// Gives the editor the files that an undo or the like has changed.
pub(crate) async fn reload_all(buffers: Option<&Buffers>, person: &dyn Person) {
    if let Some(buffers) = buffers {
        reload(buffers, buffers.paths()).await.iter().for_each(|warning| person.warn(warning));
    }
}

/// Returns a warning for each file that the editor cannot be given.
async fn reload(buffers: &Buffers, paths: Vec<PathBuf>) -> Vec<String> {
    let mut warnings = Vec::new();
    for path in paths {
        if !buffers.reload(&path).await {
            warnings.push(format!(
                "{} has changed on disk, but the editor keeps your unsaved text; compare the two \
                 before you save",
                path.display()
            ));
        }
    }
    warnings
}
