//! `agent --acp`.

use std::io;
use std::os::fd::AsFd;

use agent_acp::Server;
use agent_coder::Environment;
use agent_terminal::{Exit, Terminal};
use tokio::fs::File;

use crate::{Failure, Flags, app, stopped_by};

pub(crate) async fn serve(
    flags: &Flags,
    environment: Environment,
    terminal: &Terminal,
) -> Result<Exit, Failure> {
    let (from_flags, is_demo, is_unsaved) =
        (app::from_flags(flags), flags.model.mock, flags.no_session);
    let server = Server::new(environment, flags.settings()?).with_coders(move |coder| {
        let coder = from_flags(if is_demo { coder.demo() } else { coder });
        if is_unsaved { coder.unsaved() } else { coder }
    });
    let server = if flags.trust { server.trusting_every_folder() } else { server };

    let mut exit = Exit::Completed;
    let signalled = async {
        exit = tokio::select! {
            stop = stopped_by(libc::SIGINT) => stop.exit,
            stop = stopped_by(libc::SIGTERM) => stop.exit,
            stop = stopped_by(libc::SIGHUP) => stop.exit,
        };
    };
    let unsaved = server.serve(as_file(io::stdin())?, as_file(io::stdout())?, signalled).await;
    Ok(unsaved.iter().fold(exit, |_, error| terminal.fail(Exit::Failed, error.to_string())))
}

fn as_file(stream: impl AsFd) -> Result<File, Failure> {
    let copy = stream.as_fd().try_clone_to_owned().map_err(Failure::failed)?;
    Ok(File::from_std(copy.into()))
}
