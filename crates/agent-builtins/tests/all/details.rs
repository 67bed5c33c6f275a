//! What the tools tell front ends about their calls.

use agent_protocol::ResultStatus;
use agent_tools::ToolContext;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::folder::Folder;
use crate::scratch_shell::{ScratchShell, result_of};

#[test]
fn file_tools_give_their_kind_title_and_paths() {
    let folder = Folder::new();
    folder.put("src", "");
    for (tool, arguments, kind, title) in [
        ("read", json!({"path": "src"}), "read", "src"),
        ("grep", json!({"pattern": "fn", "path": "src"}), "search", "fn in src"),
        ("glob", json!({"pattern": "*.rs", "path": "src"}), "search", "*.rs in src"),
        ("write", json!({"content": "a", "path": "src"}), "edit", "src"),
    ] {
        let wanted = json!({"kind": kind, "title": title, "paths": [folder.path("src")]});
        assert_eq!(json!(folder.prepare(tool, arguments).facts()), wanted);
    }
}

#[test]
fn a_change_gives_its_hunks_and_counts() {
    let folder = Folder::new();
    let files = |tool, arguments| json!(folder.call(tool, arguments).details)["files"].take();
    let change = |change, added, removed, diff: &str| {
        let diff = json!({"text": diff, "lines": diff.lines().count()});
        let path = folder.path("a");
        json!([{"path": path, "change": change, "added": added, "removed": removed, "diff": diff}])
    };
    let write = json!({"path": "a", "content": "++one\n--two\n"});
    let created = change("created", 2, 0, "@@ -0,0 +1,2 @@\n+++one\n+--two\n");
    assert_eq!(files("write", write.clone()), created);
    assert_eq!(files("write", write), Value::Null, "nothing changed");
    assert_eq!(
        files("edit", json!({"path": "a", "old_string": "--two", "new_string": "2"})),
        change("modified", 1, 1, "@@ -1,2 +1,2 @@\n ++one\n---two\n+2\n")
    );

    folder.put("binary", [0, 1, 2, 0]);
    folder.call("read", json!({"path": "binary"}));
    let replaced = &files("write", json!({"path": "binary", "content": "text\n"}))[0];
    assert_eq!([&replaced["added"], &replaced["removed"]], [1, 0]);
}

async fn command(shell: &ScratchShell, tool: &str, arguments: Value) -> Value {
    json!(shell.call(tool, arguments).await.details)["command"].take()
}

#[tokio::test]
async fn a_command_gives_its_ending_and_output() {
    let shell = ScratchShell::new();
    let output = json!({"text": "a\n", "lines": 1});
    for (line, state, field, number) in [
        ("echo a", "exited", "status", 0),
        ("echo a; exit 3", "exited", "status", 3),
        ("echo a; kill -9 $$", "killed", "signal", 9),
    ] {
        let wanted = json!({"line": line, "state": state, field: number, "output": output});
        assert_eq!(command(&shell, "bash", json!({"command": line})).await, wanted);
    }
    let slow = command(&shell, "bash", json!({"command": "sleep 300", "timeout_s": 0.01})).await;
    assert_eq!(slow["state"], "timed_out");

    let long = &command(&shell, "bash", json!({"command": "seq 100000"})).await["output"];
    assert!(long["text"].as_str().unwrap().ends_with("\n99999\n100000\n"));
    assert_eq!((&long["lines"], &long["cut"]), (&json!(100_000), &json!(true)));
}

#[tokio::test]
async fn an_interrupted_command_gives_its_output_so_far() {
    let (shell, abort) = (ScratchShell::new(), CancellationToken::new());
    let cx = ToolContext::new("call").with_cancellation(abort.clone()).with_progress(move |_| {
        abort.cancel();
        async {}
    });
    let result =
        result_of(&shell.prepare("bash", json!({"command": "echo a; sleep 300"})), cx).await;
    assert_eq!(result.status, ResultStatus::Interrupted);
    let command = &json!(result.details)["command"];
    assert_eq!([&command["state"], &command["output"]["text"]], ["stopped", "a\n"]);
}

#[tokio::test]
async fn a_job_gives_its_id_from_start_to_end() {
    let (shell, line) = (ScratchShell::new(), "echo a; exit 4");
    let started = command(&shell, "bash", json!({"command": line, "background": true})).await;
    assert_eq!((&started["state"], &started["job"]), (&json!("running"), &json!(1)));
    let output = json!({"text": "a\n", "lines": 1});
    assert_eq!(
        command(&shell, "job", json!({"id": 1, "action": "wait"})).await,
        json!({"line": line, "state": "exited", "status": 4, "job": 1, "output": output})
    );
}
