//! `/undo`, `/redo`, `/rewind` and `/diff` in a session whose model runs each prompt as a command.

use std::sync::{Arc, Mutex};

use agent_builtins::{Shell, Workspace, bash, write};
use agent_loop::providers::{Scripted, Step};
use agent_loop::{Event, RunOptions, async_trait};
use agent_session::checkpoint::{Checkpoints, prune};
use agent_session::commands::{Action, Commands, Picked, Ui, Unattended};
use agent_session::store::{FileStore, MemoryStore, Store};
use agent_session::sub_agent::Task;
use agent_session::{Session, SessionBuilder};
use futures_util::StreamExt;
use serde_json::json;

use super::Site;

impl Site {
    /// The model writes the file that follows `write`, and runs any other prompt.
    pub(super) fn recipe(&self) -> SessionBuilder {
        let model = Scripted::from_fn(|request| {
            let last = request.messages().last().unwrap();
            let prompt = last.text();
            match prompt.strip_prefix("write ") {
                _ if last.results().next().is_some() => Step::say("done"),
                Some(rest) => {
                    let (path, content) = rest.split_once(' ').unwrap_or((rest, "x"));
                    Step::call("write", json!({"path": path, "content": content}))
                }
                None => Step::call("bash", json!({"command": prompt})),
            }
        });
        let shell = Shell::new(&self.root, std::env::vars_os().filter(|(name, _)| name == "PATH"));
        let tools = RunOptions::new().tool(bash(&shell)).tool(write(&Workspace::new(&self.root)));
        Session::builder(model)
            .options(tools)
            .checkpoints(self.checkpoints.clone().watching_jobs(&shell))
    }

    pub(super) async fn session(&self, prompts: &[&str]) -> Session {
        let session = self.recipe().build().unwrap();
        for prompt in prompts {
            ask(&session, prompt).await;
        }
        session
    }
}

pub(super) async fn ask(session: &Session, prompt: &str) {
    session.run_turn(prompt).unwrap().await.into_result().unwrap();
}

async fn type_to(ui: Arc<dyn Ui>, session: &Session, line: &str) -> String {
    match Commands::new().handle(line, session, ui).await {
        Ok(Action::Show(text) | Action::Switched(text)) => text,
        Ok(other) => panic!("{other:?}"),
        Err(error) => format!("error: {error}"),
    }
}

pub(super) async fn type_in(session: &Session, line: &str) -> String {
    type_to(Arc::new(Unattended), session, line).await
}

#[tokio::test]
async fn undo_and_redo_move_the_conversation_and_the_files() {
    let site = Site::new("echo 0 > a; touch gone");
    let session = site.session(&["echo 1 > a", "echo 2 > a; mv gone new"]).await;
    let expected = "Undid turn 2, \"echo 2 > a; mv gone new\"; /redo brings it back.\n  restore      a\n  recreate     gone\n  delete       new\nWhatever was saved while one of the commands ran counts as its work.";
    assert_eq!(type_in(&session, "/undo").await, expected);
    for (line, turn, files) in [
        ("/undo", 0, "0\na\ngone\n"),
        ("/undo", 0, "0\na\ngone\n"),
        ("/redo", 1, "1\na\ngone\n"),
        ("/redo", 2, "2\na\nnew\n"),
        ("/redo", 2, "2\na\nnew\n"),
        ("/undo 2", 2, "2\na\nnew\n"),
        ("/undo --keep-files", 1, "2\na\nnew\n"),
    ] {
        type_in(&session, line).await;
        assert_eq!((session.messages().len(), &*site.sh("cat a; ls")), (turn * 4, files), "{line}");
    }
    ask(&session, "true").await;
    assert_eq!(type_in(&session, "/redo").await, "There is nothing to redo.");
}

#[tokio::test]
async fn rewind_crosses_branches_and_spares_what_the_user_did_between_turns() {
    let site = Site::new("");
    let session = site.session(&["echo 1 > a"]).await;
    site.sh("echo mine > mine");
    ask(&session, "echo 2 > a; touch left").await;
    type_in(&session, "/rewind 1").await;
    ask(&session, "echo 3 > a; touch right").await;

    type_in(&session, "/rewind 2").await;
    assert!(type_in(&session, "/rewind 9").await.starts_with("error: there is no turn 9"));
    assert_eq!(site.sh("cat a; ls"), "2\na\nleft\nmine\n");
    type_in(&session, "/rewind 0").await;
    assert_eq!(site.sh("ls"), "mine\n");
    assert!(type_in(&session, "/rewind").await.contains("\nturn 1: echo 1 > a\nturn 0: (start)\n"));
}

