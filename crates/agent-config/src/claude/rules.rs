//! Claude Code's permission rules, as ours.

use std::path::Path;

use agent_permissions::Rule;
use agent_session::definitions::tools_named;

/// Arguments that a rule can name, as in `Bash(run_in_background:true)`. Ours cannot.
const BASH_ARGUMENTS: [&str; 4] =
    ["run_in_background:", "dangerouslyDisableSandbox:", "timeout:", "description:"];

/// Where a rule can be read in two ways, one that allows is read the narrower way.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Allows,
    Restricts,
}

#[derive(Default)]
pub(super) struct Translation {
    pub(super) rules: Vec<Rule>,
    /// Why the rules do not say just what the original does.
    pub(super) loss: Option<&'static str>,
}

/// `own_folder` is that of the user's own file, from which its `/path` counts. In a project's file
/// that counts from the project, as our `./path` does.
pub(super) fn translate(text: &str, purpose: Purpose, own_folder: Option<&Path>) -> Translation {
    let (name, pattern) = match text.split_once('(') {
        Some((name, rest)) => (name.trim(), Some(rest.trim_end())),
        None => (text.trim(), None),
    };
    let Some(pattern) = pattern.filter(|it| !["*)", ")", "domain:*)"].contains(it)) else {
        return match whole_tool(name, purpose) {
            Some(rules) => Translation { rules, loss: None },
            None => stricter(name, purpose),
        };
    };
    let rule = pattern.strip_suffix(')').and_then(|pattern| {
        let path = || path_pattern(pattern.trim(), purpose, own_folder);
        Some(match (name, tools_named(name).first().copied()) {
            (_, Some("bash"))
                if BASH_ARGUMENTS
                    .iter()
                    .any(|it| pattern.starts_with(it) && !pattern.ends_with(":*")) =>
            {
                return None;
            }
            (_, Some("bash")) => format!("bash({pattern})"),
            (_, Some("read" | "grep" | "glob")) | ("NotebookRead", _) => {
                format!("read({})", path()?)
            }
            (_, Some("edit" | "write")) | ("NotebookEdit", _) => format!("edit({})", path()?),
            (_, Some("fetch")) => format!("fetch({})", pattern.strip_prefix("domain:")?.trim()),
            _ => return None,
        })
    });
    match rule.and_then(|rule| rule.parse().ok()) {
        Some(rule) => Translation { rules: vec![rule], loss: None },
        None if pattern.starts_with('!') => not_taken("a rule can have no exceptions"),
        None => stricter(name, purpose),
    }
}

fn whole_tool(name: &str, purpose: Purpose) -> Option<Vec<Rule>> {
    let names: &[&str] = match (name, tools_named(name), purpose) {
        _ if name.starts_with("mcp__") || name == "*" && purpose == Purpose::Restricts => &[name],
        ("NotebookEdit", ..) => &["edit(*.ipynb)"],
        (_, [], _) => return None,
        (_, ["read"], _) => &["read", "grep", "glob"],
        (_, ["edit" | "write", ..], Purpose::Allows) => &["edit(./**)"],
        (_, ["edit", ..], Purpose::Restricts) => &["edit", "write", "apply_patch"],
        (_, ["write"], Purpose::Restricts) => &["write", "apply_patch"],
        (_, ["bash", ..], _) => &["bash"],
        (_, tools, _) => tools,
    };
    names.iter().map(|name| name.parse().ok()).collect()
}

/// What becomes of a rule that has no exact form here.
fn stricter(name: &str, purpose: Purpose) -> Translation {
    let start = name.split_once('*').map(|(start, _)| format!("{start}*")).filter(|it| it != "*");
    match whole_tool(start.as_deref().unwrap_or(name), purpose) {
        None => not_taken("there is no such tool here"),
        Some(_) if purpose == Purpose::Allows => not_taken("its pattern has no form here"),
        Some(rules) => Translation { rules, loss: Some("its pattern has no form here") },
    }
}

fn not_taken(why: &'static str) -> Translation {
    Translation { rules: Vec::new(), loss: Some(why) }
}

fn path_pattern(pattern: &str, purpose: Purpose, own_folder: Option<&Path>) -> Option<String> {
    if let Some(absolute) = pattern.strip_prefix("//") {
        return Some(format!("/{absolute}"));
    }
    if pattern.starts_with('/') {
        return Some(format!("{}{pattern}", own_folder.map_or(Some("."), Path::to_str)?));
    }
    // Taken literally, as a folder named `$HOME`, such a guard would cover nothing.
    if purpose == Purpose::Restricts
        && let Some(rest) = pattern.strip_prefix("$HOME/").or(pattern.strip_prefix("${HOME}/"))
    {
        return Some(format!("~/{rest}"));
    }
    // `secrets/**` and `./.env` may be meant at any depth, which is what a bare name means here.
    let name = pattern.trim_start_matches("./").trim_start_matches("**/").trim_end_matches("/**");
    let is_name = !name.contains('/') && !["", ".", "..", "~", "*", "**"].contains(&name);
    match purpose {
        _ if pattern.starts_with('!') => None,
        Purpose::Restricts if is_name => Some(name.into()),
        _ => Some(pattern.into()),
    }
}
