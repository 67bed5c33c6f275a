//! A Chat Completions server on loopback that obeys the latest prompt: `do:read PATH`,
//! `do:write PATH` or `do:say BYTES`. It parses no request, since those are large and many.

use std::io::{self, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;

use serde_json::{Value, json};

use crate::http_request;

pub(super) struct Model {
    address: SocketAddr,
    counts: Arc<Counts>,
}

#[derive(Default)]
struct Counts {
    requests: AtomicUsize,
    summaries: AtomicUsize,
    last_request_bytes: AtomicUsize,
}

impl Model {
    /// It listens until the process ends.
    pub(super) fn start() -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let model = Self { address: listener.local_addr()?, counts: Arc::default() };
        let counts = model.counts.clone();
        thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let counts = counts.clone();
                thread::spawn(move || serve(&connection, &counts));
            }
        });
        Ok(model)
    }

    pub(super) fn url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    pub(super) fn summaries(&self) -> usize {
        self.counts.summaries.load(SeqCst)
    }

    pub(super) fn last_request_bytes(&self) -> usize {
        self.counts.last_request_bytes.load(SeqCst)
    }
}

fn serve(mut connection: &TcpStream, counts: &Counts) -> Option<()> {
    connection.set_nodelay(true).ok()?;
    let mut reader = BufReader::new(connection);
    loop {
        let body = http_request::read_body(&mut reader)?;
        counts.last_request_bytes.store(body.len(), SeqCst);
        let (delta, finish) = reply(str::from_utf8(&body).ok()?, counts)?;
        let event = json!({ "choices": [{ "index": 0, "delta": delta, "finish_reason": finish }] });
        let events = format!("data: {event}\n\ndata: [DONE]\n\n");
        let head = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", events.len());
        connection.write_all((head + &events).as_bytes()).ok()?;
    }
}

fn reply(request: &str, counts: &Counts) -> Option<(Value, &'static str)> {
    let say = |bytes: usize| Some((json!({ "content": "word ".repeat(bytes / 5) }), "stop"));
    let number = counts.requests.fetch_add(1, SeqCst);
    if request[..request.floor_char_boundary(1000)].contains("You summarise") {
        counts.summaries.fetch_add(1, SeqCst);
        return say(2000);
    }
    let (_, since_prompt) = request.rsplit_once("\"do:")?;
    let (verb, object) = since_prompt.split('"').next()?.split_once(' ')?;
    let arguments = match verb {
        _ if since_prompt.contains("\"tool_calls\"") => return say(300),
        "say" => return say(object.parse().ok()?),
        "write" => json!({ "path": object, "content": number.to_string() }),
        _ => json!({ "path": object }),
    };
    let function = json!({ "name": verb, "arguments": arguments.to_string() });
    let call = json!({ "index": 0, "id": format!("call_{number}"), "function": function });
    Some((json!({ "tool_calls": [call] }), "tool_calls"))
}
