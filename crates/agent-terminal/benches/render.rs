//! The live prompt on a pseudo-terminal: how rendering scales, how soon a key is echoed while an
//! answer streams, and what an idle prompt costs. The program under test is this binary again.
#![allow(clippy::print_stdout, clippy::unwrap_used)]

use std::io::{Read, Write};
use std::time::{Duration, Instant};

use agent_loop::{Block, Finish, Model, Provider, Reply, ReplyStream, Request, StreamEvent};
use agent_session::Session;
use agent_session::commands::Commands;
use agent_terminal::{App, Output, Terminal};
use futures_util::{StreamExt, stream};
use portable_pty::{Child, CommandBuilder, PtySize, native_pty_system};

const AS_PROGRAM: &str = "--as-program";
/// The footer of a turn.
const TURN_END: &str = "tokens reported";
const DELTAS: usize = 100_000;
const IDLE_TIME: Duration = Duration::from_secs(3);

/// Each is a name, how an answer starts, and the deltas that it then repeats.
const SHAPES: [(&str, &str, &[&str]); 5] = [
    ("list", "", &["- some ", "**bold** ", "words ", "and ", "`code`\n"]),
    ("one paragraph", "", &["some ", "*more* ", "words "]),
    ("one word", "", &["abcd"]),
    ("code", "```\n", &["let ", "x = ", "1;\n"]),
    ("table", "| a | b |\n|-|-|\n", &["| one ", "| two ", "|\n"]),
];

fn main() {
    if std::env::args().any(|argument| argument == AS_PROGRAM) {
        return program();
    }
    println!("time for {DELTAS} deltas, and the cost of 10 times as many (10 is linear):");
    for (shape, (name, ..)) in SHAPES.iter().enumerate() {
        let best = |deltas| (0..3).map(|_| Pty::start().time_answer(shape, deltas)).min().unwrap();
        let (short, long) = (best(DELTAS), best(DELTAS * 10));
        println!("  {name:<14} {short:>8.1?}  x{:.1}", long.div_duration_f64(short));
    }

    println!("from a key to its echo:");
    let mut pty = Pty::start();
    report("idle", (0..200).map(|key| pty.time_key(key)).collect());
    report("streaming", (0..10).flat_map(|_| Pty::start().time_keys_during_answer()).collect());

    match Pty::start().idle_share() {
        Some(share) => println!("an idle prompt uses {:.3}% of a core", share * 100.0),
        None => println!("idle use is measured only on Linux"),
    }
}

fn report(name: &str, mut times: Vec<Duration>) {
    times.sort();
    let (median, worst) = (times[times.len() / 2], times[times.len() - 1]);
    println!("  {name:<14} median {median:.2?}, worst {worst:.2?} of {}", times.len());
}

fn program() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let session = Session::builder(Firehose(Model::new("bench", "firehose"))).build().unwrap();
    runtime.block_on(Terminal::new(Output::Text).repl(App::new(session, Commands::new())));
}

/// Answers `SHAPE COUNT` with that many deltas, as fast as they are taken.
struct Firehose(Model);

impl Provider for Firehose {
    fn model(&self) -> &Model {
        &self.0
    }

    fn stream(&self, request: Request) -> ReplyStream {
        let prompt = request.messages().last().unwrap().text();
        let (shape, count) = prompt.split_once(' ').unwrap();
        let (_, start, repeated) = SHAPES[shape.parse::<usize>().unwrap()];
        let deltas = repeated.iter().copied().cycle().take(count.parse().unwrap());
        let events = [start].into_iter().chain(deltas).map(|text| StreamEvent::Text(text.into()));
        let done = StreamEvent::Done(Reply::new(vec![Block::text("done")], Finish::Complete));
        stream::iter(events.chain([done])).map(Ok).boxed()
    }
}

struct Pty {
    child: Box<dyn Child + Send + Sync>,
    keys: Box<dyn Write + Send>,
    screen: Box<dyn Read + Send>,
    turn_has_ended: bool,
}

impl Pty {
    fn start() -> Self {
        let pair = native_pty_system().openpty(PtySize::default()).unwrap();
        let mut command = CommandBuilder::new(std::env::current_exe().unwrap());
        command.arg(AS_PROGRAM);
        command.env("TERM", "xterm");
        let mut pty = Self {
            child: pair.slave.spawn_command(command).unwrap(),
            keys: pair.master.take_writer().unwrap(),
            screen: pair.master.try_clone_reader().unwrap(),
            turn_has_ended: false,
        };
        pty.read_until("firehose");
        pty
    }

    fn read_until(&mut self, text: &str) {
        let (mut seen, mut buffer) = (Vec::new(), [0; 16 * 1024]);
        loop {
            let count = self.screen.read(&mut buffer).unwrap();
            assert!(count > 0, "the program ended before it showed {text:?}");
            seen.drain(..seen.len().saturating_sub(64));
            seen.extend(&buffer[..count]);
            let seen = String::from_utf8_lossy(&seen);
            self.turn_has_ended |= seen.contains(TURN_END);
            if seen.contains(text) {
                return;
            }
        }
    }

    fn time(&mut self, keys: &str, answer: &str) -> Duration {
        let started = Instant::now();
        self.keys.write_all(keys.as_bytes()).unwrap();
        self.read_until(answer);
        started.elapsed()
    }

    fn time_answer(&mut self, shape: usize, deltas: usize) -> Duration {
        self.time(&format!("{shape} {deltas}\r"), TURN_END)
    }

    /// Replaces the draft with a character that has not been on the screen yet.
    fn time_key(&mut self, number: u32) -> Duration {
        let fresh = char::from_u32(0x4e00 + number % 20_000).unwrap();
        self.time(&format!("\x7f{fresh}"), &fresh.to_string())
    }

    fn time_keys_during_answer(&mut self) -> Vec<Duration> {
        self.time(&format!("0 {DELTAS}\r"), "bold");
        (0..).map_while(|key| (!self.turn_has_ended).then(|| self.time_key(key))).collect()
    }

    fn idle_share(&mut self) -> Option<f64> {
        self.time_answer(0, 10);
        let path = format!("/proc/{}/schedstat", self.child.process_id()?);
        let nanoseconds =
            || std::fs::read_to_string(&path).ok()?.split(' ').next()?.parse::<f64>().ok();
        let before = nanoseconds()?;
        std::thread::sleep(IDLE_TIME);
        Some((nanoseconds()? - before) / IDLE_TIME.as_nanos() as f64)
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
