//! Many turns of the real binary against a strict server, with faults at random.
//!
//! It knows the product only from outside: its flags, its requests, its output and its files. Each
//! `worker` draws a `plan` for a turn, and `turn` plays it against an `agent`. `request`, `ledger`,
//! `processes` and `resources` judge what came of it, and `tally` counts.

mod agent;
mod ledger;
mod plan;
mod processes;
mod reply;
mod request;
mod resources;
mod server;
mod session;
mod slip;
mod tally;
mod turn;
mod worker;

use std::path::PathBuf;
use std::time::Instant;
use std::{fs, thread};

use self::tally::Tally;
use self::worker::{Role, Worker};
use crate::{Result, cargo};

/// The workers, which share the turns equally. They run side by side since retries make them wait.
const ROLES: [Role; 8] = [
    Role::ManySessions,
    Role::OneSession,
    Role::Typist,
    Role::Typist,
    Role::Crasher,
    Role::Crasher,
    Role::Crasher,
    Role::Crasher,
];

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
    let started = Instant::now();

    let mut tally = Tally::default();
    thread::scope(|scope| {
        let start = |(index, role): (usize, Role)| {
            let turns = (options.turns + index) / ROLES.len();
            let worker = Worker::new(role, &binary, scratch.join(index.to_string()), seeds.fork());
            scope.spawn(move || worker.run(turns))
        };
        let workers: Vec<_> = ROLES.into_iter().enumerate().map(start).collect();
        workers
            .into_iter()
            .for_each(|worker| tally.merge(worker.join().expect("a worker panicked")));
    });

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
