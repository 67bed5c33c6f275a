//! Writes a model's reply as the events of any dialect.

use serde_json::{Value, json};

use super::request::{Dialect, Request};

const THOUGHT: &str = "Let me see.";

pub(super) struct Reply {
    pub(super) signature: String,
    pub(super) text: String,
    pub(super) calls: Vec<Call>,
    /// Whether its finish says that calls follow, even if none does.
    pub(super) promises_calls: bool,
    pub(super) input_tokens: usize,
}

pub(super) struct Call {
    pub(super) id: String,
    pub(super) tool: String,
    pub(super) arguments: String,
}

impl Reply {
    /// What a request for a summary gets. Every other reply starts out as this one.
    pub(super) fn summary(request: &Request, body: &str) -> Self {
        Self {
            signature: request.signature(),
            text: "A summary of the work so far.".into(),
            calls: Vec::new(),
            promises_calls: false,
            input_tokens: body.len() / 4,
        }
    }

    /// The body of the response. Only its last tenth or so says that the reply is whole.
    pub(super) fn events(&self, dialect: Dialect) -> String {
        let (events, end) = match dialect {
            Dialect::Chat => (self.chat(), "data: [DONE]\n\n"),
            Dialect::Anthropic => (self.anthropic(), ""),
            Dialect::Responses => (self.responses(), ""),
        };
        events.iter().map(|event| format!("data: {event}\n\n")).collect::<String>() + end
    }

    /// How many bytes at the start of `events` do not yet make a whole reply.
    pub(super) fn unfinished_length(events: &str) -> usize {
        let endings = ["finish_reason", "stop_reason", "response.completed"];
        endings.iter().find_map(|ending| events.find(ending)).unwrap_or(0)
    }

    fn ends_in_calls(&self) -> bool {
        self.promises_calls || !self.calls.is_empty()
    }

    fn pieces(&self) -> impl Iterator<Item = &str> {
        self.text.split_inclusive('.')
    }

    fn chat(&self) -> Vec<Value> {
        let delta = |delta| json!({"choices": [{"delta": delta}]});
        let mut events = vec![delta(json!({"reasoning_content": THOUGHT}))];
        events.extend(self.pieces().map(|piece| delta(json!({"content": piece}))));
        for (index, Call { id, tool, arguments }) in self.calls.iter().enumerate() {
            let start = json!({"index": index, "id": id, "function": {"name": tool}});
            let rest = json!({"index": index, "function": {"arguments": arguments}});
            events.extend([start, rest].map(|call| delta(json!({"tool_calls": [call]}))));
        }
        let reason = if self.ends_in_calls() { "tool_calls" } else { "stop" };
        let usage = json!({"prompt_tokens": self.input_tokens, "completion_tokens": 20});
        events.push(json!({"choices": [{"delta": {}, "finish_reason": reason}], "usage": usage}));
        events
    }

    fn anthropic(&self) -> Vec<Value> {
        let usage = json!({"input_tokens": self.input_tokens});
        let mut events = vec![json!({"type": "message_start", "message": {"usage": usage}})];
        let mut add_block = |index: usize, start: Value, deltas: Vec<Value>| {
            events.push(
                json!({"type": "content_block_start", "index": index, "content_block": start}),
            );
            for delta in deltas {
                events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
            }
            events.push(json!({"type": "content_block_stop", "index": index}));
        };
        let thinking = json!({"type": "thinking_delta", "thinking": THOUGHT});
        let signing = json!({"type": "signature_delta", "signature": self.signature});
        add_block(0, json!({"type": "thinking"}), vec![thinking, signing]);
        let pieces = self.pieces().map(|piece| json!({"type": "text_delta", "text": piece}));
        add_block(1, json!({"type": "text"}), pieces.collect());
        for (index, Call { id, tool, arguments }) in (2..).zip(&self.calls) {
            let input = json!({"type": "input_json_delta", "partial_json": arguments});
            add_block(index, json!({"type": "tool_use", "id": id, "name": tool}), vec![input]);
        }
        let delta =
            json!({"stop_reason": if self.ends_in_calls() { "tool_use" } else { "end_turn" }});
        events
            .push(json!({"type": "message_delta", "delta": delta, "usage": {"output_tokens": 20}}));
        events.push(json!({"type": "message_stop"}));
        events
    }

    fn responses(&self) -> Vec<Value> {
        let done = |index: usize, item| json!({"type": "response.output_item.done", "output_index": index, "item": item});
        let thought =
            json!({"type": "reasoning", "summary": [], "encrypted_content": self.signature});
        let mut events = vec![done(0, thought)];
        for piece in self.pieces() {
            events.push(
                json!({"type": "response.output_text.delta", "output_index": 1, "delta": piece}),
            );
        }
        events.push(done(1, json!({"type": "message", "content": [{"text": self.text}]})));
        for (index, Call { id, tool, arguments }) in (2..).zip(&self.calls) {
            let call = json!({"type": "function_call", "call_id": id, "name": tool, "arguments": arguments});
            events.push(done(index, call));
        }
        let usage = json!({"input_tokens": self.input_tokens, "output_tokens": 20});
        events.push(json!({"type": "response.completed", "response": {"usage": usage}}));
        events
    }
}
