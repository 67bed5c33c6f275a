//! The tools on offer, and `--tools`.

use agent_builtins::{FetchCheck, Shell, Workspace};
use agent_config::Config;
use agent_loop::{Toolset, ToolsetError};
use agent_permissions::Policy;
use agent_session::sub_agent::Task;

use crate::Failure;

const NAMES: [&str; 12] = [
    "read", "grep", "glob", "write", "edit", "bash", "job", "fetch", "task", "recall", "skill",
    "echo",
];

/// Whether the tool of a name is to be offered. A name that ends in `*` stands for all that start so.
pub(crate) fn choice(
    config: &Config,
    is_demo: bool,
) -> Result<impl Fn(&str) -> bool + Clone + Send + Sync + use<>, Failure> {
    let chosen = config.get(|it| &it.tools);
    // Which tools a server has is known only once it runs.
    let may_be_mcp = |name: &str| name.starts_with("mcp__") && !config.mcp_servers().is_empty();
    let is_known = |name: &&String| NAMES.contains(&name.as_str()) || may_be_mcp(name);
    if let Some(name) = chosen.iter().flatten().find(|name| !is_known(name)) {
        let names = NAMES.join(", ");
        return Err(Failure::usage(format!(
            "there is no tool called `{name}`; choose from {names}; with a trusted MCP server, also mcp__SERVER__TOOL or mcp__SERVER__*"
        )));
    }
    Ok(move |tool: &str| match &chosen {
        None => tool != "echo" || is_demo,
        Some(names) => names.iter().any(|name| {
            name == tool || name.strip_suffix('*').is_some_and(|start| tool.starts_with(start))
        }),
    })
}

pub(crate) fn built_in(
    workspace: &Workspace,
    shell: &Shell,
    policy: &Policy,
) -> Result<Toolset, ToolsetError> {
    let (policy, shared) = (policy.clone(), workspace.clone());
    let mut tools = file_tools(workspace)?;
    tools.add(agent_builtins::bash(shell))?;
    tools.add(agent_builtins::job(shell))?;
    tools.add(agent_builtins::fetch(move |url, check| match check {
        FetchCheck::Redirect => policy.allows_url(url),
        _ => policy.names_host_of(url),
    }))?;
    // What a sub-agent has read, its parent has not, and so may not overwrite.
    let own_tools = move || file_tools(&shared.with_own_reads()).unwrap_or_default();
    tools.add(Task::new().with_own_tools(own_tools))?;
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
    Ok(tools)
}
