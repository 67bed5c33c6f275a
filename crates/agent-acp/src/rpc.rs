//! JSON-RPC 2.0, one message a line. It knows none of the protocol's methods but `$/cancel_request`.

use std::collections::HashMap;
use std::fmt::Display;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::io::{
    AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufWriter,
};
use tokio::sync::{mpsc, oneshot};

const MAX_MESSAGE_BYTES: u64 = 32 * 1024 * 1024;
/// How many messages may wait to be written. Whoever has one more waits too.
const UNWRITTEN_MESSAGES: usize = 64;
/// An error may quote what it was sent.
const MAX_ERROR_BYTES: usize = 4096;
const MAX_ID_BYTES: usize = 256;

/// The error of a response.
#[derive(Debug, Serialize)]
pub(crate) struct Error {
    code: i32,
    message: String,
    #[serde(skip_serializing_if = "Value::is_null")]
    data: Value,
}

#[derive(Clone, Copy)]
pub(crate) enum Code {
    Parse = -32700,
    InvalidRequest = -32600,
    UnknownMethod = -32601,
    InvalidParams = -32602,
    Failed = -32603,
    NeedsLogin = -32000,
    NotFound = -32002,
}

impl Code {
    pub(crate) fn because(self, why: impl Display) -> Error {
        let why = why.to_string();
        let message = why[..why.floor_char_boundary(MAX_ERROR_BYTES)].into();
        Error { code: self as i32, message, data: Value::Null }
    }
}

impl Error {
    pub(crate) fn with_data(self, data: Value) -> Self {
        Self { data, ..self }
    }
}

/// JSON that stays text until its type is known.
pub(crate) struct Unparsed(Option<Box<RawValue>>);

impl Unparsed {
    pub(crate) fn parse<T: DeserializeOwned>(self) -> Result<T, Error> {
        serde_json::from_str(self.0.as_deref().map_or("{}", RawValue::get))
            .map_err(|why| Code::InvalidParams.because(format!("invalid params: {why}")))
    }
}

pub(crate) enum Incoming {
    Request {
        id: Value,
        method: String,
        params: Unparsed,
    },
    Notification {
        method: String,
        params: Unparsed,
    },
    /// `result` is `None` for an error.
    Response {
        id: Value,
        result: Option<Unparsed>,
    },
    Malformed {
        id: Value,
        error: Error,
    },
}

#[derive(Deserialize)]
struct Envelope {
    jsonrpc: Option<Box<RawValue>>,
    id: Option<Box<RawValue>>,
    method: Option<Box<RawValue>>,
    params: Option<Box<RawValue>>,
    #[serde(default, deserialize_with = "even_if_null")]
    result: Option<Box<RawValue>>,
    error: Option<Box<RawValue>>,
}

fn even_if_null<'de, D: serde::Deserializer<'de>>(
    json: D,
) -> Result<Option<Box<RawValue>>, D::Error> {
    Deserialize::deserialize(json).map(Some)
}

/// The next message, or `None` at the end of the input.
pub(crate) async fn read(input: &mut (impl AsyncBufRead + Unpin)) -> Option<Incoming> {
    let mut is_too_long = false;
    loop {
        let mut line = Vec::new();
        let length = input.take(MAX_MESSAGE_BYTES).read_until(b'\n', &mut line).await.ok()? as u64;
        if length == MAX_MESSAGE_BYTES && !line.ends_with(b"\n") {
            is_too_long = true;
        } else if is_too_long {
            let why = format!("a message may have at most {MAX_MESSAGE_BYTES} bytes; attach less");
            return Some(malformed(Value::Null, Code::InvalidRequest, why));
        } else if length == 0 {
            return None;
        } else if !line.trim_ascii().is_empty() {
            return Some(parse(&line));
        }
    }
}

