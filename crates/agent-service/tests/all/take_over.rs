//! Deploys and crashes.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use agent_loop::providers::{Scripted, Step};
use agent_service::engine::LocalEngine;
use agent_session::Session;
use agent_session::store::FileStore;
use tokio::sync::Barrier;

use crate::support::*;

/// Starts a copy that cuts its calls the moment that it is stopped.
fn abrupt(world: &World) -> Service {
    world.copy().drain_time(Duration::ZERO).start()
}

async fn statuses(service: &Service, id: &SessionId) -> Vec<ResultStatus> {
    let history = service.snapshot(ACME, id).await.unwrap().history;
    history.messages().iter().flat_map(Message::results).map(|result| result.status).collect()
}

#[tokio::test]
async fn a_deploy_lets_the_call_end_and_the_budget_goes_on_counting() {
    let mut world = World::new();
    world.options = RunOptions::new().hook(Budget::new().tokens(200));
    let old = world.copy().max_attempts(1).start();
    let id = begin(&old, ACME, "act act act").await;
    world.until_calls(1).await;
    tokio::join!(biased; old.shut_down(), async { world.let_through(9) });
    assert_eq!((activity(&old, &id).await, world.calls()), (Activity::Queued, 1));

    let new = world.copy().max_attempts(1).start();
    let [outcome] = &outcomes(&new, &id).await[..] else { panic!() };
    assert_eq!((outcome.stop(), outcome.usage().input), (StopReason::Budget, 200));
    assert_eq!(statuses(&new, &id).await, [ResultStatus::Ok; 2]);
    assert!(new.status(ACME, &id).await.unwrap().cause.unwrap().contains("200 tokens"));
}

#[tokio::test]
async fn the_next_process_repeats_a_cut_call_only_if_it_is_idempotent() {
    for (tool, status, calls) in [("act", ResultStatus::Unknown, 1), ("safe", ResultStatus::Ok, 2)]
    {
        let (folder, mut world) = (tempfile::tempdir().unwrap(), World::new());
        let store = Arc::new(FileStore::new(folder.path()));
        world.engine = LocalEngine::open(store.clone(), folder.path().join("a")).unwrap();
        assert!(LocalEngine::open(store.clone(), folder.path().join("a")).is_err());
        let old = abrupt(&world);
        let id = begin(&old, ACME, tool).await;
        world.until_calls(1).await;
        old.shut_down().await;

        // The old engine lives on in this process, and keeps its lock to the folder's inode.
        let (from, to) = (folder.path().join("a"), folder.path().join("b"));
        std::fs::create_dir(&to).unwrap();
        std::fs::copy(from.join(format!("{id}.json")), to.join(format!("{id}.json"))).unwrap();
        world.engine = LocalEngine::open(store, to).unwrap();
        world.let_through(1);
        let new = world.copy().start();
        assert_eq!(answers(&new, &id).await, [tool]);
        assert_eq!(statuses(&new, &id).await, [status]);
        let keys = world.until_calls(1).await;
        assert_eq!(keys, vec![keys[0].clone(); calls]);
    }
}

#[tokio::test]
async fn an_approval_holds_for_the_repeat_of_its_call() {
    let world = World::new();
    let old = abrupt(&world);
    let id = begin(&old, ACME, "ask").await;
    let call = outcomes(&old, &id).await[0].pending()[0].call.id.clone();
    old.decide(ACME, &id, vec![(call, Decision::Approve)]).await.unwrap();
    world.until_calls(1).await;
    old.shut_down().await;
    world.let_through(1);
    assert_eq!(answers(&world.copy().start(), &id).await, ["", "ask"]);
}

#[tokio::test]
async fn a_turn_that_is_aborted_between_workers_stays_aborted() {
    let world = World::new();
    let old = abrupt(&world);
    let id = begin(&old, ACME, "safe").await;
    world.until_calls(1).await;
    old.shut_down().await;
    old.abort(ACME, &id).await.unwrap();
    let [outcome] = &outcomes(&world.copy().start(), &id).await[..] else { panic!() };
    assert_eq!((outcome.stop(), world.calls()), (StopReason::Aborted, 1));
}

#[tokio::test]
async fn a_turn_that_keeps_failing_or_killing_its_worker_is_given_up() {
    for (panics, cause) in
        [(true, "3 attempt(s): its worker died"), (false, "3 attempt(s): no key")]
    {
        let tries = Arc::new(AtomicU32::new(0));
        let counted = tries.clone();
        let service = Service::builder(World::new().engine, move |_, _| {
            counted.fetch_add(1, Relaxed);
            async move { if panics { panic!("on purpose") } else { Err("no key".into()) } }
        });
        let service = service.max_attempts(3).poll_interval(Duration::ZERO).start();
        let id = begin(&service, ACME, "hello").await;
        assert_eq!(outcomes(&service, &id).await[0].undelivered(), ["hello".into()]);
        let status = service.status(ACME, &id).await.unwrap();
        assert_eq!((status.activity, tries.load(Relaxed)), (Activity::Failed, 3));
        assert!(status.cause.unwrap().ends_with(cause));
    }
}

/// Meets the test twice at a paused reply, so that the test can act in between.
struct HoldAtPause(Arc<Barrier>);

#[async_trait]
impl Hook for HoldAtPause {
    async fn on_entry(&self, _: &Turn, entry: &Entry) -> Result<(), HookError> {
        if matches!(entry, Entry::Message(message) if message.is_paused()) {
            self.0.wait().await;
            self.0.wait().await;
        }
        Ok(())
    }
}

#[tokio::test]
async fn a_search_that_its_vendor_paused_goes_on_after_a_deploy() {
    let (engine, barrier) = (World::new().engine, Arc::new(Barrier::new(2)));
    let copy = |step| {
        let options = RunOptions::new().hook(HoldAtPause(barrier.clone()));
        let session = Session::builder(Scripted::new([step])).options(options);
        Service::builder(engine.clone(), move |_, _| std::future::ready(Ok(session.clone())))
            .start()
    };
    let search = Block::Vendor(VendorBlock::new("search", serde_json::json!({"id": 1}).into()));
    let old = copy(Step::reply(Reply::new(vec![search], Finish::Paused)));
    let id = begin(&old, ACME, "When is high tide?").await;
    barrier.wait().await;
    tokio::join!(biased; old.shut_down(), barrier.wait());
    assert_eq!(answers(&copy(Step::say("At noon.")), &id).await, ["At noon."]);
}
