//! However a model spells a call, the same rules, hooks and undo apply to it.

use agent_coder::providers::{Scripted, Step};
use agent_coder::{Mode, ResultStatus};
use agent_loop::Model;
use agent_session::command_hooks::CommandHooks;
use serde_json::{Value, json};

use crate::place::{Place, bash, call, prompt, scripted};

fn patch(body: &str) -> Value {
    json!({"patch": format!("*** Begin Patch\n{body}\n*** End Patch")})
}

fn gpt() -> Scripted {
    scripted().with_model(Model::new("openrouter", "openai/gpt-6.2-sol"))
}

#[tokio::test]
async fn other_names_meet_the_same_rules_and_stay_in_the_history() {
    let place = Place::new(false);
    let builder = place.builder().mode(Mode::Bypass).deny("bash".parse().unwrap());
    let coder = builder.start().await.unwrap();
    assert_eq!(call(&coder, "Shell", json!({"cmd": "ls"})).await.status, ResultStatus::Denied);
    let messages = coder.session().messages();
    let sent = messages.iter().flat_map(|message| message.calls()).next().unwrap();
    assert_eq!((&*sent.name, &*sent.arguments), ("Shell", &json!({"cmd": "ls"})));
}

#[tokio::test]
async fn a_command_is_judged_in_the_folder_where_it_runs() {
    let place = Place::new(false);
    ["notes", "open/notes", "closed/notes"].iter().for_each(|name| place.put(name, name));
    std::fs::write(place.home.join("notes"), "private").unwrap();
    let builder = place.builder().deny("read(closed/notes)".parse().unwrap());
    let coder = builder.allow("bash(cat < notes)".parse().unwrap()).start().await.unwrap();
    let run = async |cwd| call(&coder, "bash", json!({"command": "cat < notes", "cwd": cwd})).await;
    assert!(run("open").await.text().starts_with("open/notes"));
    assert!(run("absent").await.text().contains("is not a folder"));
    assert_eq!(run("closed").await.status, ResultStatus::Denied);
    assert_eq!(run("../home").await.status, ResultStatus::Denied);
}

#[tokio::test]
async fn a_command_runs_after_the_folder_was_deleted() {
    let place = Place::new(false);
    let coder = place.builder().mode(Mode::Bypass).start().await.unwrap();
    std::fs::remove_dir(&place.project).unwrap();
    assert!(bash(&coder, "touch here").await.is_error());
    let result = bash(&coder, &format!("cd {} && touch there", place.home.display())).await;
    assert!(result.text().contains("no longer exists") && place.home.join("there").exists());
}

#[tokio::test]
async fn the_model_decides_between_edit_and_apply_patch() {
    let place = Place::new(false);
    let coder = place.builder().start().await.unwrap();
    let other = Scripted::from_fn(|_| Step::say("Done."));
    for (model, expected) in [(gpt(), "apply_patch"), (other, "edit")] {
        coder.session().set_provider(model.clone());
        coder.run_turn(prompt("glob", json!({"pattern": "*"}))).unwrap().await;
        let request = model.requests().remove(0);
        let names = request.tools().iter().map(|tool| tool.name.as_str());
        let editors: Vec<_> = names.filter(|it| ["edit", "apply_patch"].contains(it)).collect();
        assert_eq!(editors, [expected]);
    }
    coder.session().set_provider(gpt());
    coder.set_mode(Mode::Auto);
    place.put("a", "x");
    call(&coder, "edit", json!({"path": "a", "old_string": "x", "new_string": "y"})).await;
    assert_eq!(place.read("a").unwrap(), "y");
}

#[tokio::test]
async fn a_patch_meets_the_rules_and_hooks_for_edits_and_can_be_undone() {
    let place = Place::new(false);
    ["a", "b", "ruled", "guarded"].iter().for_each(|name| place.put(name, "x\n"));
    let guard = r#"! grep -q '"file_path":"[^"]*/guarded"' || exit 2"#;
    let hooks = json!({"PreToolUse": [{"matcher": "Edit|Write", "hooks": [{"command": guard}]}]});
    let path = [("PATH", std::env::var("PATH").unwrap())];
    let hooks = CommandHooks::new(serde_json::from_value(hooks).unwrap(), &place.project, path);
    let builder = place.builder().provider(gpt()).mode(Mode::Auto);
    let builder = builder.deny("edit(ruled)".parse().unwrap()).deny("write".parse().unwrap());
    let coder = builder.hook(hooks).start().await.unwrap();

    let apply = async |rest| {
        call(&coder, "apply_patch", patch(&format!("*** Update File: a\n-x\n+y\n{rest}"))).await
    };
    for rest in ["*** Delete File: ruled", "*** Delete File: guarded", "*** Add File: c\n+x"] {
        assert_eq!(apply(rest).await.status, ResultStatus::Denied, "{rest}");
    }
    assert_eq!(apply("*** Delete File: b").await.status, ResultStatus::Ok);
    assert_eq!([place.read("a"), place.read("b")], [Some("y\n".into()), None]);
    coder.undo().await.unwrap();
    assert_eq!([place.read("a"), place.read("b")], [Some("x\n".into()), Some("x\n".into())]);
}

#[tokio::test]
async fn a_hook_sees_which_folder_a_search_from_home_reads() {
    let place = Place::new(true);
    let guard = format!(r#"! grep -qF '"path":"{}"' || exit 2"#, place.home.display());
    let hooks = json!({"PreToolUse": [{"matcher": "Grep", "hooks": [{"command": guard}]}]});
    let path = [("PATH", std::env::var("PATH").unwrap())];
    let hooks = CommandHooks::new(serde_json::from_value(hooks).unwrap(), &place.project, path);
    let coder = place.builder().mode(Mode::Bypass).hook(hooks).start().await.unwrap();
    for (path, status) in [("$HOME", ResultStatus::Denied), (".", ResultStatus::Ok)] {
        let result = call(&coder, "grep", json!({"pattern": "x", "path": path})).await;
        assert_eq!(result.status, status);
    }
}

#[tokio::test]
async fn a_path_may_start_at_home_and_at_no_other_variable() {
    let place = Place::new(true);
    let coder = place.builder().mode(Mode::Bypass).start().await.unwrap();
    for path in ["~/a", "$HOME/b", "${HOME}/c", "$TMPDIR/d", "$S3_DIR/d", "~root/e"] {
        call(&coder, "write", json!({"path": path, "content": ""})).await;
    }
    assert!(["a", "b", "c"].iter().all(|name| place.home.join(name).exists()));
    assert_eq!(std::fs::read_dir(&place.project).unwrap().count(), 0);
}
