//! Reading the end of a conversation's log, so that a turn costs the same however many came before.

use agent_session::store::{Extent, Log, Record, SessionId, Store, StoreError};
use futures_util::TryStreamExt;

/// The log from its latest resume point if those records are `is_enough`, and else all of it.
pub(crate) async fn read(
    store: &dyn Store,
    id: &SessionId,
    is_enough: impl Fn(&[Record]) -> bool,
) -> Result<Log, StoreError> {
    let mut pages = store.read_pages(id, Extent::Recent);
    let mut log = pages.try_next().await?.ok_or_else(|| StoreError::NotFound(id.to_string()))?;
    while let Some(mut page) = pages.try_next().await? {
        // The last page is the one that tells of damage.
        std::mem::swap(&mut log, &mut page);
        page.records.append(&mut log.records);
        log.records = page.records;
    }
    if start(&log.records) == 0 || is_enough(&log.records) { Ok(log) } else { store.read(id).await }
}

/// How many records of the log come before these.
pub(crate) fn start(records: &[Record]) -> u64 {
    records.first().map_or(0, |first| first.seq)
}
