//! A whole process between pipes: its input, its signals and its readers.

use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::program;

struct Piped {
    child: Child,
    _folder: tempfile::TempDir,
}

impl Piped {
    fn start(mode: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(program::ARGUMENTS).env(program::MODE, mode).current_dir(&folder);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self { child: command.spawn().unwrap(), _folder: folder }
    }

    fn send(&mut self, bytes: &[u8]) {
        // A program that refuses its input stops reading it.
        let _ = self.child.stdin.as_mut().unwrap().write_all(bytes);
    }

    fn read_until(&mut self, text: &str) {
        let (mut seen, mut byte) = (Vec::new(), [0]);
        while !seen.ends_with(text.as_bytes()) {
            self.child.stdout.as_mut().unwrap().read_exact(&mut byte).unwrap();
            seen.extend(byte);
        }
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits with stdin still open and stdout unread.
    fn code(&mut self) -> Option<i32> {
        let _stdin = self.child.stdin.take();
        self.child.wait().unwrap().code()
    }

    fn finish(self) -> (Option<i32>, String, String) {
        let output = self.child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (output.status.code(), text(output.stdout), text(output.stderr))
    }
}

#[test]
fn lines_are_decoded_as_people_save_them() {
    // In UTF-16, one byte of 上 is that of a line feed.
    let text = "\u{feff}上面\r\ntwo";
    let inputs = [
        text.as_bytes().to_vec(),
        text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        text.chars().flat_map(|one| u32::from(one).to_le_bytes()).collect(),
        b"\xc9\xcf\xc3\xe6\r\ntwo\r\n".to_vec(),
    ];
    for input in inputs {
        let mut program = Piped::start("repl");
        program.send(&input);
        let (_, out, _) = program.finish();
        assert!(out.ends_with("\nheard 上面.\nheard two.\n"), "{out:?} from {input:?}");
    }
}

#[test]
fn too_much_input_is_refused_before_it_ends() {
    for mode in ["pipe", "repl"] {
        let mut program = Piped::start(mode);
        program.send(&vec![b'x'; 17 << 20]);
        assert_eq!(program.code(), Some(2));
        assert!(program.finish().2.contains("16 MB"));
    }
}

#[test]
fn a_signal_ends_a_turn_even_if_nobody_reads_stdout() {
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let mut program = Piped::start("flood");
        program.read_until("a line");
        program.signal(signal);
        assert_eq!(program.code(), Some(code));
    }
}

#[test]
fn a_closed_stdout_ends_it_quietly() {
    let mut program = Piped::start("flood");
    program.read_until("a line");
    program.child.stdout = None;
    assert_eq!(program.finish(), (Some(141), String::new(), String::new()));
}

#[test]
fn an_interrupt_returns_the_repl_to_its_prompt() {
    let mut program = Piped::start("repl");
    program.send(b"stall\n");
    program.read_until("half said");
    program.signal(Signal::INT);
    program.send(b"next\n");
    program.read_until("\nheard next.\n");
    assert_eq!(program.finish().0, Some(0));
}
