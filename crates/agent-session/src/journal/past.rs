//! Looking back. Each question is answered from the records in memory if they are enough, then
//! from those since the latest resume point, and only then from the whole stored log.

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};

use super::pass::{Halt, recent_or_whole};
use super::stored::Stored;
use super::{Journal, Writer};
use crate::store::{Extent, Log, Record, SessionId, StoreError};
use crate::tree::Outline;

impl Journal {
    /// An outline that ends with the latest record, and begins early enough to be `is_enough`, if
    /// any does. It has the notes of these kinds.
    pub(crate) async fn outline(
        &self,
        kinds: &'static [&'static str],
        is_enough: impl Fn(&Outline) -> bool + Sync,
    ) -> Result<Outline, StoreError> {
        let held = self.with_log(|log| log.outline(kinds));
        if held.is_whole() || is_enough(&held) {
            return Ok(held);
        }
        let id = self.id();
        let stored = self.saved_as(&id).await?;
        recent_or_whole(&id, |extent| {
            let is_enough = &is_enough;
            async move {
                let outline = stored.outline(extent, kinds).await?;
                let will_do = outline.is_whole() || is_enough(&outline);
                will_do.then_some(outline).ok_or(Halt::NeedsWholeLog)
            }
        })
        .await
    }

    /// The records of the current branch from the session's start, some at a time.
    pub(crate) async fn branch(
        &self,
    ) -> Result<BoxStream<'_, Result<Vec<Record>, StoreError>>, StoreError> {
        let held = self.with_log(|log| {
            (log.start() == 0).then(|| log.branch().into_iter().cloned().collect())
        });
        if let Some(records) = held {
            return Ok(stream::iter([Ok(records)]).boxed());
        }
        let outline = self.outline(&[], Outline::is_whole).await?;
        let branch = outline.branch_to(outline.last());
        let pages = self.store()?.read_pages(&self.id(), Extent::Whole).map_ok(move |mut page| {
            page.records.retain(|record| branch.contains(record.seq));
            page.records
        });
        Ok(pages.boxed())
    }

    /// Makes the end of `turn` the end of the current branch. Returns whether there is such a turn.
    pub(crate) async fn rewind(&self, turn: u32) -> Result<bool, StoreError> {
        let in_memory = self.with_log(|log| {
            let outline = log.outline(&[]);
            let exists = turn <= outline.turn_count();
            if exists && outline.reaches(turn) {
                log.push_rewind(outline.current_turn(), outline.end_of(turn));
            }
            outline.reaches(turn).then_some(exists)
        });
        match in_memory {
            Some(exists) => Ok(exists),
            None => self.rewind_from_store(turn).await.map(|()| true),
        }
    }

    async fn rewind_from_store(&self, turn: u32) -> Result<(), StoreError> {
        let id = self.id();
        let stored = self.saved_as(&id).await?;
        // Nothing is saved meanwhile, so both passes see the same records.
        let writer = self.0.writer.lock().await;
        let Log { earlier, dropped, has_gaps, .. } = recent_or_whole(&id, |extent| async move {
            let outline = stored.outline(extent, &[]).await?;
            if !outline.reaches(turn) {
                return Err(Halt::NeedsWholeLog);
            }
            stored.fold(extent, &outline, outline.end_of(turn)).await
        })
        .await?;
        self.with_log(|log| {
            let (from, origin) = (log.current_turn(), earlier.origin);
            // The records that follow are numbered from what was just read.
            let has_lost_its_end =
                matches!(*writer, Writer::Open { saved, .. } if saved != origin.end);
            if has_lost_its_end || !(log.start()..=log.end()).contains(&origin.end) {
                return Err(StoreError::Conflict(id));
            }
            // A note can be added at any time. One that came meanwhile goes to the new branch.
            let late_notes = log.records_from(origin.end).to_vec();
            (log.earlier, log.records) = (earlier, Vec::new());
            log.push_rewind(from, origin.tip);
            late_notes.into_iter().for_each(|note| log.push(note.body));
            // Opening does not see damage before the last resume point.
            log.dropped = dropped.or(log.dropped.take());
            log.has_gaps |= has_gaps;
            log.rebase_if_damaged();
            Ok(())
        })?;
        self.0.holding.lock().iter_mut().for_each(|holding| holding.ask_for_resume_point());
        Ok(())
    }

    /// The stored session, once it has every record.
    async fn saved_as<'a>(&'a self, id: &'a SessionId) -> Result<Stored<'a>, StoreError> {
        if self.has_unsaved().await {
            self.save().await?;
        }
        Ok(Stored { store: self.store()?, id })
    }
}
