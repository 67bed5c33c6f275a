//! `@path` in a typed message attaches a text file, a picture or a PDF. So does dropping a picture.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use agent_builtins::{read_picture, read_text};
use agent_loop::{Content, Document, Effect, Image, Input};
use agent_permissions::Ruling;

use crate::{Coder, CommandError, Origin, dropped};

/// How much of a text file is attached. The model can read the rest.
const MAX_TEXT_BYTES: usize = 100_000;
const MAX_ATTACHMENTS: usize = 16;
/// How many places within one mention are tried as the end of its path.
const MAX_PATH_ENDS: usize = 8;
const NOT_SUPPORTED: &str = "it is neither text nor a PNG, JPEG, GIF or WebP picture";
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

/// A file or a picture that a person has attached to a message.
#[derive(Clone, Debug)]
pub struct Attached {
    name: String,
    path: Option<PathBuf>,
    content: Option<Vec<u8>>,
}

impl Attached {
    /// The file at this absolute path, which the model is told is `name`.
    pub fn file(name: impl Into<String>, path: impl Into<PathBuf>) -> Self {
        Self { name: name.into(), path: Some(path.into()), content: None }
    }

    /// UTF-8 text, a picture or a PDF that is at hand. If it comes from a file, give the `path`, so that
    /// deny rules hold.
    pub fn content(name: impl Into<String>, path: Option<PathBuf>, content: Vec<u8>) -> Self {
        Self { name: name.into(), path, content: Some(content) }
    }
}