struct PicksSecond;

#[async_trait]
impl Ui for PicksSecond {
    async fn confirm(&self, _question: &str, _preview: &str) -> bool {
        true
    }

    async fn pick(&self, _title: &str, _choices: &[String]) -> Picked {
        Picked::Choice(1)
    }
}

#[tokio::test]
async fn the_list_of_turns_starts_with_the_latest() {
    let site = Site::new("");
    let session = site.session(&["touch a", "touch b", "touch c"]).await;
    type_to(Arc::new(PicksSecond), &session, "/rewind").await;
    assert_eq!((session.current_turn(), &*site.sh("ls")), (2, "a\nb\n"));
}

#[derive(Default)]
struct Declines(Mutex<String>);

#[async_trait]
impl Ui for Declines {
    async fn confirm(&self, _question: &str, preview: &str) -> bool {
        *self.0.lock().unwrap() = preview.into();
        false
    }
}

#[tokio::test]
async fn a_declined_preview_changes_nothing() {
    let (site, ui) = (Site::new(""), Arc::new(Declines::default()));
    let session = site.session(&["touch a"]).await;
    assert!(type_to(ui.clone(), &session, "/undo").await.starts_with("Nothing changed."));
    assert!(ui.0.lock().unwrap().starts_with("  delete       a\n"));
    assert_eq!((session.current_turn(), &*site.sh("ls")), (1, "a\n"));
}

#[tokio::test]
async fn diff_shows_the_agents_changes_alone() {
    let site = Site::new("echo 0 > a");
    let session = site.session(&["echo 1 > a"]).await;
    site.sh("echo mine > mine");
    ask(&session, "echo 2 > a").await;
    assert_eq!(type_in(&session, "/diff").await, "--- a/a\n+++ b/a\n@@ -1 +1 @@\n-0\n+2");
    assert_eq!(type_in(&session, "/diff last").await, "--- a/a\n+++ b/a\n@@ -1 +1 @@\n-1\n+2");
}

#[tokio::test]
async fn diff_names_changes_that_have_no_lines() {
    for (script, words) in [
        ("chmod 755 a", "Mode of a changed from 644 to 755"),
        (r"printf '\0\1\2' > a", "Binary files differ"),
        ("ln -s a link", "+link to a"),
        ("truncate -s 20M big", "big cannot be compared"),
    ] {
        let site = Site::new("echo 0 > a; chmod 644 a");
        let diff = type_in(&site.session(&[script]).await, "/diff").await;
        assert!(diff.contains(words), "{script}: {diff}");
    }
}

#[tokio::test]
async fn a_turn_that_only_reads_stores_nothing() {
    let site = Site::new("echo 0 > a");
    let session = site.session(&["ls && cat a | head -1"]).await;
    assert!(site.stored().is_empty());
    assert!(type_in(&session, "/undo").await.ends_with("back.\nThere was no file to restore."));
}

#[tokio::test]
async fn a_file_tool_saves_its_own_file_alone_and_one_outside_is_named() {
    let site = Site::new("echo build > .gitignore; echo other > other");
    let session = site.session(&["write build/x", "write ../outside/y"]).await;
    assert!(!site.stores("other\n"));
    let report = type_in(&session, "/rewind 0").await;
    assert!(report.contains("outside/y (outside the workspace)"), "{report}");
    assert_eq!(site.sh("ls . ../outside"), ".:\nother\n\n../outside:\ny\n");
}

#[tokio::test]
async fn an_included_folder_is_restored_too() {
    let mut site = Site::new("echo 0 > ../outside/a");
    site.checkpoints = site.checkpoints.including(site.root.join("../outside"));
    let session = site.session(&["write ../outside/b", "rm ../outside/a"]).await;
    type_in(&session, "/rewind 0").await;
    assert_eq!(site.sh("cat ../outside/*"), "0\n");
}

#[tokio::test]
async fn the_only_copy_of_what_was_not_saved_stays() {
    for script in [
        "mv build/x y",
        "mv ../outside/x y",
        "mv build/x a",
        "head -1 big > y; rm big",
        "head -1 big > y; : > big",
    ] {
        let site = Site::new(
            "echo build > .gitignore; mkdir build; echo a > a; echo only | tee build/x ../outside/x big
             truncate -s 20M big; sleep 0.02",
        );
        let report = type_in(&site.session(&[script]).await, "/undo").await;
        assert!(report.contains("may be the only copy"), "{script}: {report}");
        assert!(site.sh("cat a y || true").contains("only"), "{script}");
    }
}

