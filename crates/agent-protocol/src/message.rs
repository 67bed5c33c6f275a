//! Messages, and the user's input before it becomes one.

use std::fmt;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::{Block, Content, Document, Image, ModelId, ToolCall, ToolResult, Usage};

/// Who speaks, as the provider sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// The user, or the program on the user's side: text and images.
    User,
    /// The model: text, reasoning and calls.
    Assistant,
    /// The results of all calls in the message before, in the order of the calls.
    Tool,
}

/// Where a message came from. Unlike [`Role`], this tells the user's own words from the rest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Source {
    /// The user wrote it.
    User,
    /// The program tells the model something: a warning, a changed date, a summary.
    #[non_exhaustive]
    Notice {
        /// One word for what it is about, such as `context` or `summary`.
        topic: String,
    },
    /// A model wrote it.
    #[non_exhaustive]
    Model {
        /// The only model that may be sent this message's reasoning and vendor data.
        origin: ModelId,
        /// What the request that produced it used.
        usage: Usage,
    },
    /// It holds the results of calls.
    Tools,
}

/// Names a message.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct MessageId(Box<str>);

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A moment, in milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Timestamp(u64);

impl Timestamp {
    /// The present, by the system's clock.
    pub fn now() -> Self {
        SystemTime::now().into()
    }

    /// The moment so many milliseconds after the epoch.
    pub fn from_millis(millis: u64) -> Self {
        Self(millis)
    }

    /// Milliseconds since the epoch.
    pub fn as_millis(self) -> u64 {
        self.0
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        let millis = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
        Self(millis.try_into().unwrap_or(u64::MAX))
    }
}

/// One immutable message. Cloning it copies a pointer.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Message(Arc<Parts>);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Parts {
    id: MessageId,
    time: Timestamp,
    source: Source,
    blocks: Vec<Block>,
}

impl Message {
    /// The user's own words.
    pub fn user(input: impl Into<Input>) -> Self {
        Self::new(Source::User, input.into().0.into_iter().map(Block::from).collect())
    }

    /// Something that the program tells the model, in the user's role.
    pub fn notice(topic: impl Into<String>, text: impl Into<String>) -> Self {
        Self::new(Source::Notice { topic: topic.into() }, vec![Block::text(text)])
    }

    /// A model's reply. Calls with no name, no id or a shared id are given usable ones, since a
    /// provider would reject them in every later request.
    pub fn assistant(origin: ModelId, mut blocks: Vec<Block>, usage: Usage) -> Self {
        let mut ids = std::collections::HashSet::new();
        for block in &mut blocks {
            let Block::ToolCall(call) = block else { continue };
            if call.id.as_str().trim().is_empty() || !ids.insert(call.id.clone()) {
                call.id = crate::CallId::random();
            }
            if call.name.trim().is_empty() {
                call.name = "unnamed".into();
            }
        }
        Self::new(Source::Model { origin, usage }, blocks)
    }

    fn new(source: Source, blocks: Vec<Block>) -> Self {
        let id = MessageId(format!("{:016x}", fastrand::u64(..)).into());
        Self(Arc::new(Parts { id, time: Timestamp::now(), source, blocks }))
    }

    /// The message that answers this one's calls. Its id and time are derived from this one, not
    /// new, so that folding the same entries always gives the same history.
    pub(crate) fn answered_by(&self, results: impl Iterator<Item = ToolResult>) -> Self {
        Self(Arc::new(Parts {
            id: MessageId(format!("{}-results", self.id()).into()),
            time: self.time(),
            source: Source::Tools,
            blocks: results.map(Block::ToolResult).collect(),
        }))
    }

    /// This message with other blocks, under the same id, time and source.
    pub fn with_blocks(&self, blocks: Vec<Block>) -> Self {
        let Parts { id, time, source, .. } = &*self.0;
        Self(Arc::new(Parts { id: id.clone(), time: *time, source: source.clone(), blocks }))
    }

