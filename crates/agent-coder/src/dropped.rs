//! Finds the pictures that were dropped on a terminal, which types their paths: as they are, in
//! quotes, with backslashes, or as `file://` addresses.

use std::path::PathBuf;

use url::Url;

const EXTENSIONS: [&str; 5] = [".png", ".jpg", ".jpeg", ".gif", ".webp"];
const MAX_PATH_BYTES: usize = 4096;
/// How many names of pictures are looked at, and how many places are tried as the start of each.
const MAX_TRIES: usize = 64;

/// The picture files that `typed` names by absolute paths.
pub(crate) fn pictures(typed: &str) -> Vec<PathBuf> {
    let lower = typed.to_ascii_lowercase();
    let ends = lower.match_indices('.').filter_map(|(at, _)| {
        let end = at + EXTENSIONS.iter().find(|it| lower[at..].starts_with(*it))?.len();
        (!lower[end..].starts_with(|next: char| next.is_ascii_alphanumeric())).then_some(end)
    });
    ends.take(MAX_TRIES).filter_map(|end| picture_ending_at(typed, end)).collect()
}

fn picture_ending_at(typed: &str, end: usize) -> Option<PathBuf> {
    let earliest = typed.ceil_char_boundary(end.saturating_sub(MAX_PATH_BYTES));
    let line = typed[earliest..end].rsplit('\n').next()?;
    let may_start = |&at: &usize| {
        let is_inside_path =
            line[..at].ends_with(|it: char| it.is_ascii_alphanumeric() || "./-_~:".contains(it));
        line[at..].starts_with("file://")
            || line[at..].starts_with(['\'', '"'])
            || line[at..].starts_with('/') && !is_inside_path
    };
    let starts = line.char_indices().rev().map(|(at, _)| at).filter(may_start).take(MAX_TRIES);
    starts.flat_map(|at| readings(&line[at..])).find(|path| path.is_absolute() && path.is_file())
}

/// The paths that `text` may stand for. If it opens a quote, it ends before that closes.
fn readings(text: &str) -> impl Iterator<Item = PathBuf> {
    let from_url = text.starts_with("file://").then(|| Url::parse(text).ok()?.to_file_path().ok());
    let closing = text.chars().next().filter(|first| ['\'', '"'].contains(first));
    let words = shlex::split(&text.chars().chain(closing).collect::<String>());
    let unquoted = words.filter(|words| words.len() == 1).map(|words| words.concat().into());
    [Some(text.into()), unquoted, from_url.flatten()].into_iter().flatten()
}
