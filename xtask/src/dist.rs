//! The release archive: binary, manual page, completions, docs and licences, laid out as a prefix.

use std::env::consts::{ARCH, OS};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::{Result, cargo, root};

/// Files that the binary writes itself, and the arguments that make it do so.
const GENERATED: [(&str, &[&str]); 4] = [
    ("share/man/man1/agent.1", &["--manual"]),
    ("share/bash-completion/completions/agent", &["completions", "bash"]),
    ("share/zsh/site-functions/_agent", &["completions", "zsh"]),
    ("share/fish/vendor_completions.d/agent.fish", &["completions", "fish"]),
];
const DOCUMENTS: [&str; 4] = ["README.md", "LICENSE-APACHE", "LICENSE-MIT", "docs"];

pub(crate) fn run(binary: Option<PathBuf>) -> Result {
    let binary = binary.map_or_else(build, |path| Ok(std::path::absolute(path)?))?;
    let name = format!("agent-{}-{ARCH}-{OS}", env!("CARGO_PKG_VERSION"));
    let dist = root().join("target/dist");
    let prefix = dist.join(&name);
    if prefix.exists() {
        fs::remove_dir_all(&prefix)?;
    }

    copy(&binary, &prefix.join("bin/agent"))?;
    for document in DOCUMENTS {
        copy(&root().join(document), &prefix.join("share/doc/agent").join(document))?;
    }
    for (path, arguments) in GENERATED {
        let file = fs::File::create(with_parents(&prefix.join(path))?)?;
        crate::run(Command::new(&binary).args(arguments).stdout(file))?;
    }

    let archive = format!("{name}.tar.gz");
    crate::run(Command::new("tar").current_dir(&dist).args(["-czf", &archive, &name]))?;
    println!("{}", dist.join(archive).display());
    Ok(())
}

/// Builds the release binary. Cargo says where it is, since the target folder can be moved.
fn build() -> Result<PathBuf> {
    let mut command = cargo(
        "build --release --locked --package agent-cli --message-format json-render-diagnostics",
    );
    let built = command.stderr(Stdio::inherit()).output()?;
    let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>();
    let binary =
        messages.map_while(|it| it.ok()).find_map(|it| Some(it["executable"].as_str()?.into()));
    binary.filter(|_| built.status.success()).ok_or_else(|| "the release build failed".into())
}

fn copy(from: &Path, to: &Path) -> Result {
    if from.is_dir() {
        return fs::read_dir(from)?.try_for_each(|entry| {
            let name = entry?.file_name();
            copy(&from.join(&name), &to.join(&name))
        });
    }
    let copied = fs::copy(from, with_parents(to)?);
    copied.map(drop).map_err(|error| format!("cannot copy {}: {error}", from.display()).into())
}

/// `path`, once the folders above it exist.
fn with_parents(path: &Path) -> Result<&Path> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    Ok(path)
}
