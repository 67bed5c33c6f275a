//! Assembles a reply from OpenAI Responses events.
//!
//! Each item arrives up to three times: as deltas, whole in `output_item.done`, and again in the
//! last event. The second is the one to trust; the others fill in for hosts that leave it out.

use std::mem;

use agent_protocol::{Block, Finish, Reasoning, Reply, Text, ToolCall, Usage};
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
    output_index: Field<'a>,
    summary_index: Field<'a>,
    delta: Field<'a>,
    item: Field<'a>,
    response: Option<Response<'a>>,
    error: Field<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Response<'a> {
    status: Field<'a>,
    output: Field<'a>,
    usage: Field<'a>,
    incomplete_details: Field<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct WireItem<'a> {
    r#type: Field<'a>,
    id: Field<'a>,
    status: Field<'a>,
    phase: Field<'a>,
    call_id: Field<'a>,
    name: Field<'a>,
    arguments: Field<'a>,
    content: Field<'a>,
    summary: Field<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct WirePart<'a> {
    text: Field<'a>,
    refusal: Field<'a>,
    annotations: Field<'a>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Kind {
    Message,
    Reasoning,
    Call,
    #[default]
    Unknown,
}

#[derive(Default)]
struct Item {
    index: u64,
    kind: Kind,
    id: String,
    phase: String,
    call_id: String,
    name: String,
    /// The text, the reasoning or the arguments.
    text: String,
    /// A reasoning item, or one of an unknown kind, as it must be sent back.
    verbatim: Option<Value>,
    annotations: Vec<Value>,
    is_done: bool,
}

#[derive(Default)]
pub(super) struct Assembler {
    items: Vec<Item>,
    is_refusal: bool,
    is_cut: bool,
    usage: Option<Usage>,
}

impl Decoder for Assembler {
    fn event(&mut self, json: &str, deltas: &mut Deltas) -> Result<Progress, Fault> {
        let event: Event<'_> = parse(json)?;
        let index = event.output_index.number().unwrap_or(0);
        let kind = event.r#type.text();
        match kind.strip_prefix("response.").unwrap_or(&kind) {
            "output_text.delta" => self.extend(index, Kind::Message, &event.delta.text(), deltas),
            "function_call_arguments.delta" => {
                self.extend(index, Kind::Call, &event.delta.text(), deltas);
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" => {
                self.extend(index, Kind::Reasoning, &event.delta.text(), deltas);
            }
            "reasoning_summary_part.added" if event.summary_index.number() > Some(0) => {
                self.extend(index, Kind::Reasoning, "\n\n", deltas);
            }
            "refusal.delta" => {
                self.is_refusal = true;
                self.extend(index, Kind::Message, &event.delta.text(), deltas);
            }
            stage @ ("output_item.added" | "output_item.done") => {
                let is_done = stage == "output_item.done";
                self.update_item(index, event.item, is_done, deltas)?;
            }
            ending @ ("completed" | "incomplete" | "failed") => {
                let response = event.response.unwrap_or_default();
                self.note_usage(response.usage);
                let status = response.status.text();
                if ending == "failed" || status == "failed" {
                    return Err(Fault::in_stream(json));
                }
                self.end(&response, ending == "incomplete" || status == "incomplete", deltas)?;
                return Ok(Progress::End);
            }
            kind if kind == "error" || event.error.is_set() => return Err(Fault::in_stream(json)),
            _ => return Ok(Progress::KeepAlive),
        }
        check_block_count(self.items.len())?;
        Ok(Progress::More)
    }

    fn has_stop_reason(&self) -> bool {
        false
    }

    fn usage(&self) -> Option<Usage> {
        self.usage
    }

    fn finish(&mut self) -> Result<Reply, Fault> {
        self.items.sort_by_key(|item| item.index);
        let blocks = mem::take(&mut self.items).into_iter().filter_map(Item::into_block);
        let finish = match (self.is_refusal, self.is_cut) {
            (true, _) => Finish::Refusal,
            (_, true) => Finish::MaxTokens,
            _ => Finish::Complete,
        };
        Ok(Reply::new(blocks.collect(), finish))
    }
}

