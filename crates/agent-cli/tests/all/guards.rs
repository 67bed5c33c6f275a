//! A session remembers the guards that it ran under.

use serde_json::json;

use crate::stage::{Stage, call, refuse_key};

const GUARDS: [&str; 7] = [
    "--permission-mode",
    "read-only",
    "--deny",
    "read(private)",
    "--tools",
    "read,write",
    "--strict",
];

#[test]
fn finish_keeps_them_whatever_its_flags_say() {
    let stage = Stage::new();
    stage.put("work/private", "the-secret");
    stage.put("agent/config.toml", "ask = ['read(asked)']");
    stage.script([refuse_key()]);
    stage.run(&[&GUARDS[..], &["go"]].concat()).ends(1, "bad key");

    stage.put("agent/config.toml", "mcp_servers.broken.command = 'false'");
    stage.run(&["-c", "--finish"]).ends(1, "a strict run needs");
    stage.put("agent/config.toml", "");
    stage.put("work/asked", "the-secret");
    stage.script([
        call("read", &json!({ "path": "private" })),
        call("read", &json!({ "path": "asked" })),
        call("write", &json!({ "path": "made", "content": "" })),
    ]);
    let ran = stage.run(&["-c", "--finish", "--permission-mode", "bypass", "--output", "json"]);
    assert!(ran.err.contains("keeps its read-only mode"), "{ran:#?}");
    assert_eq!((&ran.result()["warnings"], &ran.result()["text"]), (&json!([]), &json!("done")));
    assert!(!stage.was_sent("the-secret") && !stage.path("work/made").exists());
    assert_eq!(stage.offered_tools(), ["read", "write"]);
}

#[test]
fn finish_takes_no_permission_from_the_log() {
    let stage = Stage::new();
    stage.script([refuse_key(), call("bash", &json!({ "command": "touch made" }))]);
    stage.run(&["--permission-mode", "bypass", "--allow", "bash", "go"]).ends(1, "");
    stage.run(&["-c", "--finish"]).ends(4, "needed approval");
}

#[test]
fn going_on_names_each_that_is_gone() {
    let stage = Stage::new();
    stage.run(&[&GUARDS[..], &["go"]].concat()).ok();
    let gone = "read-only mode, which is now ask; deny read(private); only the tools `read,write`";
    // A run that fails for it leaves the guards as they were noted.
    stage.run(&["-c", "--strict", "more"]).ends(1, gone);
    stage.run(&[&GUARDS[..], &["-c", "--tools", "read", "--deny", "bash", "more"]].concat()).ok();
    let ran = stage
        .run(&["-c", "--output", "json", "more"])
        .ends(0, "deny bash; only the tools `read`; strict");
    assert_eq!(ran.result()["warnings"][0]["kind"], "guards");
    assert_eq!(stage.run(&["-c", "--quiet", "more"]).ok().err, "");
}

#[test]
fn a_mode_that_is_asked_for_is_said_and_is_no_loss() {
    let stage = Stage::new();
    stage.run(&["--permission-mode", "plan", "plan"]).ok();
    stage
        .run(&["-c", "--strict", "--permission-mode", "edits", "go"])
        .ends(0, "last ran in plan mode");
}

#[test]
fn those_set_in_a_conversation_count_and_slash_resume_compares_too() {
    let stage = Stage::new();
    stage.feed(&["--session-id", "first"], "one\n/permissions read-only\ntwo\n").ok();
    stage.feed(&[], "other\n/resume first\nthree\n").ends(0, "read-only mode, which is now ask");
}
