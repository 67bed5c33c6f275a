//! The settings of a store, and connecting with them.

use std::fmt;
use std::time::Duration;

use agent_session::store::StoreError;

use crate::address::Address;
use crate::database::Database;
use crate::renewal::Renewal;
use crate::{PostgresStore, migrations};

const DEFAULT_CONNECTIONS: usize = 16;
const DEFAULT_LEASE_TIME: Duration = Duration::from_secs(10);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const MIN_LEASE_TIME: Duration = Duration::from_millis(100);
const MAX_LEASE_TIME: Duration = Duration::from_secs(24 * 60 * 60);

/// The settings of a [`PostgresStore`].
#[derive(Clone)]
#[must_use]
pub struct PostgresStoreBuilder {
    url: String,
    connections: usize,
    lease_time: Duration,
    timeout: Duration,
}

impl PostgresStoreBuilder {
    pub(crate) fn new(url: String) -> Self {
        let (lease_time, timeout) = (DEFAULT_LEASE_TIME, DEFAULT_TIMEOUT);
        Self { url, connections: DEFAULT_CONNECTIONS, lease_time, timeout }
    }

    /// The size of the pool: 16 by default, and at least 1. One more connection renews leases.
    pub fn max_connections(self, count: usize) -> Self {
        Self { connections: count.max(1), ..self }
    }

    /// How long a dead process keeps its leases: 10 s by default, and between 0.1 s and a day.
    /// A live one that cannot reach the server for two thirds of that time may lose them too.
    pub fn lease_time(self, time: Duration) -> Self {
        Self { lease_time: time.clamp(MIN_LEASE_TIME, MAX_LEASE_TIME), ..self }
    }

    /// How long a statement may take, with the wait for a connection: 30 s by default.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Connects, and makes or updates the tables. Many processes may do so at once.
    pub async fn connect(self) -> Result<PostgresStore, StoreError> {
        let address = Address::parse(&self.url)?;
        let database = Database::new(&address, self.connections, self.timeout)?;
        migrations::STORE.apply(&database).await?;
        // Renewal must not queue behind appends, or a busy process would lose its leases.
        let for_renewal = Database::new(&address, 1, self.lease_time)?;
        let renewal = Renewal::start(for_renewal, self.lease_time).into();
        Ok(PostgresStore { address: address.into(), database, renewal })
    }
}

/// The URL is left out, since it may hold a password.
impl fmt::Debug for PostgresStoreBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresStoreBuilder")
            .field("connections", &self.connections)
            .field("lease_time", &self.lease_time)
            .field("timeout", &self.timeout)
            .finish_non_exhaustive()
    }
}
