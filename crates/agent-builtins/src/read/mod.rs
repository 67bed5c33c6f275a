//! The `read` tool: whatever is at a path, in a form that the model can use.

#[cfg(target_os = "linux")]
mod cached;
mod notebook;
mod page;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use agent_protocol::{Content, Document, Image, ToolSpec};
use agent_tools::{Effect, Effects, Tool, ToolContext, ToolError, ToolOutput, parse_arguments};
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

pub(crate) use page::PAGE_BYTES;
use page::{Segment, page};

use crate::blocking::{self, Stop};
use crate::seen::MAX_HASHED_BYTES;
use crate::text::{Format, TextReader, read_up_to};
use crate::workspace::unexpanded_start;
use crate::{Workspace, decode_text, read_picture, read_text, regular_file};

/// The most entries that are shown of a folder.
const MAX_ENTRIES: usize = 200;
const UNSAVED_NOTE: &str = "[This is the text in the user's editor. Commands and searches see the \
                            file on disk, which differs.]";

/// The `read` tool. It shows a segment of a text file with line numbers, a picture, or the entries
/// of a folder.
pub fn read(workspace: &Workspace) -> impl Tool + use<> {
    Read(workspace.clone())
}

struct Read(Workspace);

#[derive(Deserialize)]
struct Arguments {
    path: String,
    offset: Option<usize>,
    limit: Option<usize>,
}

#[async_trait]
impl Tool for Read {
    fn spec(&self) -> ToolSpec {
        let parameters = json!({
            "type": "object",
            "properties": {
                "path": {"type": "string"},
                "offset": {"type": "integer", "description": "First line, from 1"},
                "limit": {"type": "integer", "description": "Number of lines"},
            },
            "required": ["path"],
        });
        ToolSpec::new(
            "read",
            "Read a text file (with line numbers), an image or a PDF.",
            parameters,
        )
    }

    fn effects(&self, arguments: &Value) -> Effects {
        match Arguments::deserialize(arguments) {
            Ok(arguments) => Effect::Read(self.0.resolve(&arguments.path)).into(),
            Err(_) => Effects::none(),
        }
    }

    async fn call(&self, arguments: &Value, cx: ToolContext) -> Result<ToolOutput, ToolError> {
        let Arguments { path, offset, limit } = parse_arguments(arguments)?;
        let (path, segment) = (self.0.resolve(&path), Segment::new(offset, limit));
        #[cfg(target_os = "linux")]
        if let Some(page) = cached::page_of(&self.0, &path, segment) {
            return Ok(page.into());
        }
        let workspace = self.0.clone();
        blocking::run(cx.cancellation(), move |stop| {
            read_path(&workspace, &path, segment, stop)
                .map_err(|error| explain(workspace.shorten(&path), &error))
        })
        .await
    }
}

/// Why `path` cannot be read, and what to try.
pub(crate) fn explain(path: &Path, error: &io::Error) -> ToolError {
    let (unexpanded, path) = (unexpanded_start(path), path.display());
    match error.kind() {
        ErrorKind::NotFound if let Some(why) = unexpanded => format!("Cannot read {path}: {why}."),
        ErrorKind::NotFound => format!("{path} does not exist. Look for it with glob."),
        ErrorKind::TimedOut => format!("Gave up reading {path} so far in. Use grep or the shell."),
        _ => format!("Cannot read {path}: {error}."),
    }
    .into()
}

fn read_path(
    workspace: &Workspace,
    path: &Path,
    segment: Segment,
    stop: &Stop,
) -> io::Result<ToolOutput> {
    let (file, metadata) = match regular_file::open(&workspace.source_of(path)) {
        Err(error) if error.kind() == ErrorKind::IsADirectory => {
            return list_folder(workspace, path, stop).map(Into::into);
        }
        opened => opened?,
    };
    if let Some(unsaved) = workspace.unsaved_bytes(path) {
        let text = decode_text(&unsaved);
        let page = page(text.as_bytes(), segment, Some(&text))?;
        workspace.seen().record(path, &metadata, &unsaved);
        return Ok(format!("{page}\n{UNSAVED_NOTE}").into());
    }
    let size = metadata.len();
    let mut head = Vec::with_capacity(size.min(MAX_HASHED_BYTES as u64) as usize + 1);
    let is_whole = read_up_to(&file, MAX_HASHED_BYTES + 1, &mut head)?;
    let format = if is_whole { Format::detect(&head) } else { Format::detect_from_start(&head) };

    let name = workspace.shorten(path).display();
    let output = if Document::is_pdf(&head) {
        read_document(&name.to_string(), &file, head.clone())?
    } else if format.is_binary && Image::media_type_of(&head).is_some() {
        match read_picture(io::Read::chain(&*head, &file)) {
            Ok(image) => {
                let caption = format!("{name} is an image ({}, {size} bytes).", image.media_type);
                vec![Content::text(caption), Content::Image(image)].into()
            }
            Err(why) => format!("{name} is an image of {size} bytes. Not shown: {why}.").into(),
        }
    } else if notebook::has_notebook_extension(path)
        && let Some(cells) = notebook_cells(path)?
    {
        page(cells.as_bytes(), segment, Some(&cells))?.into()
    } else if format.is_binary {
        format!("{name} is a binary file of {size} bytes. Inspect it with the shell.").into()
    } else if is_whole {
        let text = format.text_of(&head);
        page(text.as_bytes(), segment, Some(&text))?.into()
    } else {
        page(TextReader::new(format, &head, stop.watching(&file)), segment, None)?.into()
    };
    workspace.seen().record(path, &metadata, &head);
    Ok(output)
}

fn read_document(name: &str, rest: &File, mut bytes: Vec<u8>) -> io::Result<ToolOutput> {
    read_up_to(rest, Document::MAX_BYTES, &mut bytes)?;
    let caption = Content::text(format!("{name} is a PDF of {} bytes.", bytes.len()));
    let file_name = name.rsplit('/').next().unwrap_or(name);
    Ok(match Document::from_bytes(file_name, &bytes) {
        Some(document) => vec![caption, Content::Document(document)].into(),
        None => format!(
            "{name} is a PDF over the limit of {} bytes. Extract its text or some pages with the shell.",
            Document::MAX_BYTES
        )
        .into(),
    })
}

fn notebook_cells(path: &Path) -> io::Result<Option<String>> {
    Ok(notebook::cells(&read_text(path, notebook::MAX_BYTES)?.text))
}

fn list_folder(workspace: &Workspace, path: &Path, stop: &Stop) -> io::Result<String> {
    let mut first = BTreeSet::new();
    let mut count = 0;
    let real = workspace.source_of(path).canonicalize()?;
    for entry in fs::read_dir(real)?.take_while(|_| !stop.is_cancelled_or_timed_out()) {
        let entry = entry?;
        let file_type = entry.file_type()?;
        if workspace.hides_entry(&entry.path(), file_type) {
            continue;
        }
        let slash = if file_type.is_dir() { "/" } else { "" };
        first.insert(format!("{}{slash}\n", entry.file_name().display()));
        count += 1;
        if first.len() > MAX_ENTRIES {
            first.pop_last();
        }
    }
    let name = workspace.shorten(path).display();
    let mut listing = format!("{name} is a folder (directory) with {count} entries.\n");
    listing.extend(first);
    if count > MAX_ENTRIES {
        listing += &format!("[{} more. Use glob to find a file.]", count - MAX_ENTRIES);
    }
    Ok(listing)
}
