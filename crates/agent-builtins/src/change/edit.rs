//! The `edit` tool: replacing the text that the model names, and nothing else.

use std::borrow::Cow;

use agent_protocol::ToolSpec;
use agent_tools::{Tool, ToolError};
use serde::Deserialize;
use serde_json::json;

use super::matching::{self, Wanted};
use super::{ChangeTool, MAX_FILE_BYTES, Plan, Request, Target};
use crate::Workspace;
use crate::blocking::Stop;
use crate::seen::Freshness;
use crate::text::{Document, Format};

/// The `edit` tool. It replaces one piece of text, or every occurrence of it, and leaves each other
/// byte of the file as it is.
pub fn edit(workspace: &Workspace) -> impl Tool + use<> {
    ChangeTool::<Edit>::new(workspace)
}

#[derive(Deserialize)]
struct Edit {
    path: String,
    old_string: String,
    new_string: String,
    replace_all: Option<bool>,
}

impl Request for Edit {
    fn spec() -> ToolSpec {
        let parameters = json!({
            "type": "object",
            "properties": {
                "path": {"type": "string"},
                "old_string": {"type": "string"},
                "new_string": {"type": "string"},
                "replace_all": {"type": "boolean"},
            },
            "required": ["path", "old_string", "new_string"],
        });
        let description = "Replace exact text in a file. old_string must match once, unless \
            replace_all is set. Leave out line numbers.";
        ToolSpec::new("edit", description, parameters)
    }

    fn path(&self) -> &str {
        &self.path
    }

    fn plan(&self, target: &Target, stop: &Stop) -> Result<Plan, ToolError> {
        let Some(existing) = &target.existing else {
            return Err(target.refuse("it does not exist. Use write to create it"));
        };
        let format = Format::detect(&existing.bytes);
        if format.is_binary {
            return Err(target.refuse("it is a binary file"));
        }
        let (old, new) = self.strings().map_err(|why| target.refuse(why))?;
        let document = Document::new(&existing.bytes, format);
        let wanted = if self.replace_all == Some(true) { Wanted::All } else { Wanted::One };
        let (old, new) = drop_missing_final_newline(document.text(), &old, &new);
        let spans = matching::find(document.text(), old, wanted, stop).map_err(|why| {
            let change_notice = existing.change_notice(&target.name).unwrap_or_default();
            format!("{} was not changed: {}\n{change_notice}", target.name, why.trim_end())
        })?;
        // Some of the places may be in text that the model has never seen.
        if spans.len() > 1
            && let Some(change_notice) = existing.change_notice(&target.name)
        {
            return Err(format!("Not replaced: {change_notice}").into());
        }
        if spans.len().saturating_mul(new.len()) > MAX_FILE_BYTES {
            return Err(target.refuse(format!("it would be over {MAX_FILE_BYTES} bytes")));
        }
        let bytes = document.replace(&spans, new).map_err(|why| target.refuse(why))?;

        let mut summary = match spans.len() {
            1 => format!("Edited {}.", target.name),
            count => format!("Edited {} in {count} places.", target.name),
        };
        if matches!(existing.freshness, Freshness::Changed(_)) {
            summary += " It has other changes that you have not read, which were kept.";
        }
        Ok(Plan { bytes, summary })
    }
}

impl Edit {
    /// What to find and what to put there.
    fn strings(&self) -> Result<(Cow<'_, str>, Cow<'_, str>), &'static str> {
        let (old, new) = (&self.old_string, &self.new_string);
        // CRLF on both sides is the model's guess at the file's endings, not a wish to change them.
        let (old, new): (Cow<str>, Cow<str>) = match old.contains("\r\n") {
            true => (old.replace("\r\n", "\n").into(), new.replace("\r\n", "\n").into()),
            false => (old.into(), new.into()),
        };
        if old.is_empty() {
            return Err("old_string is empty. Name the text to replace, or use write");
        }
        if old == new {
            return Err("old_string and new_string are the same, line endings aside");
        }
        Ok((old, new))
    }
}

/// Drops the final newline of `old` and `new` if they name a last line that has none. `read` ends
/// every line with one, so the model cannot know.
fn drop_missing_final_newline<'a>(text: &str, old: &'a str, new: &'a str) -> (&'a str, &'a str) {
    let is_only_at_end = |bare: &&str| {
        !bare.is_empty() && text.find(bare).is_some_and(|start| start + bare.len() == text.len())
    };
    match old.strip_suffix('\n').filter(is_only_at_end).filter(|_| !text.ends_with('\n')) {
        Some(bare) => (bare, new.strip_suffix('\n').unwrap_or(new)),
        None => (old, new),
    }
}
