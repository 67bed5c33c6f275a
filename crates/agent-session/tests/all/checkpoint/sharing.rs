//! Two agents and a person in one workspace.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use agent_builtins::{Workspace, write};
use agent_loop::providers::{Scripted, Step};
use agent_loop::{Effect, Event, Run, RunOptions, tool};
use agent_session::Session;
use agent_session::checkpoint::{Checkpoints, announce_edits};
use agent_session::store::{Header, MemoryStore, Store};
use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::Site;
use super::commands::{ask, type_in};

/// Starts `script` as a command, which then waits until [`release`] is called.
async fn hold(site: &Site, session: &Session, script: &str) -> Run {
    site.sh("rm -f ../gate; mkfifo ../gate");
    let mut run = session.run_turn(format!("{script}; echo held; cat ../gate")).unwrap();
    while !matches!(run.next().await.unwrap(), Event::ToolProgress { .. }) {}
    run
}

async fn release(site: &Site, run: Run) {
    site.sh("echo > ../gate");
    run.await.into_result().unwrap();
}

/// Ends a run with its log as `kill -9` would leave it, and opens that log.
async fn kill(site: &Site, session: &Session, run: Run) -> Session {
    let (store, header) = (Arc::new(MemoryStore::default()), Header::new(""));
    let mut lease = store.create(&header).await.unwrap();
    lease.append(&session.log().records).await.unwrap();
    lease.release().await.unwrap();
    // The aborted run withdraws its call's file, which a killed one would have left.
    site.sh("rm -rf ../left; cp -a ../storage/calls ../left; touch ../left/*");
    session.abort();
    run.await;
    site.sh("cp -a ../left/. ../storage/calls");
    site.recipe().store(store).open(&header.id).await.unwrap()
}

#[tokio::test]
async fn what_changes_between_two_calls_of_a_turn_stays() {
    let site = Site::new("echo 0 | tee a b mine");
    let (session, root) = (site.session(&[]).await, site.root.clone());
    session.set_provider(Scripted::from_fn(move |request| match request.messages().len() {
        1 => Step::call("bash", json!({"command": "echo 1 > a"})),
        3 => {
            fs::write(root.join("mine"), "saved\n").unwrap();
            Step::call("bash", json!({"command": "echo 1 > b"}))
        }
        _ => Step::say("done"),
    }));
    ask(&session, "go").await;
    type_in(&session, "/undo").await;
    assert_eq!(site.sh("cat a b mine"), "0\n0\nsaved\n");
}

#[tokio::test]
async fn another_agents_edit_during_a_command_stays() {
    let site = Site::new("");
    let (ours, theirs) = (site.session(&[]).await, site.session(&[]).await);
    let run = hold(&site, &ours, "touch ours").await;
    ask(&theirs, "write new/theirs").await;
    release(&site, run).await;
    let report = type_in(&ours, "/undo").await;
    assert!(report.contains("new/theirs (another agent changed it meanwhile)"), "{report}");
    assert_eq!(site.sh("find . -type f"), "./new/theirs\n");
    type_in(&theirs, "/undo").await;
    assert_eq!(site.sh("ls"), "");
}

#[tokio::test]
async fn an_edit_by_an_agent_with_temporary_checkpoints_or_none_stays() {
    let site = Site::new("");
    let storage = site.scratch.path().join("storage");
    let temporary = Checkpoints::temporary(&site.root, site.scratch.path()).beside(&storage);
    let temporary = site.recipe().checkpoints(temporary).build().unwrap();
    let model = [Step::call("write", json!({"path": "b", "content": ""})), Step::say("done")];
    let options =
        RunOptions::new().tool(write(&Workspace::new(&site.root))).hook(announce_edits(&storage));
    let without = Session::builder(Scripted::new(model)).options(options).build().unwrap();

    let ours = site.session(&[]).await;
    let run = hold(&site, &ours, "touch ours").await;
    ask(&temporary, "write a").await;
    ask(&without, "go").await;
    release(&site, run).await;
    type_in(&ours, "/undo").await;
    assert_eq!(site.sh("ls"), "a\nb\n");
}

#[tokio::test]
async fn another_agents_edit_during_a_file_tools_call_stays() {
    let site = Site::new("");
    let (theirs, path) = (site.session(&[]).await, site.root.join("a"));
    let slow_edit = tool("edit", "", move |_: Map<String, Value>, _| {
        let theirs = theirs.clone();
        async move {
            ask(&theirs, "write a theirs").await;
            Ok("edited")
        }
    })
    .with_effects(move |_| Effect::Write(path.clone()).into());
    let ours = site.recipe().options(RunOptions::new().tool(slow_edit)).build().unwrap();
    ours.set_provider(Scripted::new([Step::call("edit", json!({})), Step::say("done")]));
    ask(&ours, "go").await;
    let report = type_in(&ours, "/undo").await;
    assert!(report.contains("a (another agent changed it meanwhile)"), "{report}");
    assert_eq!(site.sh("cat a"), "theirs");
}

#[tokio::test]
async fn commands_that_overlap_are_said_to() {
    let site = Site::new("");
    let (ours, theirs) = (site.session(&[]).await, site.session(&[]).await);
    let run = hold(&site, &ours, "touch ours").await;
    ask(&theirs, "touch theirs").await;
    release(&site, run).await;
    assert!(type_in(&ours, "/undo").await.contains("another agent's command ran at the same time"));
}

