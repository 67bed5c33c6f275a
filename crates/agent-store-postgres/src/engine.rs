//! The engine of `agent-service`: states, the queue of turns, and claims.
//!
//! A claim is the session's lease, so it also keeps out a program that knows only the store.

use std::fmt;
use std::sync::Arc;

use agent_service::engine::{Change, Claim, Engine, Row};
use agent_session::store::{Lease, ListQuery, SessionId, Store, StoreError};
use async_trait::async_trait;
use futures_util::stream::BoxStream;
use tokio_postgres::types::Type;

use crate::PostgresStore;
use crate::address::Address;
use crate::channel::Channel;
use crate::database::Parameter;
use crate::lease::{self, PostgresLease};
use crate::migrations;
use crate::store::{PAGE, summary};

const ROWS: &str = "
    SELECT header, updated_ms, records, coalesce(version, 0) AS version,
           coalesce(state, '') AS state, lease IS NOT NULL AND lease_until > clock_timestamp() AS held
    FROM agent_sessions LEFT JOIN agent_conversations USING (id)";
/// Version 1 replaces no row, or the empty one that a claim has made.
const SAVE: &str = "
    INSERT INTO agent_conversations AS old (id, tenant, version, state, turn, queued_at, waiting)
    VALUES ($1, $2, $3, $4, $5, clock_timestamp(), $6)
    ON CONFLICT (id) DO UPDATE
    SET version = $3, state = $4, turn = $5, waiting = $6,
        queued_at = CASE WHEN old.turn IS DISTINCT FROM $5 THEN clock_timestamp() ELSE old.queued_at END
    WHERE old.version = $3 - 1 RETURNING id";
/// Returns a row if it saved, and with $8 also releases the lease. $1 to $3 are the lease's. The
/// session is locked before the conversation, as in a claim.
const SAVE_CLAIMED: &str = "
    WITH held AS (
        SELECT id FROM agent_sessions WHERE id = $1 AND lease = $2 FOR NO KEY UPDATE
    ), saved AS (
        UPDATE agent_conversations
        SET version = $4, state = $5, turn = $6, waiting = $7,
            claim = CASE WHEN NOT $8 THEN claim END,
            queued_at = CASE WHEN turn IS DISTINCT FROM $6 THEN clock_timestamp() ELSE queued_at END
        WHERE id = (SELECT id FROM held) AND version = $4 - 1 RETURNING id
    ), released AS (
        UPDATE agent_sessions SET lease = NULL WHERE $8 AND id = (SELECT id FROM saved)
    )
    SELECT FROM saved";
const CLAIM_NEXT: &str = "SELECT * FROM agent_claim_next($4, $1, $2, $3)";
const CLAIM: &str = "SELECT $4, id FROM agent_claim($4, $5, $1, $2, $3) AS id WHERE id IS NOT NULL";

/// Runs the conversations of a [`PostgresStore`] on any number of machines. Give it to
/// [`Service::builder`](agent_service::Service::builder).
#[derive(Clone)]
pub struct PostgresEngine {
    store: PostgresStore,
    channel: Channel,
}

impl PostgresEngine {
    /// Makes or updates the service's tables beside the store's. Many processes may do so at once.
    pub async fn new(store: PostgresStore) -> Result<Self, StoreError> {
        migrations::SERVICE.apply(&store.database).await?;
        let channel = Channel::new(store.database.clone(), store.address.clone()).await?;
        Ok(Self { store, channel })
    }

    /// Listens for the other copies' signals at another URL. Behind a pooler in transaction mode,
    /// which cannot listen, give the server's own.
    pub fn listen_at(mut self, url: &str) -> Result<Self, StoreError> {
        self.channel.address = Address::parse(url)?.into();
        Ok(self)
    }

    async fn page(&self, condition: &str, query: &ListQuery) -> Result<Vec<Row>, StoreError> {
        let sql = format!("{ROWS} WHERE {condition} AND {PAGE}");
        self.store.page(&sql, query).await?.iter().map(row).collect()
    }

