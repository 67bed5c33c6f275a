//! Renews all of this process's leases with one statement. When the process dies, they expire.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use agent_session::store::SessionId;
use parking_lot::Mutex;
use tokio::task::AbortHandle;
use tokio_postgres::types::Type;

use crate::database::Database;

/// More than two, so that one renewal can fail and the next still be in time.
const RENEWALS_PER_LEASE: u32 = 3;

/// Skips locked rows: they are being appended to, which renews them, or are being taken over.
const RENEW: &str = "
    UPDATE agent_sessions SET lease_until = clock_timestamp() + make_interval(secs => $3)
    WHERE id IN (
        SELECT id FROM agent_sessions JOIN unnest($1, $2) AS held (id, lease) USING (id, lease)
        FOR NO KEY UPDATE OF agent_sessions SKIP LOCKED
    )";

/// The session of each lease that is held, by its token.
type HeldLeases = Mutex<HashMap<i64, SessionId>>;

/// The task that renews. It ends with the last clone of the store and the last lease.
pub(crate) struct Renewal {
    pub(crate) lease_time: Duration,
    held: Arc<HeldLeases>,
    task: AbortHandle,
}

impl Renewal {
    pub(crate) fn start(database: Database, lease_time: Duration) -> Self {
        let held = Arc::<HeldLeases>::default();
        let task = tokio::spawn(keep_renewing(database, held.clone(), lease_time)).abort_handle();
        Self { lease_time, held, task }
    }

    pub(crate) fn add(&self, token: i64, id: SessionId) {
        self.held.lock().insert(token, id);
    }

    /// Returns whether the lease was being renewed.
    pub(crate) fn remove(&self, token: i64) -> bool {
        self.held.lock().remove(&token).is_some()
    }
}

impl Drop for Renewal {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn keep_renewing(database: Database, held: Arc<HeldLeases>, lease_time: Duration) {
    let seconds = lease_time.as_secs_f64();
    loop {
        tokio::time::sleep(lease_time / RENEWALS_PER_LEASE).await;
        let (tokens, ids): (Vec<i64>, Vec<String>) =
            held.lock().iter().map(|(token, id)| (*token, id.to_string())).unzip();
        if tokens.is_empty() {
            continue;
        }
        let renewed = database
            .query(
                RENEW,
                &[(&ids, Type::TEXT_ARRAY), (&tokens, Type::INT8_ARRAY), (&seconds, Type::FLOAT8)],
            )
            .await;
        if let Err(error) = renewed {
            tracing::warn!(%error, leases = tokens.len(), "could not renew leases");
        }
    }
}