#[tokio::test]
async fn a_killed_command_is_undone_and_what_came_after_it_stays() {
    let site = Site::new("touch gone");
    let session = site.session(&[]).await;
    let run = hold(&site, &session, "touch a b; rm gone").await;
    let session = kill(&site, &session, run).await;
    // Only the clock tells these apart from the command's last moments.
    site.sh("sleep 0.2; echo mine | tee b mine");

    let report = type_in(&session, "/undo").await;
    assert!(report.contains("b (changed since)") && report.contains("was cut off"), "{report}");
    assert_eq!(site.sh("ls"), "b\ngone\nmine\n");
    type_in(&session, "/redo").await;
    assert_eq!(site.sh("ls"), "a\nb\nmine\n");
}

#[tokio::test]
async fn the_turn_after_a_killed_command_is_undone_apart_from_it() {
    let site = Site::new("");
    let session = site.session(&[]).await;
    let run = hold(&site, &session, "touch a").await;
    let session = kill(&site, &session, run).await;
    ask(&session, "mv a b").await;
    for left in ["a\n", ""] {
        type_in(&session, "/undo").await;
        assert_eq!(site.sh("ls"), left);
    }
}

const NAMES: [&str; 6] = ["a", "b", "c.db", "d/e", "data/f", "build/g"];

/// An edit, a rename, a deletion or a change of the ignore rules. An edit writes `text`.
fn random_script(random: &mut Rng, text: &str) -> String {
    let [one, other] = [(); 2].map(|()| random.choice(NAMES).unwrap());
    let script = match random.u8(0..6) {
        0 | 1 => format!("echo {text} > {one}"),
        2 | 3 => format!("mv {one} {other}"),
        4 => format!("rm {one}"),
        _ => {
            let rules = random.choose_multiple(["*.db", "data", "build", "a"], 2).join(" ");
            format!("set -f; printf '%s\\n' {rules} '#{text}' > .gitignore")
        }
    };
    format!("mkdir -p d data build; {script} 2>/dev/null || true")
}

/// Each file with its content.
fn files(root: &Path) -> BTreeSet<(&'static str, String)> {
    let read = |name| Some((name, fs::read_to_string(root.join(name)).ok()?));
    NAMES.into_iter().chain([".gitignore"]).filter_map(read).collect()
}

fn contents(root: &Path) -> BTreeSet<String> {
    files(root).into_iter().map(|(_, content)| content).collect()
}

#[tokio::test]
async fn undo_loses_nothing_and_reverts_nobody_elses_change() {
    for seed in 0..16 {
        let site = Site::new(
            "mkdir d data build; printf '*.db\\nbuild\\n' > .gitignore
             for name in a b c.db d/e data/f build/g; do echo first $name > $name; done",
        );
        let (mut random, mut agents) =
            (Rng::with_seed(seed), [site.session(&[]).await, site.session(&[]).await]);
        // The files as the others left them, where the first agent has not touched them since.
        let (mut of_others, mut written_by_first) = (BTreeSet::new(), BTreeSet::new());
        for step in 0..10 {
            // A file's age shows whether it was moved, and the clock that stamps files is coarse.
            site.sh("sleep 0.01");
            let (who, before) = (random.usize(0..3), files(&site.root));
            let script = random_script(&mut random, &format!("step-{step}"));
            let path = random.choice(NAMES).unwrap();
            let write = format!("write {path} step-{step}");
            let mut meanwhile = BTreeSet::new();
            match (who, random.u8(0..6)) {
                (2, _) => _ = site.sh(&script),
                (_, 0) => ask(&agents[who], &write).await,
                (_, 1) => {
                    let run = hold(&site, &agents[who], &script).await;
                    agents[who] = kill(&site, &agents[who], run).await;
                    site.sh("sleep 0.15");
                }
                (0, 2) => {
                    let run = hold(&site, &agents[0], &script).await;
                    let held = files(&site.root);
                    ask(&agents[1], &write).await;
                    meanwhile = &files(&site.root) - &held;
                    release(&site, run).await;
                }
                _ => ask(&agents[who], &script).await,
            }
            let after = files(&site.root);
            of_others.retain(|file| after.contains(file));
            if who == 0 {
                let new =
                    (&(&after - &before) - &meanwhile).into_iter().map(|(_, content)| content);
                written_by_first.extend(new.filter(|it| it.contains(&format!("step-{step}"))));
                of_others.extend(meanwhile);
            } else {
                of_others.extend(&after - &before);
            }
        }

        let (before_undo, held_before) = (files(&site.root), contents(&site.root));
        let report = type_in(&agents[0], "/rewind 0").await;
        let context = format!("seed {seed}: {before_undo:?}\n{report}");
        let reverted = &of_others - &files(&site.root);
        assert!(reverted.is_empty(), "{reverted:?} was reverted, {context}");
        let lost = &(&held_before - &contents(&site.root)) - &written_by_first;
        assert!(lost.is_empty(), "{lost:?} is lost, {context}");

        type_in(&agents[0], "/redo").await;
        let lost = &held_before - &contents(&site.root);
        assert!(lost.is_empty(), "{lost:?} did not come back, {context}");
    }
}