    /// Runs a statement that takes a lease, and returns the tenant and the id if it got one.
    async fn claim_by(
        &self,
        sql: &str,
        tenant_limit: u32,
        more: &[Parameter<'_>],
    ) -> Result<Option<Box<dyn Claim>>, StoreError> {
        let (token, limit) = (lease::new_token(), i64::from(tenant_limit));
        let seconds = self.store.renewal.lease_time.as_secs_f64();
        let common: [Parameter<'_>; 3] =
            [(&token, Type::INT8), (&seconds, Type::FLOAT8), (&limit, Type::INT8)];
        let mut rows = self.store.database.query(sql, &[&common, more].concat()).await?;
        let Some(claimed) = rows.pop() else { return Ok(None) };
        let id = SessionId::try_from(claimed.get::<_, String>(1));
        let id = id.map_err(|error| StoreError::Unreadable(error.to_string()))?;
        let lease = self.store.lease(&id, token);
        Ok(Some(Box::new(PostgresClaim { tenant: claimed.get(0), id, lease })))
    }
}

#[async_trait]
impl Engine for PostgresEngine {
    fn store(&self) -> Arc<dyn Store> {
        Arc::new(self.store.clone())
    }

    async fn load(&self, id: &SessionId) -> Result<Row, StoreError> {
        let sql = format!("{ROWS} WHERE id = $1");
        let rows = self.store.database.query(&sql, &[(&id.as_str(), Type::TEXT)]).await?;
        row(rows.first().ok_or_else(|| StoreError::NotFound(id.to_string()))?)
    }

    async fn list(&self, query: &ListQuery) -> Result<Vec<Row>, StoreError> {
        self.page("true", query).await
    }

    async fn list_waiting(&self, query: &ListQuery) -> Result<Vec<Row>, StoreError> {
        self.page("waiting AND ($1 IS NULL OR tenant = $1)", query).await
    }

    async fn save(&self, change: &Change) -> Result<bool, StoreError> {
        let (version, turn) = (change.version.cast_signed(), change.turn.map(u64::cast_signed));
        let parameters: [Parameter<'_>; 6] = [
            (&change.id.as_str(), Type::TEXT),
            (&change.tenant, Type::TEXT),
            (&version, Type::INT8),
            (&change.state, Type::TEXT),
            (&turn, Type::INT8),
            (&change.is_waiting, Type::BOOL),
        ];
        Ok(!self.store.database.query(SAVE, &parameters).await?.is_empty())
    }

    async fn claim_next(
        &self,
        after: Option<&str>,
        tenant_limit: u32,
    ) -> Result<Option<Box<dyn Claim>>, StoreError> {
        self.claim_by(CLAIM_NEXT, tenant_limit, &[(&after, Type::TEXT)]).await
    }

    async fn claim(
        &self,
        tenant: &str,
        id: &SessionId,
        tenant_limit: u32,
    ) -> Result<Option<Box<dyn Claim>>, StoreError> {
        self.claim_by(CLAIM, tenant_limit, &[(&tenant, Type::TEXT), (&id.as_str(), Type::TEXT)])
            .await
    }

    async fn publish(&self, text: &str) -> Result<(), StoreError> {
        self.channel.publish(text).await
    }

    fn listen(&self) -> BoxStream<'static, String> {
        self.channel.listen()
    }
}

fn row(stored: &tokio_postgres::Row) -> Result<Row, StoreError> {
    let mut row = Row::new(summary(stored)?);
    row.version = stored.get::<_, i64>("version").cast_unsigned();
    row.records = Some(stored.get::<_, i64>("records").cast_unsigned());
    (row.state, row.is_held) = (stored.get("state"), stored.get("held"));
    Ok(row)
}

struct PostgresClaim {
    tenant: String,
    id: SessionId,
    lease: PostgresLease,
}

/// What becomes of a claim once its change is stored.
enum Then {
    Keep,
    Release,
}

impl PostgresClaim {
    async fn save_and(&self, change: &Change, then: Then) -> Result<bool, StoreError> {
        let (version, turn) = (change.version.cast_signed(), change.turn.map(u64::cast_signed));
        let releases = matches!(then, Then::Release);
        let parameters: [Parameter<'_>; 5] = [
            (&version, Type::INT8),
            (&change.state, Type::TEXT),
            (&turn, Type::INT8),
            (&change.is_waiting, Type::BOOL),
            (&releases, Type::BOOL),
        ];
        let is_saved = !self.lease.query(SAVE_CLAIMED, &parameters).await?.is_empty();
        if is_saved && releases {
            self.lease.stop_renewing();
        }
        Ok(is_saved)
    }
}

#[async_trait]
impl Claim for PostgresClaim {
    fn tenant(&self) -> &str {
        &self.tenant
    }

    fn id(&self) -> &SessionId {
        &self.id
    }

    async fn lease(&self) -> Result<(Box<dyn Lease>, Option<String>), StoreError> {
        Ok((Box::new(self.lease.lend()), None))
    }

    async fn save(&self, change: &Change) -> Result<bool, StoreError> {
        self.save_and(change, Then::Keep).await
    }

    async fn finish(&self, change: &Change) -> Result<bool, StoreError> {
        self.save_and(change, Then::Release).await
    }
}

impl fmt::Debug for PostgresEngine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PostgresEngine").field(&self.store.database.location).finish()
    }
}
