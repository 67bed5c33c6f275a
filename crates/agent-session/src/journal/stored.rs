//! Opening and copying a stored session without having all of it in memory.

use std::sync::Arc;

use futures_util::TryStreamExt;
use serde_json::Value;

use super::Journal;
use super::holding::Holding;
use super::pass::{Halt, Pass, recent_or_whole};
use crate::store::{Extent, Header, Lease, Log, SessionId, Store, StoreError};
use crate::tree::{CHECKPOINT, Folding, Outline, note, starts_a_run};

/// A session in its store.
#[derive(Clone, Copy)]
pub(super) struct Stored<'a> {
    pub(super) store: &'a dyn Store,
    pub(super) id: &'a SessionId,
}

impl Journal {
    /// Opens a session, and holds at most `limit` bytes of its records.
    pub(crate) async fn open_within(
        store: Arc<dyn Store>,
        id: &SessionId,
        limit: u64,
    ) -> Result<Self, StoreError> {
        let (lease, repaired) = store.open_without_reading(id).await?;
        let (mut log, holding) = Stored { store: &*store, id }.load(limit).await?;
        log.dropped = repaired.or(log.dropped);
        Ok(Self::from_lease(store, lease, log, Some(holding)))
    }

    /// Copies the records of the session `source` to a new one, and opens that within `limit`.
    pub(crate) async fn fork_within(
        store: Arc<dyn Store>,
        source: &SessionId,
        header: &Header,
        limit: u64,
    ) -> Result<Self, StoreError> {
        let (mut lease, id) = (store.create(header).await?, &header.id);
        let (dropped, has_gaps) = match copy(&*store, source, &mut *lease).await {
            Ok(damage) => damage,
            Err(error) => {
                // Half a copy would be the latest session, and be taken for the whole.
                let _ = (lease.release().await, store.delete(id).await);
                return Err(error);
            }
        };
        let (log, holding) = Stored { store: &*store, id }.load(limit).await?;
        Ok(Self::from_lease(store, lease, Log { dropped, has_gaps, ..log }, Some(holding)))
    }
}

/// The data of a stored session's latest note of this kind, on any branch. It takes no lease, and
/// as a rule reads only from the last resume point on.
#[doc(hidden)]
pub async fn last_note(
    store: &dyn Store,
    id: &SessionId,
    kind: &str,
) -> Result<Option<Value>, StoreError> {
    recent_or_whole(id, |extent| async move {
        let (mut pass, mut earlier) = Pass::begin(store, id, extent).await?;
        let mut last = earlier.last_notes.remove(kind);
        while let Some(record) = pass.next().await? {
            last = note(&record, kind).cloned().or(last);
        }
        Ok(last)
    })
    .await
}

/// Returns what had to be left out, and whether any of that lay before the last record.
async fn copy(
    store: &dyn Store,
    source: &SessionId,
    lease: &mut dyn Lease,
) -> Result<(Option<String>, bool), StoreError> {
    let (mut pages, mut damage) = (store.read_pages(source, Extent::Whole), (None, false));
    while let Some(page) = pages.try_next().await? {
        lease.append(&page.records).await?;
        damage = (page.dropped.or(damage.0), page.has_gaps || damage.1);
    }
    Ok(damage)
}

impl Stored<'_> {
    async fn load(self, limit: u64) -> Result<(Log, Holding), StoreError> {
        recent_or_whole(self.id, |extent| self.load_from(extent, limit)).await
    }

    async fn load_from(self, extent: Extent, limit: u64) -> Result<(Log, Holding), Halt> {
        let (mut pass, earlier) = Pass::begin(self.store, self.id, extent).await?;
        let mut log = Log { earlier: earlier.into(), ..pass.found.clone() };
        let (mut holding, mut has_left_the_held) = (Holding::new(limit), false);
        while let Some(record) = pass.next().await? {
            has_left_the_held |= !log.earlier.origin.leads_to(&record);
            // The rest is still read, to find any damage.
            if !has_left_the_held {
                holding.count(&record);
                log.records.push(record);
                holding.keep_to_limit(&mut log);
            }
        }
        if has_left_the_held {
            let outline = self.outline(extent, &[]).await?;
            log.records.clear();
            log.earlier = self.fold(extent, &outline, outline.last()).await?.earlier;
            // A killed run of the first format is closed by looking at its entries.
            if log.last_note(CHECKPOINT).is_some_and(starts_a_run) {
                log = self.store.read(self.id).await?;
            }
        }
        if has_left_the_held || extent == Extent::Whole {
            holding.ask_for_resume_point();
        }
        Ok((Log { earlier: log.earlier, records: log.records, ..pass.found }, holding))
    }

    pub(super) async fn outline(
        self,
        extent: Extent,
        kinds: &'static [&'static str],
    ) -> Result<Outline, Halt> {
        let (mut pass, earlier) = Pass::begin(self.store, self.id, extent).await?;
        let mut outline = Outline::after(&earlier, kinds);
        drop(earlier);
        while let Some(record) = pass.next().await? {
            outline.add(&record);
        }
        Ok(outline)
    }

    /// The session as it is at the record `tip`, with any damage that was met, and holding no
    /// records. `outline` must be of the same extent.
    pub(super) async fn fold(
        self,
        extent: Extent,
        outline: &Outline,
        tip: Option<u64>,
    ) -> Result<Log, Halt> {
        let (mut pass, earlier) = Pass::begin(self.store, self.id, extent).await?;
        let mut folding = Folding::new(earlier, outline, tip);
        while let Some(record) = pass.next().await? {
            folding.add(&record);
        }
        Ok(Log { earlier: folding.finish().into(), ..pass.found })
    }
}
