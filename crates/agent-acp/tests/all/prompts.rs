//! What a prompt may hold, what is shown of its turn, and how it stops.

use agent_coder::providers::Step;
use agent_coder::{
    Block, ErrorKind, Finish, Mode, ProviderError, Reasoning, Reply, Settings, Usage,
};
use serde_json::json;

use crate::editor::{Editor, Place, bash, edit, in_mode, shows};

/// The first bytes of a PNG file.
const PICTURE: &str = "iVBORw0KGgoAAAANSUhEUg==";

#[tokio::test]
async fn files_and_pictures_are_attached_unless_a_rule_denies_them() {
    let (place, mut flags) = (Place::new(), Settings::default());
    flags.deny.push("read(secret.txt)".parse().unwrap());
    let uri = |name: &str| format!("file://{}/{name}", place.work().display());
    place.put("a b.txt", "linked-text");
    place.put("secret.txt", "hidden-text");
    let mut editor = Editor::start(&place, flags, [Step::say("ok")]).await;
    let prompt = json!([
        { "type": "text", "text": "!compare" },
        { "type": "resource_link", "name": "a", "uri": uri("a%20b.txt") },
        { "type": "resource", "resource": { "uri": uri("b.txt#L1:2"), "text": "embedded-text" } },
        { "type": "resource_link", "name": "s", "uri": uri("secret.txt") },
        { "type": "resource", "resource": { "uri": uri("secret.txt"), "text": "hidden-text" } },
        { "type": "image", "mimeType": "image/png", "data": PICTURE },
    ]);
    let session = editor.open().await;
    editor.ask("session/prompt", json!({ "sessionId": session, "prompt": prompt })).await;
    let sent = editor.sent();
    for part in ["!compare a b.txt b.txt#L1:2", "linked-text", "embedded-text", PICTURE] {
        assert!(sent.contains(part), "{part} is not in {sent}");
    }
    assert!(!sent.contains("hidden-text"));
    assert!(editor.text("agent_message").contains("not attached: secret.txt"));
}

#[tokio::test]
async fn an_edit_is_a_diff_for_each_changed_stretch() {
    let place = Place::new();
    let path = place.put("a.txt", format!("-- x\n{}x", "same\n".repeat(20)));
    let arguments =
        json!({ "path": "a.txt", "old_string": "x", "new_string": "y", "replace_all": true });
    let create = Step::call("write", json!({ "path": "new.txt", "content": "hello\n" }));
    let steps = [Step::call("edit", arguments), create, Step::say("ok")];
    let mut editor = Editor::start(&place, in_mode(Mode::Edits), steps).await;
    editor.run_one_turn().await;

    let calls = editor.updates("tool_call");
    assert_eq!((&calls[0]["kind"], &calls[0]["title"]), (&json!("edit"), &json!("edit a.txt")));
    assert_eq!(
        calls[1]["locations"],
        json!([{ "path": path, "line": 1 }, { "path": path, "line": 19 }])
    );
    let diff = |old, new| json!({ "type": "diff", "path": path, "oldText": old, "newText": new });
    let start = diff("-- x\nsame\nsame\nsame\n", "-- y\nsame\nsame\nsame\n");
    assert_eq!(
        calls[1]["content"],
        json!([start, diff("same\nsame\nsame\nx", "same\nsame\nsame\ny")])
    );
    let created = json!({ "type": "diff", "path": place.work().join("new.txt"), "oldText": null, "newText": "hello\n" });
    assert_eq!(calls[3]["content"], json!([created]));
    assert_ne!(calls[0]["toolCallId"], calls[2]["toolCallId"]);
}

#[tokio::test]
async fn a_failed_edit_and_a_failed_command_show_as_failed() {
    let steps = [edit("none.txt", "a", "b"), bash("exit 3"), bash("true"), Step::say("ok")];
    let mut editor = Editor::start(&Place::new(), in_mode(Mode::Bypass), steps).await;
    editor.run_one_turn().await;
    assert_eq!(
        editor.statuses(),
        ["in_progress", "failed", "in_progress", "failed", "in_progress", "completed"]
    );
}

