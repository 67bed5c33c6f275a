//! One copy of the service, with the file store.

use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use crate::client::{Events, Server};
use crate::{ENDLESS, holds};

async fn start() -> (TempDir, Server) {
    let folder = tempdir().unwrap();
    let server = Server::start(&folder).await;
    (folder, server)
}

#[tokio::test]
async fn a_conversation_streams_remembers_and_is_listed() {
    let (_folder, server) = start().await;
    let (_older, chat) = (server.create("acme").await, server.create("acme").await);
    let mut events = chat.say("my name is Ada").await;
    assert!(holds(&events.until("text_delta").await, "[demo]"));
    assert_eq!(events.until("result").await["stop"], "completed");
    assert_eq!(events.next().await, None);
    assert!(holds(&chat.say("what is my name?").await.result().await["text"], "Ada"));
    assert_eq!(chat.post("/turns", json!({ "text": " " })).await.status(), 422);

    let all = server.conversations("acme");
    let listed: Vec<Value> = all.get("").await.json().await.unwrap();
    assert_eq!((listed.len(), &listed[0]["title"]), (2, &json!("my name is Ada")));
    let next_page = all.get(&format!("?updated={}&id={}", listed[0]["updated"], chat.id)).await;
    assert_eq!(next_page.json::<Vec<Value>>().await.unwrap(), listed[1..]);
}

#[tokio::test]
async fn steering_reaches_the_model_after_the_tool() {
    let (_folder, server) = start().await;
    let chat = server.create("acme").await;
    // On a busy machine the audit may end first, and a longer one is tried.
    for count in [2_000, 20_000, 200_000] {
        let events = chat.say(&format!("audit {count}")).await;
        let steered = chat.post("/steer", json!({ "text": "the shop is closed" })).await;
        let result = events.result().await;
        if steered.status() == 202 {
            return assert!(holds(&result["text"], "the shop is closed"), "{result}");
        }
    }
    panic!("steering was never accepted");
}

#[tokio::test]
async fn a_client_can_leave_come_back_and_abort() {
    let (_folder, server) = start().await;
    let chat = server.create("acme").await;
    chat.say(ENDLESS).await.until("tool_progress").await;
    assert_eq!(chat.post("/turns", json!({ "text": "another" })).await.status(), 409);

    let mut events = Events::of(chat.get("/events").await);
    let snapshot = events.until("snapshot").await;
    assert!(snapshot["live"] == true && holds(&snapshot["messages"], ENDLESS));
    events.until("tool_progress").await;
    assert_eq!(chat.post("/steer", json!({ "text": "too late" })).await.status(), 202);
    assert_eq!(chat.post("/abort", json!(null)).await.status(), 202);
    let result = events.result().await;
    assert!(result["stop"] == "aborted" && holds(&result["undelivered"], "too late"), "{result}");

    assert_eq!(chat.post("/abort", json!(null)).await.status(), 409);
    let snapshot = chat.snapshot().await;
    assert!(snapshot["live"] == false && holds(&snapshot["messages"], "\"interrupted\""));
}

#[tokio::test]
async fn a_paused_call_outlasts_a_restart_and_runs_once_if_approved() {
    let (folder, server) = start().await;
    let chat = server.create("acme").await;
    let paused = chat.say("refund 41").await.result().await;
    assert!(holds(&Events::of(chat.decide(&paused, false).await).result().await, "not approved"));
    assert_eq!(chat.say("refund 42").await.result().await["stop"], "paused");
    assert_eq!(server.stop(Signal::KILL).await.1, [""; 0]);

    let server = Server::start(&folder).await;
    let chat = chat.on(&server);
    let paused = chat.snapshot().await;
    let approved = Events::of(chat.decide(&paused, true).await).result().await;
    assert!(holds(&approved["text"], "Refunded order 42 of acme"), "{approved}");
    let again = Events::of(chat.decide(&paused, true).await).result().await;
    assert_eq!(again["error"]["kind"], "misuse");
    assert_eq!(server.stop(Signal::TERM).await.1, [r#"refund of "42" for "acme""#]);
}

#[tokio::test]
async fn a_tenant_cannot_reach_or_detect_anothers_conversation() {
    let (_folder, server) = start().await;
    let chat = server.create("acme").await;
    let mut events = chat.say(ENDLESS).await;
    let mut stranger = chat.clone();
    stranger.tenant = "rival".into();
    for id in [&chat.id, "0123456789abcdef"] {
        stranger.id = id.into();
        let statuses = [
            stranger.get("/events").await,
            stranger.post("/turns", json!({ "text": "mine now" })).await,
            stranger.post("/decisions", json!([])).await,
            stranger.post("/steer", json!({ "text": "mine now" })).await,
            stranger.post("/abort", json!(null)).await,
        ];
        assert_eq!(statuses.map(|it| it.status().as_u16()), [404, 404, 404, 409, 409]);
    }
    assert_eq!(server.conversations("rival").get("").await.text().await.unwrap(), "[]");
    assert_eq!(server.conversations("").get("").await.status(), 401);
    assert!(holds(&events.until("tool_progress").await, "of acme"));
    assert_eq!(chat.snapshot().await["live"], true);
}

/// A long tenant name makes each event large, so that the socket's buffers soon fill.
fn verbose_tenant() -> String {
    "t".repeat(4000)
}

#[tokio::test]
async fn a_client_that_does_not_read_slows_nobody_and_is_told_what_it_missed() {
    let (_folder, server) = start().await;
    let slow = server.create(&verbose_tenant()).await;
    let mut unread = slow.say("audit 10000").await;
    let other = server.create("acme").await;
    assert_eq!(other.say("audit 3").await.result().await["stop"], "completed");
    while slow.snapshot().await["live"] == true {
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
    assert!(unread.until("lagged").await["missed"].as_u64().unwrap() > 0);
    assert_eq!(unread.result().await["stop"], "completed");
}

#[tokio::test]
async fn a_turn_and_its_inbox_outlast_the_process() {
    for signal in [Signal::TERM, Signal::KILL] {
        let (folder, server) = start().await;
        let chat = server.create("acme").await;
        let mut events = chat.say(ENDLESS).await;
        events.until("tool_progress").await;
        for _ in 0..2 {
            assert_eq!(chat.send("my name is Ada", "key-1").await, 202);
        }
        assert_eq!(chat.send("my name is Bob", "key-1").await, 422);
        assert_eq!(chat.status().await, "running");
        assert_eq!(server.stop(signal).await.0, signal == Signal::TERM);

        let server = Server::start(&folder).await;
        let chat = chat.on(&server);
        let mut events = chat.follow_after(&events.last_id).await;
        assert_eq!(events.until("message").await["message"]["source"]["type"], "model");
        assert!(holds(&events.until("result").await["text"], "Outcome unknown"));
        assert!(holds(&events.until("result").await["text"], "Ada"));
        assert_eq!((events.next().await, chat.status().await), (None, json!("idle")));
        assert_eq!(server.stop(Signal::TERM).await.1, [""; 0]);
    }
}
