//! How much of the window is in use, and by what.

use std::fmt;

use agent_loop::{Block, Content, Document, History, Message, Model, Source};
use serde_json::Value;

/// On the safe side for English and code, and about right for Chinese.
pub(super) const BYTES_PER_TOKEN: u64 = 3;
const TOKENS_PER_IMAGE: u64 = 1600;
/// A rough figure, for a PDF in base64: most of a file is fonts and pictures.
const PDF_BYTES_PER_TOKEN: u64 = 100;
const TOKENS_PER_BLOCK: u64 = 6;

/// What fills a model's window. It displays as one line of estimates, largest first.
#[derive(Clone, Debug, PartialEq)]
pub struct WindowUse {
    tokens: u64,
    window: Option<u64>,
    parts: Vec<(&'static str, u64)>,
}

impl WindowUse {
    pub(crate) fn of(history: &History, model: &Model) -> Self {
        let share = |counts: fn(&Source) -> bool| {
            history
                .messages()
                .iter()
                .filter(|message| counts(message.source()))
                .map(of_message)
                .sum()
        };
        let mut parts = vec![
            ("system prompt and rules", of_text(history.system())),
            ("tool descriptions", of_tools(history)),
            ("your messages", share(|source| matches!(source, Source::User))),
            ("the model's messages", share(|source| matches!(source, Source::Model { .. }))),
            ("tool results", share(|source| matches!(source, Source::Tools))),
            ("summaries and notices", share(|source| matches!(source, Source::Notice { .. }))),
        ];
        parts.retain(|&(_, tokens)| tokens > 0);
        parts.sort_by_key(|&(_, tokens)| std::cmp::Reverse(tokens));
        Self { tokens: in_use(history), window: model.context_window, parts }
    }

    /// The size of the next request: what the provider last reported, plus an estimate of the rest.
    pub fn tokens(&self) -> u64 {
        self.tokens
    }

    /// The size of the window, if it is known.
    pub fn window(&self) -> Option<u64> {
        self.window
    }

    pub(crate) fn parts(&self) -> &[(&'static str, u64)] {
        &self.parts
    }
}

impl fmt::Display for WindowUse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<String> =
            self.parts.iter().map(|(name, tokens)| format!("{name} {tokens}")).collect();
        f.write_str(&parts.join(", "))
    }
}

/// The provider's latest count in this epoch, plus an estimate of what came after it.
pub(super) fn in_use(history: &History) -> u64 {
    let mut estimated = 0;
    for (at, message) in history.messages().iter().enumerate().rev() {
        if let Source::Model { usage, .. } = message.source()
            && usage.input > 0
            && at >= history.epoch_start()
        {
            return usage.total().saturating_add(estimated);
        }
        estimated += of_message(message);
    }
    estimated + of_system_and_tools(history)
}

/// The part that no compaction can shrink.
pub(super) fn of_system_and_tools(history: &History) -> u64 {
    of_text(history.system()) + of_tools(history)
}

pub(super) fn of_messages(messages: &[Message]) -> u64 {
    messages.iter().map(of_message).sum()
}

pub(super) fn of_message(message: &Message) -> u64 {
    let of_document =
        |it: &Document| TOKENS_PER_IMAGE.max(it.data.len() as u64 / PDF_BYTES_PER_TOKEN);
    let of_content = |content: &Content| match content {
        Content::Document(document) => of_document(document),
        other => other.as_text().map_or(TOKENS_PER_IMAGE, of_text),
    };
    let of_block = |block: &Block| match block {
        Block::Text(text) => of_text(&text.text),
        Block::Reasoning(reasoning) => of_text(&reasoning.text),
        Block::ToolCall(call) => of_text(&call.name) + of_json(&call.arguments),
        Block::ToolResult(result) => result.content.iter().map(of_content).sum(),
        Block::Document(document) => of_document(document),
        Block::Vendor(block) => of_json(&block.vendor_data),
        _ => TOKENS_PER_IMAGE,
    };
    message.blocks().iter().map(|block| TOKENS_PER_BLOCK + of_block(block)).sum()
}

fn of_tools(history: &History) -> u64 {
    history.tools().iter().map(|tool| of_text(&tool.description) + of_json(&tool.parameters)).sum()
}

fn of_json(value: &Value) -> u64 {
    1 + match value {
        Value::String(text) => of_text(text),
        Value::Array(items) => items.iter().map(of_json).sum(),
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| of_text(key) + of_json(value)).sum()
        }
        _ => 0,
    }
}

fn of_text(text: &str) -> u64 {
    (text.len() as u64).div_ceil(BYTES_PER_TOKEN)
}
