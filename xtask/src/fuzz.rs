//! Runs the targets in `fuzz/`, one after another, each with its seeds and its dictionary.

use std::fs;

use crate::{Result, cargo, root};

/// The parsers are safe Rust, so no sanitizer is needed, and with it no nightly toolchain.
const BUILD: &str = "--sanitizer none --codegen-units 16 --strip-dead-code";
/// An input that takes ten seconds is a finding.
const RUN: &str = "-max_len=4096 -timeout=10 -print_final_stats=1";

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Only these targets, such as `stream`
    targets: Vec<String>,
    /// How long to run each
    #[arg(long, default_value_t = 120)]
    seconds: u32,
}

pub(crate) fn run(Options { targets, seconds }: &Options) -> Result {
    copy_lock_file()?;
    for name in if targets.is_empty() { all_targets()? } else { targets.clone() } {
        fs::create_dir_all(root().join("fuzz/corpus").join(&name))?;
        crate::run(&mut cargo(&format!(
            "fuzz run {name} fuzz/corpus/{name} fuzz/seeds/{name} {BUILD} -- \
             {RUN} -dict=fuzz/dictionaries/{name}.dict -max_total_time={seconds}"
        )))?;
    }
    Ok(())
}

/// Builds every target with no instrumentation, which needs no cargo-fuzz, and runs it on its seeds.
#[cfg(target_os = "linux")]
pub(crate) fn check_seeds() -> Result {
    let folder = root().join("fuzz");
    copy_lock_file()?;
    let mut build = cargo("build --manifest-path fuzz/Cargo.toml --target-dir fuzz/target");
    crate::run(build.env("RUSTFLAGS", "--cfg fuzzing"))?;
    for name in all_targets()? {
        let seeds = fs::read_dir(folder.join("seeds").join(&name))?;
        let seeds = seeds.map(|seed| Ok(seed?.path())).collect::<Result<Vec<_>>>()?;
        crate::run(std::process::Command::new(folder.join("target/debug").join(name)).args(seeds))?;
    }
    Ok(())
}

/// Makes the targets build with the versions that the product has.
fn copy_lock_file() -> Result {
    fs::copy(root().join("Cargo.lock"), root().join("fuzz/Cargo.lock"))?;
    Ok(())
}

fn all_targets() -> Result<Vec<String>> {
    let mut names = Vec::new();
    for seeds in fs::read_dir(root().join("fuzz/seeds"))? {
        names.push(seeds?.file_name().to_string_lossy().into_owned());
    }
    names.sort();
    Ok(names)
}