impl Assembler {
    fn extend(&mut self, index: u64, kind: Kind, more: &str, deltas: &mut Deltas) {
        // A delta with an unknown index belongs to the open item. A new item would repeat its text.
        let latest = || self.items.iter().rposition(|item| item.kind == kind && !item.is_done);
        let at = self.open_item(index, kind).or_else(latest);
        let at = at.unwrap_or_else(|| self.start(index, kind));
        self.items[at].text.push_str(more);
        push_delta(kind, more, deltas);
    }

    /// The unfinished item that an event is about. Compatible servers may reuse or omit an index,
    /// so its kind must match too.
    fn open_item(&self, index: u64, kind: Kind) -> Option<usize> {
        let is_open = |item: &Item| item.kind == kind && !item.is_done;
        self.items.iter().rposition(|item| item.index == index && is_open(item))
    }

    fn start(&mut self, index: u64, kind: Kind) -> usize {
        self.items.push(Item { index, kind, ..Item::default() });
        self.items.len() - 1
    }

    /// Updates an item from its JSON: at its start only the identifiers, at its end the content
    /// too.
    fn update_item(
        &mut self,
        index: u64,
        json: Field<'_>,
        is_done: bool,
        deltas: &mut Deltas,
    ) -> Result<(), Fault> {
        let wire: WireItem<'_> = parse(json.json())?;
        let kind = wire.kind();
        let id = wire.id.text();
        let same_id = |item: &Item| !id.is_empty() && item.id == id && item.kind == kind;
        let by_id = self.items.iter().position(|item| same_id(item) && !item.is_done);
        let known = if is_done { by_id.or(self.open_item(index, kind)) } else { None };
        let at = known.unwrap_or_else(|| self.start(index, kind));
        let item = &mut self.items[at];
        item.copy_identifiers(&wire);
        if !is_done {
            return Ok(());
        }
        item.is_done = true;
        let whole = wire.text(item.kind);
        if item.text.is_empty() {
            push_delta(item.kind, &whole, deltas);
        }
        if !whole.is_empty() {
            item.text = whole;
        }
        if matches!(kind, Kind::Reasoning | Kind::Unknown) {
            item.verbatim = json.parse().filter(Value::is_object);
        }
        let annotations =
            parts(wire.content).into_iter().filter_map(|it| it.annotations.parse::<Vec<Value>>());
        item.annotations = annotations.flatten().collect();
        self.is_refusal |= parts(wire.content).iter().any(|part| !part.refusal.text().is_empty());
        self.is_cut |= item.kind == Kind::Call && wire.status.text() == "incomplete";
        Ok(())
    }

    fn end(
        &mut self,
        response: &Response<'_>,
        is_incomplete: bool,
        deltas: &mut Deltas,
    ) -> Result<(), Fault> {
        let details: Value = response.incomplete_details.parse().unwrap_or_default();
        self.is_refusal |= details["reason"]
            .as_str()
            .is_some_and(|it| finish::is_filter(&it.to_ascii_lowercase()));
        self.is_cut |= is_incomplete;
        let output: Vec<Field<'_>> = response.output.parse().unwrap_or_default();
        check_block_count(output.len())?;
        if !self.items.iter().any(|item| item.is_done) && !output.is_empty() {
            // What was streamed has been shown already.
            let has_shown = !mem::take(&mut self.items).iter().all(|item| item.text.is_empty());
            let mut unseen = Deltas::default();
            let deltas = if has_shown { &mut unseen } else { deltas };
            return (0..)
                .zip(output)
                .try_for_each(|(at, item)| self.update_item(at, item, true, deltas));
        }
        self.fill_encrypted_content(&output);
        Ok(())
    }

