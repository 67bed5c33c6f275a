//! The right to write to one session.
//!
//! Every write names the holder's token, and does nothing unless the row still has it. So safety
//! does not depend on a clock: expiry only decides when another process may take the lease.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use agent_session::store::{Header, Lease, Record, SessionId, StoreError};
use async_trait::async_trait;
use tokio_postgres::Row;
use tokio_postgres::types::Type;

use crate::database::{Database, Parameter};
use crate::renewal::Renewal;

// In each of these, $1 is the session, $2 the token and $3 the lease time in seconds.
const CREATE: &str = "
    INSERT INTO agent_sessions (id, lease, lease_until, owner, header, updated_ms)
    VALUES ($1, $2, clock_timestamp() + make_interval(secs => $3), $4, $5,
            extract(epoch FROM clock_timestamp()) * 1000)
    ON CONFLICT DO NOTHING RETURNING id";
const TAKE: &str = "
    UPDATE agent_sessions SET lease = $2, lease_until = clock_timestamp() + make_interval(secs => $3)
    WHERE id = $1 AND (lease IS NULL OR lease_until < clock_timestamp()) RETURNING id";
const APPEND: &str = "
    WITH held AS (
        UPDATE agent_sessions
        SET records = records + cardinality($5),
            updated_ms = extract(epoch FROM clock_timestamp()) * 1000,
            lease_until = clock_timestamp() + make_interval(secs => $3)
        WHERE id = $1 AND lease = $2 AND records = $4 RETURNING id
    ), added AS (
        INSERT INTO agent_records (session, seq, line)
        SELECT id, $4 + number - 1, line FROM held, unnest($5) WITH ORDINALITY AS new (line, number)
    )
    SELECT FROM held";
const LINES_FROM: &str = "
    SELECT line FROM agent_records JOIN agent_sessions ON id = session
    WHERE id = $1 AND lease = $2 AND seq >= $4 ORDER BY seq LIMIT $5";
const HEADER: &str = "SELECT header FROM agent_sessions WHERE id = $1 AND lease = $2";
const SET_HEADER: &str =
    "UPDATE agent_sessions SET header = $4 WHERE id = $1 AND lease = $2 RETURNING id";
const RELEASE: &str = "UPDATE agent_sessions SET lease = NULL WHERE id = $1 AND lease = $2";
const DELETE: &str = "DELETE FROM agent_sessions WHERE id = $1 AND lease = $2 RETURNING id";

/// A lease, or an attempt to get one. It is made before the statement that acquires the lease, so
/// that dropping it releases the lease even if that statement was cancelled halfway.
pub(crate) struct PostgresLease {
    holder: Holder,
    renewal: Arc<Renewal>,
    is_lent: bool,
}

/// It is keyed by the operating system's randomness, so no two machines draw the same.
pub(crate) fn new_token() -> i64 {
    RandomState::new().hash_one(()).cast_signed()
}

/// The parameters that every statement of a lease starts with.
#[derive(Clone)]
struct Holder {
    database: Database,
    id: SessionId,
    token: i64,
    seconds: f64,
}

