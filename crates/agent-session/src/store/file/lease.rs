//! Writes to a session file, under its lock.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::PathBuf;

use agent_loop::{Entry, Timestamp};
use async_trait::async_trait;

use super::blobs;
use super::disk::{
    self, Locked, MAX_HEADER_BYTES, MAX_RECORD_BYTES, SessionPaths, blocking, failed,
};
use super::{draft, pages, read};
use crate::store::{Extent, Header, Lease, Log, Record, StoreError};

pub(super) struct FileLease {
    paths: SessionPaths,
    file: Locked,
    records: u64,
    /// The length of the file after our last good write.
    length: u64,
    /// A failed write left part of a line, which could not be truncated yet.
    is_torn: bool,
    is_synced: bool,
    has_draft: bool,
    /// Other files and folders that changed since the last sync.
    unsynced: Vec<PathBuf>,
}

impl FileLease {
    pub(super) fn create(paths: SessionPaths, header: &Header) -> Result<Self, StoreError> {
        let line = header.to_line() + "\n";
        let cannot_save = failed("save the session to", &paths.file);
        check_size("its header", &line, MAX_HEADER_BYTES).map_err(&cannot_save)?;
        let changed_folders = disk::make_folder(&paths.folder).map_err(&cannot_save)?;
        let file = match disk::open(&paths.file, File::options().append(true).create_new(true)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                return Err(StoreError::Conflict(header.id.clone()));
            }
            file => file.map_err(&cannot_save)?,
        };
        let created = paths.lock(file).and_then(|file| {
            let mut lease = Self::new(paths.clone(), file, 0);
            lease.unsynced.extend(changed_folders);
            lease.write(&line).map_err(&cannot_save)?;
            Ok(lease)
        });
        // An empty file left here would stand in the way of the next try.
        if let Err(StoreError::Failed(_)) = created {
            let _ = fs::remove_file(&paths.file);
        }
        created
    }

    /// Locks and reads a file, and repairs its end so that it can be added to.
    pub(super) fn open(paths: SessionPaths) -> Result<(Self, Log), StoreError> {
        let file = paths.lock_to_append()?;
        Self::read_and_repair(paths, file, Extent::Whole)
    }

    /// Locks a file, and reads it only if its end needs repair or a draft was left. Also returns
    /// what was left out.
    pub(super) fn open_without_reading(
        paths: SessionPaths,
    ) -> Result<(Self, Option<String>), StoreError> {
        let file = paths.lock_to_append()?;
        let length = file.metadata().map_err(failed("read", &paths.file))?.len();
        match pages::count_if_intact(&paths)?.filter(|_| !paths.draft().exists()) {
            Some(records) => Ok((Self { records, ..Self::new(paths, file, length) }, None)),
            None => Self::read_and_repair(paths, file, Extent::Recent)
                .map(|(lease, log)| (lease, log.dropped)),
        }
    }

    fn read_and_repair(
        paths: SessionPaths,
        file: Locked,
        extent: Extent,
    ) -> Result<(Self, Log), StoreError> {
        let contents = read::contents(&paths, &file, extent)?;
        let mut lease = Self::new(paths.clone(), file, contents.good_bytes);
        let cannot_repair = failed("mend the end of", &paths.file);
        let tail = (contents.tail_bytes > 0).then(|| lease.set_tail_aside());
        let tail = tail.transpose().map_err(&cannot_repair)?;
        if contents.good_bytes == 0 {
            lease.write(&(contents.header.to_line() + "\n")).map_err(&cannot_repair)?;
        } else if contents.lacks_line_break {
            lease.write("\n").map_err(&cannot_repair)?;
        }
        let mut log = contents.into_log(tail.as_deref());
        lease.records = log.records.last().map_or(0, |last| last.seq + 1);
        if let Some(record) = draft::left_for(&paths, &log) {
            lease.add(std::slice::from_ref(&record)).map_err(&cannot_repair)?;
            log.records.push(record);
        }
        draft::remove(&paths);
        Ok((lease, log))
    }

    fn new(paths: SessionPaths, file: Locked, length: u64) -> Self {
        // Whoever made the file may have died before syncing its name.
        let unsynced = vec![paths.folder.clone()];
        Self {
            paths,
            file,
            records: 0,
            length,
            is_torn: false,
            is_synced: true,
            has_draft: false,
            unsynced,
        }
    }

    /// Moves what follows the last good line to a file of its own, and returns that file's path.
    fn set_tail_aside(&mut self) -> io::Result<PathBuf> {
        let name = format!("dropped-{}-{:04x}", Timestamp::now().as_millis(), fastrand::u16(..));
        let path = self.paths.extras.join(name);
        let changed_folders = disk::make_folder(&self.paths.extras)?;
        let mut aside = disk::open(&path, File::options().write(true).create_new(true))?;
        let mut file: &File = &self.file;
        file.seek(SeekFrom::Start(self.length))?;
        io::copy(&mut file, &mut aside)?;
        for changed in [&path, &self.paths.extras].into_iter().chain(&changed_folders) {
            disk::sync_path(changed)?;
        }
        file.set_len(self.length)?;
        Ok(path)
    }

    /// Adds `lines` to the file, or leaves it as it was.
    fn write(&mut self, lines: &str) -> io::Result<()> {
        let mut file: &File = &self.file;
        if let Err(error) = file.write_all(lines.as_bytes()) {
            self.is_torn = file.set_len(self.length).is_err();
            return Err(error);
        }
        self.length += lines.len() as u64;
        self.is_synced = false;
        Ok(())
    }

    /// The lock is advisory, so an editor or `rm` can replace the file. A write to the old handle
    /// would then succeed and save nothing.
    fn check_untouched(&mut self) -> io::Result<()> {
        if self.is_torn {
            self.file.set_len(self.length)?;
            self.is_torn = false;
        }
        let (links, length) = disk::links_and_length(&self.file)?;
        if links == 0 || length != self.length { Err(changed_by_another_program()) } else { Ok(()) }
    }

    fn add(&mut self, records: &[Record]) -> io::Result<()> {
        self.check_untouched()?;
        let mut lines = String::new();
        for record in records {
            let line = blobs::extract(record, &self.paths.extras, &mut self.unsynced)? + "\n";
            check_size("an entry", &line, MAX_RECORD_BYTES)?;
            if lines.is_empty() {
                lines = line;
            } else {
                lines += &line;
            }
        }
        self.write(&lines)?;
        self.records += records.len() as u64;
        if self.has_draft && draft::has_entry(records) {
            self.has_draft = false;
            draft::remove(&self.paths);
        }
        Ok(())
    }
}

