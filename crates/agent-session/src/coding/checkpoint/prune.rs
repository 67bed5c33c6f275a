//! Deleting the saved files that no session refers to any more.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use agent_loop::Timestamp;
use futures_util::StreamExt;
use tokio::task::spawn_blocking;

use super::git::Git;
use super::objects::{ObjectId, Objects, unless_absent};
use super::{CALLS_FOLDER, listing, notes, space};
use crate::store::{Extent, ListQuery, Store, StoreError};

/// Deletes from `storage`, as given to [`Checkpoints::new`](super::Checkpoints::new), all that no
/// session in `store` needs. Call it after deleting sessions; it reads every one that remains.
/// Snapshots that are named only elsewhere, as in another store, are lost.
///
/// # Errors
///
/// If a session cannot be read in full, since it may need anything. Also if a workspace's storage is in use
/// by a running turn or cannot be changed; the other workspaces are pruned all the same.
pub async fn prune(storage: &Path, store: &dyn Store) -> io::Result<()> {
    let workspaces: Vec<PathBuf> = match fs::read_dir(storage) {
        Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        Err(error) => return Err(error),
    };
    let named = named_snapshots(store).await?;
    let mut pruned = Ok(());
    for folder in workspaces.into_iter().filter(|folder| !folder.ends_with(CALLS_FOLDER)) {
        let objects = Objects::new(folder, Git::default()).into();
        pruned = pruned.and(prune_workspace(objects, &named, store).await);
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
        objects.forget_caches()?;
        space::forget_usage(&objects)?;
        files.into_iter().try_for_each(|path| unless_absent(fs::remove_file(path)))
    });
    deleting.await?
}

async fn named_snapshots(store: &dyn Store) -> io::Result<Vec<ObjectId>> {
    let damaged = |why| {
        io::Error::other(format!("a damaged session may need them; repair or remove it ({why})"))
    };
    let unreadable = store.unreadable(Timestamp::from_millis(0)).await.map_err(io::Error::other)?;
    if let Some(error) = unreadable.first() {
        return Err(damaged(error.to_string()));
    }
    let mut named = Vec::new();
    let everyone = ListQuery::new(u32::MAX as usize);
    for summary in store.list(&everyone).await.map_err(io::Error::other)? {
        let mut pages = store.read_pages(&summary.header.id, Extent::Whole);
        while let Some(page) = pages.next().await {
            match page {
                Ok(log) if log.lost_records() > 0 => {
                    return Err(damaged(log.dropped.unwrap_or(log.header.id.to_string())));
                }
                Ok(log) => named.extend(notes::snapshots(&log).map(|snapshot| snapshot.0)),
                Err(StoreError::NotFound(_)) => break,
                Err(error) => return Err(io::Error::other(error)),
            }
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
        let mut files = objects.files_except(&needed);
        // Which of git's objects a checkpoint needs is not worked out: they go with the last one.
        if needed.is_empty() {
            let linked = space::files_under(&objects.folder.join("git"));
            files.extend(linked.into_iter().map(|(path, _)| path));
        }
        Ok(files)
    });
    searching.await?
}
