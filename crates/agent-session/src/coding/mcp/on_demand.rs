//! Tools that are not in the request: those of a large server, or of one that started late. The
//! model finds and calls them through two tools that never change, so that requests only grow.

use std::collections::HashSet;
use std::sync::Arc;

use agent_loop::{
    Effects, Tool, ToolContext, ToolError, ToolOutput, ToolSpec, Toolset, ToolsetError, tool,
};
use agent_mcp::ServerStatus;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

/// Some providers refuse a request with more than 128 tools, the built-in ones included.
const MAX_OFFERED_TOOLS: usize = 64;
const MAX_OFFERED_BYTES: usize = 64 * 1024;
/// How much of one server's tool names the model is told unasked.
const MAX_LISTED_BYTES: usize = 2000;
const MAX_FOUND_TOOLS: usize = 8;
const MAX_FOUND_BYTES: usize = 40_000;

const FIND: &str = "find_mcp_tools";
const CALL: &str = "call_mcp_tool";

/// Gives the servers' tools as they are now.
pub(super) type Current = Arc<dyn Fn() -> Toolset + Send + Sync>;

/// The tools to put in the request: those of whole servers, the smallest first, while they fit.
pub(super) fn offered(all: &Toolset, servers: &[ServerStatus]) -> Toolset {
    let mut by_server: Vec<Vec<&ToolSpec>> = servers.iter().map(|it| specs_of(it, all)).collect();
    by_server.sort_by_key(Vec::len);
    let size = |spec: &&ToolSpec| spec.description.len() + spec.parameters.to_string().len();
    let (mut names, mut bytes) = (HashSet::new(), 0);
    for specs in by_server {
        let more: usize = specs.iter().map(size).sum();
        if names.len() + specs.len() <= MAX_OFFERED_TOOLS && bytes + more <= MAX_OFFERED_BYTES {
            names.extend(specs.iter().map(|spec| &spec.name));
            bytes += more;
        }
    }
    all.filter(|spec| names.contains(&spec.name))
}

/// The tools of a request, with those added that the model could not otherwise reach. If they do
/// not fit, the two that look them up are added instead. `None` if nothing is missing.
pub(super) fn with_announced(
    listed: &[ToolSpec],
    current: &Current,
    servers: &[ServerStatus],
) -> Result<Option<Vec<ToolSpec>>, ToolsetError> {
    let is_listed = |name: &str| listed.iter().any(|spec| spec.name == name);
    let all = current();
    if is_listed(CALL) || all.specs().iter().all(|spec| is_listed(&spec.name)) {
        return Ok(None);
    }
    let do_all_fit = offered(&all, servers).specs().len() == all.specs().len();
    let wanted = if do_all_fit { all } else { lookup_tools(current)? };
    // Each takes the place that the next turn will give it, which then needs no rebase of its own.
    let (mut tools, mut at) = (listed.to_vec(), listed.len());
    for spec in wanted.specs().iter().rev() {
        match tools.iter().position(|it| it.name == spec.name) {
            Some(position) => at = position,
            None => tools.insert(at, spec.clone()),
        }
    }
    Ok(Some(tools))
}

fn specs_of<'a>(server: &ServerStatus, all: &'a Toolset) -> Vec<&'a ToolSpec> {
    let names: HashSet<&String> = server.tools.iter().collect();
    all.specs().iter().filter(|spec| names.contains(&spec.name)).collect()
}

/// What the model is told of the servers: their instructions, and the tools that it must look up.
pub(super) fn overview(all: &Toolset, servers: &[ServerStatus], offered: &[ToolSpec]) -> String {
    let is_offered = |name: &str| offered.iter().any(|spec| spec.name == name);
    let mut parts = Vec::new();
    for server in servers {
        let (name, specs) = (&server.name, specs_of(server, all));
        let names = specs.iter().map(|spec| spec.name.as_str());
        let others: Vec<&str> = names.filter(|name| !is_offered(name)).collect();
        if !others.is_empty() && is_offered(CALL) {
            let mut list = others.join(", ");
            if list.len() > MAX_LISTED_BYTES {
                list.replace_range(
                    list[..MAX_LISTED_BYTES].rfind(',').unwrap_or(0)..,
                    ", and more",
                );
            }
            parts.push(format!(
                "The MCP server `{name}` has {} tools to look up with `{FIND}` and run with \
                 `{CALL}`: {list}",
                others.len()
            ));
        }
        if !server.instructions.is_empty() && !specs.is_empty() {
            parts.push(format!(
                "The MCP server `{name}` says of its tools:\n{}",
                server.instructions
            ));
        }
    }
    parts.join("\n\n")
}

#[derive(Deserialize, JsonSchema)]
struct Find {
    /// Tool names, or words of their names or descriptions.
    query: String,
}

pub(super) fn lookup_tools(current: &Current) -> Result<Toolset, ToolsetError> {
    let mut tools = Toolset::new();
    let all = current.clone();
    let description = "Search the MCP tools that are not in your list, and get their schemas.";
    let find = tool(FIND, description, move |it: Find, _| {
        let found = find(&all(), &it.query);
        async { Ok(found) }
    });
    tools.add(find.read_only())?;
    tools.add(CallTool(current.clone()))?;
    Ok(tools)
}

fn find(all: &Toolset, query: &str) -> String {
    let query = query.to_lowercase();
    let words: Vec<&str> = query.split([' ', ',']).filter(|word| !word.is_empty()).collect();
    let score = |spec: &ToolSpec| -> usize {
        let (name, description) = (spec.name.to_lowercase(), spec.description.to_lowercase());
        let of_word = |word: &&str| match name == *word || name.ends_with(&format!("__{word}")) {
            true => 100,
            false => 3 * usize::from(name.contains(word)) + usize::from(description.contains(word)),
        };
        words.iter().map(of_word).sum()
    };
    let mut found: Vec<_> = all.specs().iter().map(|spec| (score(spec), spec)).collect();
    found.retain(|(score, _)| *score > 0);
    found.sort_by_key(|(score, _)| std::cmp::Reverse(*score));

    let (mut text, mut others) = (String::new(), Vec::new());
    for (at, (_, spec)) in found.into_iter().enumerate() {
        if at < MAX_FOUND_TOOLS && text.len() < MAX_FOUND_BYTES {
            text += &format!("{}: {}\n{}\n\n", spec.name, spec.description, spec.parameters);
        } else {
            others.push(spec.name.as_str());
        }
    }
    match (text.is_empty(), others.is_empty()) {
        (true, _) => "No tool matches. Try other words, or a server's name.".into(),
        (false, true) => text,
        (false, false) => format!("{text}These match too: {}", others.join(", ")),
    }
}

/// A call of this tool becomes a call of the tool that it names before any hook sees it.
struct CallTool(Current);

#[async_trait]
impl Tool for CallTool {
    fn spec(&self) -> ToolSpec {
        let arguments = json!({ "type": "string", "description": "A JSON object." });
        let properties = json!({ "name": { "type": "string" }, "arguments": arguments });
        let schema = json!({ "type": "object", "properties": properties, "required": ["name"] });
        ToolSpec::new(CALL, format!("Run a tool that `{FIND}` has shown you."), schema)
    }

    fn on_demand_tools(&self) -> Option<Toolset> {
        Some((self.0)())
    }

    fn effects(&self, _: &Value) -> Effects {
        Effects::none()
    }

    async fn call(&self, _: &Value, _: ToolContext) -> Result<ToolOutput, ToolError> {
        Err(format!("`name` names no MCP tool. Look for the right name with `{FIND}`.").into())
    }
}
