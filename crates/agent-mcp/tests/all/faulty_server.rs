//! Our own server, with the fault that the arguments of each call ask for.

use std::future::pending;
use std::io::Write;
use std::iter::once;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::{broadcast, watch};

use crate::server::{Server, on_the_wire};

/// Faults after which the answer still arrives.
pub(crate) const HARMLESS: [&str; 6] =
    ["none", "text before", "text around", "batch", "twice", "some pings"];
/// Faults that show at once, with what the error says.
pub(crate) const PLAIN: [(&str, &str); 3] =
    [("no result", "has no result"), ("endless pings", "flooded"), ("large pings", "flooded")];
/// Faults that only a time limit ends.
pub(crate) const SILENT: [&str; 5] =
    ["silence", "another id", "endless progress", "endless logs", "endless text"];

fn fault_of(request: &Value) -> &str {
    request["params"]["arguments"]["fault"].as_str().unwrap_or("none")
}

/// The lines or events to send in answer to `request`.
fn messages(request: &Value) -> Box<dyn Iterator<Item = String> + Send> {
    let Some(reply) = Server::default().answer(request).first().map(on_the_wire) else {
        return Box::new(std::iter::empty());
    };
    let ping = |id: String| json!({ "jsonrpc": "2.0", "id": id, "method": "ping" }).to_string();
    let endless = |method: &str, params: Value| {
        let notification = json!({ "jsonrpc": "2.0", "method": method, "params": params });
        Box::new(std::iter::repeat(notification.to_string()))
    };
    let (token, long) = (&request["params"]["_meta"]["progressToken"], "x".repeat(50_000));
    Box::new(once(match fault_of(request) {
        "text before" => format!("Loading {{plugin}}... {reply}"),
        "text around" => format!("got {request} \u{1b}[0m{reply} done"),
        "batch" => format!("[{reply}]"),
        "twice" => format!("{reply}{reply}"),
        "no result" => json!({ "jsonrpc": "2.0", "id": request["id"] }).to_string(),
        "another id" => json!({ "jsonrpc": "2.0", "id": -1, "result": {} }).to_string(),
        "silence" => return Box::new(std::iter::empty()),
        "some pings" => return Box::new((0..20).map(move |n| ping(n.to_string())).chain([reply])),
        "endless pings" => return Box::new((0_u64..).map(move |n| ping(n.to_string()))),
        "large pings" => return Box::new((0_u64..).map(move |n| ping(format!("{n}{long}")))),
        "pings after the answer" => {
            return Box::new(once(reply).chain((0_u64..).map(move |n| ping(format!("{n}{long}")))));
        }
        "endless text" => return Box::new(std::iter::repeat(long)),
        "endless logs" => {
            return endless("notifications/message", json!({ "level": "info", "data": "x" }));
        }
        "endless progress" => {
            let report = json!({ "progressToken": token, "progress": 1, "message": long });
            return endless("notifications/progress", report);
        }
        _ => reply,
    }))
}

pub(crate) fn on_stdio() -> Value {
    json!({
        "command": std::env::current_exe().unwrap(),
        "args": ["--exact", "faulty_server::serve_on_stdio", "--ignored", "--nocapture"],
        "env": { "SERVE": 1 },
    })
}

/// It reads nothing while it writes, so after an endless fault it answers no more.
#[test]
#[ignore = "not a test: the server that the others start"]
fn serve_on_stdio() {
    if std::env::var_os("SERVE").is_none() {
        return;
    }
    for line in std::io::stdin().lines() {
        let request: Value = serde_json::from_str(&line.unwrap()).unwrap();
        assert_ne!(fault_of(&request), "crash");
        if request.get("method").is_some() {
            messages(&request).for_each(|it| writeln!(std::io::stdout(), "{it}").unwrap());
        }
    }
}

/// What the HTTP server does apart from calls, and what it has seen.
#[derive(Default)]
pub(crate) struct Http {
    /// How many more posts get status 503.
    pub(crate) busy_for: usize,
    /// The session that it knows, if it has sessions.
    pub(crate) session: Option<usize>,
    /// How often its own stream was opened.
    pub(crate) openings: usize,
    /// What to send on that stream. Without this it closes at once, and asks for no wait.
    pub(crate) own_stream: Option<broadcast::Sender<String>>,
}

pub(crate) async fn on_http(state: Http) -> (Value, Arc<watch::Sender<Http>>) {
    let state = Arc::new(watch::Sender::new(state));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let routes = Router::new().route("/", post(answer).get(open)).with_state(state.clone());
    tokio::spawn(axum::serve(listener, routes).into_future());
    (json!({ "url": url }), state)
}

const EVENTS: [(&str, &str); 1] = [("content-type", "text/event-stream")];

async fn open(State(state): State<Arc<watch::Sender<Http>>>) -> Response {
    let source = state.borrow().own_stream.as_ref().map(broadcast::Sender::subscribe);
    state.send_modify(|state| state.openings += 1);
    let Some(source) = source else { return (EVENTS, "retry: 0\n\n").into_response() };
    let events = stream::unfold(source, async |mut it| Some((it.recv().await, it)));
    (EVENTS, Body::from_stream(events)).into_response()
}

async fn answer(
    State(state): State<Arc<watch::Sender<Http>>>,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Response {
    let session = state.borrow().session.map(|it| it.to_string());
    if state.borrow().busy_for > 0 {
        state.send_modify(|state| state.busy_for -= 1);
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    }
    if headers.get("mcp-session-id").is_some_and(|it| it.to_str().ok() != session.as_deref()) {
        return StatusCode::NOT_FOUND.into_response();
    }
    match fault_of(&request) {
        // It takes no answers, so that they pile up.
        _ if request.get("method").is_none() => return pending().await,
        _ if request["id"].is_null() => return StatusCode::ACCEPTED.into_response(),
        "202" => {
            if let Some(own_stream) = state.borrow().own_stream.clone() {
                let event = format!("data: {}\n\n", messages(&request).collect::<String>());
                tokio::spawn(async move {
                    // Late enough that the status usually comes first, which is the harder order.
                    tokio::time::sleep(std::time::Duration::from_millis(100)).await;
                    own_stream.send(event)
                });
            }
            return StatusCode::ACCEPTED.into_response();
        }
        "crash" => return StatusCode::BAD_GATEWAY.into_response(),
        "another id as JSON" => {
            return Json(json!({ "jsonrpc": "2.0", "id": -1, "result": {} })).into_response();
        }
        _ => {}
    }
    let events = messages(&request).map(|it| Ok::<_, String>(format!("data: {it}\n\n")));
    let body = Body::from_stream(stream::iter(events).chain(stream::pending()));
    let mut response = (EVENTS, body).into_response();
    if let Some(session) = session {
        response.headers_mut().insert("mcp-session-id", session.parse().unwrap());
    }
    response
}
