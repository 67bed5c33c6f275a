//! Assembles a reply from Anthropic Messages events.

use std::collections::BTreeMap;
use std::mem;

use agent_protocol::{Block, Reasoning, Reply, Text, ToolCall, Usage};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::http::dialect::{Decoder, Deltas, Progress, check_block_count, parse, set};
use crate::http::fault::Fault;
use crate::http::field::Field;
use crate::http::{Api, finish, vendor_block};

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Event<'a> {
    r#type: Field<'a>,
    index: Field<'a>,
    message: Field<'a>,
    content_block: Field<'a>,
    delta: Field<'a>,
    usage: Field<'a>,
    error: Field<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct MessageStart<'a> {
    content: Field<'a>,
    usage: Field<'a>,
}

/// The start of a block or a delta: they share their fields' names.
#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct BlockData<'a> {
    r#type: Field<'a>,
    text: Field<'a>,
    thinking: Field<'a>,
    signature: Field<'a>,
    data: Field<'a>,
    id: Field<'a>,
    name: Field<'a>,
    input: Field<'a>,
    partial_json: Field<'a>,
    citation: Field<'a>,
    citations: Field<'a>,
    stop_reason: Field<'a>,
}

impl<'a> BlockData<'a> {
    /// Call this only for a known type of event: in others, the field may have any shape.
    fn of(field: Field<'a>) -> Result<Self, Fault> {
        if field.is_set() { parse(field.json()) } else { Ok(Self::default()) }
    }
}

enum PartialBlock {
    Text {
        text: String,
        citations: Vec<Value>,
    },
    Thinking {
        text: String,
        signature: String,
    },
    Redacted(String),
    /// The arguments stream into `json`. `input` counts only if a host sends the whole call at
    /// once.
    Call {
        id: String,
        name: String,
        input: String,
        json: String,
    },
    /// A block of any other type, as it started. Its input, if it has one, streams into `json`.
    Vendor {
        block: Value,
        json: String,
    },
}

#[derive(Default)]
pub(super) struct Assembler {
    blocks: Vec<PartialBlock>,
    /// For each `index`, the position of the latest block that used it.
    by_index: BTreeMap<u64, usize>,
    stop_reason: Option<String>,
    usage: Option<Usage>,
}

impl Decoder for Assembler {
    fn event(&mut self, json: &str, deltas: &mut Deltas) -> Result<Progress, Fault> {
        let event: Event<'_> = parse(json)?;
        let index = event.index.number().unwrap_or(0);
        match &*event.r#type.text() {
            "content_block_delta" => self.extend(index, &BlockData::of(event.delta)?, deltas)?,
            "content_block_start" => self.start_with(index, event.content_block, deltas)?,
            "message_start" => {
                let message: MessageStart<'_> = event.message.parse().unwrap_or_default();
                self.note_usage(&message.usage.parse().unwrap_or_default());
                // A call that a tool of the vendor's makes arrives here, whole.
                for (index, block) in
                    (0..).zip(message.content.parse::<Vec<_>>().unwrap_or_default())
                {
                    self.start_with(index, block, deltas)?;
                }
            }
            "message_delta" => {
                self.note_usage(&event.usage.parse().unwrap_or_default());
                let reason = BlockData::of(event.delta)?.stop_reason.text();
                if !reason.is_empty() {
                    self.stop_reason = Some(reason.into_owned());
                }
            }
            "message_stop" => return Ok(Progress::End),
            kind if kind == "error" || event.error.is_set() => return Err(Fault::in_stream(json)),
            _ => return Ok(Progress::KeepAlive),
        }
        Ok(Progress::More)
    }

    fn has_stop_reason(&self) -> bool {
        self.stop_reason.is_some()
    }

    fn usage(&self) -> Option<Usage> {
        self.usage
    }

    fn finish(&mut self) -> Result<Reply, Fault> {
        let blocks =
            mem::take(&mut self.blocks).into_iter().filter_map(PartialBlock::into_block).collect();
        finish::reply(blocks, self.stop_reason.as_deref().unwrap_or_default())
    }
}

impl Assembler {
    fn start_with(
        &mut self,
        index: u64,
        block: Field<'_>,
        deltas: &mut Deltas,
    ) -> Result<(), Fault> {
        let start = BlockData::of(block)?;
        self.start(index, &start, block)?;
        self.extend(index, &start, deltas)
    }