    /// This message without the facts and details of its results.
    pub(crate) fn for_model(&self) -> Self {
        if self.results().next().is_none() {
            return self.clone();
        }
        let for_model = |block: &Block| match block {
            Block::ToolResult(result) => Block::ToolResult(result.for_model()),
            other => other.clone(),
        };
        self.with_blocks(self.blocks().iter().map(for_model).collect())
    }

    pub(crate) fn blocks_mut(&mut self) -> &mut Vec<Block> {
        &mut Arc::make_mut(&mut self.0).blocks
    }

    /// Its id.
    pub fn id(&self) -> &MessageId {
        &self.0.id
    }

    /// When it was made.
    pub fn time(&self) -> Timestamp {
        self.0.time
    }

    /// Where it came from.
    pub fn source(&self) -> &Source {
        &self.0.source
    }

    /// The role that it is sent in.
    pub fn role(&self) -> Role {
        match self.source() {
            Source::User | Source::Notice { .. } => Role::User,
            Source::Model { .. } => Role::Assistant,
            Source::Tools => Role::Tool,
        }
    }

    /// Its parts, in order.
    pub fn blocks(&self) -> &[Block] {
        &self.0.blocks
    }

    /// Its text blocks, joined with nothing between them. Reasoning and results are left out.
    pub fn text(&self) -> String {
        self.texts().collect()
    }

    fn texts(&self) -> impl Iterator<Item = &str> {
        self.blocks().iter().filter_map(|block| match block {
            Block::Text(text) => Some(text.text.as_str()),
            _ => None,
        })
    }

    /// The calls that it makes.
    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.blocks().iter().filter_map(|block| match block {
            Block::ToolCall(call) => Some(call),
            _ => None,
        })
    }

    /// The results that it holds.
    pub fn results(&self) -> impl Iterator<Item = &ToolResult> {
        self.blocks().iter().filter_map(|block| match block {
            Block::ToolResult(result) => Some(result),
            _ => None,
        })
    }

    /// Whether it ends amid the work of a tool that its vendor runs. The vendor goes on when it is
    /// sent this message with none after it.
    #[doc(hidden)]
    pub fn is_paused(&self) -> bool {
        matches!(self.blocks().last(), Some(Block::Vendor(block)) if !block.is_emptied())
    }

    /// Whether it holds nothing but blank text and reasoning. Providers reject such a message.
    pub fn is_blank(&self) -> bool {
        self.blocks().iter().all(|block| match block {
            Block::Text(text) => text.text.trim().is_empty(),
            Block::Reasoning(_) => true,
            _ => false,
        })
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message")
            .field("id", self.id())
            .field("source", self.source())
            .field("blocks", &self.blocks())
            .finish()
    }
}

/// What a user says: text, with any attachments. Strings convert into it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Input(Vec<Content>);

impl Input {
    /// Adds more text, such as an attached file.
    #[must_use]
    pub fn with_text(mut self, text: impl Into<String>) -> Self {
        self.0.push(Content::text(text));
        self
    }

    /// Adds a picture.
    #[must_use]
    pub fn with_image(mut self, image: Image) -> Self {
        self.0.push(Content::Image(image));
        self
    }

    /// Adds a PDF.
    #[must_use]
    pub fn with_document(mut self, document: Document) -> Self {
        self.0.push(Content::Document(document));
        self
    }

    /// Its parts, in order.
    pub fn content(&self) -> &[Content] {
        &self.0
    }

    /// The text parts, a line break between them.
    pub fn text(&self) -> String {
        self.0.iter().filter_map(Content::as_text).collect::<Vec<_>>().join("\n")
    }

    /// Whether there is nothing in it to send.
    pub fn is_blank(&self) -> bool {
        self.0.iter().all(|part| part.as_text().is_some_and(|text| text.trim().is_empty()))
    }
}

impl From<String> for Input {
    fn from(text: String) -> Self {
        Self(vec![Content::text(text)])
    }
}

impl From<&str> for Input {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Vec<Content>> for Input {
    fn from(content: Vec<Content>) -> Self {
        Self(content)
    }
}
