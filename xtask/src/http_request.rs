//! Reads the agent's requests, for the servers that play its model.

use std::io::BufRead;

/// The body of the next request on a connection, or `None` once that has ended.
pub(crate) fn read_body(reader: &mut impl BufRead) -> Option<Vec<u8>> {
    let head = reader.lines().map_while(Result::ok).take_while(|it| !it.is_empty());
    let lengths = head.filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; lengths.last()?];
    reader.read_exact(&mut body).ok()?;
    Some(body)
}
