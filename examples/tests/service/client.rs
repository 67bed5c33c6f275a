//! Starts the service example, and talks to it as a client would.

use std::path::Path;
use std::process::Stdio;

use reqwest::{Client, Response};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStdout, Command};

pub struct Server {
    pub url: String,
    child: Child,
    stdout: BufReader<ChildStdout>,
}

impl Server {
    /// `cargo test` builds the examples, beside the folder that holds this test.
    pub async fn start(store: impl AsRef<Path>) -> Self {
        let test = std::env::current_exe().unwrap();
        let mut child = Command::new(test.ancestors().nth(2).unwrap().join("examples/service"))
            .env("SERVICE_PORT", "0")
            .env("SERVICE_DRAIN_SECONDS", "0")
            .env("SERVICE_STORE", store.as_ref())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .expect("run `cargo build --examples` first");
        let (mut stdout, mut line) = (BufReader::new(child.stdout.take().unwrap()), String::new());
        stdout.read_line(&mut line).await.unwrap();
        Self { url: line.trim().strip_prefix("listening on ").unwrap().into(), child, stdout }
    }

    /// Returns whether it exited cleanly, and the lines that its tools printed.
    pub async fn stop(mut self, signal: Signal) -> (bool, Vec<String>) {
        let pid = Pid::from_raw(self.child.id().unwrap().cast_signed()).unwrap();
        kill_process(pid, signal).unwrap();
        let mut printed = String::new();
        self.stdout.read_to_string(&mut printed).await.unwrap();
        (self.child.wait().await.unwrap().success(), printed.lines().map(Into::into).collect())
    }

    pub async fn create(&self, tenant: &str) -> Conversation {
        let all = self.conversations(tenant);
        let created: Value = all.post("", json!(null)).await.json().await.unwrap();
        Conversation { id: created["id"].as_str().unwrap().into(), ..all }
    }

    /// The collection itself: a conversation with no id.
    pub fn conversations(&self, tenant: &str) -> Conversation {
        let http = Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        Conversation { http, server: self.url.clone(), tenant: tenant.into(), id: String::new() }
    }
}

#[derive(Clone)]
pub struct Conversation {
    http: Client,
    server: String,
    pub tenant: String,
    pub id: String,
}

impl Conversation {
    pub fn on(&self, server: &Server) -> Self {
        Self { server: server.url.clone(), ..self.clone() }
    }

    fn url(&self, rest: &str) -> String {
        let slash = if self.id.is_empty() { "" } else { "/" };
        format!("{}/conversations{slash}{}{rest}", self.server, self.id)
    }

    pub async fn get(&self, rest: &str) -> Response {
        self.http.get(self.url(rest)).header("x-tenant", &self.tenant).send().await.unwrap()
    }

    pub async fn post(&self, rest: &str, body: Value) -> Response {
        let request = self.http.post(self.url(rest)).header("x-tenant", &self.tenant);
        request.json(&body).send().await.unwrap()
    }

    pub async fn say(&self, text: &str) -> Events {
        Events::of(self.post("/turns", json!({ "text": text })).await)
    }

    pub async fn send(&self, text: &str, key: &str) -> u16 {
        let request = self.http.post(self.url("/inbox")).header("x-tenant", &self.tenant);
        let request = request.header("idempotency-key", key).json(&json!({ "text": text }));
        request.send().await.unwrap().status().as_u16()
    }

    pub async fn status(&self) -> Value {
        self.get("").await.json::<Value>().await.unwrap()["status"].take()
    }

    pub async fn follow_after(&self, id: &str) -> Events {
        let request = self.http.get(self.url("/events")).header("x-tenant", &self.tenant);
        Events::of(request.header("last-event-id", id).send().await.unwrap())
    }

    /// Sends a decision on the call that `paused`, a result or a snapshot, waits for.
    pub async fn decide(&self, paused: &Value, approve: bool) -> Response {
        let call_id = &paused["pending"][0]["call"]["id"];
        self.post("/decisions", json!([{ "call_id": call_id, "approve": approve }])).await
    }

    pub async fn snapshot(&self) -> Value {
        Events::of(self.get("/events").await).until("snapshot").await
    }
}

/// A stream of server-sent events.
pub struct Events {
    response: Response,
    unread: Vec<u8>,
    pub last_id: String,
}

impl Events {
    pub fn of(response: Response) -> Self {
        assert_eq!(response.status(), 200);
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        Self { response, unread: Vec::new(), last_id: String::new() }
    }

    pub async fn next(&mut self) -> Option<Value> {
        loop {
            let Some(end) = self.unread.iter().position(|&byte| byte == b'\n') else {
                self.unread.extend(self.response.chunk().await.unwrap()?);
                continue;
            };
            let line: Vec<u8> = self.unread.drain(..=end).collect();
            if let Some(id) = line.strip_prefix(b"id: ") {
                self.last_id = str::from_utf8(id).unwrap().trim().into();
            }
            if let Some(data) = line.strip_prefix(b"data: ") {
                return Some(serde_json::from_slice(data).unwrap());
            }
        }
    }

    /// The next event of this type.
    pub async fn until(&mut self, wanted: &str) -> Value {
        while let Some(event) = self.next().await {
            if event["type"] == wanted {
                return event;
            }
        }
        panic!("the stream ended with no `{wanted}` event");
    }

    pub async fn result(mut self) -> Value {
        self.until("result").await
    }
}