fn parse(line: &[u8]) -> Incoming {
    let invalid = |id, why: &str| malformed(id, Code::InvalidRequest, why);
    let envelope = match serde_json::from_slice::<&RawValue>(line) {
        Err(why) => return malformed(Value::Null, Code::Parse, format!("not JSON: {why}")),
        Ok(json) => serde_json::from_str(json.get()).ok().filter(|_| json.get().starts_with('{')),
    };
    let Some(Envelope { jsonrpc, id, method, params, result, error }) = envelope else {
        return invalid(Value::Null, "a message is one JSON object");
    };
    let id = match id.map(|id| parse_id(id.get())) {
        Some(None) => return invalid(Value::Null, "an id is a whole number or a short string"),
        id => id.flatten(),
    };
    let text = |json: Option<Box<RawValue>>| serde_json::from_str::<String>(json?.get()).ok();
    if text(jsonrpc).as_deref() != Some("2.0") {
        return invalid(id.unwrap_or_default(), "`jsonrpc` must be \"2.0\"");
    }
    match (id, text(method)) {
        (Some(id), Some(method)) => Incoming::Request { id, method, params: Unparsed(params) },
        (None, Some(method)) => Incoming::Notification { method, params: Unparsed(params) },
        (id, None) if result.is_some() || error.is_some() => Incoming::Response {
            id: id.unwrap_or_default(),
            result: error.is_none().then_some(Unparsed(result)),
        },
        (id, None) => invalid(id.unwrap_or_default(), "it has no method, result or error"),
    }
}

fn parse_id(json: &str) -> Option<Value> {
    let id: Value = serde_json::from_str(Some(json).filter(|it| it.len() <= MAX_ID_BYTES)?).ok()?;
    (id.is_i64() || id.is_string()).then_some(id)
}

fn malformed(id: Value, code: Code, why: impl Display) -> Incoming {
    Incoming::Malformed { id, error: code.because(why) }
}

/// The way to send to the other side. Clones share it.
#[derive(Clone)]
pub(crate) struct Peer {
    lines: mpsc::Sender<String>,
    awaited: Arc<Mutex<Awaited>>,
}

/// Our requests that have no response yet.
#[derive(Default)]
struct Awaited {
    last_id: u64,
    replies: HashMap<u64, oneshot::Sender<Option<Unparsed>>>,
}

impl Peer {
    /// Also returns the work of writing, which ends if that fails or once every clone is dropped.
    pub(crate) fn new(
        output: impl AsyncWrite + Unpin,
    ) -> (Self, impl Future<Output = io::Result<()>>) {
        let (lines, mut unwritten) = mpsc::channel::<String>(UNWRITTEN_MESSAGES);
        let writing = async move {
            let mut output = BufWriter::new(output);
            while let Some(line) = unwritten.recv().await {
                output.write_all(line.as_bytes()).await?;
                if unwritten.is_empty() {
                    output.flush().await?;
                }
            }
            Ok(())
        };
        (Self { lines, awaited: Arc::default() }, writing)
    }

    pub(crate) async fn respond(&self, id: Value, result: Result<Value, Error>) {
        self.send(match result {
            Ok(result) => json!({ "jsonrpc": "2.0", "id": id, "result": result }),
            Err(error) => json!({ "jsonrpc": "2.0", "id": id, "error": error }),
        })
        .await;
    }

    pub(crate) async fn notify(&self, method: &str, params: Value) {
        self.send(notification(method, params)).await;
    }

    /// `None` if the response is an error, or is not a `T`. Dropping this withdraws the request.
    pub(crate) async fn request<T: DeserializeOwned>(
        &self,
        method: &str,
        params: Value,
    ) -> Option<T> {
        let room = self.lines.reserve().await.ok()?;
        let (reply, response) = oneshot::channel();
        let id = {
            let mut awaited = self.awaited.lock();
            let id = awaited.last_id + 1;
            awaited.last_id = id;
            awaited.replies.insert(id, reply);
            id
        };
        let _withdraw = WithdrawOnDrop { peer: self, id };
        room.send(line(json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })));
        response.await.ok()??.parse().ok()
    }

    /// Hands a response to the request that waits for it. One that comes too late is dropped.
    pub(crate) fn on_response(&self, id: &Value, result: Option<Unparsed>) {
        if let Some(reply) = id.as_u64().and_then(|id| self.awaited.lock().replies.remove(&id)) {
            _ = reply.send(result);
        }
    }

    /// If writing has failed, the connection is closing, and there is nobody to tell.
    async fn send(&self, message: Value) {
        _ = self.lines.send(line(message)).await;
    }
}

struct WithdrawOnDrop<'a> {
    peer: &'a Peer,
    id: u64,
}

impl Drop for WithdrawOnDrop<'_> {
    fn drop(&mut self) {
        if self.peer.awaited.lock().replies.remove(&self.id).is_some() {
            let cancel = notification("$/cancel_request", json!({ "requestId": self.id }));
            _ = self.peer.lines.try_send(line(cancel));
        }
    }
}

fn notification(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "method": method, "params": params })
}

fn line(message: Value) -> String {
    format!("{message}\n")
}
