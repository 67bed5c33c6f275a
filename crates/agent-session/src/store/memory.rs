//! A store that lasts as long as the process.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::{Header, Lease, ListQuery, Log, Record, SessionId, Store, StoreError, Summary};

/// Keeps sessions in memory. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct MemoryStore(Arc<Mutex<HashMap<SessionId, Slot>>>);

#[derive(Debug)]
struct Slot {
    log: Log,
    leased: bool,
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    fn with_slot<T>(
        &self,
        id: &SessionId,
        act: impl FnOnce(&mut Slot) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        act(self.0.lock().get_mut(id).ok_or_else(|| StoreError::NotFound(id.to_string()))?)
    }

    fn lease(&self, id: &SessionId) -> Box<dyn Lease> {
        Box::new(MemoryLease { store: self.clone(), id: id.clone() })
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn create(&self, header: &Header) -> Result<Box<dyn Lease>, StoreError> {
        let mut slots = self.0.lock();
        if slots.contains_key(&header.id) {
            return Err(StoreError::Conflict(header.id.clone()));
        }
        slots.insert(
            header.id.clone(),
            Slot { log: Log::new(header.clone(), Vec::new()), leased: true },
        );
        Ok(self.lease(&header.id))
    }

    async fn open(&self, id: &SessionId) -> Result<(Box<dyn Lease>, Log), StoreError> {
        self.with_slot(id, |slot| match std::mem::replace(&mut slot.leased, true) {
            true => Err(StoreError::Locked(id.clone())),
            false => Ok((self.lease(id), slot.log.clone())),
        })
    }

    async fn read(&self, id: &SessionId) -> Result<Log, StoreError> {
        self.with_slot(id, |slot| Ok(slot.log.clone()))
    }

    async fn describe(&self, id: &SessionId) -> Result<Summary, StoreError> {
        self.with_slot(id, |slot| Ok(Summary::of(&slot.log)))
    }

    async fn list(&self, query: &ListQuery) -> Result<Vec<Summary>, StoreError> {
        let summarise = |slot: &Slot| Summary::of(&slot.log);
        let key = |summary: &Summary| (summary.updated, summary.header.id.clone());
        let mut page: Vec<Summary> = self.0.lock().values().map(summarise).collect();
        page.retain(|summary| {
            query.owner.as_ref().is_none_or(|owner| *owner == summary.header.owner)
                && summary.header.id.as_str().starts_with(&query.id_prefix)
                && query.after.as_ref().is_none_or(|after| key(summary) < *after)
        });
        page.sort_by_key(|summary| std::cmp::Reverse(key(summary)));
        page.truncate(query.limit);
        Ok(page)
    }

    async fn delete(&self, id: &SessionId) -> Result<(), StoreError> {
        let (_lease, _) = self.open(id).await?;
        self.0.lock().remove(id);
        Ok(())
    }
}

struct MemoryLease {
    store: MemoryStore,
    id: SessionId,
}

#[async_trait]
impl Lease for MemoryLease {
    async fn append(&mut self, records: &[Record]) -> Result<(), StoreError> {
        self.store.with_slot(&self.id, |Slot { log, .. }| {
            if !Record::continue_from(log.records.len() as u64, records) {
                return Err(StoreError::Conflict(self.id.clone()));
            }
            log.records.extend_from_slice(records);
            Ok(())
        })
    }

    async fn sync(&mut self) -> Result<(), StoreError> {
        Ok(())
    }

    async fn set_title(&mut self, title: &str) -> Result<(), StoreError> {
        self.store.with_slot(&self.id, |slot| {
            slot.log.header.title = title.into();
            Ok(())
        })
    }

    async fn release(self: Box<Self>) -> Result<(), StoreError> {
        Ok(())
    }
}

impl Drop for MemoryLease {
    fn drop(&mut self) {
        if let Some(slot) = self.store.0.lock().get_mut(&self.id) {
            slot.leased = false;
        }
    }
}
