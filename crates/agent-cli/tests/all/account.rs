//! The receipt, `unapproved` and `--finish`.

use std::fs;

use serde_json::json;
use wiremock::ResponseTemplate;

use crate::stage::{Ran, Stage, call, refuse_key, reply, say};

const BYPASS: [&str; 6] = ["--model", "any", "--permission-mode", "bypass", "--output", "jsonl"];

fn bash(command: &str) -> ResponseTemplate {
    call("bash", &json!({ "command": command }))
}

fn edit(old: &str, new: &str) -> ResponseTemplate {
    call("edit", &json!({ "path": "a", "old_string": old, "new_string": new }))
}

#[test]
fn the_receipt_has_the_net_changes_and_what_ran_after_the_last() {
    for session in ["--plain", "--no-session"] {
        let stage = Stage::new();
        stage.put("work/a", "one\n");
        let script = [
            bash("true"),
            edit("one", "two"),
            edit("two", "three"),
            bash("seq 2 > b"),
            bash("exit 3"),
        ];
        stage.script(script);
        let ran = stage.run(&[&BYPASS[..], &[session, "go"]].concat()).ends(
            0,
            "Changed 2 files:\n  modified  a (+1 -1)\n  created   b (+2 -0)\n\
             The last change was made by:\n  exit 0    seq 2 > b\nRun since:\n  exit 3    exit 3\n",
        );
        let receipt = &ran.result()["receipt"];
        assert_eq!(
            receipt["files"][0],
            json!({"path": "a", "change": "modified", "added": 1, "removed": 1})
        );
        assert_eq!([&receipt["commands"][0]["status"], &receipt["commands"][1]["status"]], [0, 3]);
    }
}

#[test]
fn a_failure_inside_a_pipeline_is_in_the_receipt() {
    let stage = Stage::new();
    stage.put("work/a", "one\n");
    stage.script([edit("one", "two"), bash("(exit 3) | tail -1"), bash("yes | head -1")]);
    let ran = stage.run(&[&BYPASS[..], &["go"]].concat()).ends(
        0,
        "  exit 0 (a stage failed: 3 | 0) (exit 3) | tail -1\n  exit 0    yes | head -1\n",
    );
    assert_eq!(ran.result()["receipt"]["commands"][0]["statuses"], json!([3, 0]));
    assert!(stage.was_sent("[exit status 0; an earlier stage of a pipeline failed: 3 | 0]"));
}

#[test]
fn a_kill_during_a_hook_keeps_the_result_and_what_a_hook_removes_is_not_kept() {
    let stage = Stage::new();
    let run_with_hook = |command: &str, more: &[&str]| {
        let hooks = json!({ "PostToolUse": [{ "hooks": [{ "command": command }] }] });
        stage.put("work/.claude/settings.json", json!({ "hooks": hooks }).to_string());
        stage.command(&[&BYPASS[..], &["--trust"], more].concat()).output().unwrap().status.code()
    };
    stage.script([bash("echo once >> runs; expr 1200 + 34")]);
    assert_eq!(run_with_hook("kill -9 $PPID", &["go"]), None);

    stage.script([bash("echo sec''ret")]);
    let hide = json!({ "hookSpecificOutput": { "updatedToolOutput": "hidden" } });
    assert_eq!(run_with_hook(&format!("echo '{hide}'"), &["-c", "--finish"]), Some(0));
    assert!(stage.was_sent("1234") && stage.was_sent("hidden"));
    assert!(!stage.was_sent("Outcome unknown"));
    assert_eq!(fs::read_to_string(stage.path("work/runs")).unwrap(), "once\n");
    let mut search = std::process::Command::new("grep");
    search.args(["-rl", "secret"]).arg(stage.path("agent"));
    assert_eq!(search.output().unwrap().stdout, b"");
}

#[test]
fn a_patch_and_a_list_of_edits_are_in_the_receipt_and_are_undone() {
    let patch = "*** Begin Patch\n*** Update File: a\n*** Move to: b\n@@\n-one\n+1\n*** End Patch";
    let edits = [("one", "1"), ("two", "2")]
        .map(|(old, new)| json!({"old_string": old, "new_string": new}));
    for (model, step, files) in [
        (
            "gpt-5",
            call("apply_patch", &json!({ "patch": patch })),
            "deleted   a (+0 -2)\n  created   b (+2 -0)",
        ),
        ("any", call("edit", &json!({ "path": "a", "edits": edits })), "modified  a (+2 -2)"),
    ] {
        let stage = Stage::new();
        stage.put("work/a", "one\ntwo\n");
        stage.script([step]);
        stage
            .feed(&["--model", model, "--permission-mode", "bypass"], "go\n/undo\n")
            .ends(0, files);
        assert_eq!(fs::read_to_string(stage.path("work/a")).unwrap(), "one\ntwo\n");
        assert!(!stage.path("work/b").exists());
    }
}

#[test]
fn a_job_is_in_the_receipt_where_it_ended_and_not_where_the_model_looked() {
    let job =
        || call("bash", &json!({ "command": "echo $$ > ../pid; exit 7", "background": true }));
    let outlast = || bash("until [ -s ../pid ] && ! kill -0 $(cat ../pid); do sleep 0.01; done");
    let look = call("job", &json!({ "id": 1, "action": "wait" }));
    for (script, times_listed) in [
        (vec![edit("one", "two"), job(), outlast(), bash("true")], 1),
        (vec![edit("one", "two"), job(), look.clone(), look.clone()], 1),
        (vec![job(), outlast(), edit("one", "two"), look], 0),
    ] {
        let stage = Stage::new();
        stage.put("work/a", "one\n");
        stage.script(script);
        let result = stage.run(&[&BYPASS[..], &["go"]].concat()).ends(0, "").result();
        let commands = result["receipt"]["commands"].as_array().unwrap();
        assert_eq!(commands.iter().filter(|it| it["status"] == 7).count(), times_listed);
    }
}

