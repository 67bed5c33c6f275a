//! The names under which a server's tools and prompts are offered.

const MAX_NAME_BYTES: usize = 64;
/// In a name that is too long, the server's part is shortened first, down to this length.
const MIN_SERVER_BYTES: usize = 16;
/// `mcp__`, `__`, and `_` with eight digits of hash.
const FIXED_BYTES: usize = 16;

/// `mcp__SERVER__ITEM`. Where a provider would reject that, or another pair could spell the same,
/// it is cleaned, shortened and given a hash of both originals.
pub(crate) fn qualified(server: &str, item: &str) -> String {
    let plain = format!("mcp__{server}__{item}");
    let is_ambiguous = server.contains("__") || server.ends_with('_');
    if plain.len() <= MAX_NAME_BYTES && plain == clean(&plain) && !is_ambiguous {
        return plain;
    }
    let hash = hash(&format!("{server}\0{item}"));
    let (mut server, mut item, room) = (clean(server), clean(item), MAX_NAME_BYTES - FIXED_BYTES);
    server.truncate(room.saturating_sub(item.len()).max(MIN_SERVER_BYTES));
    item.truncate(room - server.len());
    format!("mcp__{server}__{item}_{hash:08x}")
}

fn clean(name: &str) -> String {
    name.chars().map(|it| if it.is_ascii_alphanumeric() || it == '-' { it } else { '_' }).collect()
}

/// FNV-1a. Names end up in saved sessions and permission rules, so this must never change.
fn hash(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}
