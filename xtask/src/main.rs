//! Project tasks: `cargo xtask TASK`.
#![allow(clippy::print_stdout, clippy::print_stderr)]

mod api;
mod catalogue;
mod ci;
mod dist;
mod fuzz;
#[cfg(target_os = "linux")]
mod http_request;
#[cfg(test)]
mod layers;
mod macos;
#[cfg(test)]
mod manual;
#[cfg(target_os = "linux")]
mod memory;
mod picture;
#[cfg(target_os = "linux")]
mod soak;

use std::error::Error;
use std::path::Path;
use std::process::{Command, ExitCode};

use clap::Parser;

type Result<T = ()> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "Project tasks")]
enum Task {
    /// Run what CI runs
    Ci,
    /// Pack the binary, manual page, completions and licences into target/dist
    Dist {
        /// Pack this binary instead of building one
        #[arg(long, value_name = "PATH")]
        binary: Option<std::path::PathBuf>,
    },
    /// Run the benchmarks, on the release build
    Bench {
        /// Only this one, such as `process`
        #[arg(default_value = "*")]
        name: String,
    },
    /// Write the listing of public items, after a deliberate addition
    Api,
    /// Write the generated tables in docs/reference, after a change of flags, keys or tools
    Reference,
    /// Write the model catalogue, from LiteLLM's table of models
    Catalogue(catalogue::Options),
    /// Make the picture of the terminal in docs/terminal.svg
    Picture,
    /// Run the binary for many turns, with faults at random
    #[cfg(target_os = "linux")]
    Soak(soak::Options),
    /// Measure the memory of a binary in long sessions, and how fast it resumes one
    #[cfg(target_os = "linux")]
    Memory(memory::Options),
    /// Fuzz the parsers (needs cargo-fuzz)
    Fuzz(fuzz::Options),
    /// Check that the workspace compiles for macOS (needs micromamba)
    Macos(macos::Options),
}

fn main() -> ExitCode {
    let done = match Task::parse() {
        Task::Ci => ci::run(),
        Task::Dist { binary } => dist::run(binary),
        #[cfg(target_os = "linux")]
        Task::Soak(options) => soak::run(&options),
        #[cfg(target_os = "linux")]
        Task::Memory(options) => memory::run(&options),
        Task::Fuzz(options) => fuzz::run(&options),
        Task::Macos(options) => macos::run(&options),
        Task::Bench { name } => run(cargo("bench --workspace --locked --bench").arg(name)),
        Task::Api => api::write(),
        Task::Reference => run(cargo("test --package agent-cli --test all reference::")
            .env("AGENT_WRITE_REFERENCE", "1")),
        Task::Catalogue(options) => catalogue::write(&options),
        Task::Picture => picture::write(),
    };
    match done {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("xtask: {error}");
            ExitCode::FAILURE
        }
    }
}

/// The workspace's folder.
fn root() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}

/// A cargo command with these arguments, separated by spaces, to run in the workspace.
fn cargo(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.current_dir(root()).args(arguments.split(' '));
    command
}

/// Shows and runs `command`, and fails if it does.
fn run(command: &mut Command) -> Result {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let shown = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
    eprintln!("$ {shown}");
    let status = command.status().map_err(|error| format!("cannot start `{shown}`: {error}"))?;
    if status.success() { Ok(()) } else { Err(format!("`{shown}` ended with {status}").into()) }
}
