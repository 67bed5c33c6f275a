//! One user of the agent: starts it, takes turns, and starts it again when it has been killed.

use std::path::{Path, PathBuf};

use fastrand::Rng;
use rustix::process::Signal;

use super::agent::{Agent, Launch};
use super::plan::{Plan, pick};
use super::request::Dialect;
use super::resources::{self, Sample};
use super::role::Role;
use super::sandbox::Forbidden;
use super::session::Session;
use super::tally::{Fault, Tally};
use super::turn::{Ending, Turn};
use crate::Result;

pub(super) const TURNS_PER_SESSION: usize = 100;
/// A long outage is all waiting, so there is one in this many turns. The first is early enough for
/// a short run.
const TURNS_PER_LONG_OUTAGE: usize = 1000;
const FIRST_LONG_OUTAGE: usize = 20;

pub(super) struct Worker<'a> {
    role: Role,
    binary: &'a Path,
    folder: PathBuf,
    rng: Rng,
    dialect: Dialect,
    agent: Option<Agent>,
    samples: Vec<Sample>,
    tally: Tally,
}

impl<'a> Worker<'a> {
    pub(super) fn new(role: Role, binary: &'a Path, folder: PathBuf, mut rng: Rng) -> Self {
        let (dialect, tally) = (pick(&mut rng, &Dialect::ALL), Tally::default());
        Self { role, binary, folder, rng, dialect, agent: None, samples: Vec::new(), tally }
    }

    /// It stops at the first agent that hangs or dies by itself, which keeps a run bounded.
    pub(super) fn run(mut self, turns: usize) -> Tally {
        if let Err(error) = self.take_turns(turns) {
            let last_words = self.agent.as_ref().map_or("", |agent| &agent.last_words);
            self.tally.fault(Fault::WrongEnding, format!("{error}\n{last_words}"));
            let _ = self.stop(Signal::KILL);
        }
        self.tally
    }

    fn take_turns(&mut self, turns: usize) -> Result {
        let mut session = Session::new(&self.folder)?;
        let is_sandboxed = self.role == Role::Sandboxed;
        let forbidden = is_sandboxed.then(|| Forbidden::set_up(&session.folders)).transpose()?;
        for number in 1..=turns {
            self.tally.place = format!("{}, turn {number}", self.folder.display());
            self.take_turn(&mut session, number)?;
            forbidden.iter().try_for_each(|it| it.check(&mut self.tally))?;
            if number % TURNS_PER_SESSION == 0 && number < turns {
                self.change_session(&mut session)?;
            }
        }
        self.stop(Signal::TERM)?;
        match self.role {
            Role::ManySessions => resources::judge("Many sessions", &self.samples, &mut self.tally),
            Role::OneSession => resources::judge("One session", &self.samples, &mut self.tally),
            _ => {}
        }
        Ok(session.finish(&mut self.tally)?)
    }

    fn take_turn(&mut self, session: &mut Session, number: usize) -> Result {
        let mut rng = self.rng.fork();
        let mut plan = Plan::draw(self.role, rng.fork(), || session.new_mark());
        if self.role.is_long_lived() && number % TURNS_PER_LONG_OUTAGE == FIRST_LONG_OUTAGE {
            plan.make_outage_long();
        }
        if self.agent.is_none() {
            self.start(session, &mut rng, false)?;
        }
        let agent = self.agent.as_mut().expect("it was just started");
        self.tally.count("turns", 1);
        let played = Turn::new(agent, session, &mut self.tally, plan).play()?;
        if played.ending == Ending::Killed {
            self.bury()?;
        } else if self.role.is_long_lived() {
            self.samples.push(Sample::take(agent.id, session.log_size())?);
        }
        if played.is_to_be_finished() {
            self.stop(Signal::TERM)?;
            self.start(session, &mut rng, true)?;
            let agent = self.agent.as_mut().expect("it was just started");
            played.finish(agent, session, &mut self.tally)?;
            self.bury()?;
        }
        Ok(())
    }

    fn start(&mut self, session: &Session, rng: &mut Rng, finishes: bool) -> Result {
        // A change of model is a rebase, which would excuse any change to the request.
        if rng.u8(..4) == 0 {
            self.dialect = pick(rng, &Dialect::ALL);
        }
        let launch = Launch {
            binary: self.binary,
            folders: &session.folders,
            role: self.role,
            dialect: self.dialect,
            resume: session.id(),
            finishes,
        };
        self.tally.count("processes", 1);
        let agent = self.agent.insert(launch.start()?);
        agent.wait_for_prompt()?;
        if let Some(editor) = &agent.editor {
            session.ledger.check_replay(&editor.replayed, &mut self.tally);
        }
        Ok(())
    }

    fn change_session(&mut self, session: &mut Session) -> Result {
        match (self.role, &mut self.agent) {
            (Role::OneSession, _) => return Ok(()),
            (Role::ManySessions, Some(agent)) => agent.enter("/clear")?,
            _ => self.stop(Signal::TERM)?,
        }
        Ok(session.finish(&mut self.tally)?)
    }

    fn stop(&mut self, signal: Signal) -> Result {
        self.agent.iter_mut().try_for_each(|agent| agent.stop(signal))?;
        self.bury()
    }

    fn bury(&mut self) -> Result {
        self.agent.take().map_or(Ok(()), |agent| agent.bury(&mut self.tally))
    }
}
