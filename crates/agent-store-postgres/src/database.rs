//! Runs statements on a pool of connections, within a time limit, with errors that name the server.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use agent_session::store::StoreError;
use deadpool_postgres::{Manager, Object, Pool, PoolError};
use tokio::time::timeout;
use tokio_postgres::Row;
use tokio_postgres::types::{ToSql, Type};

use crate::address::Address;

/// A value for `$1`, `$2` and so on.
pub(crate) type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);

#[derive(Clone)]
pub(crate) struct Database {
    pool: Pool,
    timeout: Duration,
    pub(crate) location: Arc<str>,
}

impl Database {
    pub(crate) fn new(
        address: &Address,
        connections: usize,
        timeout: Duration,
    ) -> Result<Self, StoreError> {
        let manager = Manager::new(address.config.clone(), address.tls.clone());
        let pool = Pool::builder(manager).max_size(connections).build();
        let pool = pool.map_err(|error| StoreError::Failed(error.to_string()))?;
        Ok(Self { pool, timeout, location: address.location().into() })
    }

    /// Runs one statement, in one round trip and a transaction of its own.
    pub(crate) async fn query(
        &self,
        sql: &str,
        parameters: &[Parameter<'_>],
    ) -> Result<Vec<Row>, StoreError> {
        let mut connection = CloseOnDrop(None);
        let work = async {
            let client = connection.0.insert(self.pool.get().await?);
            Ok(client.query_typed(sql, parameters).await?)
        };
        let rows = self.with_timeout(work).await?;
        connection.return_to_pool();
        Ok(rows)
    }

    /// Runs several statements as one transaction.
    pub(crate) async fn script(&self, sql: &str) -> Result<(), StoreError> {
        let mut connection = CloseOnDrop(None);
        let work = async {
            let client = connection.0.insert(self.pool.get().await?);
            Ok(client.batch_execute(sql).await?)
        };
        self.with_timeout(work).await?;
        connection.return_to_pool();
        Ok(())
    }

    async fn with_timeout<T>(
        &self,
        work: impl Future<Output = Result<T, PoolError>>,
    ) -> Result<T, StoreError> {
        let cause = match timeout(self.timeout, work).await {
            Ok(Ok(done)) => return Ok(done),
            Ok(Err(PoolError::Backend(error))) => with_causes(&error),
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("no answer in {:?}", self.timeout),
        };
        Err(StoreError::Failed(format!("Postgres at {} failed: {cause}", self.location)))
    }
}

/// A connection that is closed unless it is given back. One whose statement failed, timed out or
/// was abandoned may be stuck, and would hold up whoever took it next.
struct CloseOnDrop(Option<Object>);

impl CloseOnDrop {
    fn return_to_pool(mut self) {
        self.0.take();
    }
}

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        drop(self.0.take().map(Object::take));
    }
}

fn with_causes(error: &tokio_postgres::Error) -> String {
    // Only the message: the server's detail may quote a row, and so a conversation.
    if let Some(from_server) = error.as_db_error() {
        return from_server.message().into();
    }
    let chain = std::iter::successors(Some(error as &dyn Error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
