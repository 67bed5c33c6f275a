//! `/undo`, `/redo`, `/rewind` and `/diff` in a session whose model runs each prompt as a command.

use std::sync::{Arc, Mutex};

use agent_builtins::{Shell, Workspace, bash, write};
use agent_loop::providers::{Scripted, Step};
use agent_loop::{Event, RunOptions, async_trait};
use agent_session::checkpoint::Checkpoints;
use agent_session::commands::{Action, Commands, Ui, Unattended};
use agent_session::store::{Body, Header, MemoryStore, Store};
use agent_session::{Session, SessionBuilder};
use futures_util::StreamExt;
use serde_json::json;

use super::Site;

impl Site {
    /// The model writes the file that follows `write`, and runs any other prompt.
    fn recipe(&self) -> SessionBuilder {
        let model = Scripted::from_fn(|request| {
            let last = request.messages().last().unwrap();
            let prompt = last.text();
            match prompt.strip_prefix("write ") {
                _ if last.results().next().is_some() => Step::say("done"),
                Some(path) => Step::call("write", json!({"path": path, "content": "x"})),
                None => Step::call("bash", json!({"command": prompt})),
            }
        });
        let shell = Shell::new(&self.root, std::env::vars_os().filter(|(name, _)| name == "PATH"));
        let tools = RunOptions::new().tool(bash(&shell)).tool(write(&Workspace::new(&self.root)));
        Session::builder(model).options(tools).checkpoints(self.checkpoints.clone())
    }

    async fn session(&self, prompts: &[&str]) -> Session {
        let session = self.recipe().build().unwrap();
        for prompt in prompts {
            ask(&session, prompt).await;
        }
        session
    }
}

async fn ask(session: &Session, prompt: &str) {
    session.run_turn(prompt).unwrap().await.into_result().unwrap();
}

async fn type_to(ui: Arc<dyn Ui>, session: &Session, line: &str) -> String {
    match Commands::new().handle(line, session, ui).await {
        Ok(Action::Show(text) | Action::Switched(text)) => text,
        Ok(other) => panic!("{other:?}"),
        Err(error) => format!("error: {error}"),
    }
}

async fn type_in(session: &Session, line: &str) -> String {
    type_to(Arc::new(Unattended), session, line).await
}

#[tokio::test]
async fn undo_and_redo_move_the_conversation_and_the_files() {
    let site = Site::new("echo 0 > a; touch gone");
    let session = site.session(&["echo 1 > a", "echo 2 > a; mv gone new"]).await;
    let expected = "Undid turn 2; /redo brings it back.\n  restore      a\n  recreate     gone\n  delete       new";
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
    assert_eq!(site.sh("cat a; ls"), "2\na\nleft\nmine\n");
    type_in(&session, "/rewind 0").await;
    assert_eq!(site.sh("ls"), "mine\n");
    assert!(type_in(&session, "/rewind").await.starts_with("0. (start)\n1. echo 1 > a\n"));
    assert!(type_in(&session, "/rewind 9").await.starts_with("error: there is no turn 9"));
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
    assert_eq!(*ui.0.lock().unwrap(), "  delete       a");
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
async fn a_turn_that_only_reads_stores_nothing() {
    let site = Site::new("echo 0 > a");
    let session = site.session(&["ls && cat a | head -1"]).await;
    assert!(site.stored().is_empty());
    assert_eq!(type_in(&session, "/undo").await, "Undid turn 1; /redo brings it back.");
}

#[tokio::test]
async fn files_written_beyond_the_checkpoint_are_named() {
    let site = Site::new("echo build > .gitignore");
    let session = site.session(&["write build/x", "write ../outside/y"]).await;
    let report = type_in(&session, "/rewind 0").await;
    assert!(report.contains("outside/y (outside the workspace)"), "{report}");
    assert!(report.contains("not restored build/x (ignored"), "{report}");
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
    assert!(type_in(&session, "/undo").await.ends_with("back.\n  delete       a"));
}

#[tokio::test]
async fn a_turn_that_was_killed_can_be_undone_after_a_restart() {
    let site = Site::new("");
    let mut records = site.session(&["touch a b"]).await.log().records;
    let last = records.pop().unwrap();
    assert!(matches!(last.body, Body::Note(kind, _) if kind == "checkpoint"));
    let (store, header) = (Arc::new(MemoryStore::default()), Header::new(""));
    let mut lease = store.create(&header).await.unwrap();
    lease.append(&records).await.unwrap();
    lease.release().await.unwrap();

    site.sh("sleep 0.05; echo mine | tee b mine");

    let session = site.recipe().store(store).open(&header.id).await.unwrap();
    let report = type_in(&session, "/undo").await;
    assert!(
        report.contains("b (changed since)") && report.contains("Turn 1 was cut off"),
        "{report}"
    );
    assert_eq!(site.sh("ls"), "b\nmine\n");
    type_in(&session, "/redo").await;
    assert_eq!(site.sh("ls"), "a\nb\nmine\n");
}

#[tokio::test]
async fn a_turn_goes_on_without_a_checkpoint_and_says_so() {
    let mut site = Site::new("touch ../file");
    site.checkpoints = Checkpoints::new(&site.root, site.root.join("../file/storage"));
    let session = site.session(&[]).await;
    let events: Vec<_> = session.run_turn("touch a").unwrap().collect().await;
    let is_warning = |event: &Event| matches!(event, Event::Notice { text, .. } if text.starts_with("No checkpoint"));
    assert!(events.iter().any(is_warning));
    assert!(
        type_in(&session, "/undo").await.ends_with("no checkpoint, so its changes to files stay.")
    );
    assert_eq!(site.sh("ls"), "a\n");
}
