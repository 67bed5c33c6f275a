//! Servers to talk to: wiremock for whole exchanges, and a bare TCP one for cuts and stalls.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use agent_protocol::{
    Block, CallId, Content, Entry, History, Image, Message, Provider, Rebase, Request,
    ResultStatus, ToolResult, ToolSpec, Usage,
};
use agent_providers::{Api, HttpProvider, HttpProviderBuilder, Preset};
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use wiremock::matchers::any;
use wiremock::{Mock, MockServer, ResponseTemplate};

use crate::support::{Heard, hear, prompt};

pub(crate) const KEY: &str = "sk-test-0123456789";

pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub(crate) fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

pub(crate) fn builder(preset: &str, url: &str) -> HttpProviderBuilder {
    HttpProvider::builder(Preset::named(preset).unwrap()).base_url(url).model("m").key(KEY)
}

pub(crate) fn sse(events: &[Value]) -> String {
    events.iter().map(|event| format!("data: {event}\n\n")).collect()
}

pub(crate) fn delta(delta: Value) -> Value {
    json!({"choices": [{"index": 0, "delta": delta, "finish_reason": null}]})
}

pub(crate) fn stop(reason: &str) -> Value {
    json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})
}

pub(crate) fn image() -> Image {
    Image::from_bytes(b"GIF89a").unwrap()
}

/// A wiremock server that answers everything alike. It is not pooled, since a connection kept
/// from another test would belong to that test's runtime.
pub(crate) async fn mock(response: ResponseTemplate) -> MockServer {
    let server = MockServer::builder().start().await;
    Mock::given(any()).respond_with(response).with_priority(9).mount(&server).await;
    server
}

pub(crate) fn ok(body: &str) -> ResponseTemplate {
    ResponseTemplate::new(200).set_body_string(body)
}

/// One provider and the server that it talks to.
pub(crate) struct Pair {
    pub provider: HttpProvider,
    pub server: MockServer,
}

impl Pair {
    pub(crate) async fn new(
        preset: &str,
        reply: &str,
        set_up: impl FnOnce(HttpProviderBuilder) -> HttpProviderBuilder,
    ) -> Self {
        let server = mock(ok(reply)).await;
        let provider = set_up(builder(preset, &format!("{}/v1", server.uri()))).build().unwrap();
        Self { provider, server }
    }

    pub(crate) async fn plain(preset: &str, reply: &str) -> Self {
        Self::new(preset, reply, |builder| builder).await
    }

    pub(crate) async fn send(&self, request: Request) -> wiremock::Request {
        hear(&self.provider, request).await;
        self.server.received_requests().await.unwrap().pop().unwrap()
    }

    pub(crate) async fn body(&self, request: Request) -> Value {
        self.send(request).await.body_json().unwrap()
    }

    /// A history with a system prompt, one tool, a question, and the server's reply to that.
    pub(crate) async fn first_round(&self) -> History {
        let mut history = history(json!({"type": "object", "properties": {}}));
        let reply = hear(&self.provider, history.request()).await.end.unwrap();
        say(&mut history, &self.provider, reply.blocks);
        history
    }
}

pub(crate) fn history(schema: Value) -> History {
    let mut setup = Rebase::new("start");
    setup.system = Some("Be brief.".into());
    setup.tools = Some([ToolSpec::new("look", "Looks.", schema)].into());
    History::from_iter([Entry::from(setup), Message::user("Hi").into()])
}

/// Adds a reply, and the result `seen` for each of its calls.
pub(crate) fn say(history: &mut History, from: &impl Provider, blocks: Vec<Block>) {
    let message = Message::assistant(from.model().id.clone(), blocks, Usage::default());
    history.apply(&message.clone().into());
    for call in message.calls() {
        answer(history, call.id.as_str(), ResultStatus::Ok, vec![Content::text("seen")]);
    }
}

pub(crate) fn answer(history: &mut History, id: &str, status: ResultStatus, parts: Vec<Content>) {
    history.apply(&Entry::CallFinished(ToolResult::new(CallId::from(id), status, parts)));
}

/// What the bare server does after the pieces of its body.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Then {
    End,
    HangUp,
    Stall,
    Ping,
}

/// Sends each piece as one HTTP chunk, all at once.
pub(crate) struct Bare {
    pub url: String,
    connections: Arc<AtomicUsize>,
}

impl Bare {
    pub(crate) async fn new<P: AsRef<[u8]>>(
        pieces: impl IntoIterator<Item = P>,
        then: Then,
    ) -> Self {
        let mut response = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n".to_vec();
        for piece in pieces.into_iter().filter(|piece| !piece.as_ref().is_empty()) {
            response.extend_from_slice(&chunk(piece.as_ref()));
        }
        if then == Then::End {
            response.extend_from_slice(&chunk(b""));
        }
        let response: Arc<[u8]> = response.into();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let connections = Arc::new(AtomicUsize::new(0));
        let count = connections.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                count.fetch_add(1, Ordering::Relaxed);
                tokio::spawn(serve(socket, response.clone(), then));
            }
        });
        Self { url, connections }
    }

    pub(crate) fn connections(&self) -> usize {
        self.connections.load(Ordering::Relaxed)
    }

    pub(crate) fn builder(&self, api: Api) -> HttpProviderBuilder {
        builder("openai", &self.url).api(api)
    }

    pub(crate) async fn hear(&self, api: Api) -> Heard {
        hear(&self.builder(api).build().unwrap(), prompt("go")).await
    }
}

