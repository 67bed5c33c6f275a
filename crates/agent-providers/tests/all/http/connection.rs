//! Stalls, size limits, and the life of a connection.

use std::time::Duration;

use agent_protocol::{ErrorKind, Provider, StreamEvent};
use agent_providers::Api;
use futures_util::StreamExt;
use serde_json::json;
use tokio::net::{TcpListener, TcpSocket};

use super::server::{Bare, Then, builder, delta, full_reply, mock, ok, sse, stop};
use crate::support::{hear, prompt};

const SHORT: Duration = Duration::from_millis(50);

fn word() -> String {
    sse(&[delta(json!({"content": "a"}))])
}

#[tokio::test]
async fn a_stall_is_worth_a_retry_and_keep_alives_cannot_hide_one() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let urls = [
        format!("http://{}", silent.local_addr().unwrap()),
        Bare::new([word()], Then::Stall).await.url,
        Bare::new([word()], Then::Ping).await.url,
    ];
    for url in urls {
        let provider = builder("openai", &url).idle_timeout(SHORT).build().unwrap();
        let error = hear(&provider, prompt("go")).await.end.unwrap_err();
        assert!(error.kind == ErrorKind::Network && error.transient, "{error:?}");
        assert!(error.message.contains("stalled"), "{error}");
    }
}

#[tokio::test]
async fn a_whole_reply_survives_a_stall_or_a_cut_after_it() {
    for then in [Then::Stall, Then::HangUp] {
        let server = Bare::new([word(), sse(&[stop("stop")])], then).await;
        let provider = server.builder(Api::Chat).idle_timeout(SHORT * 10).build().unwrap();
        assert_eq!(hear(&provider, prompt("go")).await.end.unwrap().blocks.len(), 1);
    }
}

#[tokio::test]
async fn deltas_that_came_together_are_one_event_and_none_waits_for_more() {
    let server = Bare::new(vec![word(); 20], Then::Stall).await;
    let mut stream = server.builder(Api::Chat).build().unwrap().stream(prompt("go"));
    assert_eq!(stream.next().await, Some(Ok(StreamEvent::Text("a".repeat(20)))));
}

#[tokio::test]
async fn one_connection_serves_every_round_and_every_provider() {
    for &api in Api::ALL {
        let server = Bare::new([full_reply(api)], Then::End).await;
        for _ in 0..3 {
            server.hear(api).await.end.unwrap();
        }
        assert_eq!(server.connections(), 1, "{api}");
    }
}

#[tokio::test]
async fn a_closed_port_says_to_start_the_server() {
    let reserved = TcpSocket::new_v4().unwrap();
    reserved.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = reserved.local_addr().unwrap().to_string();
    let provider = builder("vllm", &format!("http://user:hush-hush@{address}")).build().unwrap();
    let error = hear(&provider, prompt("go")).await.end.unwrap_err();
    assert!(error.transient && error.message.starts_with(&address), "{error}");
    assert!(error.message.contains("server is running") && !error.message.contains("hush"));
}

#[tokio::test]
async fn a_large_event_is_read_and_one_past_the_limit_is_refused() {
    let megabyte = "x".repeat(1 << 20);
    let event = |megabytes| {
        let start = r#"data: {"choices":[{"finish_reason":"stop","delta":{"content":""#;
        [start].into_iter().chain(vec![megabyte.as_str(); megabytes]).chain(["\"}}]}\n\n"])
    };
    assert_eq!(Bare::new(event(17), Then::End).await.hear(Api::Chat).await.text.len(), 17 << 20);
    let error = Bare::new(event(33), Then::End).await.hear(Api::Chat).await.end.unwrap_err();
    assert!(!error.transient && error.message.contains("larger than 32 MiB"), "{error}");
}

#[tokio::test]
async fn endless_text_is_refused() {
    let event = format!("data: {}\n\n", delta(json!({"content": "x".repeat(1 << 20)})));
    let server = Bare::new(vec![event.as_str(); 65], Then::End).await;
    let error = server.hear(Api::Chat).await.end.unwrap_err();
    assert!(!error.transient && error.message.contains("larger than 64 MiB"), "{error}");
}

#[tokio::test]
async fn endless_calls_are_refused() {
    let calls: Vec<_> = (0..5000).map(|n| json!({"index": n, "id": "a"})).collect();
    let server = Bare::new([sse(&[delta(json!({"tool_calls": calls}))])], Then::End).await;
    assert!(server.hear(Api::Chat).await.end.unwrap_err().message.contains("over 4096 blocks"));
}

#[tokio::test]
async fn the_embedders_own_client_is_used() {
    let server = mock(ok("")).await;
    let headers = [("x-mine".parse().unwrap(), "yes".parse().unwrap())].into_iter().collect();
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).default_headers(headers);
    let provider = builder("openai", &server.uri()).client(client.build().unwrap());
    hear(&provider.build().unwrap(), prompt("go")).await;
    assert_eq!(server.received_requests().await.unwrap()[0].headers["x-mine"], "yes");
}
