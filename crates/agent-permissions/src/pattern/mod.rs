//! What the pattern of each kind of rule matches.

mod command;
mod host;
mod path;
mod short_name;
mod spellings;

pub(crate) use command::{CommandPattern, Match};
pub(crate) use host::{HostPattern, LOOPBACK_HOSTS};
pub(crate) use path::{PathPattern, check_path};
#[doc(hidden)]
pub use short_name::may_be_short_for;

/// Which list a rule is in. Where a pattern could be read in two ways, an allow rule takes the
/// narrower and a deny rule the wider.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AllowOrDeny {
    Allow,
    Deny,
}

pub(crate) fn check_tool(pattern: &str) -> Result<(), String> {
    let name = pattern.strip_suffix('*').unwrap_or(pattern);
    match name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c)) {
        true => Ok(()),
        false => Err("a tool's name holds letters, digits, `_` and `-`, and may end in `*`".into()),
    }
}

/// Case is ignored and `mcp__server` names all of that server's tools, so that a deny rule
/// written for another agent does not silently name nothing.
pub(crate) fn matches_tool(pattern: &str, tool: &str, list: AllowOrDeny) -> bool {
    let (pattern, tool) = (pattern.to_ascii_lowercase(), tool.to_ascii_lowercase());
    let is_server = pattern.strip_prefix("mcp__").is_some_and(|rest| !rest.contains("__"));
    let whole_server = (is_server && !pattern.ends_with('*')).then(|| format!("{pattern}__*"));
    [pattern].into_iter().chain(whole_server).any(|pattern| {
        tool == pattern
            || pattern.strip_suffix('*').is_some_and(|prefix| tool.starts_with(prefix))
            || list == AllowOrDeny::Deny && may_be_short_for(&tool, &pattern)
    })
}
