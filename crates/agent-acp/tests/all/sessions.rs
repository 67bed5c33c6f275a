//! Opening, listing and closing sessions, and their controls.

use std::collections::BTreeSet;

use agent_acp::Server;
use agent_coder::providers::Step;
use agent_coder::{Environment, Mode, Settings};
use agent_config::Folders;
use agent_session::store::{FileStore, Header, Store};
use serde_json::{Value, json};

use crate::editor::{Editor, Place, edit, in_mode};

#[tokio::test]
async fn a_closed_session_is_listed_and_replayed_as_it_was_shown() {
    let place = Place::new();
    place.put("a.txt", "old\n");
    let steps = [edit("a.txt", "old", "new"), Step::say("answer")];
    let mut first = Editor::start(&place, in_mode(Mode::Edits), steps).await;
    let session = first.run_one_turn().await;

    let mut second = Editor::start(&place, Settings::default(), [Step::say("more")]).await;
    assert_eq!(second.load(&session).await["code"], -32603, "it is open in the first");
    first.ask("session/close", json!({ "sessionId": session })).await;
    assert_eq!(first.prompt(&session, "closed").await["code"], -32002);

    let listed = &second.ask("session/list", json!({ "cwd": place.work() })).await["sessions"][0];
    assert_eq!(
        [&listed["sessionId"], &listed["cwd"], &listed["title"]],
        [&session, &json!(place.work()), &json!("go")]
    );
    assert_eq!(second.ask("session/list", json!({ "cwd": "/" })).await, json!({ "sessions": [] }));
    second.load(&session).await;
    assert_eq!([second.text("user_message"), second.text("agent_message")], ["go", "answer"]);
    assert_eq!(second.updates("tool_call").last(), first.updates("tool_call").last());
    assert!(first.text("agent_message").contains("a.txt"), "the receipt is missing");
    second.prompt(&session, "next").await;
    assert!(second.sent().contains("answer"));
}

#[tokio::test]
async fn a_mode_is_set_by_either_method_or_by_a_command() {
    let mut editor = Editor::start(&Place::new(), Settings::default(), []).await;
    let session = editor.open().await;
    editor.ask("session/set_mode", json!({ "sessionId": session, "modeId": "plan" })).await;
    let option = |id, value| json!({ "sessionId": session, "configId": id, "value": value });
    let options = editor.ask("session/set_config_option", option("mode", "edits")).await;
    assert_eq!(options["configOptions"][0]["currentValue"], "edits");
    editor.prompt(&session, "/permissions read-only").await;
    for bad in [option("mode", "none"), option("none", "ask")] {
        assert_eq!(editor.ask("session/set_config_option", bad).await["code"], -32602);
    }
    let modes: Vec<&Value> =
        editor.updates("current_mode").iter().map(|it| &it["currentModeId"]).collect();
    assert_eq!(modes, ["plan", "edits", "read-only"]);
}

#[tokio::test]
async fn commands_are_offered_but_none_that_would_change_the_sessions_id() {
    let mut editor = Editor::start(&Place::new(), Settings::default(), []).await;
    let session = editor.open().await;
    assert!(
        editor.prompt(&session, "/clear").await["message"]
            .as_str()
            .unwrap()
            .contains("no command /clear")
    );
    let offered = editor.updates("available_commands")[0]["availableCommands"].as_array().unwrap();
    let named = |name: &str| offered.iter().find(|it| it["name"] == name);
    assert!(named("undo").is_some() && named("resume").is_none());
    assert_eq!(named("compact").unwrap()["input"]["hint"], "[FOCUS]");
}

#[tokio::test]
async fn with_no_key_the_editor_is_told_how_to_log_in() {
    let place = Place::new();
    let mut editor = Editor::connect(&place, place.server(Settings::default())).await;
    let refused = editor.ask("session/new", json!({ "cwd": place.work(), "mcpServers": [] })).await;
    assert_eq!(refused["code"], -32000);
    assert!(refused["message"].as_str().unwrap().contains("agent --login"));
    assert_eq!(editor.initialize(json!({})).await["authMethods"][0]["type"], Value::Null);
    let hello = editor.initialize(json!({ "auth": { "terminal": true } })).await;
    assert_eq!(hello["authMethods"][0]["args"], json!(["--login"]));
}

#[tokio::test]
async fn a_server_of_the_editors_that_does_not_start_is_a_notice() {
    let place = Place::new();
    let mut editor = Editor::start(&place, Settings::default(), [Step::say("ok")]).await;
    editor.initialize(json!({ "session": { "notices": {} } })).await;
    let env = json!([{ "name": "WORD", "value": "given" }]);
    let server =
        json!({ "name": "ide", "command": "sh", "args": ["-c", "echo $WORD > word"], "env": env });
    let opened =
        editor.ask("session/new", json!({ "cwd": place.work(), "mcpServers": [server] })).await;
    editor.prompt(&opened["sessionId"], "go").await;
    assert_eq!(place.text("word"), "given\n");
    assert!(editor.updates("notice")[0]["title"].as_str().unwrap().contains("ide"));
    assert_eq!(editor.text("agent_message"), "ok");
}

#[tokio::test]
async fn the_model_and_its_thinking_level_are_options() {
    let place = Place::new();
    let home = place.work().join("../home").into_os_string();
    let environment = Environment::new([("HOME", home), ("ANTHROPIC_API_KEY", "made-up".into())]);
    let mut editor = Editor::connect(&place, Server::new(environment, Settings::default())).await;
    let opened = editor.ask("session/new", json!({ "cwd": place.work(), "mcpServers": [] })).await;
    for at in [2, 1] {
        let option = &opened["configOptions"][at];
        let mut values = option["options"].as_array().unwrap().iter().map(|it| &it["value"]);
        let other = values.rfind(|value| **value != option["currentValue"]).unwrap();
        let params =
            json!({ "sessionId": opened["sessionId"], "configId": option["id"], "value": other });
        let set = editor.ask("session/set_config_option", params).await;
        assert_eq!(set["configOptions"][at]["currentValue"], *other, "{set}");
    }
}

#[tokio::test]
async fn the_pages_of_a_list_hold_each_session_once() {
    let place = Place::new();
    let store =
        FileStore::new(Folders::find(&place.work(), &place.environment()).unwrap().sessions());
    let mut saved = BTreeSet::new();
    for _ in 0..101 {
        let header = Header::new(place.work().display().to_string());
        store.create(&header).await.unwrap();
        saved.insert(header.id.to_string());
    }
    let mut editor = Editor::start(&place, Settings::default(), []).await;
    for cwd in [json!(place.work()), Value::Null] {
        let first = editor.ask("session/list", json!({ "cwd": cwd })).await;
        let last =
            editor.ask("session/list", json!({ "cwd": cwd, "cursor": first["nextCursor"] })).await;
        let pages = [&first, &last].map(|page| page["sessions"].as_array().unwrap());
        assert_eq!((pages.map(Vec::len), &last["nextCursor"]), ([100, 1], &Value::Null));
        let ids = pages.into_iter().flatten().map(|it| it["sessionId"].as_str().unwrap().into());
        assert_eq!(ids.collect::<BTreeSet<String>>(), saved);
    }
    assert_eq!(editor.ask("session/list", json!({ "cursor": "x" })).await["code"], -32602);
}
