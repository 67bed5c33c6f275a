//! Emphasis, code and links within one line.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::text::{Line, Style};

/// Put in front of the text, this keeps the parser from seeing any kind of block in it.
const GUARD: &str = "x ";

/// `text` with its marks turned into styles, on top of `base`.
pub(super) fn render(text: &str, base: Style) -> Line {
    if !text.contains(['*', '_', '`', '[', '~', '\\', '&', '<']) {
        return Line::new(text, base);
    }
    let source = format!("{GUARD}{}", text.replace('\r', ""));
    let (mut line, mut styles, mut links) = (Line::default(), vec![base], Vec::new());
    let events = Parser::new_ext(&source, Options::ENABLE_STRIKETHROUGH).into_offset_iter();
    for (event, range) in events {
        let style = styles.last().copied().unwrap_or(base);
        match event {
            Event::Text(text) if range.start == 0 => {
                line.push(text.get(GUARD.len()..).unwrap_or(""), style)
            }
            Event::Text(text) | Event::InlineHtml(text) => line.push(&text, style),
            Event::Code(code) => line.push(&code, style | Style::CYAN),
            Event::Start(Tag::Emphasis) => styles.push(style | Style::ITALIC),
            // Far more often than bold text, this is a name such as `__init__`.
            Event::Start(Tag::Strong) | Event::End(TagEnd::Strong)
                if source[range.clone()].starts_with('_') =>
            {
                line.push("__", style);
            }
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
    // The parser drops the last space, which parts this piece of a long line from the next.
    line.and(if text.ends_with(' ') { " " } else { "" }, base)
}

/// Whether `text` leaves no mark open, so that what follows can be rendered apart from it.
pub(super) fn is_closed(text: &str) -> bool {
    let count = |mark: &str| text.matches(mark).count();
    [count("`"), count("*"), count("**"), count("~~")].iter().all(|count| count % 2 == 0)
        && count("[") == count("]")
}