impl Coder {
    /// The path that `@name` stands for.
    #[doc(hidden)]
    pub fn mentioned_path(&self, name: &str) -> Option<PathBuf> {
        let folder = self.folder.as_ref()?;
        Some(match (name.strip_prefix("~/"), &self.home) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => folder.join(name),
        })
    }

    /// Attaches each file that `typed` mentions. An `@word` that names no file is only a word.
    pub(crate) fn attach(&self, typed: &str) -> Prompt {
        let mut input = typed.into();
        let added = self.attach_mentioned(&mut input, typed, Origin::Typed).into_iter();
        let notes = added.map(|(Added::Whole(note) | Added::Lacking(note))| note).collect();
        Prompt { input, notes }
    }

    /// Adds to `input` each file that `typed` mentions.
    pub(crate) fn attach_mentioned(
        &self,
        input: &mut Input,
        typed: &str,
        origin: Origin,
    ) -> Vec<Added> {
        let (mut added, mut seen) = (Vec::new(), Vec::new());
        let file = |name: &str| {
            Some((name.to_owned(), self.mentioned_path(name).filter(|path| path.is_file())?))
        };
        let mentioned = mentions(typed).filter_map(|it| possible_paths(it).find_map(file));
        let dropped = dropped::pictures(typed).into_iter().filter_map(|it| file(it.to_str()?));
        for (name, path) in mentioned.chain(dropped) {
            if seen.contains(&path) {
                continue;
            }
            if seen.len() == MAX_ATTACHMENTS {
                added.push(Added::Lacking(too_many()));
                break;
            }
            seen.push(path.clone());
            let allowed = self.check_is_allowed(&path).and_then(|()| match origin {
                Origin::Typed => Ok(()),
                _ => self.check_needs_no_approval(&path),
            });
            added.push(add(input, &name, allowed.and_then(|()| self.load(&path))));
        }
        added
    }

    /// Adds to `input` what a person has attached in a front end's own way, under the same rules and
    /// limits as `@path`. The notes are only about what is missing.
    pub async fn attach_all(&self, input: Input, attached: Vec<Attached>) -> Prompt {
        let notes = Vec::from_iter((attached.len() > MAX_ATTACHMENTS).then(too_many));
        let mut prompt = Prompt { input, notes };
        for one in attached.into_iter().take(MAX_ATTACHMENTS) {
            let (name, loaded) = (one.name.clone(), self.load_attached(one).await);
            if let Added::Lacking(note) = add(&mut prompt.input, &name, loaded) {
                prompt.notes.push(note);
            }
        }
        prompt
    }

    async fn load_attached(&self, Attached { name, path, mut content }: Attached) -> Loaded {
        path.iter().try_for_each(|path| self.check_is_allowed(path))?;
        if let (None, Some(path), Some(buffers)) = (&content, &path, &self.buffers) {
            content = buffers.unsaved_text(path).await.map(Vec::from);
        }
        let coder = self.clone();
        // Scaling a picture down would hold up every other session.
        let loading = tokio::task::spawn_blocking(move || match (content, path) {
            (Some(bytes), _) => coder.load_content(&name, &bytes),
            (None, Some(path)) if path.is_file() => coder.load(&path),
            (None, _) => Err("there is no such file".into()),
        });
        loading.await?
    }

    fn load_content(&self, name: &str, bytes: &[u8]) -> Loaded {
        match self.load_media(name, bytes)? {
            Some(media) => Ok(media),
            None if bytes.contains(&0) => Err(NOT_SUPPORTED.into()),
            None => {
                let mut text = String::from_utf8_lossy(bytes).into_owned();
                let is_cut = text.len() > MAX_TEXT_BYTES;
                text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
                Ok(Attachment::Text { text, is_cut })
            }
        }
    }

    /// Naming a file is the approval that reading it might need, so no mode stops it.
    fn check_is_allowed(&self, path: &Path) -> Result<(), CommandError> {
        if self.permissions.policy().is_private(path) {
            return Err("saved keys are never sent to a model".into());
        }
        match self.permissions.policy().rule_against_reading(path) {
            Some(rule) => {
                Err(format!("the rule {rule} forbids it; /permissions changes rules").into())
            }
            None => Ok(()),
        }
    }

    /// A script's words may quote a stranger, so naming a file there approves nothing.
    fn check_needs_no_approval(&self, path: &Path) -> Result<(), CommandError> {
        match self.permissions.policy().judge("read", &Effect::Read(path.into()).into()) {
            Ruling::Allow => Ok(()),
            _ => Err("reading it needs approval; allow it with a `read` rule or --add-dir".into()),
        }
    }

    fn load(&self, path: &Path) -> Loaded {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if let Some(media) = self.load_media(&name, File::open(path)?)? {
            return Ok(media);
        }
        match read_text(path, MAX_TEXT_BYTES)? {
            found if found.text.contains('\0') => Err(NOT_SUPPORTED.into()),
            found => Ok(Attachment::Text { text: found.text, is_cut: found.is_cut }),
        }
    }

    /// `None` if `source` does not start as a picture or a PDF does.
    fn load_media(
        &self,
        name: &str,
        mut source: impl Read,
    ) -> Result<Option<Attachment>, CommandError> {
        let (provider, mut bytes) = (self.session.provider(), Vec::new());
        source.by_ref().take(12).read_to_end(&mut bytes)?;
        if Document::is_pdf(&bytes) {
            if !provider.model().takes_documents {
                return Err("this model takes no PDFs".into());
            }
            source.take(Document::MAX_BYTES as u64).read_to_end(&mut bytes)?;
            let too_large = || format!("a PDF may have at most {} bytes", Document::MAX_BYTES);
            let document = Document::from_bytes(name, &bytes).ok_or_else(too_large)?;
            return Ok(Some(Attachment::Document(document)));
        }
        if Image::media_type_of(&bytes).is_none() {
            return Ok(None);
        }
        if !provider.model().takes_images {
            return Err("this model takes no pictures".into());
        }
        Ok(Some(Attachment::Picture(read_picture(bytes.chain(source))?)))
    }
}

/// Whether an `@` after this text begins a mention. Chinese puts no space before one.
#[doc(hidden)]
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

type Loaded = Result<Attachment, CommandError>;

/// What became of a file, with the line that tells the user.
pub(crate) enum Added {
    Whole(String),
    /// Only a part was added, or nothing.
    Lacking(String),
}

fn add(input: &mut Input, name: &str, loaded: Loaded) -> Added {
    let (content, is_cut) = match loaded {
        Ok(Attachment::Picture(image)) => (Content::Image(image), false),
        Ok(Attachment::Document(document)) => (Content::Document(document), false),
        Ok(Attachment::Text { text, is_cut }) => {
            let part = if is_cut { "the start of " } else { "" };
            (Content::text(format!("\n\nThis is {part}{name}:\n<file>\n{text}\n</file>")), is_cut)
        }
        Err(why) => return Added::Lacking(format!("not attached: {name}: {why}")),
    };
    *input = [input.content(), &[content]].concat().into();
    match is_cut {
        true => Added::Lacking(format!("attached the start of {name}")),
        false => Added::Whole(format!("attached {name}")),
    }
}

fn too_many() -> String {
    format!("not attached: the files after the first {MAX_ATTACHMENTS}")
}
