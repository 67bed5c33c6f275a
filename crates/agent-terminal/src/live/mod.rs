//! The live prompt: one loop that waits for a key, an event, a signal or a question, and redraws.
//!
//! It is inline. Finished lines go to the terminal's own scrollback once, and only the few rows
//! below them are ever redrawn. When nothing happens, no timer runs.
//!
//! `work` starts and ends turns and commands, `controls` says what keys and signals do, and `view`
//! lays out the live rows.

mod calls;
mod controls;
mod dialog;
mod markdown;
mod plan;
mod screen;
mod status;
mod transcript;
mod typing;
mod view;
mod work;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use agent_loop::Event;
use agent_session::commands::{Action, Command};
use futures_util::future::BoxFuture;
use tokio::time::{sleep, sleep_until};

use self::dialog::Dialog;
pub(crate) use self::screen::Screen;
use self::screen::Size;
use self::status::Status;
use self::transcript::Transcript;
use self::typing::{Draft, Key, Keyboard};
use self::work::{Task, TaskUpdate, Turn, Waiting};
use crate::exit::Forced;
use crate::os::Signals;
use crate::question::Request;
use crate::terminal::Requests;
use crate::text::Style;
use crate::{App, Exit, Terminal, maybe};

/// Events redraw at most this often. A key redraws at once.
const FRAME_TIME: Duration = Duration::from_millis(16);
/// With this many lines unprinted, the run waits for the screen.
const MAX_UNPRINTED_LINES: usize = 10_000;
/// How often an idle prompt checks whether a background job has ended.
const JOB_TICK: Duration = Duration::from_secs(1);
/// How often this process, after `bg`, checks whether it has the terminal. `fg` sends no signal.
const BACKGROUND_TICK: Duration = Duration::from_millis(100);

pub(crate) struct Live {
    terminal: Terminal,
    app: App,
    screen: Screen,
    /// `None` once the terminal is gone.
    keyboard: Option<Keyboard>,
    signals: Signals,
    // Declared after the screen, so that its last warnings are written to a restored terminal.
    requests: Requests,
    transcript: Transcript,
    status: Status,
    draft: Draft,
    dialog: Option<Dialog>,
    turn: Option<Turn>,
    task: Option<Task>,
    waiting: Vec<Waiting>,
    /// Whether the last thing that happened was an answer in plan mode.
    has_plan: bool,
    /// The user's editor, while it has the terminal.
    editor: Option<BoxFuture<'static, io::Result<String>>>,
    /// After `bg`, a turn goes on, and its lines and questions wait for `fg`.
    is_in_background: bool,
    shows_reasoning: Arc<AtomicBool>,
    /// Set when the program is to end as soon as its work has stopped.
    leaving: Option<Exit>,
    painted_at: Instant,
    paint_due: Option<Instant>,
}

/// What ended a wait.
enum Wake {
    Signal(libc::c_int),
    Keys(Option<Vec<Key>>),
    Edited(io::Result<String>),
    Event(Event),
    Task(TaskUpdate),
    Request(Request),
    QuestionWithdrawn,
    Flushed,
    PaintDue,
    BackgroundTick,
}

impl Live {
    pub(crate) fn new(terminal: &Terminal, app: App, screen: Screen) -> Self {
        let mut signals = Signals::stopping();
        for number in [libc::SIGQUIT, libc::SIGWINCH, libc::SIGTSTP, libc::SIGCONT] {
            signals.add(number);
        }
        Self {
            terminal: terminal.clone(),
            screen,
            keyboard: Some(Keyboard::default()),
            signals,
            requests: terminal.take_requests(),
            transcript: Transcript::new(Size::now().width, terminal.answers_are_json),
            status: Status::default(),
            draft: Draft::new(&app),
            dialog: None,
            turn: None,
            task: None,
            waiting: Vec::new(),
            has_plan: false,
            editor: None,
            is_in_background: false,
            shows_reasoning: Arc::new(true.into()),
            leaving: None,
            painted_at: Instant::now(),
            paint_due: Some(Instant::now()),
            app,
        }
    }

    pub(crate) async fn run(mut self) -> Exit {
        report_panics_to(self.terminal.clone());
        self.add_commands();
        self.transcript.note(&self.app.greeting, Style::PLAIN);
        self.transcript.note("/help lists the commands and keys.", Style::DIM);
        self.transcript.show_recent(self.app.session().history().messages());

        let ended = self.serve().await;
        self.transcript.output(&self.app.resume_hint().unwrap_or_default());
        self.release_screen().await;
        let Self { terminal, app, requests, .. } = self;
        drop(requests);
        let exit = match ended {
            Ok(exit) => exit,
            Err(Forced(exit)) => return exit,
        };
        let mut signals = Signals::stopping();
        tokio::select! {
            failure = app.close() => match failure {
                Some(failure) => {
                    terminal.warn(failure);
                    if exit == Exit::Completed { Exit::Failed } else { exit }
                }
                None => exit,
            },
            signal = signals.next_forcing() => signal,
        }
    }

