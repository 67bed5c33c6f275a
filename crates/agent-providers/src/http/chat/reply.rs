//! Assembles a reply from Chat Completions chunks.

use std::mem;

use agent_protocol::{Block, Finish, Reasoning, Reply, Text, Usage};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::calls::{Calls, Fragment};
use super::content::Content;
use super::template::{ChunkTemplate, StringKind};
use crate::http::dialect::{Decoder, Deltas, Progress, check_block_count, parse, set};
use crate::http::fault::Fault;
use crate::http::field::Field;
use crate::http::{Api, finish, vendor_block};

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Chunk<'a> {
    choices: Option<Vec<Choice<'a>>>,
    usage: Field<'a>,
    x_groq: Field<'a>,
    error: Field<'a>,
    /// `"error"` on older vLLM, which does not nest its errors.
    object: Field<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Choice<'a> {
    delta: Option<Delta<'a>>,
    finish_reason: Field<'a>,
    native_finish_reason: Field<'a>,
    usage: Field<'a>,
    error: Field<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Delta<'a> {
    content: Field<'a>,
    refusal: Field<'a>,
    reasoning_content: Field<'a>,
    reasoning: Field<'a>,
    reasoning_text: Field<'a>,
    reasoning_details: Field<'a>,
    annotations: Field<'a>,
    tool_calls: Option<Vec<Fragment<'a>>>,
}

impl<'a> Delta<'a> {
    /// The one string that it adds, if it adds nothing else.
    fn only_string(&self) -> Option<(StringKind, Field<'a>)> {
        let others = [
            self.refusal,
            self.reasoning_content,
            self.reasoning,
            self.reasoning_text,
            self.reasoning_details,
            self.annotations,
        ];
        if others.into_iter().any(Field::is_set) {
            return None;
        }
        match (self.content.is_set(), self.tool_calls.as_deref().unwrap_or_default()) {
            (true, []) => Some((StringKind::Text, self.content)),
            (false, [only]) => {
                only.only_arguments().map(|(index, text)| (StringKind::Arguments(index), text))
            }
            _ => None,
        }
    }
}

#[derive(Default)]
pub(super) struct Assembler {
    content: Content,
    reasoning: String,
    /// The field that the reasoning came in.
    reasoning_field: Option<&'static str>,
    /// OpenRouter's signed or encrypted form of the reasoning.
    reasoning_details: Vec<Map<String, Value>>,
    annotations: Vec<Value>,
    calls: Calls,
    is_refusal: bool,
    finish_reason: Option<String>,
    usage: Option<Usage>,
    template: ChunkTemplate,
}

impl Decoder for Assembler {
    fn event(&mut self, json: &str, deltas: &mut Deltas) -> Result<Progress, Fault> {
        // All but the string is the same as in the previous chunk, and has been handled there.
        if let Some((kind, string)) = self.template.string_in(json) {
            match kind {
                StringKind::Text => self.add_text(&string.text(), deltas),
                StringKind::Arguments(index) => self.calls.add_arguments(index, &string.text())?,
            }
            return Ok(Progress::More);
        }
        self.template.forget();
        let chunk: Chunk<'_> = parse(json)?;
        if let Some(groq) = chunk.x_groq.parse::<Value>() {
            self.note_usage(groq.get("usage").cloned());
            if groq.get("error").is_some_and(|error| !error.is_null()) {
                return Err(Fault::in_stream(chunk.x_groq.json()));
            }
        }
        self.note_usage(chunk.usage.parse());
        if chunk.error.is_set() || chunk.object.json() == r#""error""# {
            return Err(Fault::in_stream(json));
        }
        let Some(choice) = chunk.choices.and_then(|choices| choices.into_iter().next()) else {
            return Ok(Progress::KeepAlive);
        };
        self.note_usage(choice.usage.parse());
        if choice.error.is_set() {
            return Err(Fault::in_stream(json));
        }
        if let Some(delta) = choice.delta {
            if let Some((kind, string)) = delta.only_string() {
                self.template.learn(json, string, kind);
            }
            self.annotations.extend(delta.annotations.parse::<Vec<Value>>().unwrap_or_default());
            self.add(delta, deltas)?;
        }
        self.note_finish(&choice.finish_reason.text(), &choice.native_finish_reason.text());
        Ok(Progress::More)
    }

    fn ends_with_done(&self) -> bool {
        true
    }

    fn has_stop_reason(&self) -> bool {
        self.finish_reason.is_some()
    }

    fn usage(&self) -> Option<Usage> {
        self.usage
    }

    fn flush(&mut self, deltas: &mut Deltas) {
        self.content.flush(deltas);
    }

    fn finish(&mut self) -> Result<Reply, Fault> {
        let blocks = self.take_blocks();
        let mut reply = finish::reply(blocks, self.finish_reason.as_deref().unwrap_or_default())?;
        if self.is_refusal && reply.finish != Finish::MaxTokens {
            reply.finish = Finish::Refusal;
        }
        Ok(reply)
    }
}

