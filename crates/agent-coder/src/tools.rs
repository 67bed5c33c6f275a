//! The built-in tools, and the choice of which tools to offer.

use agent_builtins::{FetchCheck, Shell, Workspace};
use agent_config::Config;
use agent_loop::{RunOptions, Toolset, ToolsetError};
use agent_permissions::Policy;
use agent_session::sub_agent::Task;

use crate::builder::ModelChoice;
use crate::edit_tool::EditTool;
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
pub(crate) struct ToolChoice {
    /// `None` if `tools` is not set.
    names: Option<Vec<String>>,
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

    /// A name in the setting that ends in `*` stands for all that start so.
    pub(crate) fn offers(&self, tool: &str) -> bool {
        let Some(names) = &self.names else { return tool != "echo" || self.is_demo };
        names.iter().any(|name| {
            name == tool || name.strip_suffix('*').is_some_and(|start| tool.starts_with(start))
        })
    }
}

pub(crate) fn built_in(
    workspace: &Workspace,
    shell: &Shell,
    policy: &Policy,
    task: Task,
) -> Result<Toolset, ToolsetError> {
    let (policy, shared) = (policy.clone(), workspace.clone());
    let mut tools = file_tools(workspace)?;
    tools.add(agent_builtins::bash(shell))?;
    tools.add(agent_builtins::job(shell))?;
    tools.add(agent_builtins::fetch(move |url, check| match check {
        FetchCheck::Redirect => policy.allows_url(url),
        _ => policy.names_host_of(url),
    }))?;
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