    fn start(&mut self, index: u64, start: &BlockData<'_>, block: Field<'_>) -> Result<(), Fault> {
        self.by_index.insert(index, self.blocks.len());
        self.blocks.push(match &*start.r#type.text() {
            "text" | "text_delta" => PartialBlock::Text {
                text: String::new(),
                citations: start.citations.parse().unwrap_or_default(),
            },
            "thinking" | "thinking_delta" => {
                PartialBlock::Thinking { text: String::new(), signature: String::new() }
            }
            "redacted_thinking" => PartialBlock::Redacted(start.data.text().into_owned()),
            "tool_use" => PartialBlock::Call {
                id: start.id.text().into_owned(),
                name: start.name.text().into_owned(),
                input: start.input.arguments().into_owned(),
                json: String::new(),
            },
            _ => PartialBlock::Vendor {
                block: block.parse().unwrap_or_default(),
                json: String::new(),
            },
        });
        check_block_count(self.blocks.len())
    }

    fn extend(
        &mut self,
        index: u64,
        data: &BlockData<'_>,
        deltas: &mut Deltas,
    ) -> Result<(), Fault> {
        if !self.by_index.contains_key(&index) {
            self.start(index, data, Field::default())?;
        }
        match &mut self.blocks[self.by_index[&index]] {
            PartialBlock::Text { text, citations } => {
                citations.extend(data.citation.parse::<Value>());
                let more = data.text.text();
                text.push_str(&more);
                deltas.text(&more);
            }
            PartialBlock::Thinking { text, signature } => {
                let more = data.thinking.text();
                text.push_str(&more);
                deltas.reasoning(&more);
                signature.push_str(&data.signature.text());
            }
            PartialBlock::Call { json, .. } | PartialBlock::Vendor { json, .. } => {
                json.push_str(&data.partial_json.text())
            }
            PartialBlock::Redacted(_) => {}
        }
        Ok(())
    }

    /// A later report replaces only the figures that it has.
    fn note_usage(&mut self, report: &Value) {
        if !report.is_object() {
            return;
        }
        let usage = self.usage.get_or_insert_default();
        let count = |field: &str, old: u64| report[field].as_u64().unwrap_or(old);
        // This dialect leaves cached tokens out of `input_tokens`.
        let uncached =
            usage.input.saturating_sub(usage.cache_read.saturating_add(usage.cache_write));
        usage.cache_read = count("cache_read_input_tokens", usage.cache_read);
        usage.cache_write = count("cache_creation_input_tokens", usage.cache_write);
        let cached = usage.cache_read.saturating_add(usage.cache_write);
        usage.input = count("input_tokens", uncached).saturating_add(cached);
        usage.output = count("output_tokens", usage.output);
        usage.cost = report["cost"].as_f64().or(usage.cost);
    }
}

impl PartialBlock {
    fn into_block(self) -> Option<Block> {
        let reasoning = |text: String, data: Option<Value>| {
            let mut reasoning = Reasoning::new(text);
            reasoning.vendor_data = data.and_then(|data| Api::Anthropic.vendor_data(data));
            Block::Reasoning(reasoning)
        };
        Some(match self {
            Self::Text { text, .. } if text.is_empty() => return None,
            Self::Text { text, citations } => {
                let mut text = Text::new(text);
                if !citations.is_empty() {
                    text.citations = vendor_block::citations(&citations);
                    text.vendor_data = Api::Anthropic.vendor_data(json!({"citations": citations}));
                }
                Block::Text(text)
            }
            // An unsigned block must not be sent back. Leaving out the vendor data ensures that.
            Self::Thinking { text, signature } if signature.is_empty() => reasoning(text, None),
            Self::Thinking { text, signature } => {
                reasoning(text, Some(json!({"signature": signature})))
            }
            Self::Redacted(data) => reasoning(String::new(), Some(json!({"redacted": data}))),
            Self::Call { id, name, input, json } => {
                let arguments = if json.trim().is_empty() { &input } else { &json };
                Block::ToolCall(ToolCall::parse(id, name, arguments))
            }
            Self::Vendor { mut block, json } => {
                block.as_object()?;
                set(&mut block, "input", serde_json::from_str::<Value>(&json).ok());
                vendor_block::keep(Api::Anthropic, block)?
            }
        })
    }
}
