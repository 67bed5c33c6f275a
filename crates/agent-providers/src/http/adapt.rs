//! The one place that fits a history to the provider that will read it.
//!
//! A history may have been written by any models in any dialects. What leaves here holds only ids
//! and names that this provider takes, no reasoning but its own, and no picture that it cannot
//! see. How a message is adapted depends only on those before it, so requests only grow.

use std::collections::{BTreeSet, HashSet};

use agent_protocol::{
    Block, CallId, Content, Document, Image, Message, Role, Source, ToolCall, ToolResult,
};
use serde_json::Value;

use super::{Api, CallIds, Settings};
use crate::hash::stable_hash;

/// The strictest limits among the dialects.
const MAX_ID_BYTES: usize = 40;
const MAX_NAME_BYTES: usize = 64;
const IMAGE_LEFT_OUT: &str = "[An image was left out here: this model cannot take it.]";
const DOCUMENT_LEFT_OUT: &str = "[A PDF was left out here: this model cannot take it. Its text can be \
    extracted with a program such as pdftotext.]";
/// Some hosts reject an empty result.
const NO_OUTPUT: &str = "(no output)";

/// One message, ready for a dialect to write.
pub(super) enum AdaptedMessage<'a> {
    User { parts: Vec<Part<'a>>, follows_results: bool },
    Assistant(Vec<AssistantPart<'a>>),
    Results(Vec<CallResult<'a>>),
}

/// A part of the user's message or of a result. Text is never blank.
#[derive(Clone, Copy)]
pub(super) enum Part<'a> {
    Text(&'a str),
    Image(&'a Image),
    Document(&'a Document),
}

/// A part of the model's message. `data` is its vendor data, if this model wrote it in this
/// dialect.
pub(super) enum AssistantPart<'a> {
    Text {
        text: &'a str,
        data: Option<&'a Value>,
    },
    Reasoning {
        text: &'a str,
        data: &'a Value,
    },
    Call {
        id: String,
        name: String,
        arguments: &'a Value,
        data: Option<&'a Value>,
    },
    /// A block as its vendor sent it.
    Vendor(&'a Value),
}

/// The result of one call. It has at least one part.
pub(super) struct CallResult<'a> {
    pub id: String,
    pub is_error: bool,
    pub parts: Vec<Part<'a>>,
}

/// The text among `parts`, with a blank line between one and the next.
pub(super) fn joined_text(parts: &[Part<'_>]) -> String {
    let texts = parts.iter().filter_map(|part| match part {
        Part::Text(text) => Some(*text),
        Part::Image(_) | Part::Document(_) => None,
    });
    texts.collect::<Vec<_>>().join("\n\n")
}

impl Part<'_> {
    pub(super) fn is_file(&self) -> bool {
        !matches!(self, Self::Text(_))
    }
}

/// Adapts the messages of one conversation, in order.
#[derive(Default)]
pub(super) struct Adapter {
    /// The positions of the pictures that the provider has refused.
    refused_images: BTreeSet<usize>,
    /// How many pictures and PDFs there have been, of the kinds that the model takes.
    pub image_count: usize,
    /// The positions of the PDFs that have been let through.
    pub documents: Vec<usize>,
    /// How many bytes of pictures have been let through.
    pub image_bytes: usize,
    /// Hashes of the ids sent so far. Models reuse ids, and some hosts reject that.
    used_ids: HashSet<u64>,
    /// The calls of the latest assistant message, and the ids that they were sent under.
    open_calls: Vec<(CallId, String)>,
    follows_results: bool,
}

impl Adapter {
    pub(super) fn new(refused_images: BTreeSet<usize>) -> Self {
        Self { refused_images, ..Self::default() }
    }

    /// The next message as the provider should see it, or nothing if it has nothing to say.
    pub(super) fn adapt<'a>(
        &mut self,
        settings: &Settings,
        message: &'a Message,
    ) -> Option<AdaptedMessage<'a>> {
        if message.is_blank() {
            return None;
        }
        let adapted = match message.role() {
            Role::Assistant => {
                // Nothing is left of a message that held only another vendor's blocks.
                let parts =
                    Some(self.assistant(settings, message)).filter(|parts| !parts.is_empty());
                AdaptedMessage::Assistant(parts?)
            }
            Role::Tool => AdaptedMessage::Results(
                message.results().map(|r| self.call_result(settings, r)).collect(),
            ),
            _ => AdaptedMessage::User {
                parts: self.user(settings, message),
                follows_results: self.follows_results,
            },
        };
        self.follows_results = message.role() == Role::Tool;
        Some(adapted)
    }

    fn user<'a>(&mut self, settings: &Settings, message: &'a Message) -> Vec<Part<'a>> {
        let parts = message.blocks().iter().filter_map(|block| match block {
            Block::Text(text) => text_part(&text.text),
            Block::Image(image) => Some(self.image_part(settings, image)),
            Block::Document(document) => Some(self.document_part(settings, document)),
            _ => None,
        });
        parts.collect()
    }

    fn call_result<'a>(&mut self, settings: &Settings, result: &'a ToolResult) -> CallResult<'a> {
        let parts = result.content.iter().filter_map(|content| match content {
            Content::Image(image) => Some(self.image_part(settings, image)),
            Content::Document(document) => Some(self.document_part(settings, document)),
            other => text_part(other.as_text()?),
        });
        let mut parts: Vec<_> = parts.collect();
        if parts.is_empty() {
            parts.push(Part::Text(NO_OUTPUT));
        }
        let call = self.open_calls.iter().find(|(id, _)| *id == result.call_id);
        let id = call.map_or_else(|| result.call_id.to_string(), |(_, sent)| sent.clone());
        CallResult { id, is_error: result.is_error(), parts }
    }

    fn image_part<'a>(&mut self, settings: &Settings, image: &'a Image) -> Part<'a> {
        if !settings.model.takes_images || self.is_next_refused() {
            return Part::Text(IMAGE_LEFT_OUT);
        }
        self.image_bytes += image.data.len();
        Part::Image(image)
    }

    fn document_part<'a>(&mut self, settings: &Settings, document: &'a Document) -> Part<'a> {
        if !settings.model.takes_documents || self.is_next_refused() {
            return Part::Text(DOCUMENT_LEFT_OUT);
        }
        self.documents.push(self.image_count - 1);
        self.image_bytes += document.data.len();
        Part::Document(document)
    }

    /// Counts one more picture or PDF, and tells whether the provider has refused that one.
    fn is_next_refused(&mut self) -> bool {
        self.image_count += 1;
        self.refused_images.contains(&(self.image_count - 1))
    }

    fn assistant<'a>(
        &mut self,
        settings: &Settings,
        message: &'a Message,
    ) -> Vec<AssistantPart<'a>> {
        let is_own = matches!(message.source(), Source::Model { origin, .. } if *origin == settings.model.id);
        let own = |data: &'a Option<Box<Value>>| {
            data.as_deref().filter(|_| is_own).and_then(|data| data.get(settings.api.as_str()))
        };
        self.open_calls.clear();
        let mut parts = Vec::new();
        for block in message.blocks() {
            match block {
                Block::Text(text) if !text.text.trim().is_empty() => {
                    let at = text_position(&parts);
                    parts.insert(
                        at,
                        AssistantPart::Text { text: &text.text, data: own(&text.vendor_data) },
                    );
                }
                Block::Reasoning(reasoning) => parts.extend(
                    own(&reasoning.vendor_data)
                        .map(|data| AssistantPart::Reasoning { text: &reasoning.text, data }),
                ),
                Block::ToolCall(call) => parts.push(AssistantPart::Call {
                    id: self.call_id(settings, message, call, is_own),
                    name: tool_name(&call.name),
                    arguments: &call.arguments,
                    data: own(&call.vendor_data),
                }),
                Block::Vendor(block) if is_own => {
                    parts.extend(
                        block.vendor_data.get(settings.api.as_str()).map(AssistantPart::Vendor),
                    );
                }
                _ => {}
            }
        }
        // Anthropic and OpenAI reject a message that ends in reasoning, as when its call was cut.
        while matches!(parts.last(), Some(AssistantPart::Reasoning { .. })) {
            parts.pop();
        }
        parts
    }

    /// The call's own id if the provider takes it and it is new, and else one derived from it.
    fn call_id(
        &mut self,
        settings: &Settings,
        from: &Message,
        call: &ToolCall,
        is_own: bool,
    ) -> String {
        let mut id = call.id.to_string();
        while !accepts_id(settings, &id, is_own) || !self.used_ids.insert(stable_hash([&id])) {
            id = nine_characters(stable_hash([&from.id().to_string(), &id]));
        }
        self.open_calls.push((call.id.clone(), id.clone()));
        id
    }
}

