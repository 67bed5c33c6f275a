//! Every check that a change must pass.

use std::process::Command;

use crate::{Result, cargo, root};

pub(crate) fn run() -> Result {
    crate::run(&mut cargo("fmt --all --check"))?;
    crate::run(&mut cargo("test --workspace --locked"))?;
    crate::run(&mut with_postgres(&cargo("test --workspace --locked --tests -- --ignored")))?;
    #[cfg(target_os = "linux")]
    {
        // The tests have just built it, beside this program.
        let binary = Some(std::env::current_exe()?.with_file_name("agent"));
        crate::soak::run(&crate::soak::Options { turns: crate::soak::SHORT_RUN, seed: 1, binary })?;
        crate::fuzz::check_seeds()?;
    }
    crate::run(&mut cargo("clippy --workspace --all-targets --locked -- --deny warnings"))?;
    crate::run(&mut cargo("check --workspace --locked"))?;
    crate::run(&mut cargo("check --package agent-loop --no-default-features --locked"))?;
    crate::run(&mut cargo(
        "clippy --package agent-session --no-default-features --locked -- --deny warnings",
    ))?;
    crate::run(cargo("doc --workspace --no-deps --locked").env("RUSTDOCFLAGS", "--deny warnings"))
}

/// `command`, with a Postgres cluster that exists only meanwhile.
fn with_postgres(command: &Command) -> Command {
    let mut wrapped = Command::new(root().join(".ci/postgres"));
    wrapped.current_dir(root()).arg(command.get_program()).args(command.get_args());
    wrapped
}
