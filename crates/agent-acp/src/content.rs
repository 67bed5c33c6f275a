//! The protocol's blocks of content, read from a prompt and written for display.

use std::path::{Path, PathBuf};

use agent_coder::{Attached, Hunk, Image};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use url::Url;

use crate::params::{Block, Resource};
use crate::rpc::{Code, Error};

/// The words of a prompt, with each file named where it was mentioned, and what is attached.
pub(crate) fn of_prompt(
    blocks: Vec<Block>,
    folder: &Path,
) -> Result<(String, Vec<Attached>), Error> {
    let (mut words, mut attached) = (String::new(), Vec::new());
    let decode = |data: &str| {
        STANDARD.decode(data).map_err(|why| {
            Code::InvalidParams.because(format!("an attachment is not base64: {why}"))
        })
    };
    for block in blocks {
        let (uri, content) = match block {
            Block::Text { text } => {
                push_apart(&mut words, &text, '\n');
                continue;
            }
            Block::Image { data, uri } => {
                let path = uri.as_deref().and_then(path_of);
                attached.push(Attached::content("a picture", path, decode(&data)?));
                continue;
            }
            Block::ResourceLink { uri } => (uri, None),
            Block::Resource { resource: Resource::Text { uri, text } } => (uri, Some(text.into())),
            Block::Resource { resource: Resource::Blob { uri, blob } } => {
                (uri, Some(decode(&blob)?))
            }
        };
        let (path, name) = (path_of(&uri), name_of(&uri, folder));
        push_apart(&mut words, &name, ' ');
        match (path, content) {
            (path, Some(content)) => attached.push(Attached::content(name, path, content)),
            (Some(path), None) if !path.is_dir() => attached.push(Attached::file(name, path)),
            // The model has tools for a folder or a page.
            (_, None) => {}
        }
    }
    Ok((words, attached))
}

fn push_apart(words: &mut String, more: &str, gap: char) {
    let is_word = |it: char| !it.is_whitespace();
    if words.ends_with(is_word) && more.starts_with(is_word) {
        words.push(gap);
    }
    words.push_str(more);
}

fn path_of(uri: &str) -> Option<PathBuf> {
    Url::parse(uri).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()
}

/// A file's path from `folder`, with any `#L1:9` that says which lines are meant. Else the URI.
fn name_of(uri: &str, folder: &Path) -> String {
    let Some(path) = path_of(uri) else { return uri.into() };
    let inside = path.strip_prefix(folder).ok().filter(|it| !it.as_os_str().is_empty());
    format!("{}{}", inside.unwrap_or(&path).display(), uri.find('#').map_or("", |at| &uri[at..]))
}

pub(crate) fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

pub(crate) fn image(image: &Image) -> Value {
    json!({ "type": "image", "data": image.data, "mimeType": image.media_type })
}

/// A block as a part of what a call shows.
pub(crate) fn in_call(block: Value) -> Value {
    json!({ "type": "content", "content": block })
}

pub(crate) fn diff(hunk: &Hunk) -> Value {
    json!({ "type": "diff", "path": hunk.path.to_string_lossy(), "oldText": hunk.before, "newText": hunk.after })
}

/// Editors draw text as Markdown. This keeps it literal, whatever fences it holds.
pub(crate) fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|it| it != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end_matches('\n'))
}

/// Spells out control and invisible characters, which could disguise what a person approves.
pub(crate) fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for one in text.chars() {
        match one {
            '\n' | '\t' | '\\' | '\'' | '"' => shown.push(one),
            _ => shown.extend(one.escape_debug()),
        }
    }
    shown
}
