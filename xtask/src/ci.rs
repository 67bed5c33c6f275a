//! Every check that a change must pass.

use crate::{Result, cargo};

pub(crate) fn run() -> Result {
    crate::run(&mut cargo("fmt --all --check"))?;
    crate::run(&mut cargo("test --workspace --locked"))?;
    #[cfg(target_os = "linux")]
    crate::soak::run(&crate::soak::Options { turns: 400, seed: 1, binary: None })?;
    crate::run(&mut cargo("clippy --workspace --all-targets --locked -- --deny warnings"))?;
    crate::run(&mut cargo("check --workspace --locked"))?;
    crate::run(&mut cargo("check --package agent-loop --no-default-features --locked"))?;
    crate::run(cargo("doc --workspace --no-deps --locked").env("RUSTDOCFLAGS", "--deny warnings"))
}
