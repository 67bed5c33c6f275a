//! Keeping a command's output in constant memory, for the model and for progress reports.

use std::convert::Infallible;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use agent_protocol::{CommandRun, Excerpt};
use agent_tools::{MAX_OUTPUT_BYTES, ToolContext, cap_text};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::output_file::{OutputFile, OutputFolder};
use super::printable::{continuation_len, printable, unfinished_len};
use super::redraw::Screen;
use super::report::Report;
use super::sandbox;

/// How much of the start and of the end of its output a result holds. Failures come at the end.
const HEAD_BYTES: usize = 10_000;
const TAIL_BYTES: usize = 20_000;
/// Room in a result for the lines that follow the output.
const NOTES_BYTES: usize = 5_000;
/// Progress is the latest output, at most this much and this often.
const PROGRESS_BYTES: usize = 8 * 1024;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(50);

/// A command's output. Clones share it.
#[derive(Clone)]
pub(super) struct Capture {
    buffers: Arc<Mutex<Buffers>>,
    /// What to add to output that looks like a refusal, if the command is sandboxed.
    sandbox_hint: Option<&'static str>,
}

struct Buffers {
    /// The latest output, which may yet be drawn over. From there it passes to `unread`.
    screen: Screen,
    /// What the model has yet to read.
    unread: HeadAndTail,
    /// The line breaks in that, those of its missing middle included.
    unread_breaks: usize,
    /// What has yet to be shown as progress.
    unshown: HeadAndTail,
    file: OutputFile,
    /// What the sandbox has yet to tell the model.
    notes: Vec<String>,
}

impl Buffers {
    fn add_unread(&mut self, bytes: &[u8]) {
        self.unread.push(bytes);
        self.unread_breaks += memchr::memchr_iter(b'\n', bytes).count();
    }

    /// Makes all output so far readable, as it looks now.
    fn settle(&mut self) {
        let shown = self.screen.take();
        self.add_unread(&shown);
    }
}

impl Capture {
    pub(super) fn new(folder: Arc<OutputFolder>, sandbox_hint: Option<&'static str>) -> Self {
        let buffers = Buffers {
            screen: Screen::default(),
            unread: HeadAndTail::new(HEAD_BYTES, TAIL_BYTES),
            unread_breaks: 0,
            unshown: HeadAndTail::new(0, PROGRESS_BYTES),
            file: OutputFile::with_threshold(HEAD_BYTES + TAIL_BYTES, folder),
            notes: Vec::new(),
        };
        Self { buffers: Arc::new(Mutex::new(buffers)), sandbox_hint }
    }

    pub(super) fn push(&self, bytes: &[u8]) {
        let mut buffers = self.buffers.lock();
        let settled = buffers.screen.push(bytes);
        buffers.add_unread(&settled);
        buffers.unshown.push(bytes);
        buffers.file.push(bytes);
    }

    /// Adds a line to the next report, unless it has that line or no more room.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub(super) fn note(&self, note: String) {
        let notes = &mut self.buffers.lock().notes;
        let bytes: usize = notes.iter().chain([&note]).map(String::len).sum();
        if bytes <= NOTES_BYTES / 2 && !notes.contains(&note) {
            notes.push(note);
        }
    }

    /// Gives the model what it has not yet read, and after it the line `status`. Adds the same
    /// output to `command`.
    pub(super) fn report(&self, mut command: CommandRun, status: &str, stream: Stream) -> Report {
        let mut buffers = self.buffers.lock();
        buffers.settle();
        let is_cut = buffers.unread.left_out() > 0;
        let location_note = buffers.file.location_note().filter(|_| is_cut);
        // The replacement character is three bytes long, so binary output can grow.
        let text = buffers.unread.take_text(stream);
        let mut excerpt = Excerpt::new(&text);
        let breaks = mem::take(&mut buffers.unread_breaks);
        if is_cut {
            (excerpt.lines, excerpt.cut) = (breaks + usize::from(!text.ends_with('\n')), true);
        }
        let text = cap_text(&text, MAX_OUTPUT_BYTES - NOTES_BYTES);
        let output = Some(text.strip_suffix('\n').unwrap_or(&text)).filter(|_| !text.is_empty());
        let notes = mem::take(&mut buffers.notes).join("\n");
        let hint = match notes.as_str() {
            "" => self.sandbox_hint.filter(|_| sandbox::looks_refused(&text)),
            notes => Some(notes),
        };

        let join =
            |lines: &[Option<&str>]| lines.iter().copied().flatten().collect::<Vec<_>>().join("\n");
        command.output = Some(excerpt);
        command.note =
            Some(join(&[location_note.as_deref(), hint])).filter(|note| !note.is_empty());
        Report { text: join(&[output, location_note.as_deref(), Some(status), hint]), command }
    }

    /// About the last `len` bytes of what the model has not read. They stay unread.
    pub(super) fn last_unread(&self, len: usize) -> String {
        let mut buffers = self.buffers.lock();
        buffers.settle();
        let text = buffers.unread.clone().take_text(Stream::Ended);
        text[text.ceil_char_boundary(text.len().saturating_sub(len))..].to_owned()
    }

    /// Shows new output as progress, for as long as it is polled. While the listener is slow, only
    /// this future waits.
    pub(super) async fn show_forever(&self, cx: &ToolContext) -> Infallible {
        loop {
            sleep(PROGRESS_INTERVAL).await;
            self.show(cx, Stream::Open).await;
        }
    }

    /// Shows the last of the output, unless the listener is slow. The result holds it anyway.
    pub(super) async fn show_rest(&self, cx: &ToolContext) {
        let _ = timeout(PROGRESS_INTERVAL, self.show(cx, Stream::Ended)).await;
    }

    async fn show(&self, cx: &ToolContext, stream: Stream) {
        let text = self.buffers.lock().unshown.take_text(stream);
        if !text.is_empty() {
            cx.progress(text).await;
        }
    }
}

/// Whether more output may follow.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stream {
    Open,
    Ended,
}

/// The first and the last bytes of a stream.
#[derive(Clone)]
struct HeadAndTail {
    /// The head and then the tail, with no gap between them.
    bytes: Vec<u8>,
    head_len: usize,
    tail_len: usize,
    total: u64,
}

impl HeadAndTail {
    fn new(head_len: usize, tail_len: usize) -> Self {
        Self { bytes: Vec::new(), head_len, tail_len, total: 0 }
    }

    fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        self.bytes.extend(bytes);
        if self.bytes.len() > self.head_len + self.tail_len {
            self.bytes.drain(self.head_len..self.bytes.len() - self.tail_len);
        }
    }

    fn left_out(&self) -> u64 {
        self.total - self.bytes.len() as u64
    }

    /// Empties it. While the stream is open, half a character stays behind for the next time.
    fn take_text(&mut self, stream: Stream) -> String {
        let mut taken = mem::replace(self, Self::new(self.head_len, self.tail_len));
        let left_out = taken.left_out();
        if stream == Stream::Open {
            self.push(&taken.bytes.split_off(taken.bytes.len() - unfinished_len(&taken.bytes)));
        }
        if left_out == 0 {
            return printable(&taken.bytes);
        }
        let (head, tail) = taken.bytes.split_at(self.head_len);
        let (head_partial, tail_partial) = (unfinished_len(head), continuation_len(tail));
        format!(
            "{}\n[... {} bytes left out ...]\n{}",
            printable(&head[..head.len() - head_partial]),
            left_out + (head_partial + tail_partial) as u64,
            printable(&tail[tail_partial..]),
        )
    }
}
