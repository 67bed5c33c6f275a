//! A Chat Completions server whose replies are rendered in advance and whose requests go unparsed.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

pub(crate) fn answer(deltas: impl IntoIterator<Item = String>) -> Vec<u8> {
    render(deltas.into_iter().map(|text| json!({ "content": text })))
}

/// A call to `tool`, with its arguments in fragments of so many bytes.
pub(crate) fn call(tool: &str, number: usize, arguments: &Value, fragment: usize) -> Vec<u8> {
    let opening =
        json!({ "index": 0, "id": format!("call_{number}"), "function": { "name": tool } });
    let arguments = arguments.to_string();
    let fragments = arguments.as_bytes().chunks(fragment).map(String::from_utf8_lossy);
    let fragments = fragments.map(|text| json!({ "index": 0, "function": { "arguments": text } }));
    render([opening].into_iter().chain(fragments).map(|call| json!({ "tool_calls": [call] })))
}

/// A whole response, with each event in an HTTP chunk of its own, as a live server sends them.
fn render(deltas: impl Iterator<Item = Value>) -> Vec<u8> {
    let event = |delta| json!({ "id": "bench", "object": "chat.completion.chunk", "model": "bench", "choices": [{ "index": 0, "delta": delta }] });
    let usage = json!({ "choices": [], "usage": { "prompt_tokens": 1, "completion_tokens": 1 } });
    let mut response = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n".to_vec();
    for data in
        deltas.map(event).chain([usage]).map(|json| json.to_string()).chain(["[DONE]".into()])
    {
        write!(response, "{:x}\r\ndata: {data}\n\n\r\n", data.len() + "data: \n\n".len()).unwrap();
    }
    response.extend(b"0\r\n\r\n");
    response
}

pub(crate) struct Server {
    address: SocketAddr,
    script: Arc<Script>,
}

struct Script {
    replies: Vec<Vec<u8>>,
    next: AtomicUsize,
}

impl Server {
    pub(crate) fn start(replies: Vec<Vec<u8>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let script = Arc::new(Script { replies, next: AtomicUsize::new(0) });
        let server = Self { address: listener.local_addr().unwrap(), script: script.clone() };
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let script = script.clone();
                std::thread::spawn(move || script.serve(client));
            }
        });
        server
    }

    pub(crate) fn address(&self) -> String {
        self.address.to_string()
    }

    /// Starts the script again, and tells whether exactly all of it had been used.
    pub(crate) fn rewind(&self) -> bool {
        self.script.next.swap(0, Ordering::SeqCst) == self.script.replies.len()
    }
}

impl Script {
    fn serve(&self, mut client: TcpStream) -> io::Result<()> {
        client.set_nodelay(true)?;
        let mut requests = BufReader::with_capacity(1 << 20, client.try_clone()?);
        let (mut line, mut length) = (String::new(), 0);
        while requests.read_line(&mut line)? > 0 {
            if let Some(value) = line.strip_prefix("content-length: ") {
                length = value.trim().parse().unwrap();
            } else if line == "\r\n" {
                io::copy(&mut (&mut requests).take(length), &mut io::sink())?;
                client.write_all(&self.replies[self.next.fetch_add(1, Ordering::SeqCst)])?;
            }
            line.clear();
        }
        Ok(())
    }
}
