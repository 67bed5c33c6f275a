//! `--output-schema`, and the limits on a turn.

use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::time::Duration;

use serde_json::json;

use crate::stage::{Stage, call, say};

const SCHEMA: &str = r##"{
    "type": "object",
    "properties": { "count": { "$ref": "#/$defs/count" } },
    "required": ["count"],
    "$defs": { "count": { "type": "integer" } }
}"##;

fn with_schema() -> Stage {
    let stage = Stage::new();
    stage.put("work/schema.json", format!("\u{feff}{SCHEMA}"));
    stage
}

fn looking() -> impl Iterator<Item = wiremock::ResponseTemplate> {
    (0..20).map(|n| call("glob", &json!({ "pattern": format!("*{n}") })))
}

#[test]
fn a_schema_answer_is_corrected_and_printed_bare() {
    let stage = with_schema();
    let replies = [say(r#"{"count": "two"}"#), say("Here:\n```json\n{\"count\": 2}\n```")];
    stage.script(looking().take(1).chain(replies.clone()));
    assert_eq!(stage.run(&["--output-schema", "schema.json", "go"]).ok().out, "{\"count\":2}\n");
    assert!(stage.was_sent("/count"));

    stage.script(replies);
    let ran = stage.run(&["--output-schema", "schema.json", "--output", "jsonl", "go"]).ok();
    assert_eq!(ran.result()["answer"], json!({ "count": 2 }));
}

#[test]
fn asking_for_a_schema_is_no_change_of_history() {
    let stage = with_schema();
    stage.script([say(r#"{"count": 2}"#)]);
    let ran = stage.run(&["--output-schema", "schema.json", "go"]).ok();
    assert!(!ran.err.contains("history changed"), "{ran:?}");
}

#[test]
fn a_signal_ends_the_wait_for_a_piped_schema() {
    let stage = Stage::new();
    let fifo = stage.path("work/schema");
    assert!(Command::new("mkfifo").arg(&fifo).status().unwrap().success());
    let mut child = stage.command(&["--output-schema", "schema", "go"]).spawn().unwrap();
    let writer = File::create(&fifo).unwrap();
    let kill = format!("kill {}", child.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    drop(writer);
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
}

#[test]
fn a_limit_is_told_in_one_sentence() {
    let stage = Stage::new();
    stage.script(looking());
    stage.run(&["--max-turns", "1", "go"]).ends(3, "\nstopped at the limit of 1 round");
}

#[test]
fn an_answer_that_never_fits_is_a_failure_with_nothing_on_stdout() {
    let stage = with_schema();
    let ran = stage.run(&["--output-schema", "schema.json", "go"]).ends(1, "does not fit");
    assert_eq!((ran.out.as_str(), stage.requests().len()), ("", 3));
}

#[test]
fn a_bad_schema_is_refused_before_any_request() {
    let stage = Stage::new();
    let remote = json!({ "$ref": format!("{}/other.json", stage.url()) }).to_string();
    for (schema, words) in [("{\n,", "line 2"), (r#"{"type": 7}"#, "type"), (&remote, "other.json")]
    {
        stage.put("work/schema.json", schema);
        stage.run(&["--output-schema", "schema.json", "go"]).ends(2, words);
    }
    stage.run(&["--output-schema", "absent.json", "go"]).ends(2, "absent.json");
    assert!(stage.requests().is_empty());
}

#[test]
fn each_limit_stops_the_turn_with_status_3() {
    for (flag, limit, stop) in [
        ("--max-turns", "3", "max_turns"),
        ("--token-budget", "3000", "budget"),
        ("--max-cost", "0.005", "budget"),
    ] {
        let stage = Stage::new();
        stage.put("agent/config.toml", "model = 'm'\nmodels.m.prices = { input = 1, output = 10 }");
        stage.script(looking());
        let result = stage.run(&[flag, limit, "--output", "jsonl", "go"]).ends(3, "").result();
        assert_eq!((&result["stop"], stage.requests().len()), (&json!(stop), 3), "{flag}");
    }
}

#[test]
fn the_time_limit_cuts_a_silent_server() {
    let stage = Stage::new();
    stage.script([say("late").set_delay(Duration::from_secs(600))]);
    stage.run(&["--max-time", "0.05", "go"]).ends(3, "time limit");
}

#[test]
fn a_limit_that_cannot_be_kept_is_a_usage_error() {
    let stage = Stage::new();
    stage.run(&["--max-cost", "1", "-m", "unknown", "go"]).ends(2, "prices = {");
    stage.run(&["--max-cost", "1", "--mock", "go"]).ends(2, "demo model has no price");
    stage.run(&["--max-turns", "0", "go"]).ends(2, "above 0");
    for limit in ["0", "nan", "inf", "5s"] {
        stage.run(&["--max-time", limit, "go"]).ends(2, "above 0");
    }
    assert!(stage.requests().is_empty());
    stage.run(&["--max-time", "1e300", "go"]).ok();
}