#[tokio::test]
async fn a_new_file_goes_if_it_cannot_be_a_copy_of_what_was_lost() {
    for prompts in [&["rm -r node_modules; echo new > y"][..], &["rm big", "write y"]] {
        let site = Site::new("mkdir node_modules; touch node_modules/x; truncate -s 20M big");
        let report = type_in(&site.session(prompts).await, "/rewind 0").await;
        assert!(!site.root.join("y").exists(), "{prompts:?}: {report}");
    }
}

#[tokio::test]
async fn half_of_a_move_is_not_undone() {
    let site = Site::new("echo first > a");
    let session = site.session(&["mv a b"]).await;
    site.sh("echo mine > a");
    type_in(&session, "/undo").await;
    assert_eq!(site.sh("cat a b"), "mine\nfirst\n");
}

#[tokio::test]
async fn a_file_that_was_moved_and_edited_stays_if_it_cannot_go_back() {
    for (meanwhile, left) in [("true", "a:first\n"), ("echo mine > a", "a:mine\nb:first\nb:more\n")]
    {
        let site = Site::new("echo first > a");
        let session = site.session(&["mv a b", "echo more >> b; echo new > c"]).await;
        site.sh(meanwhile);
        type_in(&session, "/rewind 0").await;
        assert_eq!(site.sh("grep -H . *"), left);
    }
}

#[tokio::test]
async fn what_changes_while_a_job_runs_is_named_and_left() {
    let site = Site::new("mkfifo ../gate ../done");
    let session =
        site.session(&["(cat ../gate; touch made; echo > ../done) >/dev/null 2>&1 &"]).await;
    site.sh("echo > ../gate; cat ../done");
    let report = type_in(&session, "/undo").await;
    assert!(report.contains("made (changed while a background job ran"), "{report}");
    assert_eq!(site.sh("ls"), "made\n");
}

#[tokio::test]
async fn what_an_undo_restores_while_a_job_runs_is_not_taken_for_the_jobs_work() {
    let site = Site::new("mkfifo ../gate ../done");
    let job = "(cat ../gate; touch made; echo > ../done) >/dev/null 2>&1 &";
    let session = site.session(&[job, "write a", "write b"]).await;
    for (line, files) in [("/undo", "a\n"), ("/undo", ""), ("/redo", "a\n"), ("/redo", "a\nb\n")] {
        let report = type_in(&session, line).await;
        assert!(!report.contains("background job ran"), "{line}: {report}");
        assert_eq!(site.sh("ls"), files, "{line}: {report}");
    }
    site.sh("echo > ../gate; cat ../done");
    let report = type_in(&session, "/undo").await;
    assert!(report.contains("made (changed while a background job ran"), "{report}");
}

#[tokio::test]
async fn an_aborted_turn_can_be_undone() {
    let site = Site::new("");
    let session = site.session(&[]).await;
    let mut run = session.run_turn("touch a; echo started; sleep 60").unwrap();
    while let Some(event) = run.next().await {
        if matches!(event, Event::ToolProgress { .. }) {
            session.abort();
        }
    }
    assert!(type_in(&session, "/undo").await.contains("back.\n  delete       a"));
}

#[tokio::test]
async fn a_turn_goes_on_without_a_checkpoint_and_says_so() {
    let mut site = Site::new("touch ../file");
    site.checkpoints = Checkpoints::new(&site.root, site.root.join("../file/storage"));
    let session = site.session(&[]).await;
    let events: Vec<_> = session.run_turn("touch a").unwrap().collect().await;
    let is_warning = |event: &Event| matches!(event, Event::Notice { text, .. } if text.starts_with("No checkpoint"));
    assert!(events.iter().any(is_warning));
    let report = type_in(&session, "/undo").await;
    assert!(
        report.starts_with("error: ") && report.ends_with("changes to files stay."),
        "{report}"
    );
    assert_eq!(site.sh("ls"), "a\n");
}

#[tokio::test]
async fn an_undo_that_can_restore_nothing_asks_first() {
    let (site, ui) = (Site::new(""), Arc::new(Declines::default()));
    let session = site.session(&["touch a"]).await;
    site.sh("echo mine > a");
    assert!(type_to(ui.clone(), &session, "/undo").await.starts_with("Nothing changed."));
    assert_eq!(*ui.0.lock().unwrap(), "  not restored a (changed since)");
}

