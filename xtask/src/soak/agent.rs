//! One process of the binary, behind pipes, on a terminal or under an editor, with a server of its own.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use portable_pty::{Child, CommandBuilder, PtySize, native_pty_system};
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, prlimit};
use serde_json::Value;

use super::editor::Editor;
use super::folders::Folders;
use super::processes::{self, Process, TIME_TO_DIE};
use super::request::Dialect;
use super::role::Role;
use super::server::{Exchange, Server};
use super::tally::{APPROVALS, Fault, Tally};
use crate::Result;

/// An agent that is silent for this long is wedged.
const PATIENCE: Duration = Duration::from_secs(90);
/// Words of the status line: the permission mode.
const STATUS_LINE: &str = "bypass mode";
const SCREEN: PtySize = PtySize { rows: 30, cols: 100, pixel_width: 0, pixel_height: 0 };

/// A sign of life.
pub(super) enum Sign {
    Request(Exchange),
    /// A line of `--output jsonl`, or a message to an editor in that form.
    Event(Value),
    /// A line on stderr.
    Warning(String),
    /// The terminal has changed, and shows this.
    Screen(String),
    /// Its output has closed.
    End,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Front {
    Pipes,
    Terminal,
    Editor,
}

/// How to start an agent.
pub(super) struct Launch<'a> {
    pub(super) binary: &'a Path,
    pub(super) folders: &'a Folders,
    pub(super) role: Role,
    pub(super) dialect: Dialect,
    pub(super) resume: Option<String>,
    /// Whether it only finishes the last turn.
    pub(super) finishes: bool,
}

pub(super) struct Agent {
    pub(super) dialect: Dialect,
    pub(super) front: Front,
    pub(super) editor: Option<Editor>,
    pub(super) id: Pid,
    /// The latest warning or screen, to explain a failure.
    pub(super) last_words: String,
    workspace: PathBuf,
    child: Box<dyn Child + Send + Sync>,
    keyboard: Box<dyn Write + Send>,
    signs: Receiver<Sign>,
    /// Its children at the time it was told to end.
    children: Vec<Process>,
    _server: Server,
}

type Started = (Box<dyn Child + Send + Sync>, Box<dyn Write + Send>);

impl Launch<'_> {
    pub(super) fn start(self) -> Result<Agent> {
        let (sender, signs) = mpsc::channel();
        let server = Server::start(sender.clone())?;
        let (api, front) = (self.dialect.name(), self.role.front());
        let flags = format!(
            "--provider openai --api {api} --model soak-{api} --base-url {} --context-window 8000 {}",
            server.url(),
            self.role.flags(),
        );
        let resume = self.resume.as_ref().map(|id| format!(" --resume {id}")).unwrap_or_default();
        let finish = if self.finishes { " --finish" } else { "" };
        let (child, keyboard) = match front {
            Front::Pipes => {
                self.behind_pipes(&format!("{flags}{resume}{finish} --output jsonl"), sender)?
            }
            Front::Terminal => self.on_a_terminal(&format!("{flags}{resume}"), sender)?,
            Front::Editor => self.behind_pipes(&format!("{flags} --acp"), sender)?,
        };
        let workspace = self.folders.workspace.clone();
        let id = child.process_id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let mut agent = Agent {
            dialect: self.dialect,
            front,
            editor: (front == Front::Editor).then(|| Editor::new(&workspace, self.resume)),
            id: id.ok_or("the agent has no process id")?,
            last_words: String::new(),
            workspace,
            child,
            keyboard,
            signs,
            children: Vec::new(),
            _server: server,
        };
        agent.send_editors_messages();
        Ok(agent)
    }

    fn behind_pipes(&self, flags: &str, signs: Sender<Sign>) -> Result<Started> {
        let mut command = Command::new(self.binary);
        command.args(flags.split(' ')).current_dir(&self.folders.workspace);
        command.env_clear().envs(self.folders.environment());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn()?;
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
            unreachable!("all are piped")
        };

        let warnings = signs.clone();
        thread::spawn(move || {
            lines(stderr).try_for_each(|it| warnings.send(Sign::Warning(it)).ok())
        });
        thread::spawn(move || {
            let events =
                lines(stdout).map(|line| serde_json::from_str(&line).unwrap_or(line.into()));
            events.map(Sign::Event).chain([Sign::End]).try_for_each(|sign| signs.send(sign).ok())
        });
        Ok((Box::new(child), Box::new(stdin)))
    }

    fn on_a_terminal(&self, flags: &str, signs: Sender<Sign>) -> Result<Started> {
        let mut command = CommandBuilder::new(self.binary);
        command.args(flags.split(' '));
        command.cwd(&self.folders.workspace);
        command.env_clear();
        self.folders.environment().into_iter().for_each(|(name, value)| command.env(name, value));
        let terminal = native_pty_system().openpty(SCREEN)?;
        let child = terminal.slave.spawn_command(command)?;

        let mut parser = vt100::Parser::new(SCREEN.rows.try_into()?, SCREEN.cols.try_into()?, 0);
        let mut output = terminal.master.try_clone_reader()?;
        thread::spawn(move || {
            let mut bytes = [0; 8192];
            while let Ok(length @ 1..) = output.read(&mut bytes) {
                parser.process(&bytes[..length]);
                signs.send(Sign::Screen(parser.screen().contents())).ok()?;
            }
            signs.send(Sign::End).ok()
        });
        Ok((child, terminal.master.take_writer()?))
    }
}

