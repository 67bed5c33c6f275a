//! Checks, from another system, that the workspace and its tests compile for macOS.
//!
//! Nothing is linked or run, since that needs Apple's frameworks. So the C parts of dependencies are
//! not needed, and `true` stands for the C compiler.

use std::env;
use std::path::{self, PathBuf};
use std::process::Command;

use crate::{Result, root};

const TARGET: &str = "aarch64-apple-darwin";
/// A standard library works only with the very compiler that built it, so both are installed.
const RUST: &str = "1.96.0";

#[derive(clap::Args)]
pub(crate) struct Options {
    /// A folder outside the checkout, for the compiler and what it builds. It is reused.
    #[arg(value_name = "FOLDER")]
    tools: PathBuf,
}

pub(crate) fn run(Options { tools }: &Options) -> Result {
    let tools = path::absolute(tools)?;
    let rust = tools.join("rust");
    if !rust.join("lib/rustlib").join(TARGET).exists() {
        let mut install = Command::new("micromamba");
        install.args(["create", "--yes", "--channel", "conda-forge", "--prefix"]).arg(&rust);
        crate::run(install.args([format!("rust={RUST}"), format!("rust-std-{TARGET}={RUST}")]))?;
    }

    let path = env::var_os("PATH").unwrap_or_default();
    let folders = [rust.join("bin")].into_iter().chain(env::split_paths(&path));
    let mut check = Command::new(rust.join("bin/cargo"));
    check.args(["check", "--workspace", "--all-targets", "--locked", "--keep-going"]);
    check.args(["--target", TARGET]).current_dir(root()).env("PATH", env::join_paths(folders)?);
    for tool in ["CC", "AR"] {
        check.env(format!("{tool}_{}", TARGET.replace('-', "_")), "true");
    }
    crate::run(check.env("CARGO_TARGET_DIR", tools.join("target")))
}