#[async_trait]
impl Lease for FileLease {
    /// This writes on the caller's thread: the page cache takes a line faster than another thread
    /// could be woken.
    async fn append(&mut self, records: &[Record]) -> Result<(), StoreError> {
        if !Record::continue_from(self.records, records) {
            return Err(StoreError::Conflict(self.paths.id.clone()));
        }
        self.add(records).map_err(failed("save the session to", &self.paths.file))
    }

    async fn keep_draft(&mut self, entry: &Entry) -> Result<(), StoreError> {
        self.has_draft = true;
        draft::save(&self.paths, self.records, entry).map_err(failed("write", &self.paths.draft()))
    }

    async fn sync(&mut self) -> Result<(), StoreError> {
        if self.is_synced {
            return Ok(());
        }
        self.unsynced.sort();
        self.unsynced.dedup();
        let (paths, others) = (self.paths.clone(), self.unsynced.clone());
        // The thread gets its own handle, so the lease can end while an abandoned sync goes on.
        let file = self.file.try_clone().map_err(failed("sync", &paths.file))?;
        blocking(move || {
            let synced = if paths.leads_to(&file) {
                file.sync_data()
            } else {
                Err(changed_by_another_program())
            };
            synced.map_err(failed("save the session to", &paths.file))?;
            others.iter().try_for_each(|path| match disk::sync_path(path) {
                // A folder above ours may be closed to reading, and a blob may have been deleted.
                Err(error) if is_missing_or_forbidden(&error) => Ok(()),
                synced => synced.map_err(failed("sync", path)),
            })
        })
        .await?;
        self.unsynced.clear();
        self.is_synced = true;
        Ok(())
    }

    /// The file only grows, and a list reads only its start, so a new title goes beside it.
    async fn set_title(&mut self, title: &str) -> Result<(), StoreError> {
        let (paths, title) = (self.paths.clone(), title.to_owned());
        blocking(move || save_title(&paths, &title).map_err(failed("write", &paths.title()))).await
    }

    async fn release(self: Box<Self>) -> Result<(), StoreError> {
        Ok(())
    }
}

fn save_title(paths: &SessionPaths, title: &str) -> io::Result<()> {
    check_size("the title", title, MAX_HEADER_BYTES)?;
    let changed_folders = disk::make_folder(&paths.extras)?;
    let draft = paths.title().with_extension("new");
    let mut file = disk::replace(&draft)?;
    file.write_all(title.as_bytes())?;
    file.sync_data()?;
    fs::rename(draft, paths.title())?;
    changed_folders.iter().chain([&paths.extras]).try_for_each(|folder| disk::sync_path(folder))
}

fn check_size(what: &str, text: &str, limit: u64) -> io::Result<()> {
    if text.len() as u64 > limit {
        return Err(io::Error::other(format!("{what} is longer than {limit} bytes")));
    }
    Ok(())
}

fn is_missing_or_forbidden(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied)
}

fn changed_by_another_program() -> io::Error {
    io::Error::other("another program changed, moved or deleted the file; open the session again")
}
