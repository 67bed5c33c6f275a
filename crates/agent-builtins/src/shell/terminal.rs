//! Our end of a running program's terminal: reading it, typing into it, and telling when it waits.

use std::convert::Infallible;
use std::future::pending;
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::termios::{LocalModes, tcgetattr};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::time::{Instant, sleep, timeout};

use super::capture::Capture;
use super::sandbox::Confinement;
use super::screen::Screen;
use crate::process::{Activity, Observer};

const LOOK_INTERVAL: Duration = Duration::from_millis(25);
/// How long a program must be silent to count as waiting: if it reads the terminal; if it is idle
/// at a prompt or takes single keys; and if it is merely idle, as a server is.
const SILENCE_IF_READING: Duration = Duration::from_millis(50);
const SILENCE_AT_PROMPT: Duration = Duration::from_millis(300);
const SILENCE_IF_IDLE: Duration = Duration::from_secs(3);
/// How long a program gets to take what is typed.
const TYPING_TIMEOUT: Duration = Duration::from_secs(5);
/// The kernel gives out at most this much at a time, and holds at most 17 times as much.
const READ_BYTES: usize = 4096;
const MAX_LAST_READS: usize = 32;
const CURSOR_QUERY: &[u8] = b"\x1b[6n";

pub(super) struct Terminal {
    end: AsyncFd<OwnedFd>,
    capture: Capture,
    screen: Mutex<Screen>,
    /// When something was last printed or typed.
    last_active: Mutex<Instant>,
    /// What a shell has been sent of a line that is not yet complete.
    pub(super) unfinished_line: Mutex<String>,
    pub(super) processes: Observer,
    pub(super) confinement: Confinement,
    pub(super) started_in: Option<PathBuf>,
}

impl Terminal {
    pub(super) fn new(
        end: OwnedFd,
        capture: Capture,
        processes: Observer,
        confinement: Confinement,
        started_in: Option<PathBuf>,
    ) -> io::Result<Self> {
        // SAFETY: an `OwnedFd` stays open, and the same, for as long as the `AsyncFd` owns it.
        #[allow(unsafe_code)]
        let end = unsafe { AsyncFd::register(end) }?;
        Ok(Self {
            end,
            capture,
            screen: Mutex::new(Screen::new()),
            last_active: Mutex::new(Instant::now()),
            unfinished_line: Mutex::default(),
            processes,
            confinement,
            started_in,
        })
    }

    /// It never returns, since the end of output says nothing about the end of a program.
    pub(super) async fn read_forever(&self) -> Infallible {
        while let Ok(1..) = self.end.async_io(Interest::READABLE, |_| self.read()).await {}
        pending().await
    }

    fn read(&self) -> io::Result<usize> {
        let mut buffer = [0; READ_BYTES];
        let count = rustix::io::read(&self.end, &mut buffer)?;
        let mut screen = self.screen.lock();
        self.capture.push(screen.draw(&buffer[..count]).as_bytes());
        if memchr::memmem::find(&buffer[..count], CURSOR_QUERY).is_some() {
            let _ = rustix::io::write(&self.end, screen.cursor_report().as_bytes());
        }
        *self.last_active.lock() = Instant::now();
        Ok(count)
    }

    /// Adds what is new on the screen to the captured output.
    pub(super) fn capture_screen(&self) {
        (0..MAX_LAST_READS).find(|_| !matches!(self.read(), Ok(1..)));
        self.capture.push(self.screen.lock().take_new().as_bytes());
    }

    pub(super) async fn type_in(&self, input: &str) -> io::Result<()> {
        // The Enter key sends a carriage return.
        let keys = input.replace("\r\n", "\r").replace('\n', "\r");
        let mut rest = keys.as_bytes();
        while !rest.is_empty() {
            let write =
                self.end.async_io(Interest::WRITABLE, |end| Ok(rustix::io::write(end, rest)?));
            rest = &rest[timeout(TYPING_TIMEOUT, write).await??..];
        }
        *self.last_active.lock() = Instant::now();
        Ok(())
    }

    /// Returns once the program has nothing to do but wait.
    pub(super) async fn wait_for_prompt(&self) {
        let mut last_busy = Instant::now();
        loop {
            sleep(LOOK_INTERVAL).await;
            let needed = match self.processes.activity() {
                Activity::ReadingTerminal => SILENCE_IF_READING,
                Activity::Idle if self.seems_to_ask() => SILENCE_AT_PROMPT,
                Activity::Idle => SILENCE_IF_IDLE,
                Activity::Busy => {
                    last_busy = Instant::now();
                    continue;
                }
            };
            if last_busy.max(*self.last_active.lock()).elapsed() >= needed {
                return;
            }
        }
    }

    fn seems_to_ask(&self) -> bool {
        let takes_keys =
            tcgetattr(&self.end).is_ok_and(|it| !it.local_modes.contains(LocalModes::ICANON));
        takes_keys || self.screen.lock().ends_in_prompt()
    }
}
