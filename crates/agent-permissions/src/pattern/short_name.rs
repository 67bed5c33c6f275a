//! MCP tools that are offered under another name than the one that their user knows.
//!
//! `agent-mcp` cleans and cuts a name that a provider would reject, and adds a hash. Those names are
//! in saved sessions, so their form does not change.

const MAX_NAME_BYTES: usize = 64;
/// The least that is left of a part that was cut.
const MIN_SERVER_BYTES: usize = 16;
const MIN_TOOL_BYTES: usize = 32;

/// Whether the hashed `name` may stand for `written`, a full name that may end in `*`.
///
/// What was cut off cannot be compared, so this errs towards yes: use it only for guards.
#[doc(hidden)]
pub fn may_be_short_for(name: &str, written: &str) -> bool {
    let may_be_cut = name.len() == MAX_NAME_BYTES;
    let is_prefix = written.ends_with('*');
    let (name, written) = (clean(name), clean(written.trim_end_matches('*')));
    let (Some(name), Some(written)) = (without_hash(&name), written.strip_prefix("mcp__")) else {
        return false;
    };
    let fits = |kept: &str, whole: &str, min_bytes| {
        kept == whole || may_be_cut && kept.len() >= min_bytes && whole.starts_with(kept)
    };
    let starts = |kept: &str, start: &str| is_prefix && kept.starts_with(start);
    starts(name, written)
        || splits(name).any(|(server, tool)| {
            is_prefix && splits(written).next().is_none() && fits(server, written, MIN_SERVER_BYTES)
                || splits(written).any(|(full_server, full_tool)| {
                    fits(server, full_server, MIN_SERVER_BYTES)
                        && (fits(tool, full_tool, MIN_TOOL_BYTES) || starts(tool, full_tool))
                })
        })
}

fn clean(name: &str) -> String {
    let is_kept = |it: char| it.is_ascii_alphanumeric() || it == '-';
    name.chars().map(|it| if is_kept(it) { it.to_ascii_lowercase() } else { '_' }).collect()
}

/// `SERVER__TOOL`, if the name has a hash.
fn without_hash(name: &str) -> Option<&str> {
    let (rest, hash) = name.strip_prefix("mcp__")?.rsplit_once('_')?;
    (hash.len() == 8 && hash.bytes().all(|it| it.is_ascii_hexdigit())).then_some(rest)
}

/// Each way to read a cleaned name as a server and a tool, since either may hold `__` itself.
fn splits(name: &str) -> impl Iterator<Item = (&str, &str)> {
    (0..name.len()).filter_map(|at| Some((&name[..at], name[at..].strip_prefix("__")?)))
}
