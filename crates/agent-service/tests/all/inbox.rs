//! Sending, steering, deciding, and who gets a turn when.

use crate::support::*;

#[tokio::test]
async fn input_is_answered_once_and_in_order_and_a_full_inbox_refuses() {
    let world = World::new();
    let front = world.copy().max_turns(0).max_inbox(3).start();
    let id = front.create(ACME).await.unwrap();
    for text in ["a", "b", "a", "c", "c"] {
        front.send(ACME, &id, text, Some(text)).await.unwrap();
    }
    let refusal = async |text: &str, key| front.send(ACME, &id, text, key).await.unwrap_err();
    assert!(matches!(refusal("d", None).await, ServiceError::InboxFull));
    assert!(matches!(refusal("d", Some("a")).await, ServiceError::KeyReused));
    assert!(matches!(refusal(" ", None).await, ServiceError::Blank));
    assert_eq!(activity(&front, &id).await, Activity::Queued);

    let _worker = world.copy().start();
    assert_eq!(answers(&front, &id).await, ["a", "b", "c"]);
    front.send(ACME, &id, "a", Some("a")).await.unwrap();
    let status = front.status(ACME, &id).await.unwrap();
    assert_eq!((status.activity, status.usage.input), (Activity::Idle, 300));
}

#[tokio::test]
async fn another_tenants_conversation_does_not_exist() {
    let front = World::new().front();
    let id = begin(&front, ACME, "mine").await;
    let refusals = [
        front.send("rival", &id, "x", None).await.err(),
        front.steer("rival", &id, "x", None).await.err(),
        front.abort("rival", &id).await.err(),
        front.decide("rival", &id, Vec::new()).await.err(),
        front.run_turn("rival", &id, "x").await.err(),
        front.status("rival", &id).await.err(),
        front.snapshot("rival", &id).await.err(),
        front.follow("rival", &id, 0).await.err(),
    ];
    assert!(refusals.iter().all(|it| matches!(it, Some(ServiceError::NotFound))), "{refusals:?}");
    assert_eq!(front.list("rival", &Page::new(9)).await.unwrap(), []);
}

#[tokio::test]
async fn the_inbox_waits_behind_an_approval() {
    let world = World::new();
    let (front, _worker) = (world.front(), world.copy().start());
    let id = begin(&front, ACME, "ask").await;
    front.send(ACME, &id, "later", None).await.unwrap();
    assert_eq!(outcomes(&front, &id).await.len(), 1);
    front.create(ACME).await.unwrap();
    let [waiting] = &front.approvals(ACME, &Page::new(9)).await.unwrap()[..] else { panic!() };
    assert_eq!((waiting.activity, waiting.inbox), (Activity::WaitingForApproval, 1));

    let approval = vec![(waiting.pending[0].call.id.clone(), Decision::Approve)];
    world.let_through(1);
    front.decide(ACME, &id, approval.clone()).await.unwrap();
    assert_eq!(answers(&front, &id).await, ["", "ask", "later"]);
    assert!(matches!(front.decide(ACME, &id, approval).await, Err(ServiceError::NotPending(_))));
    assert_eq!(world.calls(), 1);
}

#[tokio::test]
async fn steering_is_answered_in_its_turn_or_the_next_unless_that_is_aborted() {
    let world = World::new();
    let (front, _worker) = (world.front(), world.copy().start());
    let id = begin(&front, ACME, "act").await;
    world.until_calls(1).await;
    front.steer(ACME, &id, "left", None).await.unwrap();
    world.let_through(1);
    assert_eq!(answers(&front, &id).await.last().unwrap(), "left");
    assert!(matches!(front.steer(ACME, &id, "x", None).await, Err(ServiceError::Idle)));

    let id = begin(&front, ACME, "act").await;
    world.until_calls(2).await;
    front.steer(ACME, &id, "right", None).await.unwrap();
    front.abort(ACME, &id).await.unwrap();
    let [aborted] = &outcomes(&front, &id).await[..] else { panic!() };
    assert_eq!(
        (aborted.stop(), aborted.undelivered()),
        (StopReason::Aborted, &["right".into()][..])
    );
}

#[tokio::test]
async fn a_flood_neither_passes_its_bound_nor_starves_another_tenant() {
    // The bound that holds the flood back is the tenant's, and then the copy's.
    for (per_copy, per_tenant) in [(9, 2), (1, 9)] {
        let world = World::new();
        let front = world.front();
        for _ in 0..6 {
            begin(&front, "a-flood", "act").await;
        }
        let id = begin(&front, ACME, "me too").await;
        world.let_through(1);
        let _worker = world.copy().max_turns(per_copy).max_turns_per_tenant(per_tenant).start();
        assert_eq!(answers(&front, &id).await, ["me too"]);

        let bound = per_copy.min(per_tenant) as usize;
        world.until_calls(1 + bound).await;
        let flood = front.list("a-flood", &Page::new(9)).await.unwrap();
        assert_eq!(flood.iter().filter(|it| it.activity == Activity::Running).count(), bound);
    }
}
