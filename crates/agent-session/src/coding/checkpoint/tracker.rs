//! Taking looks at the workspace for a session, and noting them in its log.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use agent_loop::CallId;

use super::notes::{self, Note, WHOLE_RUN};
use super::presence::{Claim, Presence, Trace};
use super::record::{self, Ended, Opening, Watched};
use super::{Checkpoints, Snapshot};
use crate::SessionError;
use crate::journal::Journal;

#[derive(Clone)]
pub(super) struct Tracker {
    pub(super) checkpoints: Checkpoints,
    pub(super) journal: Journal,
}

/// A call that has had its first look.
pub(super) struct OpenCall {
    opening: Opening,
    presence: Presence,
    had_jobs: bool,
}

impl Tracker {
    /// `written` is `None` for a call that may change anything.
    pub(super) async fn begin(
        &self,
        written: Option<Vec<PathBuf>>,
    ) -> Result<OpenCall, SessionError> {
        let had_jobs = self.checkpoints.has_running_jobs();
        // A write to a folder may change all that is in it.
        let written = written.filter(|paths| !paths.iter().any(|path| path.is_dir()));
        let watched = if written.is_some() { Watched::Files } else { Watched::Command };
        if watched == Watched::Command {
            self.close_job_looks().await?;
        }
        let (presence, snapshot) = self
            .run(move |operation| {
                let claim = match &written {
                    Some(paths) => record::claim_files(paths),
                    None => Claim { files: Vec::new(), folders: operation.folders.clone() },
                };
                let presence = Presence::announce(&operation.calls, &claim)?;
                let look = match watched {
                    Watched::Files => record::look_at_files(operation, &claim.files),
                    _ => record::look_at_workspace(operation),
                };
                match look {
                    Ok(snapshot) => Ok((presence, snapshot)),
                    Err(error) => {
                        presence.withdraw(&operation.calls);
                        Err(error)
                    }
                }
            })
            .await?;
        let opening =
            Opening { id: presence.name.clone(), watched, snapshot, began: presence.began };
        Note::Before(opening.clone()).save(&self.journal).await?;
        Ok(OpenCall { opening, presence, had_jobs })
    }

    pub(super) async fn end(&self, open: OpenCall, call: &CallId) -> Result<(), SessionError> {
        let OpenCall { opening, presence, had_jobs } = open;
        // Asked before the look, so that a job which ends in between is not missed.
        let has_jobs = self.checkpoints.has_running_jobs();
        let ended = if had_jobs || has_jobs { Ended::WhileJobsRan } else { Ended::Alone };
        let look = self.close(&opening, ended, Some(call.clone()), UNIX_EPOCH).await?;
        presence.withdraw(&self.checkpoints.calls_folder());
        if has_jobs && opening.watched == Watched::Command {
            self.watch_jobs_from(look).await?;
        }
        Ok(())
    }

    /// Brings the log up to date while no call runs: takes the second look for each call that was
    /// cut off, and notes what has changed while jobs ran.
    pub(super) async fn settle(&self) -> Result<(), SessionError> {
        // A look that fails stays open, and a restore then says that its turn lacks a checkpoint.
        if let Some((listing, last_alive)) = self.journal.with_log(|log| notes::killed_run(log))
            && let Ok(snapshot) = self.run(move |it| record::look_from_listing(it, listing)).await
        {
            let (id, watched) = (WHOLE_RUN.into(), Watched::Command);
            let opening = Opening { id, watched, snapshot, began: UNIX_EPOCH };
            _ = self.close(&opening, Ended::CutOff, None, last_alive).await;
        }
        for opening in self.open_looks(|watched| watched != Watched::Jobs) {
            match self.close(&opening, Ended::CutOff, None, UNIX_EPOCH).await {
                Ok(_) => {}
                // The workspace has too many files, which every later turn would count again.
                Err(SessionError::Checkpoint(error))
                    if error.kind() == ErrorKind::QuotaExceeded =>
                {
                    self.discard(&opening).await?;
                    Note::Failed { why: error.to_string() }.save(&self.journal).await?;
                }
                Err(_) => continue,
            }
            _ = Trace::delete(&self.checkpoints.calls_folder(), &opening.id);
        }
        let has_jobs = self.checkpoints.has_running_jobs();
        match self.close_job_looks().await? {
            Some(look) if has_jobs => self.watch_jobs_from(look).await,
            None if has_jobs => {
                self.watch_jobs_from(self.run(record::look_at_workspace).await?).await
            }
            _ => Ok(()),
        }
    }

    /// Forgets what changed since jobs were last looked at, because a restore made those changes.
    pub(super) async fn skip_own_changes(&self) -> Result<(), SessionError> {
        for opening in self.open_looks(|watched| watched == Watched::Jobs) {
            self.discard(&opening).await?;
        }
        self.settle().await
    }

    async fn discard(&self, opening: &Opening) -> Result<(), SessionError> {
        let id = opening.id.clone();
        let nothing = Note::After { id, snapshot: None, call: None, has_changed_files: false };
        Ok(nothing.save(&self.journal).await?)
    }

    async fn close_job_looks(&self) -> Result<Option<Snapshot>, SessionError> {
        let mut look = None;
        for opening in self.open_looks(|watched| watched == Watched::Jobs) {
            match self.close(&opening, Ended::WhileJobsRan, None, UNIX_EPOCH).await {
                Err(SessionError::Checkpoint(_)) => self.discard(&opening).await?,
                closed => look = Some(closed?),
            }
        }
        Ok(look)
    }

    async fn watch_jobs_from(&self, snapshot: Snapshot) -> Result<(), SessionError> {
        let (id, began) = (format!("{:016x}", fastrand::u64(..)), SystemTime::now());
        let note = Note::Before(Opening { id, watched: Watched::Jobs, snapshot, began });
        Ok(note.save(&self.journal).await?)
    }

    /// Returns the second look.
    async fn close(
        &self,
        opening: &Opening,
        ended: Ended,
        call: Option<CallId>,
        last_alive: SystemTime,
    ) -> Result<Snapshot, SessionError> {
        let (id, opening) = (opening.id.clone(), opening.clone());
        let closing = self.run(move |it| record::close(it, &opening, ended, last_alive)).await?;
        let (snapshot, has_changed_files) = (closing.changes, closing.has_changed_files);
        Note::After { id, snapshot, call, has_changed_files }.save(&self.journal).await?;
        Ok(closing.look)
    }

    fn open_looks(&self, is_wanted: impl Fn(Watched) -> bool) -> Vec<Opening> {
        let mut open = self.journal.with_log(|log| notes::open_looks(log));
        open.retain(|opening| is_wanted(opening.watched));
        open
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&super::Operation) -> io::Result<T> + Send + 'static,
    ) -> Result<T, SessionError> {
        self.checkpoints.run(work).await.map_err(SessionError::Checkpoint)
    }
}
