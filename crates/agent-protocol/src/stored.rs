//! Reads blocks as they are stored.
//!
//! A new `type` of block would make a session unreadable to earlier releases. So a document is
//! stored as an `image` of another media type, and a vendor's block as `reasoning` with one more
//! field. An earlier release can do without either.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use crate::document::PDF;
use crate::{Block, Content, Document, Image, Reasoning, Text, ToolCall, ToolResult, VendorBlock};

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum StoredBlock {
    Text(Text),
    Image(StoredFile),
    Reasoning { text: String, vendor_data: Option<Box<Value>>, vendor_block: Option<Box<Value>> },
    ToolCall(ToolCall),
    ToolResult(ToolResult),
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum StoredContent {
    Text(Text),
    Image(StoredFile),
}

#[derive(Deserialize)]
pub(crate) struct StoredFile {
    media_type: String,
    data: Arc<str>,
    #[serde(default)]
    name: String,
}

#[doc(hidden)]
impl From<StoredBlock> for Block {
    fn from(stored: StoredBlock) -> Self {
        match stored {
            StoredBlock::Text(text) => Self::Text(text),
            StoredBlock::Image(file) => Content::from(StoredContent::Image(file)).into(),
            StoredBlock::Reasoning { text, vendor_block: Some(vendor_data), .. } => {
                Self::Vendor(VendorBlock { title: text, vendor_data })
            }
            StoredBlock::Reasoning { text, vendor_data, .. } => {
                Self::Reasoning(Reasoning { text, vendor_data })
            }
            StoredBlock::ToolCall(call) => Self::ToolCall(call),
            StoredBlock::ToolResult(result) => Self::ToolResult(result),
        }
    }
}

#[doc(hidden)]
impl From<StoredContent> for Content {
    fn from(stored: StoredContent) -> Self {
        match stored {
            StoredContent::Text(text) => Self::Text(text),
            StoredContent::Image(StoredFile { media_type, data, name }) if media_type == PDF => {
                Self::Document(Document { media_type, data, name })
            }
            StoredContent::Image(StoredFile { media_type, data, .. }) => {
                Self::Image(Image { media_type, data })
            }
        }
    }
}