/// Where to insert text. Strict hosts want nothing between calls and their results, so it goes
/// before any calls that it directly follows. It never moves before reasoning, since the signature
/// covers the reasoning's position.
fn text_position(parts: &[AssistantPart<'_>]) -> usize {
    parts
        .iter()
        .rposition(|part| !matches!(part, AssistantPart::Call { .. }))
        .map_or(0, |at| at + 1)
}

fn text_part(text: &str) -> Option<Part<'_>> {
    (!text.trim().is_empty()).then_some(Part::Text(text))
}

fn accepts_id(settings: &Settings, id: &str, is_own: bool) -> bool {
    match settings.quirks.call_ids {
        CallIds::NineCharacters => id.len() == 9 && id.bytes().all(|b| b.is_ascii_alphanumeric()),
        // Kimi models issue ids like `functions.add:0`, and expect to read them back.
        CallIds::Any if is_own && settings.api == Api::Chat => !id.is_empty(),
        CallIds::Any => (1..=MAX_ID_BYTES).contains(&id.len()) && id.chars().all(is_plain),
    }
}

/// An id of the one shape that every host takes.
fn nine_characters(mut hash: u64) -> String {
    let digit = |_| {
        let digit = char::from_digit((hash % 36) as u32, 36);
        hash /= 36;
        digit
    };
    (0..9).filter_map(digit).collect()
}

/// A model may call a tool by any name at all, and hosts check the names in the history.
fn tool_name(name: &str) -> String {
    name.chars().take(MAX_NAME_BYTES).map(|c| if is_plain(c) { c } else { '_' }).collect()
}

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}
