//! Tracing, filtered by `AGENT_LOG`. Without that variable nothing is set up.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use agent_coder::Environment;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::prelude::*;

use crate::Terminal;

impl Terminal {
    /// Sets the process's `tracing` subscriber, if `environment` has a filter in `AGENT_LOG`. It
    /// logs to stderr, or else to `file`: give one if a live prompt is going to paint the screen.
    #[doc(hidden)]
    pub fn start_logging(&self, environment: &Environment, file: Option<&Path>) {
        let Some(filter) = environment.get("AGENT_LOG").filter(|filter| !filter.is_empty()) else {
            return;
        };
        let Ok(targets) = filter.parse::<Targets>() else {
            return self
                .warn("AGENT_LOG is ignored; write it like `info` or `agent_loop=debug,warn`");
        };
        let mut writer = BoxMakeWriter::new(io::stderr);
        if let Some(path) = file {
            match create_private(path) {
                Ok(file) => writer = BoxMakeWriter::new(file),
                Err(error) => {
                    return self.warn(format!("cannot log to {}: {error}", path.display()));
                }
            }
            self.warn(format!("logging to {}", path.display()));
        }
        let lines = tracing_subscriber::fmt::layer().log_internal_errors(false).with_writer(writer);
        let subscriber = tracing_subscriber::registry()
            .with(lines.with_span_events(FmtSpan::CLOSE))
            .with(targets);
        if let Err(error) = subscriber.try_init() {
            self.warn(format!("AGENT_LOG is ignored: {error}"));
        }
    }
}

fn create_private(path: &Path) -> io::Result<File> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    File::options().write(true).create(true).truncate(true).mode(0o600).open(path)
}
