//! Emphasis, code and links within one line.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::text::{Line, Style};

/// Put in front of the text, this keeps the parser from seeing any kind of block in it.
const INLINE_PREFIX: &str = "x ";
/// A Unicode noncharacter that the parser treats as a letter. It is removed before display.
const FILLER: char = '\u{fdd0}';

/// `text` with its marks turned into styles, on top of `base`.
pub(super) fn render(text: &str, base: Style) -> Line {
    if !text.contains(['*', '_', '`', '[', '~', '\\', '&', '<']) {
        return Line::new(text, base);
    }
    let source = format!("{INLINE_PREFIX}{}", pad_chinese_bold(&text.replace('\r', "")));
    let (mut line, mut styles, mut links) = (Line::default(), vec![base], Vec::new());
    let events = Parser::new_ext(&source, Options::ENABLE_STRIKETHROUGH).into_offset_iter();
    for (event, range) in events {
        let style = styles.last().copied().unwrap_or(base);
        match event {
            Event::Text(text) if range.start == 0 => {
                line.push(&text.get(INLINE_PREFIX.len()..).unwrap_or("").replace(FILLER, ""), style)
            }
            Event::Text(text) | Event::InlineHtml(text) => {
                line.push(&text.replace(FILLER, ""), style)
            }
            Event::Code(code) => line.push(&code.replace(FILLER, ""), style | Style::CYAN),
            Event::Start(Tag::Emphasis) | Event::End(TagEnd::Emphasis)
                if is_literal_mark(&source, range.start, 1) =>
            {
                line.push(&source[range][..1], style);
            }
            Event::Start(Tag::Strong) | Event::End(TagEnd::Strong)
                if is_literal_mark(&source, range.start, 2) =>
            {
                line.push(&source[range][..2], style);
            }
            Event::Start(Tag::Emphasis) => styles.push(style | Style::ITALIC),
            Event::Start(Tag::Strong) => styles.push(style | Style::BOLD),
            Event::Start(Tag::Strikethrough) => styles.push(style | Style::STRUCK),
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                styles.push(style | Style::UNDERLINE);
                links.push(dest_url);
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                styles.pop();
                // The address is always in sight, so that a label cannot disguise it.
                let url = links.pop().unwrap_or_else(|| "".into());
                let label = source[range].trim_start_matches(['<', '[']).split(['>', ']']).next();
                if label != Some(&url) {
                    line.push(&format!(" ({url})"), base | Style::DIM);
                }
            }
            Event::End(TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough) => {
                styles.pop();
            }
            _ => {}
        }
    }
    // The parser drops a trailing space, which separates this piece of a long line from the next.
    line.and(if text.ends_with(' ') { " " } else { "" }, base)
}

/// Markdown ends `**注意：**` only if a space follows, and Chinese has no spaces. Putting [`FILLER`]
/// between the punctuation and the stars lifts that rule.
fn pad_chinese_bold(text: &str) -> String {
    let is_letter = |one: char| !one.is_ascii() && one.is_alphabetic();
    let is_punctuation = |one: char| "，。、；：？！（）「」《》“”".contains(one);
    let mut pieces = text.split("**");
    let mut padded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let closes = padded.ends_with(is_punctuation) && piece.starts_with(char::is_alphanumeric);
        let opens = padded.ends_with(is_letter) && piece.starts_with(is_punctuation);
        padded.extend(closes.then_some(FILLER));
        padded.push_str("**");
        padded.extend(opens.then_some(FILLER));
        padded.push_str(piece);
    }
    padded
}

/// Whether the `marks` characters at `start` are far more likely code than emphasis, as in
/// `__init__`, `2*3*4` and `src/**/*.rs`. Leaving them out would change what the text says.
fn is_literal_mark(source: &str, start: usize, marks: usize) -> bool {
    let (before, span) = source.split_at(start);
    let is_operand = |one: char| one.is_ascii_alphanumeric() || "()[]".contains(one);
    let is_operator = before.ends_with(is_operand) && span[marks..].starts_with(is_operand);
    let is_in_path = before.ends_with('/');
    match marks {
        1 => is_operator || is_in_path || span.starts_with("*/") || span.starts_with("*."),
        _ => {
            let is_glob = span.starts_with("**/*") || (is_in_path && span.starts_with("**/"));
            is_operator || is_glob || span.starts_with('_')
        }
    }
}

/// Whether `text` leaves no mark open, so that what follows can be rendered apart from it.
pub(super) fn has_no_open_marks(text: &str) -> bool {
    let count = |mark: &str| text.matches(mark).count();
    [count("`"), count("*"), count("**"), count("~~")].iter().all(|count| count % 2 == 0)
        && count("[") == count("]")
}
