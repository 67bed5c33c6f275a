//! One pass over a session's stored records, of which only a page is in memory at a time.

use futures_util::TryStreamExt;
use futures_util::stream::BoxStream;

use super::resume_point::Reading;
use crate::store::{Extent, Log, Record, SessionId, Store, StoreError};
use crate::tree::{Earlier, Origin, tells_of_damage};

/// Why a pass ended early.
pub(super) enum Halt {
    /// The latest resume point cannot be used. A pass over the whole log never ends so.
    NeedsWholeLog,
    Failed(StoreError),
}

impl From<StoreError> for Halt {
    fn from(error: StoreError) -> Self {
        Self::Failed(error)
    }
}

/// The result of `attempt` on the recent records if they are enough, and else on all of them.
pub(super) async fn recent_or_whole<T, F: Future<Output = Result<T, Halt>>>(
    id: &SessionId,
    attempt: impl Fn(Extent) -> F,
) -> Result<T, StoreError> {
    match attempt(Extent::Recent).await {
        Err(Halt::NeedsWholeLog) => attempt(Extent::Whole).await,
        recent => recent,
    }
    .map_err(|halt| halt.into_error(id))
}

impl Halt {
    pub(super) fn into_error(self, id: &SessionId) -> StoreError {
        match self {
            Self::NeedsWholeLog => StoreError::Conflict(id.clone()),
            Self::Failed(error) => error,
        }
    }
}

pub(super) struct Pass<'a> {
    pages: BoxStream<'a, Result<Log, StoreError>>,
    page: std::vec::IntoIter<Record>,
    origin: Origin,
    /// The header, and the damage that has been met so far. It has no records.
    pub(super) found: Log,
}

impl<'a> Pass<'a> {
    /// Also returns what stands in for the records that the pass leaves out.
    pub(super) async fn begin(
        store: &'a dyn Store,
        id: &SessionId,
        extent: Extent,
    ) -> Result<(Self, Earlier), Halt> {
        let mut pages = store.read_pages(id, extent);
        let mut found = pages.try_next().await?.ok_or(StoreError::NotFound(id.to_string()))?;
        let page = std::mem::take(&mut found.records);
        let is_whole = page.first().is_none_or(|first| first.seq == 0);
        let mut pass = Self { pages, page: page.into_iter(), origin: Origin::default(), found };
        if is_whole {
            return Ok((pass, Earlier::default()));
        }
        let earlier = pass.read_resume_point().await?.ok_or(Halt::NeedsWholeLog)?;
        pass.origin = earlier.origin;
        Ok((pass, earlier))
    }

    async fn read_resume_point(&mut self) -> Result<Option<Earlier>, StoreError> {
        let mut reading = self.next_stored().await?.and_then(|head| Reading::begin(&head));
        while let Some(so_far) = reading.take_if(|it| !it.is_complete()) {
            reading = self.next_stored().await?.and_then(|part| so_far.add(&part));
        }
        Ok(reading.map(Reading::finish))
    }

    pub(super) async fn next(&mut self) -> Result<Option<Record>, Halt> {
        let Some(record) = self.next_stored().await? else { return Ok(None) };
        // Whoever noted damage went on with another history than the resume point has.
        let is_damaged = self.found.has_gaps || tells_of_damage(&record);
        if self.origin.end > 0 && (is_damaged || !self.origin.leads_to(&record)) {
            return Err(Halt::NeedsWholeLog);
        }
        Ok(Some(record))
    }

    async fn next_stored(&mut self) -> Result<Option<Record>, StoreError> {
        while self.page.len() == 0 {
            let Some(page) = self.pages.try_next().await? else { return Ok(None) };
            self.found.has_gaps |= page.has_gaps;
            self.found.dropped = page.dropped.or(self.found.dropped.take());
            self.page = page.records.into_iter();
        }
        Ok(self.page.next())
    }
}