#[tokio::test]
async fn a_sub_agent_pays_for_a_checkpoint_only_if_it_writes() {
    let site = Site::new("touch a");
    for (command, pays) in [("ls", false), ("rm a", true)] {
        let session = site.recipe().options(RunOptions::new().tool(Task::new())).build().unwrap();
        session.set_provider(Scripted::new([
            Step::call("task", json!({"prompt": "go"})),
            Step::call("bash", json!({"command": command})),
            Step::say("report"),
            Step::say("done"),
        ]));
        ask(&session, "delegate").await;
        assert_eq!(!site.stored().is_empty(), pays);
        type_in(&session, "/undo").await;
        assert_eq!(site.sh("ls"), "a\n");
    }
}

#[tokio::test]
async fn a_turn_that_ran_in_another_folder_is_not_undone_here() {
    let (site, other, store) = (Site::new(""), Site::new("touch a"), Arc::new(MemoryStore::new()));
    let session = site.recipe().store(store.clone()).build().unwrap();
    ask(&session, "touch a").await;
    let moved = other.recipe().store(store).fork(&session.id()).await.unwrap();
    assert!(type_in(&moved, "/undo").await.contains("ran in another folder"));
    assert_eq!((moved.current_turn(), &*other.sh("ls")), (1, "a\n"));
}

#[tokio::test]
async fn temporary_checkpoints_undo_and_then_leave_nothing() {
    let mut site = Site::new("echo 0 > a");
    let temporary = Checkpoints::temporary(&site.root, site.scratch.path().join("storage"));
    let lasting = std::mem::replace(&mut site.checkpoints, temporary);
    let session = site.session(&["rm a"]).await;
    type_in(&session, "/undo").await;
    assert!(site.sh("cat a") == "0\n" && !site.stored().is_empty());
    site.checkpoints = lasting;
    drop(session);
    assert!(site.stored().is_empty());
}

impl Site {
    async fn prune(&self, store: &dyn Store) -> std::io::Result<()> {
        prune(&self.scratch.path().join("storage"), store).await
    }

    pub(super) fn stores(&self, content: &str) -> bool {
        self.stored().values().any(|(_, stored)| stored == content.as_bytes())
    }
}

#[tokio::test]
async fn pruning_deletes_only_what_no_session_needs() {
    // So many files that their listing is stored in parts.
    let site =
        Site::new("echo secret > a; mkdir d; cd d; for n in $(seq 300); do echo $n > $n; done");
    let store = MemoryStore::new();
    let recipe = site.recipe().store(Arc::new(store.clone()));
    let [first, second] = [(); 2].map(|()| recipe.clone().build().unwrap());
    ask(&first, "echo 1 > a").await;
    let before = site.picture();
    ask(&second, "rm -r a d").await;
    let fork = recipe.fork(&second.id()).await.unwrap();
    for session in [first, second] {
        session.close().await.unwrap();
        store.delete(&session.id()).await.unwrap();
    }
    assert!(site.stores("secret\n"));
    site.prune(&store).await.unwrap();
    assert!(!site.stores("secret\n"));
    type_in(&fork, "/undo").await;
    assert_eq!(site.picture(), before);

    site.prune(&MemoryStore::new()).await.unwrap();
    assert!(site.stored().values().all(|(_, content)| content.is_empty()));
    ask(&fork, "rm -r a d").await;
    type_in(&fork, "/undo").await;
    assert_eq!(site.picture(), before);
}

#[tokio::test]
async fn pruning_leaves_the_storage_of_a_running_turn_alone() {
    let site = Site::new("echo 0 > a");
    let session = site.session(&[]).await;
    let mut run = session.run_turn("rm a; echo started; sleep 60").unwrap();
    while !matches!(run.next().await.unwrap(), Event::ToolProgress { .. }) {}
    let refusal = site.prune(&MemoryStore::new()).await.unwrap_err();
    assert!(refusal.kind() == std::io::ErrorKind::ResourceBusy && site.stores("0\n"));
}

#[tokio::test]
async fn pruning_deletes_nothing_while_a_session_is_damaged() {
    let site = Site::new("echo 0 > a");
    let store = Arc::new(FileStore::new(site.scratch.path().join("sessions")));
    let session = site.recipe().store(store.clone()).build().unwrap();
    ask(&session, "rm a").await;
    session.close().await.unwrap();
    site.sh(r#"for log in $(find ../sessions -name '*.jsonl'); do
        sed '/"snapshot"/s/.*/damaged/' $log > ../log; mv ../log $log
    done"#);
    let refusal = site.prune(&*store).await.unwrap_err();
    assert!(refusal.to_string().contains("a damaged session") && site.stores("0\n"), "{refusal}");
}
