//! The parts that a message is made of.

use std::fmt;
use std::sync::Arc;

use base64::Engine;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::stored::{StoredBlock, StoredContent};
use crate::{Document, ToolCall, ToolResult};

/// One part of a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", from = "StoredBlock")]
#[non_exhaustive]
pub enum Block {
    /// Words of the user or the model.
    Text(Text),
    /// A picture from the user.
    Image(Image),
    /// The model's thinking. It is never part of the answer.
    Reasoning(Reasoning),
    /// The model asks for a tool to be run.
    ToolCall(ToolCall),
    /// What came of a call.
    ToolResult(ToolResult),
    /// A PDF from the user.
    #[serde(rename = "image")]
    Document(Document),
    /// A part of a reply that only its vendor understands, such as a search that the vendor ran.
    #[serde(rename = "reasoning")]
    Vendor(VendorBlock),
}

impl Block {
    /// A block of plain text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(Text::new(text))
    }
}

/// What a user or a tool can give to the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", from = "StoredContent")]
#[non_exhaustive]
pub enum Content {
    /// Words.
    Text(Text),
    /// A picture.
    Image(Image),
    /// A PDF.
    #[serde(rename = "image")]
    Document(Document),
}

impl Content {
    /// Plain text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(Text::new(text))
    }

    /// The text, unless this is something else.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(&text.text),
            Self::Image(_) | Self::Document(_) => None,
        }
    }
}

impl From<Content> for Block {
    fn from(content: Content) -> Self {
        match content {
            Content::Text(text) => Self::Text(text),
            Content::Image(image) => Self::Image(image),
            Content::Document(document) => Self::Document(document),
        }
    }
}

/// Plain text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Text {
    /// The words.
    pub text: String,
    /// What the provider wants back with this block. Only the adapter that wrote it reads it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vendor_data: Option<Box<Value>>,
    /// The web pages that the model cites for these words.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub citations: Vec<Citation>,
}

impl Text {
    /// Text that any host accepts: NUL, which some reject, becomes `␀`.
    pub fn new(text: impl Into<String>) -> Self {
        let mut text = text.into();
        if text.contains('\0') {
            text = text.replace('\0', "␀");
        }
        Self { text, vendor_data: None, citations: Vec::new() }
    }
}

/// A web page that an answer rests on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Citation {
    /// Its address.
    pub url: String,
    /// Its title, which may be empty.
    pub title: String,
}

impl Citation {
    /// Cites a page.
    pub fn new(url: impl Into<String>, title: impl Into<String>) -> Self {
        Self { url: url.into(), title: title.into() }
    }
}

/// A part of a reply that goes back unchanged to the model that made it, and to no other.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct VendorBlock {
    /// What the vendor did, as in `web_search: tides in Oslo`. Empty if there is nothing to show.
    #[serde(rename = "text")]
    pub title: String,
    /// The block itself. Only the adapter that wrote it reads it, and a rebase empties it.
    #[serde(rename = "vendor_block")]
    pub vendor_data: Box<Value>,
}

impl VendorBlock {
    /// Keeps `vendor_data`, which should be an object.
    pub fn new(title: impl Into<String>, vendor_data: Box<Value>) -> Self {
        Self { title: title.into(), vendor_data }
    }

    pub(crate) fn is_emptied(&self) -> bool {
        self.vendor_data.as_object().is_some_and(serde_json::Map::is_empty)
    }
}

/// The model's thinking, valid only for the model and the history that produced it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reasoning {
    /// The readable part, which may be empty.
    pub text: String,
    /// Signatures and the like. Only the adapter that wrote it reads it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vendor_data: Option<Box<Value>>,
}

impl Reasoning {
    /// Reasoning with no vendor data.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), vendor_data: None }
    }
}

/// A picture, held as base64 because every provider wants it so.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Image {
    /// Such as `image/png`.
    pub media_type: String,
    /// The file's bytes in standard base64.
    pub data: Arc<str>,
}

impl Image {
    /// The largest file that every provider takes: 5 MB once it is in base64.
    pub const MAX_BYTES: usize = 3_750_000;

    /// The picture in `bytes`, if it is a PNG, JPEG, GIF or WebP file of at most
    /// [`Self::MAX_BYTES`]. A provider would reject any other on every later request.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let media_type = Self::media_type_of(bytes).filter(|_| bytes.len() <= Self::MAX_BYTES)?;
        let data = base64::engine::general_purpose::STANDARD.encode(bytes);
        Some(Self { media_type: media_type.into(), data: data.into() })
    }

    /// The type of a supported picture, told from its first 12 bytes.
    pub fn media_type_of(head: &[u8]) -> Option<&'static str> {
        match head {
            [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1a, b'\n', ..] => Some("image/png"),
            [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
            [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
            _ => None,
        }
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Image({}, {} bytes of base64)", self.media_type, self.data.len())
    }
}
