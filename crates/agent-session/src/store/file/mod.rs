//! A store that keeps each session in a JSONL file.

mod blobs;
mod disk;
mod draft;
mod lease;
mod pages;
mod read;
mod resume_point;
mod salvage;

use std::path::{Path, PathBuf};
use std::{fs, io};

use agent_loop::Timestamp;
use async_trait::async_trait;
use futures_util::stream::{self, BoxStream, StreamExt};

use self::disk::{SessionPaths, blocking, failed};
use self::lease::FileLease;
use self::pages::Pages;
use super::{Extent, Header, Lease, ListQuery, Log, SessionId, Store, StoreError, Summary};

/// Keeps each session in `ID.jsonl` in one folder, readable by its owner alone. Images, large
/// outputs and a changed title go in `ID.files/` beside it.
///
/// A lease is a lock on the file, so it ends the moment its holder dies. A damaged file opens
/// with all that can be saved of it, and [`Log::dropped`] says what could not.
#[derive(Clone, Debug)]
pub struct FileStore {
    folder: PathBuf,
}

impl FileStore {
    /// A store in `folder`, which is made when the first session is.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into() }
    }

    /// The file that holds this session, or would.
    pub fn path_of(&self, id: &SessionId) -> PathBuf {
        self.paths(id).file
    }

    fn paths(&self, id: &SessionId) -> SessionPaths {
        SessionPaths::new(&self.folder, id)
    }

    /// File names and times give the order, so only as many headers are read as fill the page.
    fn page(&self, query: &ListQuery) -> io::Result<Vec<Summary>> {
        let mut candidates = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            let path = entry?.path();
            if let Some(id) = id_of(&path).filter(|id| id.as_str().starts_with(&query.id_prefix))
                && let Ok(changed) = fs::metadata(&path).and_then(|file| file.modified())
            {
                candidates.push((Timestamp::from(changed), id));
            }
        }
        candidates.retain(|key| query.after.as_ref().is_none_or(|after| key < after));
        candidates.sort_unstable_by(|a, b| b.cmp(a));
        let summarise = |(updated, id)| {
            let header = read::summary(&self.paths(&id)).ok()?.header;
            let is_wanted = query.owner.as_ref().is_none_or(|owner| *owner == header.owner);
            is_wanted.then(|| Summary::new(header, updated))
        };
        Ok(candidates.into_iter().filter_map(summarise).take(query.limit).collect())
    }
}

fn id_of(path: &Path) -> Option<SessionId> {
    path.file_name()?.to_str()?.strip_suffix(".jsonl")?.parse().ok()
}

#[async_trait]
impl Store for FileStore {
    async fn create(&self, header: &Header) -> Result<Box<dyn Lease>, StoreError> {
        Ok(Box::new(FileLease::create(self.paths(&header.id), header)?))
    }

    async fn open(&self, id: &SessionId) -> Result<(Box<dyn Lease>, Log), StoreError> {
        let paths = self.paths(id);
        let (lease, log) = blocking(move || FileLease::open(paths)).await?;
        Ok((Box::new(lease), log))
    }

    async fn read(&self, id: &SessionId) -> Result<Log, StoreError> {
        let paths = self.paths(id);
        blocking(move || {
            Ok(read::contents(&paths, &paths.open_to_read()?, Extent::Whole)?.into_log(None))
        })
        .await
    }

    async fn open_without_reading(
        &self,
        id: &SessionId,
    ) -> Result<(Box<dyn Lease>, Option<String>), StoreError> {
        let paths = self.paths(id);
        let (lease, dropped) = blocking(move || FileLease::open_without_reading(paths)).await?;
        Ok((Box::new(lease), dropped))
    }

    fn read_pages(&self, id: &SessionId, extent: Extent) -> BoxStream<'_, Result<Log, StoreError>> {
        let paths = self.paths(id);
        let next_page = move |pages: Option<Pages>| {
            let paths = paths.clone();
            blocking(move || {
                let mut pages = pages.map_or_else(|| Pages::open(paths, extent), Ok)?;
                Ok(pages.next()?.map(|page| (page, Some(pages))))
            })
        };
        stream::try_unfold(None, next_page).boxed()
    }

    async fn describe(&self, id: &SessionId) -> Result<Summary, StoreError> {
        read::summary(&self.paths(id))
    }

    async fn list(&self, query: &ListQuery) -> Result<Vec<Summary>, StoreError> {
        let (store, query) = (self.clone(), query.clone());
        blocking(move || match store.page(&query) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            page => page.map_err(failed("list", &store.folder)),
        })
        .await
    }

    async fn unreadable(&self, time: Timestamp) -> Result<Vec<StoreError>, StoreError> {
        let store = self.clone();
        blocking(move || {
            let error_of = |entry: fs::DirEntry| {
                let changed = entry.metadata().and_then(|file| file.modified()).ok()?;
                let id = id_of(&entry.path()).filter(|_| Timestamp::from(changed) >= time)?;
                let error = read::summary(&store.paths(&id)).err()?;
                Some(error).filter(|error| !matches!(error, StoreError::NotFound(_)))
            };
            let entries = fs::read_dir(&store.folder).into_iter().flatten().flatten();
            Ok(entries.filter_map(error_of).collect())
        })
        .await
    }

    async fn delete(&self, id: &SessionId) -> Result<(), StoreError> {
        let paths = self.paths(id);
        blocking(move || {
            // Whatever else has such a name is not ours to delete.
            read::summary(&paths)?;
            let _locked = paths.lock(paths.open_to_read()?)?;
            fs::remove_file(&paths.file).map_err(failed("delete", &paths.file))?;
            match fs::remove_dir_all(&paths.extras) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
                removed => removed.map_err(failed("delete", &paths.extras)),
            }
        })
        .await
    }
}
