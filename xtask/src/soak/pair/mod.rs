//! Two agents in one workspace. One takes a whole turn while a command of the other's is running,
//! and then either may undo its turn: that must take back its own changes, and no others.

mod files;

use std::fs::File;
use std::io::Write;
use std::mem;
use std::path::Path;

use fastrand::Rng;
use rustix::fs::{CWD, Mode, mkfifoat};
use rustix::process::Signal;
use serde_json::{Value, json};

use self::files::{Changes, Files};
use super::agent::{Agent, Launch, Sign};
use super::folders::Folders;
use super::plan::pick;
use super::reply::{Call, Reply};
use super::request::{Dialect, Request};
use super::role::Role;
use super::tally::{Fault, Tally, UNDOS};
use super::worker::TURNS_PER_SESSION;
use crate::Result;

/// A command reads a line from this pipe, which is beside the workspace, before it may end.
const GATE: &str = "gate";

struct Pair {
    folders: Folders,
    agents: Vec<Agent>,
    gate: File,
    expected: Files,
    marks: usize,
    rng: Rng,
    tally: Tally,
}

/// It stops at the first agent that hangs, or fails a call.
pub(super) fn run(binary: &Path, folder: &Path, rng: Rng, turns: usize) -> Tally {
    let mut pair = Pair::new(folder, rng).expect("the scratch folder can be written to");
    if let Err(error) = pair.take_turns(binary, turns) {
        let last_words: Vec<_> = pair.agents.iter().map(|agent| &agent.last_words).collect();
        pair.tally.fault(Fault::WrongEnding, format!("{error}\n{last_words:?}"));
        let _ = pair.stop(Signal::KILL);
    }
    pair.tally
}

impl Pair {
    fn new(folder: &Path, rng: Rng) -> Result<Self> {
        let (folders, gate) = (Folders::create(folder)?, folder.join(GATE));
        mkfifoat(CWD, &gate, Mode::RUSR | Mode::WUSR)?;
        // Opened for reading too, a pipe does not wait for its other end.
        let gate = File::options().read(true).write(true).open(gate)?;
        let (expected, tally) = (Files::default(), Tally::default());
        Ok(Self { folders, agents: Vec::new(), gate, expected, marks: 0, rng, tally })
    }

    fn take_turns(&mut self, binary: &Path, turns: usize) -> Result {
        for number in 0..turns.div_ceil(2) {
            self.tally.place = format!("{}, turn {}", self.folders.root.display(), 2 * number + 1);
            if number % TURNS_PER_SESSION == 0 {
                self.stop(Signal::TERM)?;
                self.start(binary)?;
            }
            self.take_overlapping_turns()?;
        }
        self.stop(Signal::TERM)
    }

    fn start(&mut self, binary: &Path) -> Result {
        while self.agents.len() < 2 {
            let (folders, dialect) = (&self.folders, pick(&mut self.rng, &Dialect::ALL));
            let launch = Launch {
                binary,
                folders,
                role: Role::Pair,
                dialect,
                resume: None,
                finishes: false,
            };
            self.agents.push(launch.start()?);
            self.tally.count("processes", 1);
        }
        Ok(())
    }

    /// Both end before either is buried, since each would count as the other's survivor.
    fn stop(&mut self, signal: Signal) -> Result {
        self.agents.iter_mut().try_for_each(|agent| agent.stop(signal))?;
        self.agents.drain(..).try_for_each(|agent| agent.bury(&mut self.tally))
    }

