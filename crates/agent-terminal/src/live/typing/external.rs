//! Editing the draft in the user's own editor.

use std::io::{self, Write};

use agent_builtins::read_text;
use tokio::process::Command;

use crate::input::MAX_INPUT_BYTES;

/// Opens `draft` in `$VISUAL`, `$EDITOR` or `vi`, which takes the terminal, and returns the result.
pub(crate) async fn edit(draft: String) -> io::Result<String> {
    let named = |variable| std::env::var(variable).ok().filter(|it: &String| !it.trim().is_empty());
    let editor = named("VISUAL").or_else(|| named("EDITOR")).unwrap_or_else(|| "vi".into());
    let mut file = tempfile::Builder::new().prefix("prompt-").suffix(".md").tempfile()?;
    file.write_all(draft.as_bytes())?;

    // As git does, let a shell split the variable, which may hold arguments.
    let mut command = Command::new("/bin/sh");
    command.args(["-c", &format!("exec {editor} \"$1\""), "sh"]).arg(file.path());
    let status = command.kill_on_drop(true).status().await?;
    if !status.success() {
        return Err(io::Error::other(format!("`{editor}` ended with {status}")));
    }
    let edited = read_text(file.path(), MAX_INPUT_BYTES)?;
    if edited.is_cut {
        return Err(io::Error::other(format!("the text is over {} MB", MAX_INPUT_BYTES >> 20)));
    }
    Ok(edited.text.trim_end().into())
}
