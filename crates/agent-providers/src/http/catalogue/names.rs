//! The many names under which hosts offer one model.

/// What OpenRouter puts after a name to choose a route, and Bedrock to give a revision.
const SUFFIXES: [&str; 9] =
    [":free", ":nitro", ":floor", ":online", ":thinking", ":exacto", "-v1:0", "-v2:0", "-v1"];

/// `name` without a router's `vendor/`, Bedrock's `us.vendor.`, Vertex's `@version` and the like.
pub(super) fn without_host_affixes(name: &str) -> String {
    let name = name.trim().rsplit('/').next().unwrap_or_default().to_ascii_lowercase();
    let mut name = name.split('@').next().unwrap_or_default();
    name = SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name);
    // A dot within a model's own name follows a digit, as in `gpt-6.2`.
    while let Some((prefix, rest)) = name.split_once('.')
        && !prefix.contains(|c: char| c.is_ascii_digit())
    {
        name = rest;
    }
    name.into()
}

/// `name` without its `-2026-01-31`, `-20260131` or `-0131`, if it has one.
pub(super) fn without_date(name: &str) -> Option<&str> {
    ["-0000-00-00", "-00000000", "-0000"].into_iter().find_map(|shape| {
        let (start, end) = name.split_at_checked(name.len().checked_sub(shape.len())?)?;
        let end = end.bytes().map(|byte| if byte.is_ascii_digit() { b'0' } else { byte });
        end.eq(shape.bytes()).then_some(start)
    })
}

/// Whether a name in the table is `wanted`. Hosts disagree on `5.5` and `5-5`.
pub(super) fn is_same(listed: &str, wanted: &str) -> bool {
    let plain = |byte: u8| if byte == b'.' { b'-' } else { byte.to_ascii_lowercase() };
    // From the end, where most names differ.
    let last_segment = listed.bytes().rev().take_while(|&byte| byte != b'/');
    last_segment.map(plain).eq(wanted.bytes().rev().map(plain))
}
