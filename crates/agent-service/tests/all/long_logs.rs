//! Conversations whose logs are long enough to have resume points.

use std::sync::Arc;

use agent_service::engine::{Engine, LocalEngine};
use agent_session::store::{Body, FileStore, MemoryStore, Record, Store};
use serde_json::{Value, json};

use crate::support::*;

/// Logs much for each turn, and adds nothing to the history.
struct Padding;

#[async_trait]
impl Hook for Padding {
    async fn on_input(&self, _: &Turn, _: &Input) -> Result<Vec<Entry>, HookError> {
        Ok(vec![Rebase::new("x".repeat(300_000)).into(), Rebase::new("short").into()])
    }
}

#[tokio::test]
async fn a_turn_after_a_resume_point_is_followed_paused_and_taken_over() {
    let (folder, mut world) = (tempfile::tempdir().unwrap(), World::new());
    let store = Arc::new(FileStore::new(folder.path()));
    world.engine = LocalEngine::in_memory(store.clone());
    world.options = RunOptions::new().hook(Padding);
    let old = world.copy().start();
    let id = begin(&old, ACME, "one").await;
    assert_eq!(answers(&old, &id).await, ["one"]);
    let seen = old.snapshot(ACME, &id).await.unwrap().last_event;
    old.send(ACME, &id, "act act ask", None).await.unwrap();
    world.until_calls(1).await;
    tokio::join!(biased; old.shut_down(), async { world.let_through(9) });

    let new = world.copy().start();
    let live = all(new.follow(ACME, &id, seen).await.unwrap()).await;
    let Event::Result(paused) = &live.last().unwrap().event else { panic!("{live:?}") };
    assert_eq!((paused.stop(), paused.usage().input, world.calls()), (StopReason::Paused, 300, 2));
    let approval = (paused.pending()[0].call.id.clone(), Decision::Approve);
    new.decide(ACME, &id, vec![approval]).await.unwrap();
    new.send(ACME, &id, "two", None).await.unwrap();
    assert_eq!(answers(&new, &id).await, ["one", "", "act act ask", "two"]);
    assert_eq!(world.calls(), 3);

    let ids = |updates: Vec<Update>| updates.iter().filter_map(|it| it.id).collect::<Vec<_>>();
    let every = ids(all(new.follow(ACME, &id, 0).await.unwrap()).await);
    for (count, after) in (1..).zip(&every) {
        assert_eq!(ids(all(new.follow(ACME, &id, *after).await.unwrap()).await), every[count..]);
    }
    assert_eq!(resume_points(&*store, &id).await, 2);
}

#[tokio::test]
async fn a_turn_that_began_before_a_resume_point_gets_its_prompt_once() {
    let (store, mut world) = (Arc::new(MemoryStore::new()), World::new());
    world.engine = LocalEngine::in_memory(store.clone());
    let id = begin(&world.front(), ACME, "act act").await;
    let state: Value = serde_json::from_str(&world.engine.load(&id).await.unwrap().state).unwrap();
    // What a worker leaves that dies just before the prompt.
    let began =
        Body::Note("service".into(), json!({ "began": state["turn"]["id"].as_u64().unwrap() }));
    let rebase = Body::Entry(Rebase::new("x".repeat(300_000)).into());
    let short = Body::Entry(Rebase::new("short").into());
    let (mut lease, _) = store.open(&id).await.unwrap();
    for (seq, body) in (0..).zip([began, rebase, short]) {
        lease.append(&[Record::new(seq, seq.checked_sub(1), body)]).await.unwrap();
    }
    lease.release().await.unwrap();

    let second = world.copy().start();
    world.until_calls(1).await;
    tokio::join!(biased; second.shut_down(), async { world.let_through(9) });
    let third = world.copy().start();
    assert_eq!(answers(&third, &id).await, ["act act"]);
    let history = store.read(&id).await.unwrap().history();
    let prompts = history.messages().iter().filter(|it| *it.source() == Source::User).count();
    assert_eq!((prompts, world.calls(), resume_points(&*store, &id).await), (1, 2, 1));
}

async fn resume_points(store: &dyn Store, id: &SessionId) -> usize {
    let is_point = |body: &Body| matches!(body, Body::Note(kind, _) if kind == "resume_point");
    store.read(id).await.unwrap().records.iter().filter(|record| is_point(&record.body)).count()
}
