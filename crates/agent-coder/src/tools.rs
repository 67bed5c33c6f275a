//! The built-in tools, and the choice of which tools to offer.

use agent_builtins::{Shell, Workspace};
use agent_config::Config;
use agent_loop::{RunOptions, Toolset, ToolsetError};
use agent_session::sub_agent::Task;

use crate::builder::ModelChoice;
use crate::edit_tool::EditTool;
use crate::local_fetch::LocalFetch;
use crate::{CoderBuilder, CoderError};

const NAMES: [&str; 13] = [
    "read",
    "grep",
    "glob",
    "write",
    "edit",
    "apply_patch",
    "bash",
    "job",
    "fetch",
    "task",
    "recall",
    "skill",
    "echo",
];

/// What the `tools` setting leaves on offer.
#[derive(Clone)]
pub(crate) struct ToolChoice {
    /// `None` if `tools` is not set.
    pub(crate) names: Option<Vec<String>>,
    is_demo: bool,
}

impl ToolChoice {
    /// Fails if the setting names an unknown tool.
    pub(crate) fn new(config: &Config, recipe: &CoderBuilder) -> Result<Self, CoderError> {
        let names = config.get(|it| &it.tools);
        let own = recipe.tools.iter().map(|tool| tool.spec().name);
        let known: Vec<String> = NAMES.map(String::from).into_iter().chain(own).collect();
        // Which tools a server has is known only once it runs.
        let has_servers = !config.mcp_servers().is_empty() || !recipe.mcp_servers.is_empty();
        let may_be_mcp = |name: &str| name.starts_with("mcp__") && has_servers;
        let is_unknown = |name: &&String| !known.contains(name) && !may_be_mcp(name);
        if let Some(name) = names.iter().flatten().find(is_unknown) {
            let known = known.join(", ");
            return Err(CoderError::invalid(format!(
                "there is no tool called `{name}`; choose from {known}; with a trusted MCP server, \
                 also mcp__SERVER__TOOL or mcp__SERVER__*"
            )));
        }
        Ok(Self { names, is_demo: matches!(recipe.model, ModelChoice::Demo) })
    }

    /// Offers those of `tools` that the setting names. Without the setting, it offers all but the
    /// one of `edit` and `apply_patch` that suits the model less.
    pub(crate) fn offer(&self, tools: &Toolset) -> RunOptions {
        let mut tools = tools.filter(|spec| self.offers(&spec.name));
        match self.names {
            Some(_) => RunOptions::new().tools(&tools),
            None => RunOptions::new().hook(EditTool::take_from(&mut tools)).tools(&tools),
        }
    }

    pub(crate) fn offers(&self, tool: &str) -> bool {
        let Some(names) = &self.names else { return tool != "echo" || self.is_demo };
        any_stands_for(names, tool)
    }

    /// Leaves only what `others` name too.
    pub(crate) fn narrow_to(&mut self, others: &[String]) {
        let own = self.names.as_deref().unwrap_or(others);
        let mut both: Vec<_> =
            own.iter().filter(|it| any_stands_for(others, it)).cloned().collect();
        let more = others.iter().filter(|it| any_stands_for(own, it) && !both.contains(it));
        both.extend(Vec::from_iter(more.cloned()));
        self.names = Some(both);
    }

    /// Whether the setting `names` offers nothing but what `others` do.
    pub(crate) fn is_within(names: Option<&[String]>, others: &[String]) -> bool {
        names.is_some_and(|names| names.iter().all(|name| any_stands_for(others, name)))
    }

    /// The names in the setting that are meant for MCP tools, and stand for none of `tools`.
    pub(crate) fn mcp_names_not_in(&self, tools: &Toolset) -> Vec<&str> {
        let is_found = |name: &str| tools.specs().iter().any(|spec| stands_for(name, &spec.name));
        let names = self.names.iter().flatten().map(String::as_str);
        names.filter(|name| name.starts_with("mcp__") && !is_found(name)).collect()
    }
}

/// A name in the setting that ends in `*` stands for all that start so.
fn stands_for(name: &str, tool: &str) -> bool {
    name == tool || name.strip_suffix('*').is_some_and(|start| tool.starts_with(start))
}

fn any_stands_for(names: &[String], tool: &str) -> bool {
    names.iter().any(|name| stands_for(name, tool))
}

pub(crate) fn built_in(
    workspace: &Workspace,
    shell: &Shell,
    fetch: LocalFetch,
    task: Task,
) -> Result<Toolset, ToolsetError> {
    let shared = workspace.clone();
    let mut tools = file_tools(workspace)?;
    tools.add(agent_builtins::bash(shell))?;
    tools.add(agent_builtins::job(shell))?;
    tools.add(agent_builtins::fetch(move |url, check| fetch.allows(url, check)))?;
    // A file must be read before it is overwritten, and a sub-agent's reads count only for it.
    let own_tools = move || file_tools(&shared.with_own_reads()).unwrap_or_default();
    tools.add(task.with_own_tools(own_tools))?;
    tools.add(agent_session::recall())?;
    tools.add(agent_builtins::echo())?;
    Ok(tools)
}

fn file_tools(workspace: &Workspace) -> Result<Toolset, ToolsetError> {
    let mut tools = Toolset::new();
    tools.add(agent_builtins::read(workspace))?;
    tools.add(agent_builtins::grep(workspace))?;
    tools.add(agent_builtins::glob(workspace))?;
    tools.add(agent_builtins::write(workspace))?;
    tools.add(agent_builtins::edit(workspace))?;
    tools.add(agent_builtins::apply_patch(workspace))?;
    Ok(tools)
}
