//! Layer 4: what is said between a user, a model and its tools. This crate does no I/O.
//!
//! - A [`Message`] holds [`Block`]s: text, images, PDFs, reasoning, calls and results.
//! - All that happens in a conversation is an [`Entry`]. [`History`] is the one fold over
//!   entries, and whatever entries it is given, its messages make a valid request.
//! - [`CallFacts`] and [`Details`] tell a front end what a call is about and what it did.
//! - A [`Provider`] turns a [`Request`] into a stream of [`StreamEvent`]s.

mod block;
mod call;
mod details;
mod document;
mod entry;
mod error;
mod facts;
mod history;
mod json;
mod message;
mod model;
mod options;
mod provider;
mod stored;
mod usage;

pub use block::{Block, Citation, Content, Image, Reasoning, Text, VendorBlock};
pub use call::{CallId, ResultStatus, ToolCall, ToolResult, ToolSpec, VendorTool};
pub use details::{
    ChangeKind, CommandRun, CommandState, Details, Excerpt, FileChange, PipelineStatuses,
    SubAgentCall,
};
pub use document::Document;
pub use entry::{Edit, Entry, PendingCall, Rebase};
pub use error::{ErrorKind, ProviderError};
pub use facts::{CallFacts, CallKind};
pub use history::History;
#[doc(hidden)]
pub use json::parse_model_json;
pub use message::{Input, Message, MessageId, Role, Source, Timestamp};
pub use model::{Address, Model, ModelId};
pub use options::{RequestOptions, ToolChoice};
pub use provider::{
    EncodingCache, Finish, InvalidRequest, Provider, Reply, ReplyStream, Request, StreamEvent,
};
pub use usage::{Prices, Usage};