#[tokio::test]
async fn output_is_live_and_a_cancel_stops_only_its_turn() {
    let steps = [bash("echo $((6 * 7))x; sleep 600"), Step::say("again")];
    let mut editor = Editor::start(&Place::new(), in_mode(Mode::Bypass), steps).await;
    let session = editor.open().await;
    let running = editor.begin(&session, "go").await;
    editor.until(shows("42x")).await;
    assert_eq!(editor.prompt(&session, "meanwhile").await["code"], -32600);
    editor.cancel(&session).await;
    let next = editor.begin(&session, "next").await;
    assert_eq!(editor.response(running).await["stopReason"], "cancelled");
    assert_eq!(editor.response(next).await["stopReason"], "end_turn");
}

#[tokio::test]
async fn a_cancel_right_behind_its_prompt_is_not_missed() {
    let mut editor =
        Editor::start(&Place::new(), Settings::default(), [Step::say("a").then_stall()]).await;
    let session = editor.open().await;
    let id = editor.begin(&session, "go").await;
    editor.write(json!({ "method": "$/cancel_request", "params": { "requestId": id } })).await;
    assert_eq!(editor.response(id).await["stopReason"], "cancelled");
}

#[tokio::test]
async fn a_limit_and_a_failure_are_told_as_such_and_the_session_goes_on() {
    let mut flags = Settings::default();
    flags.max_turns = 1.try_into().ok();
    let failure = Step::fail(ProviderError::new(ErrorKind::Auth, "the key is wrong"));
    let mut editor =
        Editor::start(&Place::new(), flags, [bash("ls"), failure, Step::say("ok")]).await;
    let session = editor.open().await;
    assert_eq!(editor.prompt(&session, "1").await["stopReason"], "max_turn_requests");
    assert!(
        editor.prompt(&session, "2").await["message"]
            .as_str()
            .unwrap()
            .contains("the key is wrong")
    );
    assert_eq!(editor.prompt(&session, " ").await["code"], -32602);
    assert_eq!(editor.prompt(&session, "3").await["stopReason"], "end_turn");
}

#[tokio::test]
async fn cost_adds_up_over_turns_and_a_reload() {
    let (place, mut usage) = (Place::new(), Usage::new(1000, 10));
    usage.cost = Some(0.25);
    let steps = || [Step::say("a").usage(usage), Step::say("b").usage(usage)];
    let mut editor = Editor::start(&place, Settings::default(), steps()).await;
    let session = editor.run_one_turn().await;
    editor.prompt(&session, "again").await;
    let last = editor.updates("usage_update").pop().unwrap();
    assert_eq!(last["cost"], json!({ "amount": 0.5, "currency": "USD" }));
    assert!(last["used"].as_u64() >= Some(1000), "{last}");
    editor.quit().await;

    let mut editor = Editor::start(&place, Settings::default(), steps()).await;
    editor.load(&session).await;
    editor.prompt(&session, "again").await;
    assert_eq!(editor.updates("usage_update").pop().unwrap()["cost"]["amount"], 0.75);
}

#[tokio::test]
async fn reasoning_is_shown_apart_from_the_answer_live_and_in_a_replay() {
    let place = Place::new();
    let blocks = vec![Block::Reasoning(Reasoning::new("let me think")), Block::text("the answer")];
    let steps = [Step::reply(Reply::new(blocks, Finish::Complete))];
    let shown = |editor: &Editor| [editor.text("agent_thought"), editor.text("agent_message")];
    let mut editor = Editor::start(&place, Settings::default(), steps).await;
    let session = editor.run_one_turn().await;
    assert_eq!(shown(&editor), ["let me think", "the answer"]);
    editor.quit().await;

    let mut editor = Editor::start(&place, Settings::default(), []).await;
    editor.load(&session).await;
    assert_eq!(shown(&editor), ["let me think", "the answer"]);
}
