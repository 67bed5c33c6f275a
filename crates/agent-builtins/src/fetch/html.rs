//! Reading HTML as Markdown, tag by tag.
//!
//! No tree is built, so memory stays in line with the page's size and conversion can stop at any
//! tag. `htmd` and `html2text` build one and cannot be stopped. A depth limit would not make them
//! safe: a flat page of 1 MB that leaves 60 `<b>` tags open takes each over 1.5 GB.

use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;
use url::Url;

use super::html_tokens::{StartTag, Token, tokens};
use super::markdown::Markdown;

/// Links are made absolute and lines are indented, so the text can be longer than the page.
const MAX_MARKDOWN_BYTES: usize = 8 << 20;
/// Each link is joined to the base address, which the page chooses, so tags can be slow.
const TIME_LIMIT: Duration = Duration::from_secs(5);
/// A longer link is left out, and only its text kept.
const MAX_LINK_BYTES: usize = 2048;

/// The Markdown of a page that came from `url`, and the reason if it was cut short.
pub(super) fn to_markdown(
    html: &str,
    url: &Url,
    cancel: &CancellationToken,
) -> (String, Option<String>) {
    let mut reader = Reader { markdown: Markdown::default(), base: url.clone(), hidden: None };
    let deadline = Instant::now() + TIME_LIMIT;
    for token in tokens(html) {
        let has_room = reader.markdown.len() < MAX_MARKDOWN_BYTES;
        if !has_room || Instant::now() >= deadline || cancel.is_cancelled() {
            return (reader.markdown.finish(), Some("it is too large to convert".to_owned()));
        }
        reader.add(token);
    }
    (reader.markdown.finish(), None)
}

/// Elements that hold no part of the page's text. None may leave out its end tag.
fn is_hidden(name: &str) -> bool {
    matches!(name, "script" | "style" | "iframe" | "noembed" | "template" | "svg" | "select")
}

struct Reader {
    markdown: Markdown,
    base: Url,
    /// The hidden element that is being skipped, and how many of its name are open.
    hidden: Option<(String, usize)>,
}

impl Reader {
    fn add(&mut self, token: Token) {
        match (&mut self.hidden, token) {
            (Some((name, open)), Token::Start(tag)) if tag.name == *name => {
                *open += usize::from(!tag.is_self_closing);
            }
            (Some((name, 1)), Token::End(ended)) if ended == *name => self.hidden = None,
            (Some((name, open)), Token::End(ended)) if ended == *name => *open -= 1,
            (Some(_), _) => {}
            (None, Token::Start(tag)) if is_hidden(&tag.name) && !tag.is_self_closing => {
                self.hidden = Some((tag.name, 1));
            }
            (None, Token::Start(tag)) => self.start(&tag),
            (None, Token::End(name)) => self.end(&name),
            (None, Token::Text(text)) => self.markdown.text(&text),
        }
    }

    fn start(&mut self, tag: &StartTag) {
        let link = tag.attribute("href").or(tag.attribute("src")).and_then(|to| self.link(to));
        let markdown = &mut self.markdown;
        match &*tag.name {
            "base" => self.base = link.unwrap_or_else(|| self.base.clone()),
            "br" => markdown.line_break(),
            "pre" => markdown.start_code_block(),
            "code" if markdown.is_in_code_block() => {
                let mut classes = tag.attribute("class").unwrap_or_default().split_whitespace();
                markdown.set_language(classes.find_map(|class| class.strip_prefix("language-")));
            }
            _ if markdown.is_in_code_block() => {}
            "a" => match link {
                Some(link) => markdown.start_span("a", "[", format!("]({link})")),
                None => markdown.end_span("a"),
            },
            "img" => match (tag.attribute("alt").map(str::trim), link) {
                (None | Some(""), _) => {}
                (Some(alt), Some(link)) => markdown.text(&format!("![{alt}]({link})")),
                (Some(alt), None) => markdown.text(alt),
            },
            "title" => markdown.start_block("Title: "),
            "h1" | "h2" | "h3" | "h4" | "h5" | "h6" => {
                let level = tag.name[1..].parse().unwrap_or(1);
                markdown.start_block(&format!("{} ", "#".repeat(level)));
            }
            "blockquote" => markdown.start_quote(),
            "ul" => markdown.start_list(None),
            "ol" => {
                let first = tag.attribute("start").and_then(|number| number.parse().ok());
                markdown.start_list(first.or(Some(1)));
            }
            "li" => markdown.start_item(),
            "table" => markdown.start_table(),
            "tr" => markdown.end_row(),
            "td" | "th" => markdown.start_cell(),
            name if is_block(name) => markdown.paragraph_break(),
            name => {
                if let Some(mark) = span_mark(name) {
                    markdown.start_span(mark, mark, mark.to_owned());
                }
            }
        }
    }

    fn end(&mut self, name: &str) {
        let markdown = &mut self.markdown;
        match name {
            "pre" => markdown.end_code_block(),
            "div" | "p" if markdown.is_in_code_block() => markdown.end_code_line(),
            _ if markdown.is_in_code_block() => {}
            "a" => markdown.end_span("a"),
            "title" | "h1" | "h2" | "h3" | "h4" | "h5" | "h6" => markdown.start_block(""),
            "blockquote" | "ul" | "ol" => markdown.end_container(),
            "table" => markdown.end_table(),
            name if is_block(name) => markdown.paragraph_break(),
            name => span_mark(name).into_iter().for_each(|mark| markdown.end_span(mark)),
        }
    }

    /// The absolute form of a link, unless it is of no use to the model: an anchor, a script, or
    /// very long.
    fn link(&self, target: &str) -> Option<Url> {
        let url = self.base.join(target).ok().filter(|_| !target.starts_with('#'))?;
        let is_useful = matches!(url.scheme(), "http" | "https" | "mailto");
        (is_useful && url.as_str().len() <= MAX_LINK_BYTES).then_some(url)
    }
}

fn is_block(name: &str) -> bool {
    const BLOCKS: &str = "address article aside body caption dd details div dl dt fieldset \
        figcaption figure footer form header hr main nav p section summary";
    BLOCKS.split(' ').any(|block| block == name)
}

fn span_mark(name: &str) -> Option<&'static str> {
    match name {
        "b" | "strong" => Some("**"),
        "i" | "em" => Some("*"),
        "code" | "kbd" | "samp" | "tt" => Some("`"),
        "del" | "s" => Some("~~"),
        _ => None,
    }
}
