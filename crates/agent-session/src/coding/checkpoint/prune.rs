//! Deleting the saved files that no session refers to any more.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use tokio::task::spawn_blocking;

use super::objects::{ObjectId, Objects};
use super::{listing, notes};
use crate::store::{ListQuery, Store, StoreError};

/// Deletes from `storage`, as given to [`Checkpoints::new`](super::Checkpoints::new), all that no
/// session in `store` needs. Call it after deleting sessions; it reads every one that remains.
/// Snapshots that are named only elsewhere, as in another store, are lost.
///
/// # Errors
///
/// If a session cannot be read, since it may need anything. Also if a workspace's storage is in use
/// by a running turn or cannot be changed; the other workspaces are pruned all the same.
pub async fn prune(storage: &Path, store: &dyn Store) -> io::Result<()> {
    let workspaces: Vec<PathBuf> = match fs::read_dir(storage) {
        Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        Err(error) => return Err(error),
    };
    let named = named_snapshots(store).await?;
    let mut pruned = Ok(());
    for folder in workspaces {
        pruned = pruned.and(prune_workspace(Objects::new(folder).into(), &named, store).await);
    }
    pruned
}

async fn prune_workspace(
    objects: Arc<Objects>,
    named: &[ObjectId],
    store: &dyn Store,
) -> io::Result<()> {
    // A first look without the lock, so that no turn waits where there is nothing to delete.
    if unneeded(objects.clone(), named.to_vec()).await?.is_empty() {
        return Ok(());
    }
    let in_use = || io::Error::new(io::ErrorKind::ResourceBusy, "a running turn is using them");
    let lock = objects.try_lock_exclusive()?.ok_or_else(in_use)?;
    let files = unneeded(objects.clone(), named_snapshots(store).await?).await?;
    let deleting = spawn_blocking(move || {
        let _lock = lock;
        let remove = |path| match fs::remove_file(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        };
        // Delete the cache first: a snapshot assumes that every object it names is stored.
        [objects.stat_cache_path()].into_iter().chain(files).try_for_each(remove)
    });
    deleting.await?
}

async fn named_snapshots(store: &dyn Store) -> io::Result<Vec<ObjectId>> {
    let mut named = Vec::new();
    let everyone = ListQuery::new(u32::MAX as usize);
    for summary in store.list(&everyone).await.map_err(io::Error::other)? {
        match store.read(&summary.header.id).await {
            Ok(log) => named.extend(notes::snapshots(&log).map(|snapshot| snapshot.0)),
            Err(StoreError::NotFound(_)) => {}
            Err(error) => return Err(io::Error::other(error)),
        }
    }
    Ok(named)
}

async fn unneeded(objects: Arc<Objects>, named: Vec<ObjectId>) -> io::Result<Vec<PathBuf>> {
    let searching = spawn_blocking(move || {
        let (mut seen, mut needed) = (HashSet::new(), HashSet::new());
        for id in named {
            listing::collect_reachable(&objects, id, &mut seen, &mut needed)?;
        }
        objects.files_except(&needed)
    });
    searching.await?
}
