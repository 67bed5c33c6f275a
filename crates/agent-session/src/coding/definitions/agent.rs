//! A sub-agent's file. Its fields can only take away from what the parent has.

use super::{Document, tools_named};
use crate::coding::front_matter;
use crate::coding::skills::is_name;
use crate::sub_agent::NamedAgent;

pub(super) const FIELDS: &[&str] =
    &["name", "description", "tools", "disallowedTools", "model", "maxTurns", "permissionMode"];
const MAX_DESCRIPTION_CHARS: usize = 1024;

/// The sub-agent, and those of its `tools` that it cannot be given.
pub(super) fn read(document: &Document) -> Result<(NamedAgent, Vec<String>), String> {
    let text = |key| front_matter::text(document.fields, key);
    let stem = document.path.file_stem().unwrap_or_default().to_string_lossy();
    let names = [text("name"), stem.into()].map(|name| name.replace(' ', "-"));
    let name = names.into_iter().find(|name| is_name(name));
    let name = name.ok_or("give it a `name` of letters, digits, `-` or `_`")?;
    let description: String = text("description").chars().take(MAX_DESCRIPTION_CHARS).collect();
    let mut agent = NamedAgent::new(name, description, document.body);
    agent.model = Some(text("model")).filter(|it| !["", "inherit"].contains(&it.as_str()));
    let rounds = Some(text("maxTurns")).filter(|it| !it.is_empty()).map(|it| it.parse());
    agent.max_rounds = rounds.transpose().map_err(|_| "give `maxTurns` as a whole number")?;

    // A pattern, as in `Bash(git diff *)`, cannot be kept to, so it grants nothing and removes all.
    let mut left_out = Vec::new();
    if let Some(listed) = document.words("tools") {
        agent.tools = Some(listed.iter().flat_map(|name| ours(name)).collect());
        left_out = listed.into_iter().filter(|name| ours(name).is_empty()).collect();
    }
    let mut removed = document.words("disallowedTools").unwrap_or_default();
    if text("permissionMode") == "plan" {
        removed.extend(["Bash", "Edit", "Write", "mcp__*"].map(String::from));
    }
    let whole_tools = removed.iter().filter_map(|name| name.split('(').next());
    // Likewise, what follows a `*` cannot be matched.
    let widened = whole_tools.filter_map(|name| name.split_inclusive('*').next());
    agent.removed_tools = widened.flat_map(ours).collect();
    // A patch can create a file too.
    if agent.removed_tools.iter().any(|name| name == "write") {
        agent.removed_tools.push("apply_patch".into());
    }
    Ok((agent, left_out))
}

fn ours(name: &str) -> Vec<String> {
    match name.strip_prefix("mcp__") {
        Some(server) if !server.contains("__") && !server.ends_with('*') => {
            vec![format!("{name}__*")]
        }
        Some(_) => vec![name.into()],
        None if name == "*" => vec![name.into()],
        None => tools_named(name).iter().map(|&name| name.into()).collect(),
    }
}
