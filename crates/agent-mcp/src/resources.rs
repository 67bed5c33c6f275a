//! The two tools through which the model lists and reads a server's resources.

use std::sync::Arc;

use agent_protocol::Content;
use agent_tools::{ToolError, Toolset, tool};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::link::Link;
use crate::{content, items_of, name};

/// A list stops at the first line past this, which keeps it under the cap on a tool's output.
const PAGE_BYTES: usize = 30_000;

#[derive(Deserialize, JsonSchema)]
struct List {
    /// Entries to skip.
    #[serde(default)]
    skip: usize,
}

#[derive(Deserialize, JsonSchema)]
struct Read {
    uri: String,
}

pub(crate) fn add_tools(link: &Arc<Link>, tools: &mut Toolset) {
    let free_name = |wanted: &str| {
        let name = name::qualified(&link.name, wanted);
        let is_taken = tools.specs().iter().any(|spec| spec.name == name);
        if is_taken { name::qualified(&link.name, &format!("mcp_{wanted}")) } else { name }
    };
    let (lister, reader) = (link.clone(), link.clone());
    let list =
        tool(free_name("list_resources"), "List this server's resources.", move |it: List, _| {
            list(lister.clone(), it.skip)
        });
    let read =
        tool(free_name("read_resource"), "Read a resource of this server.", move |it: Read, _| {
            read(reader.clone(), it.uri)
        });
    if let Err(clash) = tools.add(list).and_then(|()| tools.add(read)) {
        link.warn(link.error(&format!("its resources are left out: {clash}")));
    }
}

async fn list(link: Arc<Link>, skip: usize) -> Result<String, ToolError> {
    let mut entries = link.list("resources/list", "resources").await?;
    // Many servers with resources do not know this method.
    let templates = link.list("resources/templates/list", "resourceTemplates").await;
    entries.extend(templates.unwrap_or_default());

    let mut page = String::new();
    for (at, entry) in entries.iter().enumerate().skip(skip) {
        if page.len() > PAGE_BYTES {
            return Ok(format!("{page}There are more: call again with skip={at}."));
        }
        page += &(content::resource_line(entry) + "\n");
    }
    Ok(if page.is_empty() { "No resources.".into() } else { page })
}

async fn read(link: Arc<Link>, uri: String) -> Result<Vec<Content>, ToolError> {
    let result = link.call_with_timeout("resources/read", json!({ "uri": uri })).await?;
    match items_of(&result["contents"]) {
        [] => Ok(vec![Content::text("The resource is empty.")]),
        contents => {
            let content = contents.iter().map(content::of_resource).collect();
            Ok(content::with_overflow_saved(content, link.host()))
        }
    }
}