    fn take_overlapping_turns(&mut self) -> Result {
        let (slow, quick) = pick(&mut self.rng, &[(0, 1), (1, 0)]);
        let before = self.expected.clone();
        let mut calls = self.file_tool_calls(slow);
        let mark = self.new_mark();
        let change = self.expected.change_by_command(slow, &mark, &mut self.rng);
        let command = format!("{change}; echo waiting; read -r line < ../{GATE}");
        calls.push(self.call(("bash", json!({"command": command}))));
        let mut undoable = vec![(slow, self.expected.changes_since(&before))];
        self.begin_turn(slow, calls, "tool_progress")?;

        let before = self.expected.clone();
        let calls = self.file_tool_calls(quick);
        let changes = self.expected.changes_since(&before);
        self.begin_turn(quick, calls, "result")?;
        if self.rng.u8(..4) == 0 {
            self.undo(quick, &changes)?;
        } else {
            undoable.push((quick, changes));
        }

        self.gate.write_all(b"\n")?;
        self.serve(slow, Vec::new(), "result")?;
        self.check_files("the turns")?;
        self.rng.shuffle(&mut undoable);
        undoable.truncate(self.rng.usize(..=2));
        undoable.iter().try_for_each(|(who, changes)| self.undo(*who, changes))
    }

    fn file_tool_calls(&mut self, who: usize) -> Vec<Call> {
        let draw = |_| {
            let mark = self.new_mark();
            let change = self.expected.change_by_tool(who, &mark, &mut self.rng);
            self.call(change)
        };
        (0..2).map(draw).collect()
    }

    fn call(&mut self, (tool, arguments): (&str, Value)) -> Call {
        Call { id: self.new_mark(), tool: tool.into(), arguments: arguments.to_string() }
    }

    fn new_mark(&mut self) -> String {
        self.marks += 1;
        format!("mark{}", self.marks)
    }

    fn begin_turn(&mut self, who: usize, calls: Vec<Call>, until: &str) -> Result {
        self.tally.count("turns", 1);
        self.agents[who].enter("Please carry on.")?;
        self.serve(who, calls, until)
    }

    /// Acts as the model, which makes `calls` and then answers, up to an event of the type `until`.
    fn serve(&mut self, who: usize, mut calls: Vec<Call>, until: &str) -> Result {
        let agent = &mut self.agents[who];
        loop {
            match agent.next_sign()? {
                Sign::Request(exchange) => {
                    self.tally.count("requests", 1);
                    let request = Request::read(agent.dialect, &exchange.body)?;
                    let mut reply = Reply::summary(&request, &exchange.body);
                    if request.has_tools {
                        reply.calls = mem::take(&mut calls);
                    }
                    exchange.stream(&reply.events(agent.dialect));
                }
                Sign::Event(event) if has_failed(&event) => return Err(event.to_string().into()),
                Sign::Event(event) if event["type"] == until => return Ok(()),
                Sign::End => return Err("it ended by itself".into()),
                _ => {}
            }
        }
    }

    /// Undoes the last turn, and now and then brings it back.
    fn undo(&mut self, who: usize, changes: &Changes) -> Result {
        let before = self.expected.clone();
        self.expected.undo(changes);
        self.run_command(who, "/undo", "Undid turn")?;
        self.tally.count(UNDOS, 1);
        if self.rng.u8(..4) == 0 {
            self.expected = before;
            self.run_command(who, "/redo", "Back at")?;
            self.tally.count("redos", 1);
        }
        Ok(())
    }

    fn run_command(&mut self, who: usize, command: &str, report: &str) -> Result {
        self.agents[who].enter(command)?;
        loop {
            match self.agents[who].next_sign()? {
                Sign::Warning(line) if line.starts_with("error") => return Err(line.into()),
                Sign::Warning(line) if line.starts_with(report) => {
                    return self.check_files(command);
                }
                Sign::End => return Err("it ended by itself".into()),
                _ => {}
            }
        }
    }

    fn check_files(&mut self, after: &str) -> Result {
        let found = Files::read(&self.folders.workspace)?;
        let wrong = found.changes_since(&self.expected);
        if !wrong.is_empty() {
            self.tally
                .fault(Fault::WrongUndo, format!("expected and found after {after}: {wrong:?}"));
        }
        self.expected = found;
        Ok(())
    }
}

fn has_failed(event: &Value) -> bool {
    match event["type"].as_str() {
        Some("tool_finished") => event["result"]["status"] != "ok",
        Some("result") => event["stop"] != "completed",
        _ => false,
    }
}