    async fn serve(&mut self) -> Result<Exit, Forced> {
        loop {
            if let Some(exit) = self.leaving.filter(|_| !self.is_busy()) {
                return Ok(exit);
            }
            if self.is_in_background {
                self.reclaim_screen();
            }
            let wake = self.wait().await;
            match wake {
                Wake::PaintDue => self.paint(),
                Wake::Flushed => {}
                Wake::Keys(_) => self.paint_by(Instant::now()),
                _ => self.paint_by(self.painted_at + FRAME_TIME),
            }
            match wake {
                Wake::Signal(number) => self.on_signal(number).await?,
                Wake::Keys(Some(keys)) => self.on_keys(keys).await?,
                Wake::Keys(None) => self.on_terminal_lost(),
                Wake::Edited(text) => self.on_edited(text),
                Wake::Event(event) => self.on_events(event),
                Wake::Task(update) => self.on_task_update(update),
                Wake::Request(request) => self.on_request(request),
                Wake::QuestionWithdrawn => self.dialog = None,
                Wake::Flushed | Wake::PaintDue | Wake::BackgroundTick => {}
            }
            self.start_waiting_lines();
        }
    }

    /// The order of the branches is their priority: the user comes before the model, and a
    /// question is put only after the events that led to it.
    async fn wait(&mut self) -> Wake {
        let has_terminal = self.editor.is_none() && !self.is_in_background;
        let is_flushed = self.screen.outbox.is_empty();
        let paint_due = self.paint_due.filter(|_| has_terminal && is_flushed);
        let has_room = self.transcript.finished.len() < MAX_UNPRINTED_LINES || self.is_stopping();
        let can_ask = has_terminal && has_room && self.dialog.is_none();
        tokio::select! {
            biased;
            number = self.signals.next_number() => Wake::Signal(number),
            keys = maybe(self.keyboard.as_mut().map(Keyboard::next)), if has_terminal => Wake::Keys(keys),
            text = maybe(self.editor.as_mut()) => Wake::Edited(text),
            () = self.screen.outbox.flush(), if !is_flushed => Wake::Flushed,
            () = maybe(paint_due.map(sleep_until_due)) => Wake::PaintDue,
            () = maybe(self.dialog.as_mut().map(|it| it.reply.closed())) => Wake::QuestionWithdrawn,
            Some(event) = maybe(self.turn.as_mut().map(|it| it.run.next())), if has_room => Wake::Event(event),
            update = maybe(self.task.as_mut().map(Task::next_update)) => Wake::Task(update),
            Some(request) = self.requests.next(), if can_ask => Wake::Request(request),
            () = sleep(BACKGROUND_TICK), if self.is_in_background => Wake::BackgroundTick,
        }
    }

    fn paint_by(&mut self, time: Instant) {
        self.paint_due = Some(self.paint_due.map_or(time, |due| due.min(time)));
    }

    fn paint(&mut self) {
        let size = Size::now();
        self.transcript.width = size.width;
        let frame = self.frame(size);
        self.screen.paint(&std::mem::take(&mut self.transcript.finished), frame, size);

        self.painted_at = Instant::now();
        let has_jobs = self.app.coder.running_jobs() > 0;
        self.paint_due = match &self.dialog {
            Some(dialog) => dialog.opens_at().map(|at| at.min(self.painted_at + status::TICK)),
            None if self.is_busy() => Some(self.painted_at + status::TICK),
            None => has_jobs.then(|| self.painted_at + JOB_TICK),
        };
    }

    async fn release_screen(&mut self) {
        self.screen.release(&std::mem::take(&mut self.transcript.finished)).await;
    }

    fn add_commands(&self) {
        self.app.add_repl_commands(controls::KEYS);
        let shows = self.shows_reasoning.clone();
        let toggle = Command::new("reasoning", "Hide or show the model's reasoning", move |_| {
            let now = if shows.fetch_not(Ordering::Relaxed) { "hidden" } else { "shown" };
            async move { Ok(Action::Show(format!("Reasoning is now {now}."))) }
        });
        self.app.coder.commands().add(toggle.allow_during_turn());
    }
}

/// Returns at once for a time that has passed, where a timer would take a millisecond.
async fn sleep_until_due(time: Instant) {
    if time > Instant::now() {
        sleep_until(time.into()).await;
    }
}

/// A panic in a tool is survived, and its message must not be written across the live rows.
fn report_panics_to(terminal: Terminal) {
    let earlier = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !terminal.post_warning(&panic.to_string()) {
            earlier(panic);
        }
    }));
}

/// The lines that an answer is shown as, for the fuzz targets.
#[cfg(fuzzing)]
pub fn render_markdown<'a>(deltas: impl IntoIterator<Item = &'a str>, width: usize) -> Vec<String> {
    let mut markdown = markdown::Markdown::default();
    let lines: Vec<_> = deltas.into_iter().flat_map(|delta| markdown.push(delta, width)).collect();
    lines.iter().chain(&markdown.finish(width)).map(ToString::to_string).collect()
}