fn lines(pipe: impl Read) -> impl Iterator<Item = String> {
    BufReader::new(pipe).lines().map_while(|line| line.ok())
}

impl Agent {
    pub(super) fn next_sign(&mut self) -> Result<Sign> {
        let mut sign = self.signs.recv_timeout(PATIENCE).map_err(|_| "it went silent")?;
        match (&mut sign, &mut self.editor) {
            (Sign::Warning(text) | Sign::Screen(text), _) => self.last_words.clone_from(text),
            (Sign::Event(message), Some(editor)) => *message = editor.read(message)?,
            _ => {}
        }
        self.send_editors_messages();
        Ok(sign)
    }

    /// The agent may have been killed, so errors in writing are ignored.
    fn send_editors_messages(&mut self) {
        for message in self.editor.iter_mut().flat_map(|editor| editor.outbox.drain(..)) {
            let _ = self.keyboard.write_all(format!("{message}\n").as_bytes());
        }
    }

    pub(super) fn count_bad_messages(&mut self, tally: &mut Tally) {
        let Some(editor) = &mut self.editor else { return };
        tally.count(APPROVALS, std::mem::take(&mut editor.approvals));
        editor.faults.drain(..).for_each(|why| tally.fault(Fault::BadMessage, why));
    }

    pub(super) fn wait_for_prompt(&mut self) -> Result {
        while !self.takes_prompts() {
            if matches!(self.next_sign()?, Sign::End) {
                return Err("it ended by itself".into());
            }
        }
        Ok(())
    }

    /// A terminal takes keys only once it is drawn. A pipe holds them.
    fn takes_prompts(&self) -> bool {
        match &self.editor {
            Some(editor) => editor.is_idle(),
            None => self.front == Front::Pipes || self.last_words.contains(STATUS_LINE),
        }
    }

    pub(super) fn enter(&mut self, line: &str) -> Result {
        let key = if self.front == Front::Terminal { '\r' } else { '\n' };
        match &mut self.editor {
            Some(editor) => editor.prompt(line),
            None => self.keyboard.write_all(format!("{line}{key}").as_bytes())?,
        }
        self.send_editors_messages();
        Ok(())
    }

    /// Presses Ctrl+C, or the editor's button.
    pub(super) fn interrupt(&mut self) -> Result {
        match &mut self.editor {
            Some(editor) => editor.cancel(),
            None if self.front == Front::Terminal => self.keyboard.write_all(b"\x03")?,
            None => kill_process(self.id, Signal::INT)?,
        }
        self.send_editors_messages();
        Ok(())
    }

    /// Makes a write past this size fail, as on a full disk. `None` makes room again.
    pub(super) fn limit_file_size(&self, bytes: Option<u64>) -> Result {
        let own = getrlimit(Resource::Fsize);
        prlimit(Some(self.id), Resource::Fsize, Rlimit { current: bytes.or(own.current), ..own })?;
        Ok(())
    }

    pub(super) fn end_with(&mut self, signal: Signal) -> Result {
        self.children.extend(processes::children_of(self.id));
        Ok(kill_process(self.id, signal)?)
    }

    pub(super) fn exit_status(&mut self) -> Result<u32> {
        Ok(self.child.wait()?.exit_code())
    }

    /// Ends it, and waits for that.
    pub(super) fn stop(&mut self, signal: Signal) -> Result {
        self.end_with(signal)?;
        while signal != Signal::KILL && !matches!(self.next_sign()?, Sign::End) {}
        Ok(())
    }

    /// Waits for it to end, and counts what it leaves behind.
    pub(super) fn bury(mut self, tally: &mut Tally) -> Result {
        self.child.wait()?;
        let suspects = || [self.children.clone(), processes::working_in(&self.workspace)].concat();
        processes::expect_gone(suspects, TIME_TO_DIE, tally);
        Ok(())
    }

    /// Counts the commands that still run, though they were aborted.
    pub(super) fn expect_no(&self, command: &str, tally: &mut Tally) {
        let is_that = |process: &Process| process.command_line().contains(command);
        let suspects =
            || processes::working_in(&self.workspace).into_iter().filter(is_that).collect();
        processes::expect_gone(suspects, TIME_TO_DIE, tally);
    }
}