impl Holder {
    async fn query(&self, sql: &str, more: &[Parameter<'_>]) -> Result<Vec<Row>, StoreError> {
        let id = self.id.as_str();
        let common: [Parameter<'_>; 3] =
            [(&id, Type::TEXT), (&self.token, Type::INT8), (&self.seconds, Type::FLOAT8)];
        self.database.query(sql, &[&common, more].concat()).await
    }

    /// The row that a statement returns if the lease is still ours.
    async fn one_row(&self, sql: &str, more: &[Parameter<'_>]) -> Result<Row, StoreError> {
        self.query(sql, more).await?.pop().ok_or_else(|| self.conflict())
    }

    fn conflict(&self) -> StoreError {
        StoreError::Conflict(self.id.clone())
    }
}

impl PostgresLease {
    pub(crate) fn new(
        database: Database,
        renewal: Arc<Renewal>,
        id: SessionId,
        token: i64,
    ) -> Self {
        renewal.add(token, id.clone());
        let seconds = renewal.lease_time.as_secs_f64();
        Self { holder: Holder { database, id, token, seconds }, renewal, is_lent: false }
    }

    /// A second handle that writes under this lease, and whose end does not release it.
    pub(crate) fn lend(&self) -> Self {
        Self { holder: self.holder.clone(), renewal: self.renewal.clone(), is_lent: true }
    }

    /// Runs a statement whose first parameters are the lease's.
    pub(crate) async fn query(
        &self,
        sql: &str,
        more: &[Parameter<'_>],
    ) -> Result<Vec<Row>, StoreError> {
        self.holder.query(sql, more).await
    }

    /// Makes the session, unless there is one of this id.
    pub(crate) async fn create(self, header: &Header) -> Result<Option<Self>, StoreError> {
        self.try_acquire(CREATE, &[(&header.owner, Type::TEXT), (&header.to_line(), Type::TEXT)])
            .await
    }

    /// Takes the lease, unless another holds it or there is no such session.
    pub(crate) async fn take(self) -> Result<Option<Self>, StoreError> {
        self.try_acquire(TAKE, &[]).await
    }

    pub(crate) async fn delete(self) -> Result<(), StoreError> {
        self.holder.one_row(DELETE, &[]).await?;
        self.stop_renewing();
        Ok(())
    }

    async fn try_acquire(
        self,
        sql: &str,
        more: &[Parameter<'_>],
    ) -> Result<Option<Self>, StoreError> {
        if self.holder.query(sql, more).await?.is_empty() {
            self.stop_renewing();
            return Ok(None);
        }
        Ok(Some(self))
    }

    /// For a lease that the database does not have: dropping it then sends no release.
    pub(crate) fn stop_renewing(&self) {
        self.renewal.remove(self.holder.token);
    }

    /// How many of `lines` are stored already, by an append whose answer never arrived. It is a
    /// conflict if none is, if others are in their place, or if the lease is lost.
    async fn already_stored(&self, first: i64, lines: &[String]) -> Result<usize, StoreError> {
        let limit = lines.len() as i64;
        let stored =
            self.holder.query(LINES_FROM, &[(&first, Type::INT8), (&limit, Type::INT8)]).await?;
        let are_ours = stored.iter().zip(lines).all(|(row, line)| row.get::<_, &str>(0) == line);
        if stored.is_empty() || !are_ours { Err(self.holder.conflict()) } else { Ok(stored.len()) }
    }
}

#[async_trait]
impl Lease for PostgresLease {
    async fn append(&mut self, records: &[Record]) -> Result<(), StoreError> {
        let Some(first) = records.first() else { return Ok(()) };
        if !Record::continue_from(first.seq, records) {
            return Err(self.holder.conflict());
        }
        let mut seq = i64::try_from(first.seq).map_err(|_| self.holder.conflict())?;
        let mut lines: Vec<String> = records.iter().map(Record::to_line).collect();
        while !lines.is_empty() {
            let added = self
                .holder
                .query(APPEND, &[(&seq, Type::INT8), (&lines, Type::TEXT_ARRAY)])
                .await?;
            let done = if added.is_empty() {
                self.already_stored(seq, &lines).await?
            } else {
                lines.len()
            };
            lines.drain(..done);
            seq += done as i64;
        }
        Ok(())
    }

    /// Every append is a commit, so there is nothing more to do.
    async fn sync(&mut self) -> Result<(), StoreError> {
        Ok(())
    }

    async fn set_title(&mut self, title: &str) -> Result<(), StoreError> {
        let mut header = Header::from_line(self.holder.one_row(HEADER, &[]).await?.get(0))?;
        header.title = title.into();
        self.holder.one_row(SET_HEADER, &[(&header.to_line(), Type::TEXT)]).await?;
        Ok(())
    }

    async fn release(self: Box<Self>) -> Result<(), StoreError> {
        if !self.is_lent {
            self.holder.query(RELEASE, &[]).await?;
            self.stop_renewing();
        }
        Ok(())
    }
}

impl Drop for PostgresLease {
    /// If this cannot reach the server, the lease runs out by itself.
    fn drop(&mut self) {
        if !self.is_lent
            && self.renewal.remove(self.holder.token)
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let holder = self.holder.clone();
            runtime.spawn(async move { holder.query(RELEASE, &[]).await });
        }
    }
}
