//! The one cap on what a tool can put in front of the model.

use std::borrow::Cow;

use agent_protocol::Content;

/// The most text that one result holds. A tool that pages its output stays below this.
pub const MAX_OUTPUT_BYTES: usize = 50_000;
/// The most pictures that one result holds.
const MAX_IMAGES: usize = 8;
/// Room for the note that says what was left out.
const NOTE_BYTES: usize = 64;

/// `text` if it fits in `limit` bytes; otherwise both its ends, with a note between them that says
/// how much is missing. No character is split. Under a limit of 64, only the note remains.
pub fn cap_text(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    let each_end = limit.saturating_sub(NOTE_BYTES) / 2;
    let head = text.floor_char_boundary(each_end);
    let tail = text.ceil_char_boundary(text.len() - each_end);
    let missing = tail - head;
    format!("{}\n[... {missing} bytes left out ...]\n{}", &text[..head], &text[tail..]).into()
}

pub(crate) fn cap_content(content: Vec<Content>) -> Vec<Content> {
    let bytes: usize = content.iter().filter_map(Content::as_text).map(str::len).sum();
    let images = content.iter().filter(|part| part.as_text().is_none()).count();
    if bytes <= MAX_OUTPUT_BYTES && images <= MAX_IMAGES {
        return content;
    }
    let mut text = content.iter().filter_map(Content::as_text).collect::<Vec<_>>().join("\n");
    if images > MAX_IMAGES {
        text += &format!("\n[{} more images left out]", images - MAX_IMAGES);
    }
    let images = content.into_iter().filter(|part| part.as_text().is_none()).take(MAX_IMAGES);
    [Content::text(cap_text(&text, MAX_OUTPUT_BYTES))].into_iter().chain(images).collect()
}
