//! Joins the fragments of tool calls.
//!
//! In OpenAI's format, `index` says which call a fragment belongs to. Other hosts omit or reuse it,
//! and send blank, repeated or shared ids and names, so no one of these fields can be trusted
//! alone.

use std::collections::HashMap;

use agent_protocol::{Block, ToolCall};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::http::Api;
use crate::http::dialect::check_block_count;
use crate::http::fault::Fault;
use crate::http::field::Field;

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
pub(super) struct Fragment<'a> {
    index: Field<'a>,
    id: Field<'a>,
    function: Option<Function<'a>>,
    /// Gemini's thought signature.
    extra_content: Field<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Function<'a> {
    name: Field<'a>,
    arguments: Field<'a>,
}

impl<'a> Fragment<'a> {
    /// Its index and arguments, if it holds nothing else.
    pub(super) fn only_arguments(&self) -> Option<(u64, Field<'a>)> {
        let function = self.function.as_ref()?;
        let has_more = self.id.is_set() || function.name.is_set() || self.extra_content.is_set();
        (!has_more && function.arguments.is_set())
            .then_some((self.index.number()?, function.arguments))
    }
}

#[derive(Default)]
pub(super) struct Calls {
    calls: Vec<Call>,
    /// For each `index`, the position of the latest call that used it.
    by_index: HashMap<u64, usize>,
}

#[derive(Default)]
struct Call {
    id: String,
    name: String,
    arguments: String,
    extra_content: Option<Value>,
    braces: BraceCounter,
    /// Whether its name came again after its arguments were complete.
    is_named_again: bool,
}

impl Calls {
    pub(super) fn add(&mut self, fragment: Fragment<'_>) -> Result<(), Fault> {
        let function = fragment.function.unwrap_or_default();
        let (id, name) = (fragment.id.text(), function.name.text());
        let (index, arguments) = (fragment.index.number(), function.arguments.arguments());
        self.add_parts(index, &id, &name, &arguments, fragment.extra_content.parse())
    }

    /// Adds a fragment that is [`Fragment::only_arguments`].
    pub(super) fn add_arguments(&mut self, index: u64, arguments: &str) -> Result<(), Fault> {
        self.add_parts(Some(index), "", "", arguments, None)
    }

    fn add_parts(
        &mut self,
        index: Option<u64>,
        id: &str,
        name: &str,
        arguments: &str,
        extra_content: Option<Value>,
    ) -> Result<(), Fault> {
        let is_only_signature = id.is_empty() && name.is_empty() && arguments.is_empty();
        if is_only_signature && extra_content.is_none() {
            return Ok(());
        }

        let mut at = self.candidate(index, id, name);
        if is_only_signature {
            at = at.or(self.calls.len().checked_sub(1));
        }
        let at = match at {
            Some(at) if !self.calls[at].is_ended_by(id, name, arguments) => at,
            previous => {
                check_block_count(self.calls.len() + 1)?;
                let repeated = previous.map(|at| &self.calls[at]).filter(|c| c.is_named_again);
                let name = repeated.filter(|_| name.is_empty()).map(|call| call.name.clone());
                self.calls.push(Call { name: name.unwrap_or_default(), ..Call::default() });
                self.by_index.extend(index.zip(Some(self.calls.len() - 1)));
                self.calls.len() - 1
            }
        };
        let call = &mut self.calls[at];
        if call.id.is_empty() {
            call.id = id.to_owned();
        }
        if call.name.is_empty() {
            call.name = name.to_owned();
        }
        call.extend(arguments);
        call.extra_content = extra_content.or(call.extra_content.take());
        Ok(())
    }

    /// The call that a fragment continues, unless it turns out to start a new one.
    fn candidate(&self, index: Option<u64>, id: &str, name: &str) -> Option<usize> {
        let latest = match index {
            Some(index) => *self.by_index.get(&index)?,
            None => self.calls.len().checked_sub(1)?,
        };
        if id.is_empty() || self.calls[latest].id == id || !name.is_empty() {
            return Some(latest);
        }
        self.calls.iter().rposition(|call| call.id == id).or(Some(latest))
    }

    /// The calls, each with its arguments parsed once. The loop mends missing and shared ids.
    pub(super) fn into_blocks(self) -> impl Iterator<Item = Block> {
        self.calls.into_iter().map(|call| {
            let mut whole = ToolCall::parse(call.id, call.name, &call.arguments);
            whole.vendor_data = (call.extra_content)
                .and_then(|extra| Api::Chat.vendor_data(json!({"extra_content": extra})));
            Block::ToolCall(whole)
        })
    }
}

impl Call {
    /// Whether a fragment with these parts starts another call.
    fn is_ended_by(&mut self, id: &str, name: &str, arguments: &str) -> bool {
        let differs = |old: &str, new: &str| !old.is_empty() && !new.is_empty() && old != new;
        if differs(&self.id, id) {
            return !name.is_empty() || self.is_complete();
        }
        if differs(&self.name, name) {
            return self.arguments.is_empty() || self.is_complete();
        }
        if !name.is_empty() && !self.name.is_empty() && self.is_complete() {
            self.is_named_again = true;
        }
        self.is_named_again && arguments.trim_start().starts_with('{')
    }

    /// Gemini and some gateways send `{}` as a placeholder before the real arguments.
    fn extend(&mut self, arguments: &str) {
        if self.arguments == "{}" && arguments.starts_with('{') {
            (self.arguments, self.braces) = Default::default();
        }
        self.arguments.push_str(arguments);
    }

    fn is_complete(&mut self) -> bool {
        self.braces.is_closed(&self.arguments)
    }
}

/// Follows the braces of a growing JSON object, looking at each byte once.
#[derive(Default)]
struct BraceCounter {
    scanned: usize,
    depth: usize,
    has_opened: bool,
    in_string: bool,
    is_escaped: bool,
}

impl BraceCounter {
    fn is_closed(&mut self, json: &str) -> bool {
        for byte in &json.as_bytes()[self.scanned..] {
            match byte {
                _ if self.is_escaped => self.is_escaped = false,
                b'\\' => self.is_escaped = self.in_string,
                b'"' => self.in_string = !self.in_string,
                b'{' if !self.in_string => (self.depth, self.has_opened) = (self.depth + 1, true),
                b'}' if !self.in_string => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
        }
        self.scanned = json.len();
        self.has_opened && self.depth == 0
    }
}
