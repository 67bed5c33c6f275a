//! The store itself: finding and reading sessions, and handing out their leases.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use agent_loop::Timestamp;
use agent_session::store::{
    Extent, Header, Lease, ListQuery, Log, Record, SessionId, Store, StoreError, Summary,
};
use async_trait::async_trait;
use futures_util::stream::{self, BoxStream, StreamExt};
use tokio_postgres::Row;
use tokio_postgres::types::Type;

use crate::PostgresStoreBuilder;
use crate::address::Address;
use crate::database::{Database, Parameter};
use crate::lease::{PostgresLease, new_token};
use crate::renewal::Renewal;

const DESCRIBE: &str = "SELECT header, updated_ms, records FROM agent_sessions WHERE id = $1";
const LINES: &str =
    "SELECT line FROM agent_records WHERE session = $1 AND seq >= $2 AND seq < $3 ORDER BY seq";
/// It looks only at the start of each line, from the last line back.
const LAST_RESUME_POINT: &str = r#"
    SELECT seq FROM agent_records WHERE session = $1 AND seq < $2
      AND substr(line, 1, 128) ~ '^[{][^{]*,"kind":"resume_point",'
    ORDER BY seq DESC LIMIT 1"#;
const RECORDS_PER_PAGE: i64 = 512;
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

    /// A session's header, and which of its records are in `extent`. Records never change, so
    /// reading as many as the session's row counts needs no transaction.
    async fn locate(
        &self,
        id: &SessionId,
        extent: Extent,
    ) -> Result<(Header, Range<i64>), StoreError> {
        let row = self.row(id).await?;
        let (header, count) = (Header::from_line(row.get("header"))?, row.get::<_, i64>("records"));
        if extent != Extent::Recent {
            return Ok((header, 0..count));
        }
        let parameters: [Parameter<'_>; 2] = [(&id.as_str(), Type::TEXT), (&count, Type::INT8)];
        let found = self.database.query(LAST_RESUME_POINT, &parameters).await?;
        Ok((header, found.first().map_or(0, |point| point.get(0))..count))
    }

    async fn records(&self, id: &SessionId, seqs: Range<i64>) -> Result<Vec<Record>, StoreError> {
        let parameters: [Parameter<'_>; 3] =
            [(&id.as_str(), Type::TEXT), (&seqs.start, Type::INT8), (&seqs.end, Type::INT8)];
        let lines = self.database.query(LINES, &parameters).await?;
        let records = lines.iter().map(|line| Record::from_line(line.get(0)));
        let records = records.collect::<Result<Vec<_>, _>>()?;
        if records.len() as i64 != seqs.end - seqs.start
            || !Record::continue_from(seqs.start.unsigned_abs(), &records)
        {
            // Unless it was deleted meanwhile, somebody changed the table by hand.
            self.row(id).await?;
            let why = format!("session {id} lacks some of its rows in agent_records");
            return Err(StoreError::Unreadable(why));
        }
        Ok(records)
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

    async fn open_without_reading(
        &self,
        id: &SessionId,
    ) -> Result<(Box<dyn Lease>, Option<String>), StoreError> {
        Ok((Box::new(self.take_lease(id).await?), None))
    }

    async fn read(&self, id: &SessionId) -> Result<Log, StoreError> {
        let (header, all) = self.locate(id, Extent::Whole).await?;
        Ok(Log::new(header, self.records(id, all).await?))
    }

    fn read_pages(&self, id: &SessionId, extent: Extent) -> BoxStream<'_, Result<Log, StoreError>> {
        let id = id.clone();
        let next_page = move |unread: Option<(Header, Range<i64>)>| {
            let id = id.clone();
            async move {
                let (header, unread) = match unread {
                    Some((_, unread)) if unread.is_empty() => return Ok(None),
                    Some(unread) => unread,
                    None => self.locate(&id, extent).await?,
                };
                let end = unread.end.min(unread.start + RECORDS_PER_PAGE);
                let page = Log::new(header.clone(), self.records(&id, unread.start..end).await?);
                Ok(Some((page, Some((header, end..unread.end)))))
            }
        };
        stream::try_unfold(None, next_page).boxed()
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
