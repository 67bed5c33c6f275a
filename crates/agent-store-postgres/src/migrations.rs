//! Brings the tables up to date. A migration that has been released is never changed.

use agent_session::store::StoreError;

use crate::database::Database;

/// Processes that start together take turns under this advisory lock. It spells "agentlp".
const LOCK: i64 = 0x61_67_65_6e_74_6c_70;

/// Migrations, and the table that records which of them were applied.
pub(crate) struct Migrations {
    table: &'static str,
    scripts: &'static [&'static str],
}

pub(crate) const STORE: Migrations = Migrations {
    table: "agent_migrations",
    scripts: &[include_str!("../migrations/1-sessions.sql")],
};
/// Recorded apart from the store's, since a release refuses to start on versions that it does not
/// know, and one without the service must still start beside one with it.
pub(crate) const SERVICE: Migrations = Migrations {
    table: "agent_service_migrations",
    scripts: &[include_str!("../migrations/2-conversations.sql")],
};

impl Migrations {
    pub(crate) async fn apply(&self, database: &Database) -> Result<(), StoreError> {
        let (table, found, known) = (self.table, self.version(database).await?, self.scripts.len());
        if found > known {
            return Err(StoreError::Unreadable(format!(
                "the tables at {} are of version {found}, and this release knows up to {known}; \
                 upgrade to use them",
                database.location
            )));
        }
        // With nothing to apply, no right to create tables is needed.
        for (version, sql) in (1..).zip(self.scripts).skip(found) {
            let once = format!(
                "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
                 SELECT pg_advisory_xact_lock({LOCK});
                 CREATE TABLE IF NOT EXISTS {table} (version integer PRIMARY KEY);
                 DO $migration$ BEGIN
                     INSERT INTO {table} VALUES ({version}) ON CONFLICT DO NOTHING;
                     IF FOUND THEN {sql} END IF;
                 END $migration$"
            );
            database.script(&once).await?;
        }
        Ok(())
    }

    async fn version(&self, database: &Database) -> Result<usize, StoreError> {
        let has_table = format!("SELECT WHERE to_regclass('{}') IS NOT NULL", self.table);
        if database.query(&has_table, &[]).await?.is_empty() {
            return Ok(0);
        }
        Ok(database.query(&format!("SELECT FROM {}", self.table), &[]).await?.len())
    }
}
