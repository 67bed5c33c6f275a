//! `@path` in a typed message attaches a file or a picture.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use agent_builtins::read_text;
use agent_loop::{Image, Input};

/// How much of a text file is attached. The model can read the rest.
const MAX_TEXT_BYTES: usize = 100_000;
const MAX_ATTACHMENTS: usize = 16;
/// How many places within one mention are tried as the end of its path.
const MAX_READINGS: usize = 8;
/// What may follow a path in a sentence.
const PUNCTUATION: &[char] =
    &[',', '.', ';', ':', '?', '!', ')', '，', '。', '；', '：', '？', '！'];

/// A message with its files, and a line about each for the user.
pub(crate) struct Attached {
    pub(crate) input: Input,
    pub(crate) notes: Vec<String>,
}

/// Attaches each file that `typed` mentions. An `@word` that names no file is only a word.
pub(crate) fn attach(typed: &str, folder: &Path, takes_images: bool) -> Attached {
    let (mut input, mut notes, mut seen) = (Input::from(typed), Vec::new(), Vec::new());
    for mention in mentions(typed) {
        let Some(name) = readings(mention).find(|name| resolve(folder, name).is_file()) else {
            continue;
        };
        if seen.contains(&name) {
            continue;
        }
        if seen.len() == MAX_ATTACHMENTS {
            notes.push(format!("not attached: the files after the first {MAX_ATTACHMENTS}"));
            break;
        }
        seen.push(name);
        match load(&resolve(folder, name), takes_images) {
            Ok(Attachment::Picture(image)) => {
                input = input.with_image(image);
                notes.push(format!("attached {name}"));
            }
            Ok(Attachment::Text { text, is_cut }) => {
                let part = if is_cut { "the start of " } else { "" };
                input =
                    input.with_text(format!("\n\nThis is {part}{name}:\n<file>\n{text}\n</file>"));
                notes.push(format!("attached {part}{name}"));
            }
            Err(why) => notes.push(format!("not attached: {name}: {why}")),
        }
    }
    Attached { input, notes }
}

/// The path that a typed `name` stands for.
pub(crate) fn resolve(folder: &Path, name: &str) -> PathBuf {
    match (name.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => folder.join(name),
    }
}

/// Whether an `@` after this text begins a mention. Chinese puts no space before one.
pub(crate) fn may_mention_after(before: &str) -> bool {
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
fn readings(mention: &str) -> impl Iterator<Item = &str> {
    let may_end_before = |&(at, next): &(usize, char)| {
        let ends_word = mention[..at].ends_with(|last: char| last.is_ascii_alphanumeric());
        ends_word && (!next.is_ascii() || ",;:'".contains(next))
    };
    let ends = mention.char_indices().filter(may_end_before).take(MAX_READINGS);
    let starts: Vec<&str> = ends.map(|(at, _)| &mention[..at]).collect();
    [mention, mention.trim_end_matches(PUNCTUATION)].into_iter().chain(starts.into_iter().rev())
}

enum Attachment {
    Picture(Image),
    Text { text: String, is_cut: bool },
}

fn load(path: &Path, takes_images: bool) -> Result<Attachment, Box<dyn std::error::Error>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.by_ref().take(12).read_to_end(&mut bytes)?;
    if Image::media_type_of(&bytes).is_none() {
        let found = read_text(path, MAX_TEXT_BYTES)?;
        if found.text.contains('\0') {
            return Err("it is neither text nor a PNG, JPEG, GIF or WebP picture".into());
        }
        return Ok(Attachment::Text { text: found.text, is_cut: found.is_cut });
    }
    if !takes_images {
        return Err("this model takes no pictures".into());
    }
    file.take(Image::MAX_BYTES as u64).read_to_end(&mut bytes)?;
    let too_large = || format!("a picture may have at most {} bytes", Image::MAX_BYTES).into();
    Image::from_bytes(&bytes).map(Attachment::Picture).ok_or_else(too_large)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_sentence_may_go_on_right_after_a_path() -> std::io::Result<()> {
        let folder = tempfile::tempdir()?;
        std::fs::write(folder.path().join("说明a.md"), "text")?;
        let notes = |typed| super::attach(typed, folder.path(), true).notes;
        for typed in
            ["看看@说明a.md里的main函数", "@说明a.md:12", "(@说明a.md).", "@说明a.md's end"]
        {
            assert_eq!(notes(typed), ["attached 说明a.md"], "{typed}");
        }
        assert!(notes("@说明a.md.bak me@说明a.md").is_empty());
        Ok(())
    }
}
