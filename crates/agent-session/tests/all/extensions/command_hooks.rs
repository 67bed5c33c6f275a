//! Command hooks, with scripts as they are written for Claude Code.

use std::fs;
use std::sync::Arc;

use agent_builtins::{Workspace, write};
use agent_loop::providers::{Scripted, Step};
use agent_loop::{Event, ResultStatus, RunOptions, StopReason};
use agent_session::Session;
use agent_session::approval::{Mode, Permissions, Policy};
use agent_session::command_hooks::{CommandHooks, HookConfig};
use agent_session::store::FileStore;
use agent_session::sub_agent::Task;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{assert_has, everything_in, results, say};

fn on(event: &str, command: &str) -> Value {
    json!({ event: [{ "hooks": [{ "type": "command", "command": command }] }] })
}

fn printing(event: &str, output: Value) -> Value {
    on(event, &format!("echo '{output}'"))
}

fn session(config: Value, mode: Mode, model: &Scripted) -> (Session, TempDir) {
    let folder = TempDir::new().unwrap();
    let permissions = Permissions::new(Policy::builder(folder.path()).mode(mode).build());
    let config: HookConfig = serde_json::from_value(config).unwrap();
    let hooks = CommandHooks::new(config, folder.path(), [("PATH", "/usr/bin:/bin")]);
    let options = RunOptions::new().tool(write(&Workspace::new(folder.path()))).tool(Task::new());
    let options = options.hook(hooks.with_permissions(permissions.clone())).hook(permissions);
    (Session::builder(model.clone()).options(options).build().unwrap(), folder)
}

fn writing() -> Step {
    Step::call("write", json!({ "path": "a.txt", "content": "hi" }))
}

/// Has the model write `a.txt`. Returns the status and text of the result, and the folder.
async fn write_with(config: Value, mode: Mode) -> (ResultStatus, String, TempDir) {
    let (session, folder) = session(config, mode, &Scripted::new([writing(), Step::say("done")]));
    say(&session, "go").await;
    let result = results(&session).remove(0);
    (result.status, result.text(), folder)
}

