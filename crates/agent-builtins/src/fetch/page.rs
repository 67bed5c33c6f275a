//! From downloaded bytes to text, and from text to segments.

use agent_tools::{ToolError, cap_text};
use encoding_rs::Encoding;
use tokio_util::sync::CancellationToken;

use super::download::Download;
use super::html::to_markdown;
use crate::decode_text;
use crate::text::Format;

const SEGMENT_BYTES: usize = 30_000;
/// How much of an error page is shown.
const ERROR_PAGE_BYTES: usize = 2_000;
/// How far into a page its kind and its charset are looked for.
const SNIFFED_BYTES: usize = 4096;

pub(super) struct Page {
    url: String,
    text: String,
    cut_because: Option<String>,
}

impl Page {
    /// Decodes and converts a download. For a large page this takes a while.
    pub(super) fn new(download: Download, cancel: &CancellationToken) -> Result<Self, ToolError> {
        let Download { url, status, content_type, body, cut_because } = download;
        let start = String::from_utf8_lossy(&body[..body.len().min(SNIFFED_BYTES)]);
        let start = start.to_ascii_lowercase();
        let kind = content_type.split(';').next().unwrap_or_default().trim();
        let is_html = match kind {
            "" => start.contains("<html") || start.contains("<!doctype html"),
            kind => matches!(kind, "text/html" | "application/xhtml+xml"),
        };

        let declared = charset_in(&content_type).or_else(|| own_charset(&start, is_html));
        let text = match declared {
            // This prefers a byte-order mark, as browsers do.
            Some(encoding) => encoding.decode(&body).0.into_owned(),
            None => decode_text(&body),
        };
        let is_binary = kind == "application/pdf"
            || (!kind.starts_with("text/") && Format::detect_from_start(&body).is_binary);
        let (mut text, cut_while_converting) = match is_html {
            true => to_markdown(&text, &url, cancel),
            false if is_binary => (String::new(), None),
            false => (text, None),
        };
        text.retain(|char| !char.is_control() || matches!(char, '\n' | '\t'));

        if !status.is_success() {
            let text = cap_text(&text, ERROR_PAGE_BYTES);
            return Err(format!("{url} answered {status}.\n{text}").trim_end().into());
        }
        if is_binary && !is_html {
            let kind: String = kind.chars().filter(char::is_ascii_graphic).take(80).collect();
            return Err(format!("{url} is not text ({kind}). Download it with a command.").into());
        }
        Ok(Self { url: url.into(), text, cut_because: cut_while_converting.or(cut_because) })
    }

    pub(super) fn has_several_segments(&self) -> bool {
        self.text.len() > SEGMENT_BYTES
    }

    /// The text from byte `offset` on, as far as fits, and what to do for more.
    pub(super) fn segment(&self, offset: usize) -> Result<String, ToolError> {
        let Self { url, text, cut_because } = self;
        let total = text.len();
        if offset > 0 && offset >= total {
            return Err(format!("`offset` is past the end: the page has {total} bytes.").into());
        }
        let start = text.floor_char_boundary(offset);
        let segment = first_segment(&text[start..]);
        let end = start + segment.len();
        let footer = match cut_because {
            _ if end < total => format!("\n[Bytes {start}-{end} of {total}. Next offset: {end}]"),
            Some(why) => format!("\n[The rest of the page is missing: {why}]"),
            None if text.trim().is_empty() => "[The page has no text. It may need scripts.]".into(),
            None => String::new(),
        };
        Ok(format!("[{url}]\n{segment}{footer}"))
    }
}

/// The segment ends at a line break, unless that would drop over half of it.
fn first_segment(text: &str) -> &str {
    if text.len() <= SEGMENT_BYTES {
        return text;
    }
    let most = &text[..text.floor_char_boundary(SEGMENT_BYTES)];
    most.rfind('\n').filter(|&end| end > SEGMENT_BYTES / 2).map_or(most, |end| &most[..=end])
}

/// The charset that a document names in a `<meta>` tag or an XML declaration.
fn own_charset(start: &str, is_html: bool) -> Option<&'static Encoding> {
    let in_xml = start.strip_prefix("<?xml").and_then(|rest| rest.split('>').next());
    let mut in_meta = start.split("<meta").skip(1).filter_map(|rest| rest.split('>').next());
    let named = in_xml.and_then(|declaration| encoding_after("encoding", declaration));
    let named = named.or_else(|| in_meta.find_map(charset_in).filter(|_| is_html));
    // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    named.map(Encoding::output_encoding)
}

fn charset_in(text: &str) -> Option<&'static Encoding> {
    encoding_after("charset", text)
}

fn encoding_after(key: &str, text: &str) -> Option<&'static Encoding> {
    let value = text.split_once(key)?.1.trim_start().strip_prefix('=')?;
    let label = value.split([' ', '"', '\'', ';', '/']).find(|part| !part.is_empty())?;
    Encoding::for_label_no_replacement(label.as_bytes())
}
