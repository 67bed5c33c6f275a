//! What holds with nothing but a folder and a provider, and just the same with a `Config`.

use std::process::Command;

use agent_builtins::Shell;
use agent_coder::providers::{Demo, Scripted, Step};
use agent_coder::{Coder, Ending, Mode, ResultStatus, StopReason};
use serde_json::json;

use crate::place::{KEY, Place, bash, call, write};

#[tokio::test]
async fn with_nobody_there_a_change_is_denied_and_the_turn_is_blocked() {
    for place in Place::both_ways() {
        let coder = place.builder().start().await.unwrap();
        assert_eq!(write(&coder, "a.txt").await.status, ResultStatus::Denied);
        assert_eq!(place.read("a.txt"), None);
        assert_eq!(coder.unapproved()[0].rules, ["edit(./a.txt)".parse().unwrap()]);
        assert_eq!(coder.ending(StopReason::Completed), Ending::Blocked);

        let stop = coder.run_turn("Hello.").unwrap().await.stop();
        assert_eq!(coder.ending(stop), Ending::Completed);
    }
}

#[tokio::test]
async fn a_protected_path_is_guarded() {
    for place in Place::both_ways() {
        let coder = place.builder().mode(Mode::Auto).save_in("data").start().await.unwrap();
        for path in [".git/hooks/pre-commit", ".claude/settings.json", ".mcp.json", "data/a"] {
            assert_eq!(write(&coder, path).await.status, ResultStatus::Denied, "{path}");
            assert_eq!(place.read(path), None);
        }
        assert_eq!(write(&coder, "src/a.txt").await.status, ResultStatus::Ok);
    }
}

#[tokio::test]
async fn denied_and_secret_files_are_hidden_from_search() {
    for place in Place::both_ways() {
        place.put(".agents/config.toml", "deny = ['read(by-project.txt)']");
        for name in ["open.txt", "by-project.txt", "by-program.txt", "server.pem"] {
            place.put(name, "needle\n");
        }
        let builder = place.builder().deny("read(by-program.txt)".parse().unwrap());
        let coder = builder.start().await.unwrap();
        let found = call(&coder, "grep", json!({ "pattern": "needle" })).await.text();
        assert!(found.contains("open.txt"), "{found}");
        assert!(!found.contains("by-") && !found.contains("server"), "{found}");
    }
}

/// A test cannot set its own process's variables, so it starts itself again with them.
#[tokio::test]
async fn a_command_sees_no_key_and_no_home_is_read_unasked() {
    if std::env::var("OPENAI_API_KEY").as_deref() != Ok(KEY) {
        let home = tempfile::tempdir().unwrap();
        std::fs::write(home.path().join("config.toml"), "this is not TOML").unwrap();
        let again = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "safeguards::a_command_sees_no_key_and_no_home_is_read_unasked"])
            .envs([("OPENAI_API_KEY", KEY), ("OTHER_TOKEN", KEY)])
            .envs([("HOME", home.path()), ("AGENT_HOME", home.path())])
            .output()
            .unwrap();
        let printed = String::from_utf8_lossy(&again.stdout);
        assert!(printed.contains("1 passed"), "{printed}");
        return assert_eq!(home.path().read_dir().unwrap().count(), 1);
    }
    for place in Place::both_ways() {
        let builder = place.builder().mode(Mode::Bypass).variable("NAMED", "passes");
        let seen = bash(&builder.start().await.unwrap(), "env").await.text();
        assert!(seen.contains("PATH=") && seen.contains("NAMED=passes"), "{seen}");
        assert!(!seen.contains(KEY) && !seen.contains("AGENT_HOME"), "{seen}");
    }
}

#[tokio::test]
async fn a_turn_can_be_undone_unless_that_is_turned_off() {
    for place in Place::both_ways() {
        place.put("kept.txt", "old\n");
        let coder = place.builder().mode(Mode::Bypass).start().await.unwrap();
        assert!(coder.undo().await.unwrap().is_none());
        bash(&coder, "mv kept.txt moved.txt").await;
        assert_eq!(coder.undo().await.unwrap().unwrap().changed().count(), 2);
        assert_eq!((place.read("kept.txt"), place.read("moved.txt")), (Some("old\n".into()), None));
        assert_eq!(coder.session().current_turn(), 0);

        let coder = place.builder().mode(Mode::Bypass).without_undo().start().await.unwrap();
        bash(&coder, "rm kept.txt").await;
        assert_eq!(coder.undo().await.unwrap().unwrap().changed().count(), 0);
    }
}

