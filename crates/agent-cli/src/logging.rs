//! Tracing, filtered by `AGENT_LOG`. Without that variable nothing is set up.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;

use agent_config::{Environment, Folders};
use agent_terminal::Terminal;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::prelude::*;

/// Logs to stderr, or to a file if a live prompt is going to paint there.
pub(crate) fn start(
    environment: &Environment,
    folders: &Folders,
    terminal: &Terminal,
    to_file: bool,
) {
    let Some(filter) = environment.get("AGENT_LOG").filter(|filter| !filter.is_empty()) else {
        return;
    };
    let Ok(targets) = filter.parse::<Targets>() else {
        return terminal
            .warn("AGENT_LOG is ignored; write it like `info` or `agent_loop=debug,warn`");
    };
    let mut writer = BoxMakeWriter::new(io::stderr);
    if to_file {
        let path = folders.log_file();
        let open =
            || File::options().write(true).create(true).truncate(true).mode(0o600).open(&path);
        match fs::create_dir_all(folders.data()).and_then(|()| open()) {
            Ok(file) => writer = BoxMakeWriter::new(file),
            Err(error) => {
                return terminal.warn(format!("cannot log to {}: {error}", path.display()));
            }
        }
        terminal.warn(format!("logging to {}", path.display()));
    }
    let lines = tracing_subscriber::fmt::layer().log_internal_errors(false).with_writer(writer);
    tracing_subscriber::registry()
        .with(lines.with_span_events(FmtSpan::CLOSE))
        .with(targets)
        .init();
}
