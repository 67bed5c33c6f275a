//! The sandbox. Where the system cannot enforce it, these tests check that nothing claims it does.

use std::fs;
use std::net::TcpListener;
use std::path::Path;

use agent_builtins::Shell;
use agent_tools::{Effect, ToolContext};
use serde_json::json;
use tempfile::TempDir;
use test_support::needs;

use crate::scratch_shell::{ScratchShell, result_of};

const HINT: &str = "`outside_sandbox: true`";

fn closed_folder() -> Option<TempDir> {
    needs(test_support::closed_folder(env!("CARGO_TARGET_TMPDIR")))
}

fn plain_folder() -> TempDir {
    closed_folder().unwrap_or_else(|| tempfile::tempdir().unwrap())
}

fn sandboxed(variables: &[(&str, &str)], writable: &[&Path]) -> Option<ScratchShell> {
    let shell = ScratchShell::with(plain_folder(), variables, |shell| {
        shell.with_writable_folders(writable)
    });
    shell.shell.set_sandboxed(true);
    let is_enforced = needs(Shell::check_sandbox()).is_some();
    let effect = if is_enforced { Effect::SandboxedCommand } else { Effect::Command };
    let call = shell.prepare("bash", json!({"command": "ls"}));
    assert_eq!(*call.effects(), effect("ls".into()).into());
    is_enforced.then_some(shell)
}

#[tokio::test]
async fn the_workspace_and_temporary_and_configured_folders_are_writable() {
    let cache = plain_folder();
    let variables = [("CACHE", cache.path().to_str().unwrap())];
    let Some(shell) = sandboxed(&variables, &[cache.path(), "/no/such".as_ref()]) else { return };
    let line = "set -e; mkdir -p a/b; echo 1 > a/b/f; ln a/b/f g; ln -s g h; cp g $CACHE/c; \
        rm $(mktemp) $(mktemp /tmp/sandbox.XXXXXX); echo > /dev/null; echo fine > /dev/stderr";
    assert_eq!(shell.run(line).await, "fine\n[exit status 0]");
    assert!(cache.path().join("c").exists());
}

#[tokio::test]
async fn nothing_else_is_writable_and_the_refusal_is_explained() {
    let Some(outside) = closed_folder() else { return };
    fs::write(outside.path().join("kept"), "precious").unwrap();
    let Some(shell) = sandboxed(&[("OUT", outside.path().to_str().unwrap())], &[]) else { return };
    for line in [
        "echo > $OUT/new",
        "echo >> $OUT/kept",
        ": > $OUT/kept",
        "rm -f $OUT/kept",
        "mv $OUT/kept .",
        "mkdir $OUT/folder",
        "ln $OUT/kept hard && echo > hard",
        "ln -s $OUT door && echo > door/new",
    ] {
        let text = shell.run(line).await;
        assert!(text.contains(HINT) && !text.contains("status 0"), "{line}: {text}");
    }
    shell.call("bash", json!({"command": "echo > $OUT/new", "background": true})).await;
    assert!(shell.call("job", json!({"id": 1, "action": "wait"})).await.text().contains(HINT));

    assert_eq!(fs::read_dir(outside.path()).unwrap().count(), 1);
    assert_eq!(shell.run("cat $OUT/kept; false").await, "precious\n[exit status 1]");
}

#[tokio::test]
async fn a_link_in_place_of_a_writable_folder_widens_nothing() {
    let Some(outside) = closed_folder() else { return };
    let variables = [("OUT", outside.path().to_str().unwrap())];
    let Some(shell) = sandboxed(&variables, &["cache".as_ref()]) else { return };
    let plant = "rmdir $TMPDIR && ln -s $OUT $TMPDIR && ln -s $OUT cache";
    assert_eq!(shell.run(plant).await, "[exit status 0]");
    assert!(shell.run("touch $OUT/new").await.contains(HINT));
    assert!(!outside.path().join("new").exists());
}

#[tokio::test]
async fn tcp_is_refused_unless_the_call_asks_to_run_outside() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let line = format!("exec 3<>/dev/tcp/127.0.0.1/{}", server.local_addr().unwrap().port());
    let Some(shell) = sandboxed(&[], &[]) else { return };
    let refused = shell.run(&line).await;
    // It must be `socket` that fails: Landlock alone stops `connect`, but not for every protocol.
    assert!(refused.contains("socket: Permission denied") && refused.contains(HINT), "{refused}");

    let outside = shell.prepare("bash", json!({"command": line, "outside_sandbox": true}));
    assert_eq!(*outside.effects(), Effect::Command(line).into());
    assert_eq!(result_of(&outside, ToolContext::new("call")).await.text(), "[exit status 0]");
}

#[tokio::test]
async fn a_call_judged_as_sandboxed_stays_inside_when_the_switch_is_flipped() {
    let Some(outside) = closed_folder() else { return };
    let Some(shell) = sandboxed(&[("OUT", outside.path().to_str().unwrap())], &[]) else { return };
    let arguments = json!({"command": "touch $OUT/new"});
    let before = shell.prepare("bash", arguments.clone());
    shell.shell.set_sandboxed(false);
    let after = shell.prepare("bash", arguments);
    assert_eq!(*after.effects(), Effect::Command("touch $OUT/new".into()).into());

    assert!(result_of(&before, ToolContext::new("call")).await.is_error());
    assert!(!outside.path().join("new").exists());
    assert!(!result_of(&after, ToolContext::new("call")).await.is_error());
}

#[tokio::test]
async fn a_real_cargo_test_works_inside() {
    let is_needed =
        |name: &str| name.starts_with("RUSTUP_") || ["HOME", "CARGO_HOME"].contains(&name);
    let own: Vec<_> = std::env::vars().filter(|(name, _)| is_needed(name)).collect();
    let variables: Vec<_> = own.iter().map(|(name, value)| (&**name, &**value)).collect();
    let Some(shell) = sandboxed(&variables, &[]) else { return };
    let manifest =
        "[package]\nname = 'tiny'\nedition = '2024'\n[lib]\npath = 'lib.rs'\n[workspace]";
    fs::write(shell.path("Cargo.toml"), manifest).unwrap();
    fs::write(shell.path("lib.rs"), "#[test] fn adds() { assert_eq!(1 + 1, 2); }").unwrap();
    let text = shell.run("cargo test --target-dir target").await;
    assert!(text.contains("test adds ... ok") && text.ends_with("[exit status 0]"), "{text}");
}
