//! Brings the tables up to date. A migration that has been released is never changed.

use agent_session::store::StoreError;

use crate::database::Database;

const MIGRATIONS: [&str; 1] = [include_str!("../migrations/1-sessions.sql")];
/// Processes that start together take turns under this advisory lock. It spells "agentlp".
const LOCK: i64 = 0x61_67_65_6e_74_6c_70;

pub(crate) async fn apply(database: &Database) -> Result<(), StoreError> {
    let (found, known) = (version(database).await?, MIGRATIONS.len());
    if found > known {
        return Err(StoreError::Unreadable(format!(
            "the tables at {} are of version {found}, and this release knows up to {known}; \
             upgrade to use them",
            database.location
        )));
    }
    // With nothing to apply, no right to create tables is needed.
    for (version, sql) in (1..).zip(MIGRATIONS).skip(found) {
        let once = format!(
            "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
             SELECT pg_advisory_xact_lock({LOCK});
             CREATE TABLE IF NOT EXISTS agent_migrations (version integer PRIMARY KEY);
             DO $migration$ BEGIN
                 INSERT INTO agent_migrations VALUES ({version}) ON CONFLICT DO NOTHING;
                 IF FOUND THEN {sql} END IF;
             END $migration$"
        );
        database.script(&once).await?;
    }
    Ok(())
}

async fn version(database: &Database) -> Result<usize, StoreError> {
    let has_table = "SELECT WHERE to_regclass('agent_migrations') IS NOT NULL";
    if database.query(has_table, &[]).await?.is_empty() {
        return Ok(0);
    }
    Ok(database.query("SELECT FROM agent_migrations", &[]).await?.len())
}