#[test]
fn the_agents_own_output_is_no_change() {
    let stage = Stage::new();
    stage.script([bash(
        "touch a; echo begun; until grep -q 'tool[_]progress' events; do sleep 0.01; done",
    )]);
    let events = fs::File::create(stage.path("work/events")).unwrap();
    let output = stage.command(&[&BYPASS[..], &["go"]].concat()).stdout(events).output().unwrap();
    Ran::of(output).ends(0, "Changed 1 file:\n  created   a\n");
}

#[test]
fn a_failed_undo_changes_only_a_status_of_0() {
    let stage = Stage::new();
    stage.feed(&[], "go\n/rewind 9\n").ends(1, "no turn 9");
    stage.feed(&[], "go\n/rewind 9\nmore\n").ends(1, "no turn 9");
    stage.feed(&[], "go\n/nonsense\n").ends(0, "no command");
    stage.script([bash("touch x")]);
    stage.feed(&[], "go\n/rewind 9\n").ends(4, "no turn 9");
}

#[test]
fn without_checkpoints_the_receipt_says_what_it_cannot_know() {
    let stage = Stage::new();
    stage.put("agent/config.toml", "checkpoints = false");
    stage.put("work/a", "one\n");
    stage.script([bash("touch b"), edit("one", "two")]);
    let expected = "  modified  a (+1 -1)\nNothing was run since.\nThere is no checkpoint";
    stage.run(&[&BYPASS[..], &["go"]].concat()).ends(0, expected);
}

#[test]
fn finish_takes_up_a_turn_that_a_provider_fault_cut_and_then_rests() {
    let stage = Stage::new();
    stage.script([bash("echo once >> count"), refuse_key(), say("finished")]);
    stage.run(&[&BYPASS[..], &["go"]].concat()).ends(1, "");
    for _ in 0..2 {
        let ran = stage.run(&[&BYPASS[..], &["-c", "--finish"]].concat()).ok();
        assert_eq!(ran.result()["receipt"]["files"][0]["path"], "count");
        assert_eq!(stage.requests().len(), 3);
    }
    assert_eq!(fs::read_to_string(stage.path("work/count")).unwrap(), "once\n");
    stage.run(&["--finish"]).ends(2, "--continue");
    stage.run(&["-c", "--finish", "more"]).ends(2, "cannot be used with");
}

#[test]
fn finish_exits_as_a_turn_that_ended_by_itself_did() {
    let cut = |reason| reply(&json!({ "content": "so" }), reason);
    for (step, code) in [(bash("touch x"), 4), (cut("length"), 3), (cut("content_filter"), 1)] {
        let stage = Stage::new();
        stage.script([step]);
        let first = stage.run(&["--output", "jsonl", "go"]).ends(code, "").result();
        let asked = stage.requests().len();
        let again = stage.run(&["--output", "jsonl", "-c", "--finish"]).ends(code, "").result();
        assert_eq!((&again["stop"], &again["unapproved"]), (&first["stop"], &first["unapproved"]));
        assert_eq!(first["unapproved"][0]["rules"][0].is_string(), code == 4);
        assert_eq!(stage.requests().len(), asked);
    }
}

#[test]
fn a_damaged_session_is_named_by_continue_and_keeps_its_checkpoints() {
    let stage = Stage::new();
    stage.put("work/a", "one\n");
    let id_of = |ran: Ran| ran.result()["session_id"].as_str().unwrap().to_owned();
    let other = id_of(stage.run(&[&BYPASS[..], &["other"]].concat()));
    stage.script([edit("one", "two")]);
    let id = id_of(stage.run(&[&BYPASS[..], &["go"]].concat()));
    let log = format!("agent/sessions/{id}.jsonl");
    let whole = fs::read(stage.path(&log)).unwrap();
    stage.put(&log, [b"X", &whole[1..]].concat());
    stage.run(&["-c", "again"]).ends(0, &id);
    stage.run(&["sessions", "delete", &other]).ends(0, "a damaged session may need them");
    stage.put(&log, whole);
    stage.feed(&["-r", &id], "/undo\n").ends(0, "restore      a");

    fs::remove_dir_all(stage.path("agent/checkpoints")).unwrap();
    stage.feed(&["-r", &id], "/redo\n").ends(1, "checkpoint was deleted");
}

#[test]
fn a_lost_line_does_not_shift_what_a_compaction_removed() {
    let stage = Stage::new();
    stage.script((0..6).map(|n| say(&format!("answer-{n} {}", "x".repeat(3000)))));
    let prompts: String = (0..6).map(|n| format!("rule-{n}\n")).collect();
    let ran = stage.feed(&["--output", "jsonl"], prompts + "/compact\n").ends(0, "history changed");
    let log = format!("agent/sessions/{}.jsonl", ran.result()["session_id"].as_str().unwrap());
    let text = fs::read_to_string(stage.path(&log)).unwrap();
    let lines = text.lines().map(|line| if line.contains("answer-1 ") { "garbage" } else { line });
    stage.put(&log, lines.collect::<Vec<_>>().join("\n"));

    stage.feed(&["-c"], "/compact\n").ends(0, "history changed");
    stage.run(&["-c", "go on"]).ok();
    assert!((0..6).all(|n| stage.was_sent(&format!("rule-{n}"))) && !stage.was_sent("answer-0"));
}
