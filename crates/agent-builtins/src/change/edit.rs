//! The `edit` tool: replacing the text that the model names, and nothing else.

use std::borrow::Cow;

use agent_protocol::ToolSpec;
use agent_tools::{Tool, ToolError};
use serde::Deserialize;
use serde_json::json;

use super::matching::{self, Wanted};
use super::{ChangeTool, Existing, MAX_FILE_BYTES, Plan, Request, Target};
use crate::Workspace;
use crate::blocking::Stop;
use crate::seen::Freshness;
use crate::text::{Document, Format};

/// The `edit` tool. It replaces pieces of text, all of them or none, and leaves each other
/// byte of the file as it is.
pub fn edit(workspace: &Workspace) -> impl Tool + use<> {
    ChangeTool::<Edit>::new(workspace)
}

/// The most items in `edits`. Each takes a pass over the file.
const MAX_EDITS: usize = 200;

#[derive(Deserialize)]
struct Edit {
    path: String,
    old_string: Option<String>,
    new_string: Option<String>,
    replace_all: Option<bool>,
    edits: Option<Vec<Replacement>>,
}

#[derive(Clone, Deserialize)]
struct Replacement {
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
                "edits": {"type": "array", "items": {"type": "object", "properties": {
                    "old_string": {"type": "string"},
                    "new_string": {"type": "string"},
                    "replace_all": {"type": "boolean"},
                }}},
            },
            "required": ["path"],
        });
        let description = "Replace exact text in a file. old_string must match once, unless \
            replace_all is set. Leave out line numbers. For several changes, list them in edits.";
        ToolSpec::new("edit", description, parameters)
    }

    fn path(&self) -> &str {
        &self.path
    }

    /// Each replacement works on what the one before left.
    fn plan(&self, target: &Target, stop: &Stop) -> Result<Plan, ToolError> {
        let replacements = self.replacements()?;
        let (existing, format) = target.text_file()?;
        let (mut bytes, mut places) = (Cow::from(&existing.bytes), 0);
        for (replacement, number) in replacements.iter().zip(1..) {
            let applied = replacement.apply(target, existing, format, &bytes, stop);
            let (changed, count) = applied.map_err(|error| match replacements.len() {
                1 => error,
                all => format!("Edit {number} of {all} failed, so none was made. {error}").into(),
            })?;
            (bytes, places) = (changed.into(), places + count);
        }

        let mut summary = match places {
            1 => format!("Edited {}.", target.name),
            count => format!("Edited {} in {count} places.", target.name),
        };
        if matches!(existing.freshness, Freshness::Changed(_)) {
            summary += " It has other changes that you have not read, which were kept.";
        }
        Ok(Plan { bytes: bytes.into_owned(), summary })
    }
}

impl Edit {
    fn replacements(&self) -> Result<Vec<Replacement>, String> {
        let Self { old_string, new_string, replace_all, .. } = self;
        // Some models fill every argument, with an empty one for "not set".
        let is_unset = [old_string, new_string].into_iter().flatten().all(String::is_empty);
        let why = match (self.edits.as_deref().unwrap_or_default(), old_string, new_string) {
            ([], Some(old), Some(new)) => {
                let (old_string, new_string) = (old.clone(), new.clone());
                return Ok(vec![Replacement { old_string, new_string, replace_all: *replace_all }]);
            }
            ([], ..) => "give both `old_string` and `new_string`, or `edits`".into(),
            (edits, ..) if edits.len() > MAX_EDITS => format!("`edits` has over {MAX_EDITS} items"),
            (edits, ..) if is_unset && *replace_all != Some(true) => return Ok(edits.to_vec()),
            _ => {
                "with `edits`, put every `old_string`, `new_string` and `replace_all` in it".into()
            }
        };
        Err(format!("Invalid arguments: {why}."))
    }
}

impl Replacement {
    /// `bytes` after this replacement, and in how many places it was made.
    fn apply(
        &self,
        target: &Target,
        existing: &Existing,
        format: Format,
        bytes: &[u8],
        stop: &Stop,
    ) -> Result<(Vec<u8>, usize), ToolError> {
        let (old, new) = self.strings().map_err(|why| target.refuse(why))?;
        let document = Document::new(bytes, format);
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
        let growth = spans.len().saturating_mul(new.len().saturating_sub(old.len()));
        if bytes.len().saturating_add(growth) > MAX_FILE_BYTES {
            return Err(target.refuse(format!("it would be over {MAX_FILE_BYTES} bytes")));
        }
        Ok((document.replace(&spans, new).map_err(|why| target.refuse(why))?, spans.len()))
    }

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
