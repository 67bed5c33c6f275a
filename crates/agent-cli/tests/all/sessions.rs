//! Resuming, and `agent sessions`.

use serde_json::json;

use crate::stage::{Stage, call};

/// Runs a turn, and returns its session's id.
fn turn(stage: &Stage, arguments: &[&str]) -> String {
    let ran = stage.run(&[&["--output", "jsonl"], arguments].concat()).ok();
    ran.result()["session_id"].as_str().unwrap().into()
}

#[test]
fn a_session_goes_on_with_its_own_model_unless_another_is_named() {
    let stage = Stage::new();
    stage.put("agent/config.toml", "model = 'usual'");
    let id = turn(&stage, &["-m", "special", "pineapple"]);
    assert_eq!(turn(&stage, &["-c", "again"]), id);
    assert!(stage.was_sent("pineapple") && stage.sent()["model"] == "special");
    stage.feed(&[], format!("/resume {id}\nagain\n")).ends(0, "The model is now openai/special.");
    assert_eq!(stage.sent()["model"], "special");
    assert_eq!(turn(&stage, &["-r", &id[..6], "-m", "other", "again"]), id);
    assert!(stage.was_sent("pineapple") && stage.sent()["model"] == "other");
}

#[test]
fn a_demo_session_goes_on_with_a_real_model() {
    let stage = Stage::new();
    turn(&stage, &["--mock", "echo pineapple"]);
    turn(&stage, &["-c", "again"]);
    assert!(stage.was_sent("pineapple"));
}

#[test]
fn a_fork_leaves_the_original_as_it_was() {
    let stage = Stage::new();
    let id = turn(&stage, &["pineapple"]);
    assert_ne!(turn(&stage, &["-r", &id, "--fork", "mango"]), id);
    assert!(stage.was_sent("pineapple"));
    turn(&stage, &["-r", &id, "again"]);
    assert!(!stage.was_sent("mango"));
    stage.run(&["--fork", "go"]).ends(2, "--continue");
}

#[test]
fn continuing_is_by_folder_and_an_id_works_anywhere() {
    let mut stage = Stage::new();
    let id = turn(&stage, &["pineapple"]);
    std::fs::rename(&stage.folder, stage.path("moved")).unwrap();
    stage.folder = stage.path("moved");
    stage.run(&["-c", "go"]).ends(2, "no saved session");
    stage.run(&["-r", "absent", "go"]).ends(2, "no session `absent`");
    stage.feed(&["-r", &id], "/clear\nmango\n").ends(0, "began elsewhere");
    turn(&stage, &["-c", "go"]);
    assert!(stage.was_sent("mango"));
}

#[test]
fn no_session_saves_nothing() {
    let stage = Stage::new();
    stage.script([call("write", &json!({ "path": "a", "content": "b" }))]);
    stage.run(&["--no-session", "--permission-mode", "bypass", "go"]).ok();
    assert!(stage.path("work/a").exists() && !stage.path("agent").exists());
}

#[test]
fn sessions_are_listed_shown_exported_and_deleted_with_no_provider() {
    let mut stage = Stage::new();
    stage.script([call("task", &json!({ "description": "child", "prompt": "job" }))]);
    let id = turn(&stage, &["pineapple"]);
    stage.variables.retain(|(name, _)| !name.starts_with("OPENAI"));
    let out = |arguments: &[&str]| stage.run(&[&["sessions"], arguments].concat()).ok().out;

    let listed = out(&["list"]);
    assert!(listed.starts_with(&id) && listed.ends_with("pineapple\n"), "{listed}");
    assert_eq!(out(&["list", "--all"]).lines().count(), 2);
    assert!(out(&["show"]).contains("pineapple") && out(&["export", &id]).contains("done"));
    let exported = out(&["export", &id, "--format", "jsonl"]);
    assert!(
        exported.lines().map(serde_json::from_str::<serde_json::Value>).all(|line| line.is_ok())
    );
    assert!(exported.contains("pineapple"));

    stage.run(&["sessions", "delete", ""]).ends(2, "not a session id");
    out(&["delete", &id[..8]]);
    assert_eq!(out(&["list", "--all"]), "");
}

#[cfg(target_os = "linux")]
#[test]
fn an_export_that_cannot_be_written_fails() {
    let stage = Stage::new();
    turn(&stage, &["go"]);
    let full = std::fs::File::create("/dev/full").unwrap();
    crate::stage::Ran::of(stage.command(&["sessions", "export"]).stdout(full).output().unwrap())
        .ends(1, "No space");
}

/// A stage whose model overwrites the file `a`, which holds `precious`.
fn overwriting() -> Stage {
    let stage = Stage::new();
    stage.put("work/a", "precious");
    stage.script([call("bash", &json!({ "command": "echo new > a" }))]);
    stage
}

fn holds_precious(path: &std::path::Path) -> bool {
    match std::fs::read_dir(path) {
        Ok(mut entries) => entries.any(|entry| holds_precious(&entry.unwrap().path())),
        Err(_) => std::fs::read(path).is_ok_and(|content| content == b"precious"),
    }
}

#[test]
fn deleting_a_session_deletes_its_checkpoints() {
    let stage = overwriting();
    let id = turn(&stage, &["--permission-mode", "bypass", "go"]);
    assert!(holds_precious(&stage.path("agent")));
    stage.run(&["sessions", "delete", &id]).ok();
    assert!(!holds_precious(&stage.path("agent")));
}

#[test]
fn an_unsaved_session_can_undo_unless_checkpoints_are_off() {
    for (settings, is_restored) in [("", true), ("checkpoints = false", false)] {
        let stage = overwriting();
        stage.put("agent/config.toml", settings);
        stage.feed(&["--no-session", "--permission-mode", "bypass"], "go\n/undo\n").ok();
        assert_eq!(holds_precious(&stage.path("work")), is_restored);
        assert!(!holds_precious(&stage.path("agent")));
    }
}

#[test]
fn what_a_torn_file_lost_is_said_before_any_turn() {
    let stage = Stage::new();
    let id = turn(&stage, &["go"]);
    let file = format!("agent/sessions/{id}.jsonl");
    let torn = std::fs::read_to_string(stage.path(&file)).unwrap() + "{\"seq";
    for (arguments, lines) in [(&["-c"][..], "/tree".to_owned()), (&[], format!("/resume {id}"))] {
        stage.put(&file, &torn);
        stage.feed(arguments, lines).ends(0, "last entry of 5 bytes");
    }
}

#[test]
fn a_prompt_far_past_the_stated_window_is_not_sent() {
    let stage = Stage::new();
    let ran = stage.feed(&["-p", "--context-window", "8000"], "huge ".repeat(40_000));
    ran.ends(1, "filled by: your messages");
    assert!(stage.requests().is_empty());
}
