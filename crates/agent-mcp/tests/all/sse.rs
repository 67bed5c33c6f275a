//! The same server over the older `sse` transport.

use std::sync::Arc;

use agent_mcp::Servers;
use axum::body::Body;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::broadcast;

use crate::lifecycle::check_progress_and_cancellation;
use crate::server::{Server, on_the_wire};
use crate::{assert_has, call, start};

async fn started(address_to_post_to: &'static str) -> Servers {
    let (server, events) = (Arc::new(Mutex::new(Server::default())), broadcast::Sender::new(64));
    let source = events.clone();
    let listen = move || async move {
        let first = format!("event: endpoint\ndata: {address_to_post_to}\n\n");
        let rest =
            stream::unfold(source.subscribe(), async |mut it| Some((it.recv().await.ok()?, it)));
        Body::from_stream(stream::iter([first]).chain(rest).map(Ok::<String, String>))
    };
    let answer = move |Json(request): Json<Value>| async move {
        for message in server.lock().answer(&request) {
            events.send(format!("event: message\ndata: {}\n\n", on_the_wire(&message))).unwrap();
        }
        StatusCode::ACCEPTED
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/events", listener.local_addr().unwrap());
    let routes = Router::new().route("/events", get(listen)).route("/messages", post(answer));
    tokio::spawn(axum::serve(listener, routes).into_future());
    let servers = start("/".as_ref(), [("own", json!({ "type": "sse", "url": url }))]);
    servers.wait().await;
    servers
}

#[tokio::test]
async fn calls_progress_and_aborts_work() {
    let servers = started("/messages?session=1").await;
    check_progress_and_cancellation(&servers).await;
    assert_eq!(call(&servers, "hinted", json!({})).await.text(), "hinted");
}

#[tokio::test]
async fn nothing_is_posted_to_another_origin() {
    assert_has(&started("data:,").await.take_warnings()[0], "not on its own host");
}
