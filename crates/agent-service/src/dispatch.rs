//! The life of a copy: it claims turns while it has room, and drains when it is told to stop.

use std::sync::Arc;
use std::time::Duration;

use agent_session::store::SessionId;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{sleep, timeout};

use crate::engine::Claim;
use crate::error::Result;
use crate::service::Shared;
use crate::worker::Worker;

/// How long turns get to give up their claims once the drain time is over.
const RELEASE_TIME: Duration = Duration::from_secs(4);
/// How long the last signals get to reach the other copies.
const FLUSH_TIME: Duration = Duration::from_secs(1);

/// A conversation that this copy has claimed, and its place among the copy's turns.
pub(crate) struct Claimed {
    claim: Box<dyn Claim>,
    slot: OwnedSemaphorePermit,
}

impl Claimed {
    pub(crate) fn start_worker(self, shared: &Arc<Shared>) {
        let (worker, signals) = (Worker::new(shared.clone(), self.claim), shared.signals.clone());
        shared.tasks.spawn(async move {
            worker.work().await;
            drop(self.slot);
            // The tenant has room again too.
            signals.may_claim.notify_one();
        });
    }
}

pub(crate) fn start(shared: &Arc<Shared>) {
    let (shared, incoming) = (shared.clone(), shared.settings.engine.listen());
    shared.tasks.spawn(claim_until_draining(shared.clone()));
    tokio::spawn(async move {
        let _stopped = shared.stopped.clone().drop_guard();
        tokio::select! {
            () = shared.signals.exchange(incoming) => {}
            () = drain_when_told(&shared) => {}
        }
    });
}

async fn drain_when_told(shared: &Shared) {
    shared.draining.cancelled().await;
    shared.tasks.close();
    let _ = timeout(shared.settings.drain_time, shared.tasks.wait()).await;
    shared.out_of_time.cancel();
    let _ = timeout(RELEASE_TIME, shared.tasks.wait()).await;
    let _ = timeout(FLUSH_TIME, shared.signals.flush()).await;
}

/// Serves the tenants in a circle, one turn each, so that one's flood does not delay the others.
async fn claim_until_draining(shared: Arc<Shared>) {
    let mut last_tenant = None;
    while !shared.draining.is_cancelled() {
        // This is never cancelled: a claim whose answer went unread would block its turn.
        match claim_next(&shared, last_tenant.as_deref()).await {
            Ok(Some(claimed)) => {
                last_tenant = Some(claimed.claim.tenant().to_owned());
                claimed.start_worker(&shared);
                continue;
            }
            Ok(None) => {}
            Err(error) => tracing::warn!(%error, "could not look for turns"),
        }
        tokio::select! {
            () = shared.signals.may_claim.notified() => {}
            () = sleep(shared.settings.poll_interval) => {}
            () = shared.draining.cancelled() => {}
        }
    }
}

async fn claim_next(shared: &Shared, last_tenant: Option<&str>) -> Result<Option<Claimed>> {
    let Some(slot) = free_slot(shared) else { return Ok(None) };
    let (engine, limit) = (&shared.settings.engine, shared.settings.max_turns_per_tenant);
    let mut claim = engine.claim_next(last_tenant, limit).await?;
    if claim.is_none() && last_tenant.is_some() {
        claim = engine.claim_next(None, limit).await?;
    }
    Ok(claim.map(|claim| Claimed { claim, slot }))
}

/// Claims one conversation, if this copy and the tenant have room for its turn.
pub(crate) async fn claim_here(
    shared: &Shared,
    tenant: &str,
    id: &SessionId,
) -> Result<Option<Claimed>> {
    let Some(slot) = free_slot(shared) else { return Ok(None) };
    let claim = shared.settings.engine.claim(tenant, id, shared.settings.max_turns_per_tenant);
    Ok(claim.await?.map(|claim| Claimed { claim, slot }))
}

fn free_slot(shared: &Shared) -> Option<OwnedSemaphorePermit> {
    shared.slots.clone().try_acquire_owned().ok().filter(|_| !shared.draining.is_cancelled())
}
