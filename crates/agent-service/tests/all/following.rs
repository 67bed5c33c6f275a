//! Following a conversation from another copy.

use crate::support::*;

fn stored(updates: &[Update]) -> Vec<(u64, String)> {
    let kind = |update: &Update| serde_json::json!(update.event)["type"].to_string();
    updates.iter().filter_map(|update| Some((update.id?, kind(update)))).collect()
}

#[tokio::test]
async fn a_follower_gets_live_text_and_can_go_on_after_any_event() {
    let world = World::new();
    let front = world.front();
    let id = begin(&front, ACME, "act").await;
    let follower = front.follow(ACME, &id, 0).await.unwrap();
    world.let_through(1);
    let _worker = world.copy().start();
    let live = all(follower).await;
    assert!(live.iter().any(|update| matches!(update.event, Event::TextDelta { .. })));

    let expected = stored(&live);
    assert_eq!(expected.len(), 6);
    for (seen, (after, _)) in (1..).zip(&expected) {
        let rest = all(front.follow(ACME, &id, *after).await.unwrap()).await;
        assert_eq!(stored(&rest), expected[seen..]);
    }
    assert!(matches!(front.follow(ACME, &id, 99).await, Err(ServiceError::UnknownEvent(99))));
}

#[tokio::test]
async fn an_event_too_large_for_a_signal_comes_from_the_log() {
    let world = World::new();
    let front = world.front();
    let id = begin(&front, ACME, "act").await;
    let _worker = world.copy().start();
    world.until_calls(1).await;
    let follower = front.follow(ACME, &id, 0).await.unwrap();
    front.steer(ACME, &id, "x".repeat(1 << 20), None).await.unwrap();
    front.send(ACME, &id, "small", None).await.unwrap();
    world.let_through(1);
    let live = all(follower).await;
    assert_eq!(stored(&live), stored(&all(front.follow(ACME, &id, 0).await.unwrap()).await));
}
