//! One user of the agent: starts it, takes turns, and starts it again when it has been killed.

use std::path::{Path, PathBuf};

use fastrand::Rng;
use rustix::process::Signal;

use super::agent::{Agent, Launch, Sign};
use super::plan::{Plan, pick};
use super::request::Dialect;
use super::resources::{self, Sample};
use super::session::Session;
use super::tally::{Fault, Tally};
use super::turn::{Ending, Turn};
use crate::Result;

const TURNS_PER_SESSION: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    /// One process for all its turns, with `/clear` between sessions. Its memory must stay flat.
    ManySessions,
    /// One process and one session. Its memory may grow only with the log.
    OneSession,
    /// On a terminal, the only place to steer.
    Typist,
    /// Is often killed, and resumes in any dialect.
    Crasher,
}

impl Role {
    pub(super) fn is_long_lived(self) -> bool {
        matches!(self, Self::ManySessions | Self::OneSession)
    }
}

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
        for number in 1..=turns {
            self.tally.place = format!("{}, turn {number}", self.folder.display());
            self.take_turn(&mut session)?;
            if number % TURNS_PER_SESSION == 0 && number < turns {
                self.change_session(&mut session)?;
            }
        }
        self.stop(Signal::TERM)?;
        match self.role {
            Role::ManySessions => resources::judge("Many sessions", &self.samples, &mut self.tally),
            Role::OneSession => resources::judge("One session", &self.samples, &mut self.tally),
            Role::Typist | Role::Crasher => {}
        }
        Ok(session.finish(&mut self.tally)?)
    }

    fn take_turn(&mut self, session: &mut Session) -> Result {
        let mut rng = self.rng.fork();
        let plan = Plan::draw(self.role, rng.fork(), || session.new_mark());
        if self.agent.is_none() {
            self.start(session, &mut rng)?;
        }
        let agent = self.agent.as_mut().expect("it was just started");
        self.tally.count("turns", 1);
        if Turn::new(agent, session, &mut self.tally, plan).play()? == Ending::Killed {
            return self.agent.take().map_or(Ok(()), |agent| agent.bury(&mut self.tally));
        }
        if self.role.is_long_lived() {
            self.samples.push(Sample::take(agent.id, session.log_size())?);
        }
        Ok(())
    }

    fn start(&mut self, session: &Session, rng: &mut Rng) -> Result {
        // A change of model is a rebase, which would excuse any change to the request.
        if rng.u8(..4) == 0 {
            self.dialect = pick(rng, &Dialect::ALL);
        }
        let launch = Launch {
            binary: self.binary,
            home: session.home.clone(),
            workspace: session.workspace.clone(),
            dialect: self.dialect,
            resume: session.id(),
            on_terminal: self.role == Role::Typist,
        };
        self.tally.count("processes", 1);
        self.agent.insert(launch.start()?).wait_for_prompt()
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
        let Some(agent) = &mut self.agent else { return Ok(()) };
        agent.end_with(signal)?;
        while signal != Signal::KILL && !matches!(agent.next_sign()?, Sign::End) {}
        self.agent.take().map_or(Ok(()), |agent| agent.bury(&mut self.tally))
    }
}
