//! What one server offers: its tools, resources and prompts, less those that cannot be used.

use std::sync::Arc;

use agent_tools::{Toolset, cap_text};
use serde_json::Value;

use crate::link::Link;
use crate::tool::RemoteTool;
use crate::{McpError, Prompt, resources};

const MAX_TOOLS: usize = 1000;
const MAX_INSTRUCTION_BYTES: usize = 4096;
const MAX_PROMPTS: usize = 256;

#[derive(Default)]
pub(crate) struct Catalog {
    pub(crate) tools: Toolset,
    pub(crate) prompts: Vec<Prompt>,
    pub(crate) instructions: String,
    /// What was left out, and why.
    pub(crate) problems: Vec<McpError>,
    /// What the link's count of changes was when this was read.
    pub(crate) changes: u64,
}

impl Catalog {
    pub(crate) async fn read(link: &Arc<Link>) -> Result<Self, McpError> {
        let connection = link.connect().await?;
        let (offers, said) = (connection.capabilities(), connection.instructions());
        let said = said.unwrap_or_default().replace('\0', "");
        let instructions = cap_text(said.trim(), MAX_INSTRUCTION_BYTES).into();
        let mut catalog =
            Self { instructions, changes: link.health().changes(), ..Self::default() };
        // A server that declares no capabilities most likely has tools, and forgot to say so.
        if offers.tools.is_some() || offers.prompts.is_none() && offers.resources.is_none() {
            let listed = link.list("tools/list", "tools").await?;
            catalog.add_tools(link, listed);
        }
        if offers.resources.is_some() {
            resources::add_tools(link, &mut catalog.tools);
        }
        if offers.prompts.is_some() {
            match link.list("prompts/list", "prompts").await {
                Ok(listed) => {
                    let usable = listed.iter().filter_map(|entry| Prompt::new(link, entry));
                    catalog.prompts = usable.take(MAX_PROMPTS).collect();
                }
                Err(error) => catalog.problems.push(error),
            }
        }
        Ok(catalog)
    }

    fn add_tools(&mut self, link: &Arc<Link>, mut listed: Vec<Value>) {
        for name in
            link.selection.names().filter(|name| listed.iter().all(|it| it["name"] != *name))
        {
            let what = format!(
                "it has no tool `{name}`; `enabled_tools` and `disabled_tools` take its own names, with no prefix or wildcard"
            );
            self.problems.push(link.error(&what));
        }
        listed.retain(|entry| entry["name"].as_str().is_none_or(|it| link.selection.admits(it)));
        if listed.len() > MAX_TOOLS {
            let what = format!("only the first {MAX_TOOLS} of its {} tools are used", listed.len());
            self.problems.push(link.error(&what));
            listed.truncate(MAX_TOOLS);
        }
        // A server that lists in another order after a restart must not change the request.
        listed.sort_by(|a, b| a["name"].as_str().cmp(&b["name"].as_str()));
        // Each addition copies a set, so a large one is put together from small ones.
        for entries in listed.chunk_by(|a, b| a["name"] == b["name"]).collect::<Vec<_>>().chunks(32)
        {
            let mut tools = Toolset::new();
            for entry in entries.iter().copied().flatten() {
                let added = RemoteTool::new(link, entry)
                    .and_then(|tool| tools.add(tool).map_err(|_| "it is listed twice".into()));
                if let Err(why) = added {
                    let what =
                        format!("the tool {:.100} is left out: {why}", entry["name"].to_string());
                    self.problems.push(link.error(&what));
                }
            }
            self.problems
                .extend(self.tools.extend(&tools).err().map(|it| link.error(&it.to_string())));
        }
    }
}
