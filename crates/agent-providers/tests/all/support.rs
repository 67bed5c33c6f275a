//! Shorthand for building requests and reading replies.

use agent_protocol::{
    Block, Message, Provider, ProviderError, Reply, Request, StreamEvent, ToolCall, Usage,
};
use futures_util::StreamExt;
use serde_json::Value;

pub(crate) fn prompt(text: &str) -> Request {
    Request::new("", Vec::new(), vec![Message::user(text)])
}

pub(crate) fn call(id: &str, name: &str, arguments: Value) -> Block {
    Block::ToolCall(ToolCall::new(id, name, arguments))
}

/// All that a stream said, with the deltas joined.
#[derive(Debug, PartialEq)]
pub(crate) struct Heard {
    pub text: String,
    pub reasoning: String,
    pub usage: Option<Usage>,
    pub notes: Vec<String>,
    pub end: Result<Reply, ProviderError>,
}

pub(crate) async fn hear(provider: &impl Provider, request: Request) -> Heard {
    let mut events: Vec<_> = provider.stream(request).collect().await;
    let end = events.pop().unwrap().map(|last| match last {
        StreamEvent::Done(reply) => reply,
        other => panic!("the stream ended with {other:?}"),
    });
    let (text, reasoning) = Default::default();
    let mut heard = Heard { text, reasoning, usage: None, notes: Vec::new(), end };
    for event in events {
        match event.unwrap() {
            StreamEvent::Text(text) => heard.text += &text,
            StreamEvent::Reasoning(text) => heard.reasoning += &text,
            StreamEvent::Usage(usage) => heard.usage = Some(usage),
            StreamEvent::Warning(note) | StreamEvent::Restart(note) => heard.notes.push(note),
            other => panic!("{other:?} came before the end"),
        }
    }
    heard
}