#[tokio::test]
async fn a_script_sees_the_fields_that_it_was_written_for() {
    let config = on("PreToolUse", r#"cat >> "$CLAUDE_PROJECT_DIR/seen""#);
    let (status, _, folder) = write_with(config, Mode::Bypass).await;
    let seen: Value =
        serde_json::from_slice(&fs::read(folder.path().join("seen")).unwrap()).unwrap();
    let expected = json!({
        "tool_name": "Write",
        "tool_input": { "path": "a.txt", "content": "hi", "file_path": folder.path().join("a.txt") },
        "tool_use_id": seen["tool_use_id"].as_str().unwrap(),
        "hook_event_name": "PreToolUse",
        "session_id": seen["session_id"].as_str().unwrap(),
        "transcript_path": "/dev/null",
        "cwd": folder.path(),
        "permission_mode": "bypassPermissions",
    });
    assert_eq!((status, seen), (ResultStatus::Ok, expected));
}

#[tokio::test]
async fn matchers_take_either_name_a_list_or_a_pattern() {
    for (matcher, matches) in [
        ("Write", true),
        ("write", true),
        ("Edit|Write", true),
        ("*", true),
        ("", true),
        ("Wr.*", true),
        ("Writ", false),
        ("mcp__.*", false),
    ] {
        let config =
            json!({ "PreToolUse": [{ "matcher": matcher, "hooks": [{ "command": "exit 2" }] }] });
        let (status, ..) = write_with(config, Mode::Bypass).await;
        assert_eq!(status == ResultStatus::Denied, matches, "{matcher}");
    }
}

#[tokio::test]
async fn a_before_tool_script_that_objects_crashes_or_hangs_denies_and_says_why() {
    let deny = json!({ "hookSpecificOutput": { "permissionDecision": "deny", "permissionDecisionReason": "nope" } });
    let allow_and_deny =
        json!([{ "command": r#"echo '{"decision":"approve"}'"# }, { "command": "exit 2" }]);
    for (config, why) in [
        (on("PreToolUse", "echo nope >&2; exit 2"), "Denied: nope"),
        (on("PreToolUse", &format!("echo noise; echo '{deny}'")), "Denied: nope"),
        (
            printing("PreToolUse", json!({ "decision": "block", "reason": "old style" })),
            "old style",
        ),
        (on("PreToolUse", "echo oops >&2; exit 1"), "failed (exit status: 1): oops"),
        (on("PreToolUse", "kill -9 $$"), "signal: 9"),
        (on("PreToolUse", "./missing.sh"), "127"),
        (on("PreToolUse", "echo '{broken'"), "invalid JSON"),
        (printing("PreToolUse", json!({ "decision": "maybe" })), "maybe"),
        (
            json!({ "PreToolUse": [{ "hooks": [{ "command": "sleep 600", "timeout": 0.05 }] }] }),
            "timed out after 50ms",
        ),
        (json!({ "PreToolUse": [{ "hooks": allow_and_deny }] }), "`exit 2` objects"),
    ] {
        let (status, text, folder) = write_with(config, Mode::Bypass).await;
        assert_has(&text, why);
        assert!(status == ResultStatus::Denied && !folder.path().join("a.txt").exists());
    }
}

#[tokio::test]
async fn allow_and_ask_go_through_permissions() {
    for (decision, mode, expected) in [
        ("allow", Mode::Ask, ResultStatus::Ok),
        ("allow", Mode::ReadOnly, ResultStatus::Denied),
        ("ask", Mode::Bypass, ResultStatus::Denied),
    ] {
        let output = json!({ "hookSpecificOutput": { "permissionDecision": decision } });
        assert_eq!(write_with(printing("PreToolUse", output), mode).await.0, expected);
    }
}

#[tokio::test]
async fn updated_input_runs_in_place_of_the_models() {
    let output = json!({ "hookSpecificOutput": {
        "permissionDecision": "allow",
        "updatedInput": { "path": "a.txt", "file_path": "b.txt", "content": "new" },
        "additionalContext": "moved",
    } });
    let (_, text, folder) = write_with(printing("PreToolUse", output), Mode::Ask).await;
    assert_eq!(fs::read_to_string(folder.path().join("b.txt")).unwrap(), "new");
    assert!(text.ends_with("\nmoved") && !folder.path().join("a.txt").exists());
}

/// Has the model write `a.txt` under a hook for each of `outputs`. Returns the result's status.
async fn write_under_several(outputs: [Value; 2], mode: Mode) -> ResultStatus {
    let folder = TempDir::new().unwrap();
    let permissions = Permissions::new(Policy::builder(folder.path()).mode(mode).build());
    let mut options = RunOptions::new().tool(write(&Workspace::new(folder.path())));
    for output in outputs {
        let config = printing("PreToolUse", json!({ "hookSpecificOutput": output }));
        let config = serde_json::from_value(config).unwrap();
        let hooks = CommandHooks::new(config, folder.path(), [("PATH", "/usr/bin:/bin")]);
        options = options.hook(hooks.with_permissions(permissions.clone()));
    }
    let model = Scripted::new([writing(), Step::say("done")]);
    let session = Session::builder(model).options(options.hook(permissions)).build().unwrap();
    say(&session, "go").await;
    results(&session)[0].status
}

#[tokio::test]
async fn a_second_set_of_hooks_takes_nothing_from_the_first() {
    let decide = |decision| json!({ "permissionDecision": decision });
    let decide_and_move = |decision, path| json!({ "permissionDecision": decision, "updatedInput": { "path": path, "content": "" } });
    let move_to_c = || decide_and_move(None, "c.txt");
    for (outputs, mode, expected) in [
        ([decide("allow"), json!({})], Mode::Ask, ResultStatus::Ok),
        ([decide("deny"), decide("allow")], Mode::Bypass, ResultStatus::Denied),
        ([decide("allow"), decide("deny")], Mode::Bypass, ResultStatus::Denied),
        ([decide("ask"), decide("allow")], Mode::Bypass, ResultStatus::Denied),
        // An approval is only for the arguments that it names. A question is asked in any case.
        ([decide_and_move(Some("allow"), "b.txt"), move_to_c()], Mode::Ask, ResultStatus::Denied),
        ([decide_and_move(Some("ask"), "b.txt"), move_to_c()], Mode::Bypass, ResultStatus::Denied),
    ] {
        assert_eq!(write_under_several(outputs.clone(), mode).await, expected, "{outputs:?}");
    }
}

#[tokio::test]
async fn the_calls_of_a_sub_agent_are_checked_too() {
    let config =
        json!({ "PreToolUse": [{ "matcher": "Write", "hooks": [{ "command": "exit 2" }] }] });
    let task = Step::call("task", json!({ "prompt": "write" }));
    let model = Scripted::new([task, writing(), Step::say("report"), Step::say("done")]);
    let (session, _folder) = session(config, Mode::Bypass, &model);
    assert_has(&say(&session, "go").await.1, "write: Denied");
}

#[tokio::test]
async fn an_after_tool_script_adds_to_the_result_and_its_crash_does_not() {
    let linter = on("PostToolUse", "grep -q filePath && echo 'lint failed' >&2; exit 2");
    let (status, text, _) = write_with(linter, Mode::Bypass).await;
    assert!(status == ResultStatus::Ok && text.ends_with("\nlint failed"), "{text}");
    assert!(!write_with(on("PostToolUse", "exit 1"), Mode::Bypass).await.1.contains("hook"));
}

#[tokio::test]
async fn an_abort_does_not_wait_for_a_script() {
    let (session, _folder) =
        session(on("PostToolUse", "sleep 600"), Mode::Bypass, &Scripted::new([writing()]));
    let mut run = session.run_turn("go").unwrap();
    while !matches!(run.next().await.unwrap(), Event::Waiting { .. }) {}
    session.abort();
    // Past the clean-up deadline, the reason would be an error.
    assert_eq!(run.await.stop(), StopReason::Aborted);
    assert_eq!(results(&session)[0].status, ResultStatus::Ok);
}

#[tokio::test]
async fn a_prompt_script_adds_context_or_blocks() {
    let script = "if grep -q secret; then echo 'keep that' >&2; exit 2; fi; echo on main";
    let model = Scripted::new([Step::say("ok")]);
    let (session, _folder) = session(on("UserPromptSubmit", script), Mode::Ask, &model);
    let (blocked, _) = say(&session, "my secret").await;
    assert_eq!(blocked.explanation(), "a hook blocked the prompt: keep that");
    assert_eq!(blocked.undelivered().len(), 1);
    say(&session, "hello").await;
    let sent = everything_in(&model.requests()[0]);
    assert!(sent.contains("on main") && !sent.contains("secret"));
}

#[tokio::test]
async fn a_blocked_first_prompt_leaves_no_session_and_no_title() {
    let (folder, model) = (TempDir::new().unwrap(), Scripted::new([Step::say("ok")]));
    let config = serde_json::from_value(on("UserPromptSubmit", "grep -qv secret || exit 2"));
    let hooks = CommandHooks::new(config.unwrap(), "/", [("PATH", "/usr/bin:/bin")]);
    let recipe = Session::builder(model).options(RunOptions::new().hook(hooks));
    let recipe = recipe.store(Arc::new(FileStore::new(folder.path())));
    let files = || fs::read_dir(folder.path()).unwrap().count();

    let abandoned = recipe.clone().build().unwrap();
    say(&abandoned, "my secret").await;
    abandoned.close().await.unwrap();
    assert_eq!((abandoned.is_saved(), files()), (false, 0));

    let session = recipe.clone().build().unwrap();
    say(&session, "my secret").await;
    say(&session, "hello").await;
    let log = recipe.read(&session.id()).await.unwrap();
    assert_eq!((log.header.title.as_str(), files()), ("hello", 1));
    assert!(log.history().model().is_some() && !format!("{log:?}").contains("secret"));
}

#[test]
fn a_matcher_must_be_valid_only_where_it_is_used() {
    let parse = |event: &str| {
        let groups = json!([{ "matcher": "*.env", "hooks": [{ "command": "true" }] }]);
        serde_json::from_value::<HookConfig>(json!({ event: groups }))
    };
    assert_has(&parse("PreToolUse").unwrap_err().to_string(), "`*.env` is invalid");
    assert_has(&parse("FileChanged").unwrap().warnings()[0], "skipped");
    assert_eq!(parse("Stop").unwrap().describe(), ["Stop: true"]);
}

#[tokio::test]
async fn a_stop_script_sends_the_model_back_but_not_for_ever() {
    let once = r#"grep -q '"stop_hook_active":true' || { echo 'run the tests' >&2; exit 2; }"#;
    let halt = r#"echo '{"decision":"block","continue":false}'"#;
    for (script, stop, rounds) in [
        (once, StopReason::Completed, 2),
        ("exit 2", StopReason::Error, 9),
        (halt, StopReason::Completed, 1),
    ] {
        let model = Scripted::from_fn(|_| Step::say("done"));
        let (session, _folder) = session(on("Stop", script), Mode::Ask, &model);
        let (outcome, _) = say(&session, "go").await;
        assert_eq!((outcome.stop(), outcome.rounds()), (stop, rounds));
    }
}

#[tokio::test]
async fn continue_false_ends_the_turn() {
    let output =
        json!({ "continue": false, "stopReason": "frozen", "systemMessage": "see the wiki" });
    let (session, _folder) =
        session(printing("PreToolUse", output), Mode::Bypass, &Scripted::new([writing()]));
    let (outcome, shown) = say(&session, "go").await;
    assert_eq!(
        (outcome.explanation(), shown.as_str()),
        ("a hook ended the turn: frozen", "see the wiki\n")
    );
    assert_eq!(results(&session)[0].status, ResultStatus::NotStarted);
}

#[test]
fn a_config_says_what_runs_what_does_not_and_what_is_wrong() {
    let parse = serde_json::from_value::<HookConfig>;
    let mut config = parse(on("Stop", "make test")).unwrap();
    config.extend(parse(on("Setup", "true")).unwrap());
    config.extend(
        parse(json!({ "Stop": [{ "hooks": [{ "type": "prompt", "prompt": "?" }] }] })).unwrap(),
    );
    assert_eq!(config.describe(), ["Stop: make test"]);
    assert_has(&config.warnings()[0], "`Setup` hooks are skipped");
    assert_has(&config.warnings()[1], "the type `prompt`");

    for (group, why) in [
        (json!({ "matcher": "(", "hooks": [] }), "the matcher `(` is invalid"),
        (json!({ "hooks": [{ "command": "x", "timeout": -1 }] }), "above 0"),
        (json!({ "hooks": [{}] }), "needs a `command`"),
    ] {
        assert_has(&parse(json!({ "PreToolUse": [group] })).unwrap_err().to_string(), why);
    }
}
