//! The same server over streamable HTTP.

use std::future::pending;
use std::sync::Arc;

use agent_mcp::Servers;
use axum::body::Body;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::routing::post;
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::lifecycle::{check_flawed_replies, check_progress_and_cancellation};
use crate::server::{Server, on_the_wire};
use crate::{assert_has, call, start};

/// Also returns the name of each tool that is called.
async fn started(token: &str) -> (Servers, Arc<Mutex<Vec<Value>>>) {
    let (server, calls) =
        (Arc::new(Mutex::new(Server::default())), Arc::new(Mutex::new(Vec::new())));
    let seen = calls.clone();
    let answer = move |headers: HeaderMap, Json(request): Json<Value>| async move {
        if headers["authorization"] != "Bearer s3cret" {
            return (StatusCode::UNAUTHORIZED, [("www-authenticate", "Bearer")]).into_response();
        }
        if request["params"]["name"] == "refuse" {
            let error = json!({ "code": -32000, "message": "who are you?" });
            return (StatusCode::BAD_REQUEST, Json(json!({ "jsonrpc": "2.0", "error": error })))
                .into_response();
        }
        let messages = server.lock().answer(&request);
        if request["id"].is_null() {
            return StatusCode::ACCEPTED.into_response();
        }
        let name = request["params"].get("name").cloned();
        let hangs = name == Some("hang".into());
        seen.lock().extend(name);
        let events = messages
            .into_iter()
            .map(|it| Ok::<_, String>(format!("data: {}\n\n", on_the_wire(&it))));
        let end = stream::once(pending()).take(usize::from(hangs));
        let body = Body::from_stream(stream::iter(events).chain(end));
        ([("content-type", "text/event-stream")], body).into_response()
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().route("/mcp", post(answer))).into_future());

    let entry = json!({ "type": "http", "url": url, "headers": { "Authorization": token } });
    let servers = start("/".as_ref(), [("own", entry)]);
    servers.wait().await;
    (servers, calls)
}

#[tokio::test]
async fn calls_progress_and_aborts_work() {
    let (servers, _) = started("Bearer ${SECRET}").await;
    check_progress_and_cancellation(&servers).await;
    assert_eq!(call(&servers, "hinted", json!({})).await.text(), "hinted");
}

#[tokio::test]
async fn a_reply_that_is_cut_fails_and_is_not_asked_for_again() {
    let (servers, calls) = started("Bearer ${SECRET}").await;
    assert_has(&call(&servers, "die", json!({})).await.text(), "may or may not");
    assert_has(&call(&servers, "hinted", json!({})).await.text(), "hinted");
    assert_eq!(*calls.lock(), ["die", "hinted"]);
}

#[tokio::test]
async fn an_error_with_no_request_id_fails_the_call_at_once() {
    let (servers, _) = started("Bearer ${SECRET}").await;
    assert_has(&call(&servers, "refuse", json!({})).await.text(), "who are you?");
    assert_has(&call(&servers, "hinted", json!({})).await.text(), "hinted");
}

#[tokio::test]
async fn a_flawed_reply_is_mended_or_fails_at_once() {
    check_flawed_replies(&started("Bearer ${SECRET}").await.0).await;
}

#[tokio::test]
async fn wrong_credentials_are_named() {
    let (servers, _) = started("Bearer wrong").await;
    assert_has(&servers.take_warnings()[0], "wants credentials");
}

#[tokio::test]
async fn a_secret_in_the_address_stays_out_of_errors() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp?key=${{SECRET}}", listener.local_addr().unwrap());
    tokio::spawn(async move { while listener.accept().await.is_ok() {} });
    let servers = start("/".as_ref(), [("own", json!({ "url": url }))]);
    servers.wait().await;
    let warning = servers.take_warnings().remove(0);
    assert!(warning.contains("http://127.0.0.1") && !warning.contains("s3cret"), "{warning}");
}