impl Assembler {
    fn add(&mut self, delta: Delta<'_>, deltas: &mut Deltas) -> Result<(), Fault> {
        // Some hosts fill two of these with the same text.
        let reasoning = [
            ("reasoning_content", delta.reasoning_content),
            ("reasoning", delta.reasoning),
            ("reasoning_text", delta.reasoning_text),
        ];
        let has_reasoning = reasoning
            .into_iter()
            .any(|(name, field)| field.is_set() && self.add_reasoning(name, &field.text(), deltas));
        for detail in delta.reasoning_details.parse::<Vec<Map<_, _>>>().unwrap_or_default() {
            if !has_reasoning {
                let text = detail.get("text").or(detail.get("summary")).and_then(Value::as_str);
                self.add_reasoning("reasoning", text.unwrap_or_default(), deltas);
            }
            self.add_detail(detail)?;
        }
        if delta.content.json().starts_with('[') {
            self.add_parts(&delta.content.parse::<Vec<Value>>().unwrap_or_default(), deltas);
        } else {
            self.add_text(&delta.content.text(), deltas);
        }
        let refusal = delta.refusal.text();
        self.is_refusal |= !refusal.is_empty();
        self.add_text(&refusal, deltas);
        delta.tool_calls.into_iter().flatten().try_for_each(|fragment| self.calls.add(fragment))
    }

    fn add_text(&mut self, text: &str, deltas: &mut Deltas) {
        self.content.push(text, deltas);
    }

    /// Adds reasoning that came in `field`, and tells whether there was any.
    fn add_reasoning(&mut self, field: &'static str, text: &str, deltas: &mut Deltas) -> bool {
        if !text.is_empty() {
            self.reasoning_field.get_or_insert(field);
            self.reasoning.push_str(text);
            deltas.reasoning(text);
        }
        !text.is_empty()
    }

    /// Mistral sends content as a list of text and thinking parts.
    fn add_parts(&mut self, parts: &[Value], deltas: &mut Deltas) {
        for part in parts {
            if part["type"] != "thinking" {
                self.add_text(part["text"].as_str().unwrap_or_default(), deltas);
                continue;
            }
            let listed = part["thinking"].as_array().into_iter().flatten().map(|p| &p["text"]);
            for text in listed.chain([&part["thinking"]]).filter_map(Value::as_str) {
                self.add_reasoning("content", text, deltas);
            }
        }
    }

    /// Joins the pieces of one readable detail. Encrypted ones stay apart.
    fn add_detail(&mut self, piece: Map<String, Value>) -> Result<(), Fault> {
        let kind = piece.get("type").and_then(Value::as_str);
        let is_readable = matches!(kind, Some("reasoning.text" | "reasoning.summary"));
        let continues = |last: &&mut Map<String, Value>| {
            is_readable && ["type", "index"].iter().all(|&key| last.get(key) == piece.get(key))
        };
        let Some(last) = self.reasoning_details.last_mut().filter(continues) else {
            self.reasoning_details.push(piece);
            return check_block_count(self.reasoning_details.len());
        };
        for (key, value) in piece {
            match (last.get_mut(&key), &value) {
                (Some(Value::String(text)), Value::String(more))
                    if key == "text" || key == "summary" =>
                {
                    text.push_str(more);
                }
                _ if value.is_null() || value == "" => {}
                _ => drop(last.insert(key, value)),
            }
        }
        Ok(())
    }

    fn note_finish(&mut self, reason: &str, native: &str) {
        // OpenRouter reports a call cut by the cap as `tool_calls`; only the native reason tells.
        let native = native.to_ascii_lowercase();
        // A second, ordinary reason must not hide a first that says something went wrong.
        let may_replace =
            matches!(self.finish_reason.as_deref(), None | Some("stop" | "tool_calls"));
        if finish::is_trouble(&native) {
            self.finish_reason = Some(native);
        } else if may_replace && !reason.is_empty() {
            self.finish_reason = Some(reason.to_ascii_lowercase());
        }
    }

    /// Usage may repeat and is cumulative, so the latest replaces the rest.
    fn note_usage(&mut self, usage: Option<Value>) {
        let Some(usage) = usage else { return };
        let count = |field: &str| usage[field].as_u64();
        let detail = |field: &str| usage["prompt_tokens_details"][field].as_u64();
        let (input, output) = (count("prompt_tokens"), count("completion_tokens"));
        if input.or(output).is_none() {
            return;
        }
        let mut new = Usage::new(input.unwrap_or(0), output.unwrap_or(0));
        // xAI and Gemini count reasoning only in the total.
        let beyond_input = input.zip(count("total_tokens")).map(|(i, all)| all.saturating_sub(i));
        new.output = new.output.max(beyond_input.unwrap_or(0));
        let cached =
            [detail("cached_tokens"), count("prompt_cache_hit_tokens"), count("cached_tokens")];
        new.cache_read = cached.into_iter().flatten().max().unwrap_or(0);
        new.cache_write = detail("cache_write_tokens").unwrap_or(0);
        new.cost = usage["cost"].as_f64();
        self.usage = Some(new);
    }

    fn take_blocks(&mut self) -> Vec<Block> {
        let mut blocks = Vec::new();
        let details = mem::take(&mut self.reasoning_details);
        if self.reasoning_field.is_some() || !details.is_empty() {
            let mut data = json!({});
            set(&mut data, "field", self.reasoning_field);
            set(&mut data, "details", Some(details).filter(|details| !details.is_empty()));
            let mut reasoning = Reasoning::new(mem::take(&mut self.reasoning));
            reasoning.vendor_data = Api::Chat.vendor_data(data);
            blocks.push(Block::Reasoning(reasoning));
        }
        let (thinking, answer) = mem::take(&mut self.content).into_thinking_and_answer();
        if !thinking.trim().is_empty() {
            blocks.push(Block::Reasoning(Reasoning::new(thinking)));
        }
        if !answer.is_empty() {
            let mut text = Text::new(answer);
            text.citations = vendor_block::citations(&self.annotations);
            blocks.push(Block::Text(text));
        }
        blocks.extend(mem::take(&mut self.calls).into_blocks());
        blocks
    }
}
