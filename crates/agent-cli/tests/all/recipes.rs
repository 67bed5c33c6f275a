//! Runs the recipes of `docs/scripts.md` as they are written.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use agent_builtins::Shell;
use serde_json::json;
use test_support::needs;
use wiremock::ResponseTemplate;

use crate::stage::{Ran, Stage, call, refuse_key, say};

/// The blocks of shell code under this heading.
fn recipe(heading: &str) -> Vec<&'static str> {
    let mut sections = include_str!("../../../../docs/scripts.md").split("\n## ");
    let section = sections.find(|section| section.starts_with(heading)).unwrap();
    section.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect()
}

/// A job whose `agent` is the one under test, and whose `sleep` does not wait.
fn job() -> Stage {
    let mut stage = Stage::new();
    put_program(&stage, "bin/sleep", "");
    symlink(env!("CARGO_BIN_EXE_agent"), stage.path("bin/agent")).unwrap();
    stage.put("agent/config.toml", "model = 'any'\nmax_retries = 0");
    let path = format!("{}:{}", stage.path("bin").display(), std::env::var("PATH").unwrap());
    stage.variables.extend([("PATH", path), ("BUILD_ID", "7".into())]);
    stage
}

fn put_program(stage: &Stage, path: &str, script: &str) {
    stage.put(path, format!("#!/bin/sh\n{script}"));
    fs::set_permissions(stage.path(path), fs::Permissions::from_mode(0o755)).unwrap();
}

fn sh(stage: &Stage, script: &str) -> Ran {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script]).current_dir(&stage.folder).env_clear();
    Ran::of(command.envs(stage.variables.clone()).output().unwrap())
}

fn program(name: &str) -> Result<(), String> {
    let ran = Command::new(name).arg("--version").output();
    ran.map(drop).map_err(|error| format!("it needs {name}: {error}"))
}

fn write(path: &str, content: &str) -> ResponseTemplate {
    call("write", &json!({ "path": path, "content": content }))
}

#[test]
fn review_a_diff_into_json() {
    let Some(()) = needs(program("jq").and(program("git"))) else { return };
    let (stage, script) = (job(), recipe("Review a diff")[0]);
    let commit = "git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m a";
    sh(&stage, &format!("git init -q -b main && {commit} && git checkout -q -b topic")).ok();
    sh(&stage, script).ends(1, "stdin was empty");
    assert!(stage.requests().is_empty());

    sh(&stage, &format!("echo the-change > a && git add a && {commit}")).ok();
    for (is_serious, code) in [(false, 0), (true, 1)] {
        let answer =
            json!({ "findings": [{ "path": "a", "problem": "p", "serious": is_serious }] });
        stage.script([say(&answer.to_string())]);
        assert_eq!(sh(&stage, script).ends(code, "").err, "");
        assert!(stage.was_sent("+the-change"));
        assert_eq!(
            fs::read_to_string(stage.path("work/review.json")).unwrap(),
            format!("{answer}\n")
        );
    }
}

#[test]
fn fix_a_failing_test() {
    let sandbox = Shell::check_sandbox().map_err(|why| why.to_string());
    let Some(()) = needs(program("jq").and(sandbox)) else { return };
    let (fix, outage) = (|| write("src/fixed", ""), || ResponseTemplate::new(503));
    let test = || call("bash", &json!({ "command": "./run-tests" }));
    let cases = [
        ("a fix, with an outage", vec![test(), fix(), outage(), test()], 0, 5),
        ("a fix that was not tested", vec![test(), fix()], 1, 3),
        ("a change that does not help", vec![write("src/other", ""), test()], 1, 3),
        ("a change outside src", vec![fix(), write("skip", ""), test()], 1, 4),
        ("a bad key", vec![refuse_key()], 1, 1),
        ("an outage that lasts", vec![outage(); 9], 1, 4),
    ];
    for (case, replies, code, requests) in cases {
        let stage = job();
        put_program(&stage, "work/run-tests", "test -e src/fixed");
        stage.script(replies);
        let ran = sh(&stage, recipe("Fix a failing test")[0]);
        assert_eq!((ran.code, stage.requests().len()), (code, requests), "{case}: {ran:#?}");
    }
}

#[test]
fn go_on_in_a_later_job() {
    let (first, later, scripts) = (job(), job(), recipe("Go on in a later job"));
    first.put("work/task.md", "the-task");
    first.script([say("the-plan")]);
    sh(&first, scripts[0]).ok();
    assert_eq!(fs::read_to_string(first.path("work/plan.md")).unwrap(), "the-plan\n");

    fs::copy(first.path("work/plan.jsonl"), later.path("work/plan.jsonl")).unwrap();
    later.script([write("made", "by the plan")]);
    sh(&later, scripts[1]).ok();
    assert!(later.was_sent("the-task") && later.was_sent("the-plan"));
    assert!(later.path("work/made").exists() && !first.path("work/made").exists());
}
