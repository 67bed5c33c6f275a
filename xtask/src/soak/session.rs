//! The session that is under way in a worker's folders.

use std::collections::HashSet;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::{fs, io, mem};

use super::folders::Folders;
use super::ledger::Ledger;
use super::plan::{COMMAND_EFFECTS, EDIT_EFFECTS, LAST_LINE, Task};
use super::request::Request;
use super::tally::Tally;

pub(super) struct Session {
    pub(super) folders: Folders,
    pub(super) ledger: Ledger,
    /// The files of earlier sessions. The agent may be killed before it names the present one.
    audited: HashSet<PathBuf>,
    marks: usize,
    /// How long the log was at the last request.
    bytes_read: u64,
}

impl Session {
    pub(super) fn new(folder: &Path) -> io::Result<Self> {
        let folders = Folders::create(folder)?;
        let workspace = &folders.workspace;
        fs::write(workspace.join("small.txt"), "A line of text.\n".repeat(20))?;
        fs::write(workspace.join("large.txt"), "A line of text.\n".repeat(900))?;
        let session = Self {
            folders,
            ledger: Ledger::default(),
            audited: HashSet::new(),
            marks: 0,
            bytes_read: 0,
        };
        session.clear_effects()?;
        Ok(session)
    }

    pub(super) fn new_mark(&mut self) -> String {
        self.marks += 1;
        format!("mark{}", self.marks)
    }

    /// Its id, once it has a file.
    pub(super) fn id(&self) -> Option<String> {
        Some(self.file()?.file_stem()?.to_str()?.to_owned())
    }

    pub(super) fn log_size(&self) -> u64 {
        self.file().and_then(|file| file.metadata().ok()).map_or(0, |file| file.len())
    }

    /// Returns the side effects to ask for again.
    pub(super) fn check_request(
        &mut self,
        request: Request,
        tally: &mut Tally,
    ) -> io::Result<Vec<(Task, String)>> {
        let (unstarted, log) =
            (self.ledger.take_unstarted(&request), self.log_from(self.bytes_read)?);
        self.bytes_read += log.len() as u64;
        tally.count("unstarted calls made again", unstarted.len());
        self.ledger.check_request(request, &log, tally);
        Ok(unstarted)
    }

    /// Audits this session, and gets ready for the next.
    pub(super) fn finish(&mut self, tally: &mut Tally) -> io::Result<()> {
        let read = |name| fs::read_to_string(self.folders.workspace.join(name));
        let effects = read(COMMAND_EFFECTS)? + &read(EDIT_EFFECTS)?;
        mem::take(&mut self.ledger).audit(&self.log_from(0)?, &effects, tally);
        tally.count("sessions", 1);
        self.audited.extend(self.file());
        self.bytes_read = 0;
        self.clear_effects()
    }

    fn clear_effects(&self) -> io::Result<()> {
        fs::write(self.folders.workspace.join(COMMAND_EFFECTS), "")?;
        fs::write(self.folders.workspace.join(EDIT_EFFECTS), format!("{LAST_LINE}\n"))
    }

    fn log_from(&self, start: u64) -> io::Result<Vec<u8>> {
        let mut log = Vec::new();
        if let Some(mut file) = self.file().map(fs::File::open).transpose()? {
            file.seek(SeekFrom::Start(start))?;
            file.read_to_end(&mut log)?;
        }
        Ok(log)
    }

    fn file(&self) -> Option<PathBuf> {
        let mut paths =
            fs::read_dir(self.folders.data.join("sessions")).ok()?.flatten().map(|it| it.path());
        let is_log = |path: &Path| path.extension().is_some_and(|it| it == "jsonl");
        paths.find(|path| is_log(path) && !self.audited.contains(path))
    }
}
