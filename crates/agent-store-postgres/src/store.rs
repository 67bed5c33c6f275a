//! The store itself: finding and reading sessions, and handing out their leases.

use std::fmt;
use std::sync::Arc;

use agent_loop::Timestamp;
use agent_session::store::{
    Header, Lease, ListQuery, Log, Record, SessionId, Store, StoreError, Summary,
};
use async_trait::async_trait;
use tokio_postgres::Row;
use tokio_postgres::types::Type;

use crate::PostgresStoreBuilder;
use crate::address::Address;
use crate::database::{Database, Parameter};
use crate::lease::{PostgresLease, new_token};
use crate::renewal::Renewal;

const DESCRIBE: &str = "SELECT header, updated_ms, records FROM agent_sessions WHERE id = $1";
const LINES: &str = "SELECT line FROM agent_records WHERE session = $1 AND seq < $2 ORDER BY seq";
/// The conditions and order of a list. `~` sorts after every character that an id can have.
pub(crate) const PAGE: &str = "
    ($1 IS NULL OR owner = $1)
      AND ($2 = '' OR id >= $2 AND id < $2 || '~')
      AND ($3 IS NULL OR (updated_ms, id) < ($3, $4))
    ORDER BY updated_ms DESC, id DESC LIMIT $5";

/// Keeps sessions in a Postgres database. Clones share one pool of connections.
#[derive(Clone)]
pub struct PostgresStore {
    pub(crate) address: Arc<Address>,
    pub(crate) database: Database,
    pub(crate) renewal: Arc<Renewal>,
}

impl PostgresStore {
    /// Connects with the default settings, and makes or updates the tables.
    ///
    /// The URL is `postgres://USER:PASSWORD@HOST:PORT/DATABASE`. A server on another machine is
    /// asked for TLS; `?sslmode=require` insists on it. Its certificate is always checked, against
    /// the system's roots or those in the file `sslrootcert=PATH`.
    pub async fn connect(url: impl Into<String>) -> Result<Self, StoreError> {
        Self::builder(url).connect().await
    }

    /// Starts the settings for the server at `url`, which is as for [`Self::connect`].
    pub fn builder(url: impl Into<String>) -> PostgresStoreBuilder {
        PostgresStoreBuilder::new(url.into())
    }

    pub(crate) fn lease(&self, id: &SessionId, token: i64) -> PostgresLease {
        PostgresLease::new(self.database.clone(), self.renewal.clone(), id.clone(), token)
    }

    /// Runs a statement that ends in [`PAGE`].
    pub(crate) async fn page(&self, sql: &str, query: &ListQuery) -> Result<Vec<Row>, StoreError> {
        let as_bigint = |number: u64| i64::try_from(number).unwrap_or(i64::MAX);
        let after =
            query.after.as_ref().map(|(time, id)| (as_bigint(time.as_millis()), id.as_str()));
        let (after_time, after_id) = after.unzip();
        let limit = as_bigint(query.limit as u64);
        let parameters: [Parameter<'_>; 5] = [
            (&query.owner, Type::TEXT),
            (&query.id_prefix, Type::TEXT),
            (&after_time, Type::INT8),
            (&after_id, Type::TEXT),
            (&limit, Type::INT8),
        ];
        self.database.query(sql, &parameters).await
    }

    async fn take_lease(&self, id: &SessionId) -> Result<PostgresLease, StoreError> {
        match self.lease(id, new_token()).take().await? {
            Some(lease) => Ok(lease),
            None => self.row(id).await.and(Err(StoreError::Locked(id.clone()))),
        }
    }

    async fn row(&self, id: &SessionId) -> Result<Row, StoreError> {
        let mut rows = self.database.query(DESCRIBE, &[(&id.as_str(), Type::TEXT)]).await?;
        rows.pop().ok_or_else(|| StoreError::NotFound(id.to_string()))
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn create(&self, header: &Header) -> Result<Box<dyn Lease>, StoreError> {
        match self.lease(&header.id, new_token()).create(header).await? {
            Some(lease) => Ok(Box::new(lease)),
            None => Err(StoreError::Conflict(header.id.clone())),
        }
    }

    async fn open(&self, id: &SessionId) -> Result<(Box<dyn Lease>, Log), StoreError> {
        let lease = self.take_lease(id).await?;
        Ok((Box::new(lease), self.read(id).await?))
    }

    /// Records never change, so reading as many as the session's row counts needs no transaction.
    async fn read(&self, id: &SessionId) -> Result<Log, StoreError> {
        let row = self.row(id).await?;
        let (header, count) = (Header::from_line(row.get("header"))?, row.get::<_, i64>("records"));
        let lines =
            self.database.query(LINES, &[(&id.as_str(), Type::TEXT), (&count, Type::INT8)]).await?;
        let records = lines.iter().map(|line| Record::from_line(line.get(0)));
        let records = records.collect::<Result<Vec<_>, _>>()?;
        if records.len() as i64 != count || !Record::continue_from(0, &records) {
            // Unless it was deleted meanwhile, somebody changed the table by hand.
            self.row(id).await?;
            let why = format!("session {id} lacks some of its rows in agent_records");
            return Err(StoreError::Unreadable(why));
        }
        Ok(Log::new(header, records))
    }

    async fn describe(&self, id: &SessionId) -> Result<Summary, StoreError> {
        summary(&self.row(id).await?)
    }

    async fn list(&self, query: &ListQuery) -> Result<Vec<Summary>, StoreError> {
        let sql = format!("SELECT header, updated_ms FROM agent_sessions WHERE {PAGE}");
        self.page(&sql, query).await?.iter().map(summary).collect()
    }

    async fn delete(&self, id: &SessionId) -> Result<(), StoreError> {
        self.take_lease(id).await?.delete().await
    }
}

pub(crate) fn summary(row: &Row) -> Result<Summary, StoreError> {
    let updated = Timestamp::from_millis(row.get::<_, i64>("updated_ms").unsigned_abs());
    Ok(Summary::new(Header::from_line(row.get("header"))?, updated))
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PostgresStore").field(&self.database.location).finish()
    }
}
