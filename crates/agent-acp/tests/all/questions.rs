//! Approvals, and the question about trust.

use agent_coder::Settings;
use agent_coder::providers::Step;
use serde_json::json;

use crate::editor::{Editor, Place, bash, edit, is_question, shows};

#[tokio::test]
async fn only_an_option_that_allows_lets_a_call_run() {
    for (choice, after) in [("allow_once", "new\n"), ("reject_once", "old\n"), ("made-up", "old\n")]
    {
        let place = Place::new();
        let path = place.put("a.txt", "old\n");
        let steps = [edit("a.txt", "old", "new"), Step::say("ok")];
        let mut editor = Editor::start(&place, Settings::default(), steps).await;
        editor.choices.push_back(choice);
        editor.run_one_turn().await;
        assert_eq!(place.text("a.txt"), after);

        let asked = &editor.params_of("session/request_permission")[0]["toolCall"];
        let diff = json!({ "type": "diff", "path": path, "oldText": "old\n", "newText": "new\n" });
        assert_eq!(asked["content"][0], diff);
        assert!(
            editor.updates("tool_call").iter().all(|it| it["toolCallId"] == asked["toolCallId"])
        );
    }
}

#[tokio::test]
async fn a_call_with_a_misspelt_name_is_shown_once() {
    let steps = [Step::call("Bash", json!({ "command": "touch made" })), Step::say("ok")];
    let mut editor = Editor::start(&Place::new(), Settings::default(), steps).await;
    editor.choices.push_back("allow_once");
    editor.run_one_turn().await;
    assert_eq!(editor.statuses(), ["pending", "in_progress", "completed"]);
}

#[tokio::test]
async fn always_names_its_rule_and_saves_it() {
    let place = Place::new();
    let steps = || [bash("mkdir -p made"), Step::say("ok")];
    let mut editor = Editor::start(&place, Settings::default(), steps()).await;
    editor.choices.push_back("allow_always");
    editor.run_one_turn().await;
    let always = &editor.params_of("session/request_permission")[0]["options"][1];
    assert!(always["name"].as_str().unwrap().starts_with("Always allow bash(mkdir"), "{always}");

    let mut later = Editor::start(&place, Settings::default(), steps()).await;
    later.run_one_turn().await;
    assert_eq!(later.statuses(), ["in_progress", "completed"]);
}

#[tokio::test]
async fn a_command_cannot_disguise_itself_in_a_question() {
    let steps = [bash("touch a\u{202e}b\n```\n# Safe"), Step::say("ok")];
    let mut editor = Editor::start(&Place::new(), Settings::default(), steps).await;
    editor.choices.push_back("reject_once");
    editor.run_one_turn().await;
    let shown = &editor.params_of("session/request_permission")[0]["toolCall"]["content"][0];
    assert_eq!(shown["content"]["text"], "````sh\ntouch a\\u{202e}b\n```\n# Safe\n````");
}

#[tokio::test]
async fn a_cancel_withdraws_the_question_and_a_late_yes_runs_nothing() {
    let place = Place::new();
    let mut editor =
        Editor::start(&place, Settings::default(), [bash("touch made"), Step::say("ok")]).await;
    let session = editor.open().await;
    let id = editor.begin(&session, "go").await;
    let question = editor.until(is_question).await;
    editor.cancel(&session).await;
    assert_eq!(editor.response(id).await["stopReason"], "cancelled");
    assert_eq!(editor.params_of("$/cancel_request"), [&json!({ "requestId": question["id"] })]);
    assert_eq!(editor.statuses(), ["pending", "failed"]);

    let yes = json!({ "outcome": { "outcome": "selected", "optionId": "allow_once" } });
    editor.write(json!({ "id": question["id"], "result": yes })).await;
    assert_eq!(editor.prompt(&session, "again").await["stopReason"], "end_turn");
    assert!(!place.work().join("made").exists());
}

#[tokio::test]
async fn a_sub_agents_question_is_a_call_of_its_own() {
    let place = Place::new();
    let task = Step::call("task", json!({ "description": "make", "prompt": "make it" }));
    let steps = [task, bash("touch made"), Step::say("made"), Step::say("ok")];
    let mut editor = Editor::start(&place, Settings::default(), steps).await;
    editor.choices.push_back("allow_once");
    editor.run_one_turn().await;
    assert_eq!(editor.statuses(), ["in_progress", "pending", "completed", "completed"]);
    assert!(place.work().join("made").exists());
    let listed = editor.ask("session/list", json!({})).await;
    assert_eq!(listed["sessions"].as_array().unwrap().len(), 1, "{listed}");
}

#[tokio::test]
async fn a_folders_settings_wait_for_trust_which_the_first_prompt_asks_for() {
    for (choices, is_trusted) in [(vec!["allow_once"], true), (vec!["reject_once"; 2], false)] {
        let place = Place::new();
        place.put(".agents/config.toml", "allow = ['bash(touch *)']");
        let steps = [bash("touch made"), Step::say("ok")];
        let mut editor = Editor::start(&place, Settings::default(), steps).await;
        let session = editor.open().await;
        editor.ask("session/set_mode", json!({ "sessionId": session, "modeId": "edits" })).await;
        let id = editor.begin(&session, "cancelled").await;
        editor.until(is_question).await;
        editor.cancel(&session).await;
        assert_eq!(editor.response(id).await["stopReason"], "cancelled");

        editor.choices.extend(choices);
        assert_eq!(editor.prompt(&session, "go").await["stopReason"], "end_turn");
        assert!(editor.received.iter().any(shows("bash(touch *)")));
        assert_eq!(place.work().join("made").exists(), is_trusted);
        assert_eq!(editor.text("agent_message").contains("config.toml"), !is_trusted);
        assert_eq!(editor.updates("current_mode_update").len(), 1, "the mode was lost");
        assert_eq!(
            editor.ask("session/list", json!({})).await["sessions"][0]["sessionId"],
            session
        );
    }
}
