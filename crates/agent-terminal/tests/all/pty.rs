//! The program on a pseudo-terminal, seen through a terminal emulator.

use std::io::{Read, Write};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};
use rustix::process::{Pid, Signal, kill_process};

use crate::program;

const ROWS: u16 = 24;
/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Pty {
    pub(crate) folder: tempfile::TempDir,
    /// Every byte that the program wrote.
    pub(crate) written: Vec<u8>,
    emulator: vt100::Parser,
    master: Box<dyn MasterPty + Send>,
    keys: Box<dyn Write + Send>,
    output: Receiver<Vec<u8>>,
    child: Box<dyn Child + Send + Sync>,
    modes_at_start: String,
}

impl Pty {
    pub(crate) fn start(mode: &str, columns: u16, environment: &[(&str, &str)]) -> Self {
        let mut command = CommandBuilder::new(std::env::current_exe().unwrap());
        command.args(program::ARGUMENTS);
        Self::run(command, mode, columns, environment)
    }

    /// The live prompt, as a job of an interactive shell whose prompt is `shell$`.
    pub(crate) fn in_shell() -> Self {
        let mut command = CommandBuilder::new("bash");
        command.args(["--norc", "-ib"]);
        let program = std::env::current_exe().unwrap();
        let environment =
            [("PS1", "shell$ "), ("HISTFILE", ""), ("PROGRAM", program.to_str().unwrap())];
        let mut pty = Self::run(command, "repl", 80, &environment);
        pty.wait_for_row("shell$");
        pty.say(&format!("\"$PROGRAM\" {}", program::ARGUMENTS.join(" ")), "ask mode");
        pty
    }

    fn run(
        mut command: CommandBuilder,
        mode: &str,
        columns: u16,
        environment: &[(&str, &str)],
    ) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let pair = native_pty_system().openpty(size(columns)).unwrap();
        command.cwd(folder.path());
        command.env_remove("NO_COLOR");
        for (name, value) in [(program::MODE, mode), ("TERM", "xterm")].iter().chain(environment) {
            command.env(name, value);
        }
        let (mut reader, (sender, output)) = (pair.master.try_clone_reader().unwrap(), channel());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = reader.read(&mut buffer) {
                let _ = sender.send(buffer[..count].to_vec());
            }
        });
        Self {
            folder,
            written: Vec::new(),
            emulator: vt100::Parser::new(
                ROWS.try_into().unwrap(),
                columns.try_into().unwrap(),
                1000,
            ),
            modes_at_start: format!("{:?}", pair.master.get_termios()),
            child: pair.slave.spawn_command(command).unwrap(),
            keys: pair.master.take_writer().unwrap(),
            master: pair.master,
            output,
        }
    }

    /// The live prompt, ready for keys.
    pub(crate) fn live(columns: u16, environment: &[(&str, &str)]) -> Self {
        let mut pty = Self::start("repl", columns, environment);
        pty.wait_for("ask mode");
        pty
    }

    pub(crate) fn press(&mut self, keys: &str) {
        self.keys.write_all(keys.as_bytes()).unwrap();
    }

    /// Types a line, sends it, and waits for `text`.
    #[track_caller]
    pub(crate) fn say(&mut self, line: &str, text: &str) {
        self.press(&format!("{line}\r"));
        self.wait_for(text);
    }

    #[track_caller]
    pub(crate) fn wait_for(&mut self, text: &str) {
        self.wait_until(text, |pty| pty.text().contains(text));
    }

    /// Waits until the cursor's row reads `text`.
    #[track_caller]
    pub(crate) fn wait_for_row(&mut self, text: &str) {
        self.wait_until(text, |pty| pty.rows()[pty.cursor().0].trim_end() == text);
    }

    /// Looks at whole frames only.
    #[track_caller]
    pub(crate) fn wait_until(&mut self, what: &str, holds: impl Fn(&Self) -> bool) {
        let deadline = Instant::now() + PATIENCE;
        while self.emulator.screen().hide_cursor() || !holds(self) {
            let bytes =
                self.output.recv_timeout(deadline.saturating_duration_since(Instant::now()));
            let Ok(bytes) = bytes else { panic!("no {what:?} in:\n{}", self.text()) };
            self.emulator.process(&bytes);
            self.written.extend(bytes);
        }
    }

    pub(crate) fn cursor(&self) -> (usize, usize) {
        let (row, column) = self.emulator.screen().cursor_position();
        (row.into(), column.into())
    }

    fn rows(&self) -> Vec<String> {
        self.emulator.screen().rows(0, u16::MAX).collect()
    }

    /// The scrollback, and then the screen.
    pub(crate) fn text(&self) -> String {
        let mut screen = self.emulator.screen().clone();
        screen.set_scrollback(usize::MAX);
        let depth = screen.scrollback();
        let top_row = |back| {
            screen.set_scrollback(back);
            screen.rows(0, u16::MAX).next().unwrap()
        };
        let rows: Vec<String> = (1..=depth).rev().map(top_row).chain(self.rows()).collect();
        rows.join("\n")
    }

    pub(crate) fn resize(&mut self, columns: u16) {
        self.emulator.screen_mut().set_size(ROWS.try_into().unwrap(), columns.try_into().unwrap());
        self.master.resize(size(columns)).unwrap();
    }

    pub(crate) fn signal(&self, signal: Signal) {
        let id = self.child.process_id().unwrap().try_into().unwrap();
        kill_process(Pid::from_raw(id).unwrap(), signal).unwrap();
    }

    /// Stops the job that has the terminal, in the way that it cannot catch.
    pub(crate) fn stop_job(&self) {
        let job = Pid::from_raw(self.master.process_group_leader().unwrap()).unwrap();
        kill_process(job, Signal::STOP).unwrap();
    }

    /// Waits for the end, checks that the terminal is as it was found, and returns the status.
    #[track_caller]
    pub(crate) fn exit_code(&mut self) -> u32 {
        while let Ok(bytes) = self.output.recv_timeout(PATIENCE) {
            self.emulator.process(&bytes);
        }
        let screen = self.emulator.screen();
        assert!(!screen.bracketed_paste() && !screen.hide_cursor(), "{}", self.text());
        assert_eq!(format!("{:?}", self.master.get_termios()), self.modes_at_start);
        self.child.wait().unwrap().exit_code()
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            self.signal(Signal::KILL);
            let _ = self.child.wait();
        }
    }
}

fn size(cols: u16) -> PtySize {
    PtySize { rows: ROWS, cols, ..PtySize::default() }
}
