//! `@path` in a typed message attaches a text file, a picture or a PDF.

use std::error::Error;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use agent_builtins::{read_picture, read_text};
use agent_loop::{Document, Image, Input, Model};

use crate::Coder;

/// How much of a text file is attached. The model can read the rest.
const MAX_TEXT_BYTES: usize = 100_000;
const MAX_ATTACHMENTS: usize = 16;
/// How many places within one mention are tried as the end of its path.
const MAX_PATH_ENDS: usize = 8;
/// What may follow a path in a sentence.
const PUNCTUATION: &[char] =
    &[',', '.', ';', ':', '?', '!', ')', '，', '。', '；', '：', '？', '！'];

/// A message for the model, with the files that it mentions.
#[derive(Debug)]
#[non_exhaustive]
pub struct Prompt {
    /// What to run a turn with, or to steer one with.
    pub input: Input,
    /// A line for the user about each file: that it is attached, or why not.
    pub notes: Vec<String>,
}

impl Coder {
    /// The path that `@name` stands for.
    pub fn mentioned_path(&self, name: &str) -> Option<PathBuf> {
        let folder = self.folder.as_ref()?;
        Some(match (name.strip_prefix("~/"), &self.home) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => folder.join(name),
        })
    }

    /// Attaches each file that `typed` mentions. An `@word` that names no file is only a word.
    pub(crate) fn attach(&self, typed: &str) -> Prompt {
        let (mut input, mut notes, mut seen) = (Input::from(typed), Vec::new(), Vec::new());
        let file = |name| Some((name, self.mentioned_path(name).filter(|path| path.is_file())?));
        for (name, path) in mentions(typed).filter_map(|it| possible_paths(it).find_map(file)) {
            if seen.contains(&name) {
                continue;
            }
            if seen.len() == MAX_ATTACHMENTS {
                notes.push(format!("not attached: the files after the first {MAX_ATTACHMENTS}"));
                break;
            }
            seen.push(name);
            match self.load_unless_denied(&path) {
                Ok(Attachment::Picture(image)) => {
                    input = input.with_image(image);
                    notes.push(format!("attached {name}"));
                }
                Ok(Attachment::Document(document)) => {
                    input = input.with_document(document);
                    notes.push(format!("attached {name}"));
                }
                Ok(Attachment::Text { text, is_cut }) => {
                    let part = if is_cut { "the start of " } else { "" };
                    let text = format!("\n\nThis is {part}{name}:\n<file>\n{text}\n</file>");
                    input = input.with_text(text);
                    notes.push(format!("attached {part}{name}"));
                }
                Err(why) => notes.push(format!("not attached: {name}: {why}")),
            }
        }
        Prompt { input, notes }
    }

    /// Naming a file is the approval that reading it might need, so no mode stops it.
    fn load_unless_denied(&self, path: &Path) -> Result<Attachment, Box<dyn Error>> {
        if self.permissions.policy().is_private(path) {
            return Err("saved keys are never sent to a model".into());
        }
        match self.permissions.policy().rule_against_reading(path) {
            Some(rule) => {
                Err(format!("the rule {rule} forbids it; /permissions changes rules").into())
            }
            None => load(path, self.session.provider().model()),
        }
    }
}

/// Whether an `@` after this text begins a mention. Chinese puts no space before one.
pub fn may_mention_after(before: &str) -> bool {
    before.chars().next_back().is_none_or(|last| !last.is_ascii_graphic() || last == '(')
}

/// What follows each `@`: a word, or a path in double quotes.
fn mentions(typed: &str) -> impl Iterator<Item = &str> {
    const MAX_PATH_BYTES: usize = 4096;
    let starts = typed.match_indices('@').filter(|(at, _)| may_mention_after(&typed[..*at]));
    starts.filter_map(|(at, _)| {
        let rest = &typed[at + 1..typed.floor_char_boundary(at + MAX_PATH_BYTES)];
        match rest.strip_prefix('"') {
            Some(quoted) => quoted.split('"').next(),
            None => {
                rest.split(|one: char| one.is_whitespace() || "，。；？！".contains(one)).next()
            }
        }
    })
}

/// The paths that a mention may stand for, longest first. A sentence may go on with no space
/// after the path: with punctuation, a line number, or Chinese.
fn possible_paths(mention: &str) -> impl Iterator<Item = &str> {
    let may_end_before = |&(at, next): &(usize, char)| {
        let ends_word = mention[..at].ends_with(|last: char| last.is_ascii_alphanumeric());
        ends_word && (!next.is_ascii() || ",;:'".contains(next))
    };
    let ends = mention.char_indices().filter(may_end_before).take(MAX_PATH_ENDS);
    let starts: Vec<&str> = ends.map(|(at, _)| &mention[..at]).collect();
    [mention, mention.trim_end_matches(PUNCTUATION)].into_iter().chain(starts.into_iter().rev())
}

enum Attachment {
    Picture(Image),
    Document(Document),
    Text { text: String, is_cut: bool },
}

fn load(path: &Path, model: &Model) -> Result<Attachment, Box<dyn Error>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.by_ref().take(12).read_to_end(&mut bytes)?;
    if Document::is_pdf(&bytes) {
        if !model.takes_documents {
            return Err("this model takes no PDFs".into());
        }
        file.take(Document::MAX_BYTES as u64).read_to_end(&mut bytes)?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let too_large = || format!("a PDF may have at most {} bytes", Document::MAX_BYTES).into();
        return Document::from_bytes(name, &bytes).map(Attachment::Document).ok_or_else(too_large);
    }
    if Image::media_type_of(&bytes).is_none() {
        let found = read_text(path, MAX_TEXT_BYTES)?;
        if found.text.contains('\0') {
            return Err("it is neither text nor a PNG, JPEG, GIF or WebP picture".into());
        }
        return Ok(Attachment::Text { text: found.text, is_cut: found.is_cut });
    }
    if !model.takes_images {
        return Err("this model takes no pictures".into());
    }
    Ok(Attachment::Picture(read_picture(bytes.chain(file))?))
}
