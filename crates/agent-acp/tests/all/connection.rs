//! Bad messages, an editor that does not read, and closing.

use std::process::Command;
use std::time::Duration;

use agent_coder::providers::Step;
use agent_coder::{Mode, Settings};
use serde_json::{Value, json};
use tokio::io::{AsyncWriteExt, duplex};
use tokio::time::timeout;

use crate::editor::{Editor, Place, bash, in_mode, shows};

#[tokio::test]
async fn each_bad_message_gets_an_error_and_ends_nothing() {
    let mut editor = Editor::start(&Place::new(), Settings::default(), [Step::say("ok")]).await;
    let request = |method: &str, params: Value| {
        json!({ "jsonrpc": "2.0", "id": "x", "method": method, "params": params })
            .to_string()
            .into_bytes()
    };
    let cases = [
        (b"not json".to_vec(), -32700, Value::Null),
        (b"\"\xff\"".to_vec(), -32700, Value::Null),
        (b"[\"2.0\", 1, \"initialize\", {}, null, null]".to_vec(), -32600, Value::Null),
        (br#"{"jsonrpc":"2.0","id":{},"method":"initialize"}"#.to_vec(), -32600, Value::Null),
        (br#"{"id":"x","method":"initialize"}"#.to_vec(), -32600, json!("x")),
        (br#"{"jsonrpc":"2.0","id":"x","method":7}"#.to_vec(), -32600, json!("x")),
        (vec![b'a'; 33 << 20], -32600, Value::Null),
        (request("nothing", json!({})), -32601, json!("x")),
        (request("session/new", json!({ "cwd": 7 })), -32602, json!("x")),
        (request("session/new", json!({ "cwd": "relative" })), -32602, json!("x")),
        (
            request("session/new", json!({ "cwd": editor.place.work().join("none") })),
            -32602,
            json!("x"),
        ),
        (
            request("session/prompt", json!({ "sessionId": "none", "prompt": [] })),
            -32002,
            json!("x"),
        ),
        (
            request("session/load", json!({ "sessionId": "none", "cwd": editor.place.work() })),
            -32002,
            json!("x"),
        ),
        (
            request("session/load", json!({ "sessionId": "../x", "cwd": editor.place.work() })),
            -32002,
            json!("x"),
        ),
    ];
    for (line, code, id) in cases {
        editor.input.write_all(&[&line[..], b"\r\n\n"].concat()).await.unwrap();
        let response = editor.until(|_| true).await;
        assert_eq!(
            (&response["error"]["code"], &response["id"]),
            (&json!(code), &id),
            "{response}"
        );
    }
    editor.write(json!({ "id": 999, "result": {} })).await;
    editor.cancel(&json!("none")).await;
    editor.run_one_turn().await;
}

#[tokio::test]
async fn closing_the_input_saves_the_turn_and_ends_its_command() {
    let place = Place::new();
    let steps = [bash("echo $$ > pid; echo $((6 * 7))x; exec sleep 600")];
    let mut editor = Editor::start(&place, in_mode(Mode::Bypass), steps).await;
    let session = editor.open().await;
    editor.begin(&session, "go").await;
    editor.until(shows("42x")).await;
    editor.quit().await;
    let probe =
        Command::new("sh").args(["-c", "kill -0 $(cat pid)"]).current_dir(place.work()).output();
    assert!(!probe.unwrap().status.success());

    let mut editor = Editor::start(&place, Settings::default(), []).await;
    editor.load(&session).await;
    assert_eq!(editor.statuses(), ["in_progress", "failed"]);
    assert!(editor.received.iter().any(shows("42x")));
}

#[tokio::test]
async fn an_editor_that_stops_reading_holds_the_turn_back_and_can_still_quit() {
    let place = Place::new();
    place.put("a.txt", "some text\n".repeat(1000));
    let rounds = 150;
    let read = |line| Step::call("read", json!({ "path": "a.txt", "offset": line }));
    let mut editor = Editor::start(&place, Settings::default(), (1..=rounds).map(read)).await;
    editor.initialize(json!({})).await;
    let session = editor.open().await;
    editor.begin(&session, "go").await;
    editor.until(shows("some text")).await;
    // A paused clock moves only once every task is waiting.
    tokio::time::pause();
    tokio::time::sleep(Duration::from_secs(5)).await;
    tokio::time::resume();
    assert!(editor.model.requests().len() < rounds / 2);
    editor.quit().await;
}

#[tokio::test(start_paused = true)]
async fn closing_the_input_is_noticed_behind_more_requests_than_may_be_open() {
    let request = json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize" });
    let (input, (_unread, output)) = (format!("{request}\n").repeat(2000), duplex(1));
    let server = Place::new().server(Settings::default());
    let serving = server.serve(input.as_bytes(), output, std::future::pending());
    assert!(timeout(Duration::from_secs(600), serving).await.is_ok());
}
