//! The `write` tool: creating a file, or replacing all the text of one that the model has read.

use std::slice;

use agent_protocol::ToolSpec;
use agent_tools::{Tool, ToolError};
use serde::Deserialize;
use serde_json::json;

use super::{ChangeTool, Existing, Plan, Request, Target};
use crate::Workspace;
use crate::blocking::Stop;
use crate::seen::Freshness;
use crate::text::{Document, Format};

/// The `write` tool. It creates a file and its folders, or replaces the text of a file that the
/// model has read in its present state, keeping its encoding, line endings, mode and links.
pub fn write(workspace: &Workspace) -> impl Tool + use<> {
    ChangeTool::<Write>::new(workspace)
}

#[derive(Deserialize)]
pub(super) struct Write {
    pub(super) path: String,
    pub(super) content: String,
}

impl Request for Write {
    fn spec() -> ToolSpec {
        let parameters = json!({
            "type": "object",
            "properties": {"path": {"type": "string"}, "content": {"type": "string"}},
            "required": ["path", "content"],
        });
        let description = "Create a file, or replace all of one that you have read.";
        ToolSpec::new("write", description, parameters)
    }

    fn path(&self) -> &str {
        &self.path
    }

    fn plan(&self, target: &Target, _stop: &Stop) -> Result<Plan, ToolError> {
        let name = &target.name;
        let Some(existing) = &target.existing else {
            let summary = format!("Created {name}.");
            return Ok(Plan { bytes: self.content.clone().into(), summary });
        };
        check_is_known(name, existing)?;
        let format = Format::detect(&existing.bytes);
        let bytes = if format.is_binary {
            self.content.clone().into()
        } else {
            let second_mark = self.content.strip_prefix('\u{feff}').filter(|_| format.mark_len > 0);
            let document = Document::new(&existing.bytes, format);
            let all = 0..document.text().len();
            document
                .replace(slice::from_ref(&all), second_mark.unwrap_or(&self.content))
                .map_err(|why| target.refuse(why))?
        };
        Ok(Plan { bytes, summary: format!("Wrote {name}.") })
    }
}

fn check_is_known(name: &str, existing: &Existing) -> Result<(), String> {
    if matches!(existing.freshness, Freshness::Unread) {
        return Err(format!("Not written: {name} exists and you have not read it. Read it first."));
    }
    existing
        .change_notice(name)
        .map_or(Ok(()), |change_notice| Err(format!("Not written: {change_notice}")))
}
