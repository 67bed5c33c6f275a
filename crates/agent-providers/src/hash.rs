//! A hash that is the same in every process and release, which the standard one does not promise.

/// FNV-1a over `parts`. It tells values apart; it is no defence against an adversary.
pub(crate) fn stable_hash<P: AsRef<str>>(parts: impl IntoIterator<Item = P>) -> u64 {
    let mut hash = 0xcbf2_9ce4_8422_2325_u64;
    for part in parts {
        // 0xff never occurs in UTF-8, so it marks where a part ends.
        for byte in part.as_ref().bytes().chain([0xff]) {
            hash = (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
        }
    }
    hash
}