#[tokio::test]
async fn the_sandbox_follows_the_mode() {
    // Without a sandbox, `auto` asks about a command as `ask` does.
    let in_auto = Shell::check_sandbox().map_or(ResultStatus::Denied, |()| ResultStatus::Ok);
    for place in Place::both_ways() {
        let coder = place.builder().mode(Mode::Auto).start().await.unwrap();
        assert_eq!(bash(&coder, "touch made").await.status, in_auto);
        coder.set_mode(Mode::Ask);
        assert_eq!(bash(&coder, "touch made").await.status, ResultStatus::Denied);
        coder.set_mode(Mode::Auto);
        assert_eq!(bash(&coder, "touch made").await.status, in_auto);
    }
}

#[tokio::test]
async fn a_turn_has_a_limit_on_rounds() {
    let endless = Scripted::from_fn(|request| {
        Step::call("glob", json!({ "pattern": format!("{}", request.messages().len()) }))
    });
    for place in Place::both_ways() {
        let builder = place.builder().provider(endless.clone()).unsaved();
        for (builder, rounds) in [(builder.clone(), 200), (builder.max_rounds(3), 3)] {
            let coder = builder.start().await.unwrap();
            let outcome = coder.run_turn("Go.").unwrap().await;
            assert_eq!((coder.ending(outcome.stop()), outcome.rounds()), (Ending::Limit, rounds));
        }
    }
}

#[tokio::test]
async fn a_recipe_that_cannot_work_says_why() {
    let (place, other) = (Place::new(true), Place::new(false));
    let missing = Coder::builder(place.project.join("absent")).provider(Demo::new());
    let config =
        agent_coder::Config::load(&other.project, other.environment(), Default::default(), |_| {
            agent_config::Trust::Refused
        });
    for (builder, expected) in [
        (Coder::builder(&place.project), "give the builder a provider"),
        (missing, "cannot work in"),
        (place.builder().config(config.unwrap()), "the settings are those of"),
        (other.builder().resume(agent_coder::WhichSession::Latest), "not being saved"),
    ] {
        let error = builder.start().await.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn with_a_sandbox_auto_reads_a_dependency_unasked_but_not_the_agents_own_files() {
    let in_auto = Shell::check_sandbox().map_or(ResultStatus::Denied, |()| ResultStatus::Ok);
    let place = Place::new(true);
    let (source, own) = ("../home/.cargo/registry/src/a/lib.rs", "../home/.config/agent/notes");
    [source, own].into_iter().for_each(|path| place.put(path, "text\n"));
    let coder = place.builder().start().await.unwrap();
    let read = async |path| call(&coder, "read", json!({ "path": path })).await.status;
    assert_eq!(read(source).await, ResultStatus::Denied);
    coder.set_mode(Mode::Auto);
    assert_eq!([read(source).await, read(own).await], [in_auto, ResultStatus::Denied]);
}

#[tokio::test]
async fn without_the_shell_auto_keeps_the_file_tools_in_the_workspace() {
    let place = Place::new(true);
    place.put("../home/notes", "text\n");
    place.put("../home/.config/agent/config.toml", "tools = ['read']");
    let coder = place.builder().mode(Mode::Auto).start().await.unwrap();
    let result = call(&coder, "read", json!({ "path": "../home/notes" })).await;
    assert_eq!(result.status, ResultStatus::Denied);
}

#[tokio::test]
async fn an_unknown_argument_stops_a_write_and_is_named_after_a_read() {
    let place = Place::new(false);
    place.put("a.txt", "old\n");
    let coder = place.builder().mode(Mode::Edits).start().await.unwrap();
    let read = call(&coder, "read", json!({ "path": "a.txt", "encoding": "utf-8" })).await;
    assert_eq!(read.status, ResultStatus::Ok);
    assert!(read.text().contains("old") && read.text().contains("`encoding`, so it was ignored"));

    let misspelt = call(&coder, "read", json!({ "path": "a.txt", "ofset": 2 })).await;
    assert!(misspelt.text().contains("did you mean `offset`?), so nothing was done"));
    let write = json!({ "path": "a.txt", "content": "new", "append": true });
    assert!(call(&coder, "write", write).await.text().contains("`append`, so nothing was done"));
    assert_eq!(place.read("a.txt").unwrap(), "old\n");
}