fn chunk(bytes: &[u8]) -> Vec<u8> {
    [format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()
}

async fn serve(socket: TcpStream, response: Arc<[u8]>, then: Then) -> std::io::Result<()> {
    let mut socket = BufReader::new(socket);
    loop {
        let (mut line, mut length) = (String::new(), 0);
        while line != "\r\n" {
            line.clear();
            if socket.read_line(&mut line).await? == 0 {
                return Ok(());
            }
            let stated = line.strip_prefix("content-length:").map(|n| n.trim().parse().unwrap());
            length = stated.unwrap_or(length);
        }
        socket.read_exact(&mut vec![0; length]).await?;
        socket.write_all(&response).await?;
        match then {
            Then::End | Then::Stall => {}
            Then::HangUp => return Ok(()),
            Then::Ping => loop {
                socket.write_all(&chunk(b": still here\n\n")).await?;
                tokio::time::sleep(std::time::Duration::from_millis(2)).await;
            },
        }
    }
}

/// A whole reply in each dialect: signed reasoning, text, two calls and usage.
pub(crate) fn full_reply(api: Api) -> String {
    match api {
        Api::Anthropic => sse(&anthropic_events()),
        Api::Responses => sse(&responses_events()),
        _ => sse(&chat_events()) + "data: [DONE]\n\n",
    }
}

fn chat_events() -> Vec<Value> {
    let fragment = |index: u8, id: &str, name: &str, arguments: &str| {
        let function = json!({"name": name, "arguments": arguments});
        delta(json!({"tool_calls": [{"index": index, "id": id, "function": function}]}))
    };
    let usage = json!({"prompt_tokens": 10, "completion_tokens": 5,
        "prompt_tokens_details": {"cached_tokens": 4}});
    vec![
        delta(json!({"role": "assistant", "reasoning_content": "Hm…"})),
        delta(json!({"content": "你好, "})),
        delta(json!({"content": "\"you\"\n"})),
        fragment(0, "a", "look", "{\"at\":"),
        fragment(0, "", "", "\"é\"}"),
        fragment(1, "b", "look", ""),
        stop("tool_calls"),
        json!({"choices": [], "usage": usage}),
    ]
}

fn anthropic_events() -> Vec<Value> {
    let start =
        |i: u8, b: Value| json!({"type": "content_block_start", "index": i, "content_block": b});
    let more = |i: u8, d: Value| json!({"type": "content_block_delta", "index": i, "delta": d});
    let usage = json!({"input_tokens": 6, "cache_read_input_tokens": 4, "output_tokens": 1});
    vec![
        json!({"type": "message_start", "message": {"usage": usage}}),
        start(0, json!({"type": "thinking", "thinking": "", "signature": ""})),
        more(0, json!({"type": "thinking_delta", "thinking": "Hm…"})),
        more(0, json!({"type": "signature_delta", "signature": "SEAL"})),
        json!({"type": "ping"}),
        start(1, json!({"type": "text", "text": ""})),
        more(1, json!({"type": "text_delta", "text": "你好, "})),
        more(1, json!({"type": "text_delta", "text": "\"you\"\n"})),
        start(2, json!({"type": "tool_use", "id": "a", "name": "look", "input": {}})),
        more(2, json!({"type": "input_json_delta", "partial_json": "{\"at\":"})),
        more(2, json!({"type": "input_json_delta", "partial_json": "\"é\"}"})),
        start(3, json!({"type": "tool_use", "id": "b", "name": "look", "input": {}})),
        json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"},
            "usage": {"input_tokens": null, "output_tokens": 5}}),
        json!({"type": "message_stop"}),
    ]
}

fn responses_events() -> Vec<Value> {
    let done = |i: u8, item: Value| {
        json!({
            "type": "response.output_item.done", "output_index": i, "item": item,
        })
    };
    let text = |text: &str| {
        json!({
            "type": "response.output_text.delta", "output_index": 1, "delta": text,
        })
    };
    let call = |id: &str, arguments: &str| {
        json!({"type": "function_call", "id": format!("fc_{id}"), "call_id": id, "name": "look",
            "arguments": arguments})
    };
    let summary = json!([{"type": "summary_text", "text": "Hm…"}]);
    let content = json!([{"type": "output_text", "text": "你好, \"you\"\n"}]);
    let usage = json!({"input_tokens": 10, "output_tokens": 5,
        "input_tokens_details": {"cached_tokens": 4}});
    vec![
        json!({"type": "response.reasoning_summary_text.delta", "output_index": 0, "delta": "Hm…"}),
        done(
            0,
            json!({"type": "reasoning", "id": "rs_1", "summary": summary,
                "encrypted_content": "SEAL"}),
        ),
        text("你好, "),
        text("\"you\"\n"),
        done(
            1,
            json!({"type": "message", "id": "msg_1", "phase": "commentary", "content": content}),
        ),
        done(2, call("a", "{\"at\":\"é\"}")),
        done(3, call("b", "")),
        json!({"type": "response.completed", "response": {"output": [], "usage": usage}}),
    ]
}
