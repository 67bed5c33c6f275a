//! Many turns of the real binary against a strict server, with faults at random.
//!
//! It knows the product only from outside: its flags, its requests, its output and its files. Each
//! `worker` draws a `plan` for a turn, and `turn` plays it against an `agent`. `request`, `ledger`,
//! `processes`, `resources`, `sandbox` and `editor` judge what came of it, and `tally` counts.
//! A `pair` is a worker with two agents, and judges their undos itself.

mod agent;
mod editor;
mod folders;
mod ledger;
mod pair;
mod plan;
mod processes;
mod reply;
mod request;
mod resources;
mod role;
mod sandbox;
mod server;
mod session;
mod slip;
mod tally;
mod turn;
mod worker;

use std::path::PathBuf;
use std::time::Instant;
use std::{fs, thread};

use self::role::Role;
use self::tally::{PROBES, Tally};
use self::worker::Worker;
use crate::{Result, cargo};

/// The workers, which share the turns equally. They run side by side since retries make them wait.
const ROLES: [Role; 12] = [
    Role::ManySessions,
    Role::OneSession,
    Role::Typist,
    Role::Typist,
    Role::Crasher,
    Role::Crasher,
    Role::Finisher,
    Role::Finisher,
    Role::Sandboxed,
    Role::Editor,
    Role::Editor,
    Role::Pair,
];
/// A run of this many turns tries every feature, and fails if it does not. CI makes one.
pub(crate) const SHORT_RUN: usize = 600;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// How many turns to run
    #[arg(long, default_value_t = 10_000)]
    pub(crate) turns: usize,
    /// Decides every prompt, reply and fault
    #[arg(long, default_value_t = 1)]
    pub(crate) seed: u64,
    /// The `agent` to run [default: a fresh debug build]
    #[arg(long)]
    pub(crate) binary: Option<PathBuf>,
}

pub(crate) fn run(options: &Options) -> Result {
    let binary = match &options.binary {
        Some(path) => {
            path.canonicalize().map_err(|error| format!("{}: {error}", path.display()))?
        }
        None => build()?,
    };
    let scratch =
        tempfile::Builder::new().prefix("agent-soak-").tempdir()?.keep().canonicalize()?;
    let mut seeds = fastrand::Rng::with_seed(options.seed);
    let mut roles = Vec::from(ROLES);
    let has_sandbox = test_support::needs(sandbox::check_is_full(&binary, &scratch)).is_some();
    roles.retain(|role| has_sandbox || *role != Role::Sandboxed);
    let started = Instant::now();

    let mut tally = Tally::default();
    thread::scope(|scope| {
        let start = |(index, role): (usize, Role)| {
            let turns = (options.turns + index) / roles.len();
            let (binary, folder, rng) = (&binary, scratch.join(index.to_string()), seeds.fork());
            scope.spawn(move || match role {
                Role::Pair => pair::run(binary, &folder, rng, turns),
                _ => Worker::new(role, binary, folder, rng).run(turns),
            })
        };
        let workers: Vec<_> = roles.iter().copied().enumerate().map(start).collect();
        workers
            .into_iter()
            .for_each(|worker| tally.merge(worker.join().expect("a worker panicked")));
    });
    if options.turns >= SHORT_RUN {
        let probes = has_sandbox.then_some(PROBES);
        tally::EXPECTED.into_iter().chain(probes).for_each(|it| tally.expect_some(it));
    }

    println!("Seed {}, {:.0?}.\n\n{tally}", options.seed, started.elapsed());
    if !tally.is_clean() {
        return Err(format!("the soak failed; its files are in {}", scratch.display()).into());
    }
    Ok(fs::remove_dir_all(scratch)?)
}

/// Cargo puts `agent` beside this program.
fn build() -> Result<PathBuf> {
    crate::run(&mut cargo("build --package agent-cli"))?;
    Ok(std::env::current_exe()?.with_file_name("agent"))
}
