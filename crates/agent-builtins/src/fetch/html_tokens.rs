//! The tags and texts of an HTML page, in order.

use html5gum::emitters::callback::{CallbackEmitter, CallbackEvent};
use html5gum::{Span, State, Tokenizer};

/// Only these are kept, since one tag can have a million attributes.
const USED_ATTRIBUTES: [&str; 5] = ["alt", "class", "href", "src", "start"];

pub(super) fn tokens(html: &str) -> impl Iterator<Item = Token> {
    // The crate's default emitter would queue an error for each control character of a text.
    let mut tag = StartTag::default();
    let read = move |event: CallbackEvent<'_>, _: Span<()>| tag.read(event);
    let mut tokenizer = Tokenizer::new_with_emitter(html, CallbackEmitter::new(read));
    std::iter::from_fn(move || {
        let Ok(token) = tokenizer.next()?;
        if let Some(state) = raw_content_after(&token) {
            tokenizer.set_state(state);
        }
        Some(token)
    })
}

pub(super) enum Token {
    Text(String),
    Start(StartTag),
    End(String),
}

#[derive(Default)]
pub(super) struct StartTag {
    pub(super) name: String,
    attributes: [Option<String>; USED_ATTRIBUTES.len()],
    /// Which of the attributes the next value belongs to.
    next_value: Option<usize>,
    pub(super) is_self_closing: bool,
}

impl StartTag {
    /// The token that `event` completes. A start tag comes in several events, and is gathered here.
    fn read(&mut self, event: CallbackEvent<'_>) -> Option<Token> {
        let text = |bytes| String::from_utf8_lossy(bytes).replace('\0', "");
        match event {
            CallbackEvent::String { value } => return Some(Token::Text(text(value))),
            CallbackEvent::EndTag { name } => return Some(Token::End(text(name))),
            CallbackEvent::OpenStartTag { name } => {
                *self = Self { name: text(name), ..Self::default() };
            }
            CallbackEvent::AttributeName { name } => {
                let at = USED_ATTRIBUTES.iter().position(|used| used.as_bytes() == name);
                // Of two with the same name, the first counts.
                self.next_value = at.filter(|&at| self.attributes[at].is_none());
                self.attributes[self.next_value?] = Some(String::new());
            }
            CallbackEvent::AttributeValue { value } => {
                self.attributes[self.next_value?] = Some(text(value));
            }
            CallbackEvent::CloseStartTag { self_closing } => {
                self.is_self_closing = self_closing;
                return Some(Token::Start(std::mem::take(self)));
            }
            _ => {}
        }
        None
    }

    pub(super) fn attribute(&self, name: &str) -> Option<&str> {
        debug_assert!(USED_ATTRIBUTES.contains(&name), "`{name}` is not kept");
        self.attributes[USED_ATTRIBUTES.iter().position(|used| *used == name)?].as_deref()
    }
}

/// Inside these elements, `<` does not start a tag.
fn raw_content_after(token: &Token) -> Option<State> {
    let Token::Start(StartTag { name, is_self_closing: false, .. }) = token else { return None };
    match name.as_str() {
        "script" => Some(State::ScriptData),
        "style" | "iframe" | "noembed" | "noframes" => Some(State::RawText),
        "title" | "textarea" => Some(State::RcData),
        _ => None,
    }
}
