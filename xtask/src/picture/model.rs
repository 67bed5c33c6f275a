//! The scripted model of the picture: a Chat Completions server on loopback.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::{Value, json};

const ANSWER: &str = "\
## Fixed

A stray `shift` dropped the **first price** before the loop began.

| Cart | Before | After |
|---|--:|--:|
| 5 | 0 | 5 |
| 5, 10, 20 | 30 | 35 |";

/// Starts the server, and returns its base URL. It ends with the script.
pub(super) fn serve() -> io::Result<String> {
    let call = |name: &str, arguments: Value| {
        let function = json!({ "name": name, "arguments": arguments.to_string() });
        json!({ "tool_calls": [{ "index": 0, "id": name, "type": "function", "function": function }] })
    };
    let script = [
        call("read", json!({ "path": "cart.sh" })),
        call("edit", json!({ "path": "cart.sh", "old_string": "shift\n", "new_string": "" })),
        call("bash", json!({ "command": "sh test.sh" })),
        json!({ "content": ANSWER }),
    ];
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}/v1", listener.local_addr()?);
    std::thread::spawn(move || {
        listener.incoming().zip(script).try_for_each(|(client, delta)| answer(&client?, &delta))
    });
    Ok(url)
}

fn answer(mut client: &TcpStream, delta: &Value) -> io::Result<()> {
    let (mut request, mut length) = (BufReader::new(client), 0);
    for line in request.by_ref().lines() {
        match line?.to_lowercase().as_str() {
            "" => break,
            line => {
                length = line
                    .strip_prefix("content-length: ")
                    .and_then(|it| it.parse().ok())
                    .unwrap_or(length)
            }
        }
    }
    io::copy(&mut request.take(length), &mut io::sink())?;

    // It has no tokenizer, and counts four bytes as a token.
    let usage =
        json!({ "prompt_tokens": length / 4, "completion_tokens": delta.to_string().len() / 4 });
    let finish = if delta.get("tool_calls").is_some() { "tool_calls" } else { "stop" };
    let choice = json!({ "index": 0, "delta": delta, "finish_reason": finish });
    let chunk = json!({ "choices": [choice], "usage": usage });
    let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close";
    write!(client, "{head}\r\n\r\ndata: {chunk}\n\ndata: [DONE]\n\n")
}
