//! Reading HTML as Markdown, tag by tag.
//!
//! No tree is built, so memory stays in line with the page's size and conversion can stop at any
//! chunk. `htmd` and `html2text` build one and cannot be stopped. A depth limit would not make them
//! safe: a flat page of 1 MB that leaves 60 `<b>` tags open takes each over 1.5 GB.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use html5ever::tokenizer::states::RawKind;
use html5ever::tokenizer::{
    BufferQueue, Tag, TagKind, Token, TokenSink, TokenSinkResult, Tokenizer, TokenizerOpts,
};
use tokio_util::sync::CancellationToken;
use url::Url;

use super::markdown::Markdown;

/// Links are made absolute and lines are indented, so the text can be longer than the page.
const MAX_MARKDOWN_BYTES: usize = 8 << 20;
/// The tokenizer is quadratic in the number of attributes of one tag.
const TIME_LIMIT: Duration = Duration::from_secs(5);
/// How much is read between two checks of those limits.
const CHUNK_BYTES: usize = 4096;
/// A longer link is left out, and only its text kept.
const MAX_LINK_BYTES: usize = 2048;

/// The Markdown of a page that came from `url`, and the reason if it was cut short.
pub(super) fn to_markdown(
    mut html: &str,
    url: &Url,
    cancel: &CancellationToken,
) -> (String, Option<String>) {
    let reader = Reader { markdown: Markdown::default(), base: url.clone(), hidden: None };
    let tokenizer = Tokenizer::new(Sink(RefCell::new(reader)), TokenizerOpts::default());
    let (input, deadline) = (BufferQueue::default(), Instant::now() + TIME_LIMIT);
    let has_room = || tokenizer.sink.0.borrow().markdown.len() < MAX_MARKDOWN_BYTES;
    while !html.is_empty() && has_room() && Instant::now() < deadline && !cancel.is_cancelled() {
        let (chunk, rest) = html.split_at(html.floor_char_boundary(CHUNK_BYTES));
        input.push_back(chunk.into());
        // It stops early only if the sink asks it to.
        let _ = tokenizer.feed(&input);
        html = rest;
    }
    tokenizer.end();
    let cut_because = (!html.is_empty()).then(|| "it is too large to convert".to_owned());
    (tokenizer.sink.0.into_inner().markdown.finish(), cut_because)
}

struct Sink(RefCell<Reader>);

impl TokenSink for Sink {
    type Handle = ();

    fn process_token(&self, token: Token, _line: u64) -> TokenSinkResult<()> {
        let mut reader = self.0.borrow_mut();
        match token {
            Token::CharacterTokens(text) if reader.hidden.is_none() => reader.markdown.text(&text),
            Token::TagToken(tag) => {
                reader.tag(&tag);
                if let Some(kind) = raw_content_of(&tag) {
                    return TokenSinkResult::RawData(kind);
                }
            }
            _ => {}
        }
        TokenSinkResult::Continue
    }
}

/// Inside these elements, `<` does not start a tag.
fn raw_content_of(tag: &Tag) -> Option<RawKind> {
    match &*tag.name {
        _ if tag.kind == TagKind::EndTag || tag.self_closing => None,
        "script" => Some(RawKind::ScriptData),
        "style" | "iframe" | "noembed" | "noframes" => Some(RawKind::Rawtext),
        "title" | "textarea" => Some(RawKind::Rcdata),
        _ => None,
    }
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
    fn tag(&mut self, tag: &Tag) {
        match (&mut self.hidden, tag.kind) {
            (Some((name, _)), _) if *name != *tag.name || tag.self_closing => {}
            (Some((_, open)), TagKind::StartTag) => *open += 1,
            (Some((_, 1)), TagKind::EndTag) => self.hidden = None,
            (Some((_, open)), TagKind::EndTag) => *open -= 1,
            (None, TagKind::StartTag) if is_hidden(&tag.name) && !tag.self_closing => {
                self.hidden = Some((tag.name.to_string(), 1));
            }
            (None, TagKind::StartTag) => self.start(tag),
            (None, TagKind::EndTag) => self.end(&tag.name),
        }
    }

    fn start(&mut self, tag: &Tag) {
        let link = attribute(tag, "href").or(attribute(tag, "src")).and_then(|to| self.link(to));
        let markdown = &mut self.markdown;
        match &*tag.name {
            "base" => self.base = link.unwrap_or_else(|| self.base.clone()),
            "br" => markdown.line_break(),
            "pre" => markdown.start_code_block(),
            "code" if markdown.is_in_code_block() => {
                let mut classes = attribute(tag, "class").unwrap_or_default().split_whitespace();
                markdown.set_language(classes.find_map(|class| class.strip_prefix("language-")));
            }
            _ if markdown.is_in_code_block() => {}
            "a" => match link {
                Some(link) => markdown.start_span("a", "[", format!("]({link})")),
                None => markdown.end_span("a"),
            },
            "img" => match (attribute(tag, "alt").map(str::trim), link) {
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
                let first = attribute(tag, "start").and_then(|number| number.parse().ok());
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

fn attribute<'a>(tag: &'a Tag, name: &str) -> Option<&'a str> {
    tag.attrs.iter().find(|attribute| *attribute.name.local == *name).map(|found| &*found.value)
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