    /// Azure may give a reasoning item's encrypted content only in the last event.
    fn fill_encrypted_content(&mut self, output: &[Field<'_>]) {
        let reasonings = self.items.iter_mut().filter(|item| item.kind == Kind::Reasoning);
        let verbatims = reasonings.filter_map(|item| item.verbatim.as_mut());
        let lacking: Vec<_> = verbatims.filter(|v| v["encrypted_content"].is_null()).collect();
        if lacking.is_empty() {
            return;
        }
        let finals: Vec<Value> = output.iter().filter_map(|item| item.parse()).collect();
        for verbatim in lacking {
            let last = finals.iter().find(|last| last["id"] == verbatim["id"]);
            set(verbatim, "encrypted_content", last.and_then(|l| l["encrypted_content"].as_str()));
        }
    }

    fn note_usage(&mut self, report: Field<'_>) {
        let Some(report) = report.parse::<Value>() else { return };
        let count = |path: &str| report.pointer(path).and_then(Value::as_u64).unwrap_or(0);
        let mut usage = Usage::new(count("/input_tokens"), count("/output_tokens"));
        usage.cache_read = count("/input_tokens_details/cached_tokens");
        usage.cache_write = count("/input_tokens_details/cache_write_tokens");
        usage.cost = report["cost"].as_f64();
        self.usage = Some(usage);
    }
}

fn push_delta(kind: Kind, text: &str, deltas: &mut Deltas) {
    match kind {
        Kind::Message => deltas.text(text),
        Kind::Reasoning => deltas.reasoning(text),
        Kind::Call | Kind::Unknown => {}
    }
}

/// The parts of an item's content or summary. Items of unknown types give those other shapes.
fn parts(list: Field<'_>) -> Vec<WirePart<'_>> {
    list.parse().unwrap_or_default()
}

impl WireItem<'_> {
    fn kind(&self) -> Kind {
        match &*self.r#type.text() {
            "message" => Kind::Message,
            "reasoning" => Kind::Reasoning,
            "function_call" => Kind::Call,
            _ => Kind::Unknown,
        }
    }

    fn text(&self, kind: Kind) -> String {
        let joined = |list, between: &str| {
            let texts = parts(list).into_iter().map(|part| part.text.text() + part.refusal.text());
            texts.collect::<Vec<_>>().join(between)
        };
        match kind {
            Kind::Call => self.arguments.arguments().into_owned(),
            Kind::Reasoning if !parts(self.summary).is_empty() => joined(self.summary, "\n\n"),
            _ => joined(self.content, ""),
        }
    }
}

impl Item {
    fn copy_identifiers(&mut self, wire: &WireItem<'_>) {
        let names = [
            (&mut self.id, wire.id),
            (&mut self.phase, wire.phase),
            (&mut self.call_id, wire.call_id),
            (&mut self.name, wire.name),
        ];
        for (name, field) in names {
            if !field.text().is_empty() {
                *name = field.text().into_owned();
            }
        }
    }

    fn into_block(self) -> Option<Block> {
        let mut data = json!({});
        set(&mut data, "id", Some(self.id).filter(|id| !id.is_empty()));
        set(&mut data, "phase", Some(self.phase).filter(|phase| !phase.is_empty()));
        let citations = vendor_block::citations(&self.annotations);
        set(&mut data, "annotations", Some(self.annotations).filter(|all| !all.is_empty()));
        let vendor_data = Api::Responses.vendor_data(data);
        match self.kind {
            Kind::Message if !self.text.is_empty() => {
                let mut text = Text::new(self.text);
                (text.vendor_data, text.citations) = (vendor_data, citations);
                Some(Block::Text(text))
            }
            Kind::Reasoning => {
                let mut reasoning = Reasoning::new(self.text);
                reasoning.vendor_data = self.verbatim.and_then(|v| Api::Responses.vendor_data(v));
                Some(Block::Reasoning(reasoning))
            }
            Kind::Call => {
                let mut call = ToolCall::parse(self.call_id, self.name, &self.text);
                call.vendor_data = vendor_data;
                Some(Block::ToolCall(call))
            }
            Kind::Unknown => vendor_block::keep(Api::Responses, self.verbatim?),
            Kind::Message => None,
        }
    }
}
