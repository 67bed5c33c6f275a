//! Leases and appends when holders die and connections break.

use std::time::Duration;

use agent_session::store::{Header, Lease, SessionId, Store, StoreError};
use agent_store_postgres::PostgresStore;
use futures_util::future::try_join_all;

use crate::proxy::{Network, Proxy};
use crate::{Schema, say};

const SHORT: Duration = Duration::from_millis(600);

async fn eventually<T>(mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    for _ in 0..2000 {
        if let Some(done) = attempt().await {
            return done;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("it did not happen in 20 s");
}

async fn create(store: &PostgresStore) -> (SessionId, Box<dyn Lease>) {
    let header = Header::new("tenant");
    (header.id.clone(), store.create(&header).await.unwrap())
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_holder_that_is_cut_off_loses_its_lease_and_can_change_nothing() {
    let schema = Schema::new().await;
    let proxy = Proxy::before(&schema.url).await;
    let first = PostgresStore::builder(&proxy.url).lease_time(SHORT).connect().await.unwrap();
    let second = schema.store().await;
    let (id, mut stale) = create(&first).await;
    let acknowledged = [say(0, "from the first")];
    stale.append(&acknowledged).await.unwrap();

    proxy.set(Network::Down);
    let (mut lease, log) = eventually(async || second.open(&id).await.ok()).await;
    assert_eq!(log.records, acknowledged);
    proxy.set(Network::Up);
    assert!(matches!(stale.append(&[say(1, "late")]).await, Err(StoreError::Conflict(_))));
    assert!(matches!(stale.set_title("late").await, Err(StoreError::Conflict(_))));
    stale.release().await.unwrap();
    assert!(matches!(first.open(&id).await, Err(StoreError::Locked(_))));
    lease.append(&[say(1, "from the second")]).await.unwrap();
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn many_idle_leases_are_renewed_over_one_connection() {
    let schema = Schema::new().await;
    let store = PostgresStore::builder(&schema.url).max_connections(1).lease_time(SHORT);
    let store = store.connect().await.unwrap();
    let headers: Vec<Header> = (0..200).map(|_| Header::new("tenant")).collect();
    let _leases = try_join_all(headers.iter().map(|header| store.create(header))).await.unwrap();
    drop(store);
    schema.run("UPDATE agent_sessions SET lease_until = 'epoch'").await;
    let unrenewed = "SELECT FROM agent_sessions WHERE lease_until = 'epoch'";
    eventually(async || (schema.admin.execute(unrenewed, &[]).await.unwrap() == 0).then_some(()))
        .await;
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_broken_connection_is_an_error_and_the_append_can_be_made_again() {
    let schema = Schema::new().await;
    let (proxy, direct) = (Proxy::before(&schema.url).await, schema.store().await);
    for (network, stored) in [(Network::Down, 0), (Network::LosesAnswers, 2), (Network::Silent, 0)]
    {
        proxy.set(Network::Up);
        let store = PostgresStore::builder(&proxy.url).timeout(Duration::from_secs(3));
        let (id, mut lease) = create(&store.connect().await.unwrap()).await;
        let records = [say(0, "a"), say(1, "b"), say(2, "c")];

        proxy.set(network);
        let Err(StoreError::Failed(why)) = lease.append(&records[..2]).await else { panic!() };
        assert!(why.starts_with("Postgres at 127.0.0.1:"), "{why}");
        assert_eq!(direct.read(&id).await.unwrap().records, records[..stored]);
        proxy.set(Network::Up);
        lease.append(&records).await.unwrap();
        assert_eq!(direct.read(&id).await.unwrap().records, records);
    }
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn rows_deleted_by_hand_are_noticed() {
    let schema = Schema::new().await;
    let store = schema.store().await;
    let (id, mut lease) = create(&store).await;
    lease.append(&[say(0, "a"), say(1, "b")]).await.unwrap();
    schema.run("DELETE FROM agent_records WHERE seq = 0").await;
    assert!(matches!(store.read(&id).await, Err(StoreError::Unreadable(_))));
}
