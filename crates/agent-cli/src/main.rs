//! The `agent` command: flags, and the choice of a front end. The layers below do the work.
//!
//! `flags` become a [`Config`], `app` makes a coder of that, and a [`Terminal`] runs it.

mod app;
mod editor;
mod failure;
mod flags;
mod providers;
mod sessions;

use std::future::pending;
use std::process::ExitCode;
use std::sync::Arc;

use agent_coder::{Coder, CoderError, SavedSessions, doctor, load_answer_format, load_config};
use agent_config::{Config, Environment, Folders, Trust};
use agent_terminal::{Exit, Output, Terminal, read_prompt_file, read_stdin};
use clap::{CommandFactory, Parser};
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};

use crate::failure::Failure;
use crate::flags::{Chore, Flags};

fn main() -> ExitCode {
    let flags = match Flags::try_parse() {
        Ok(flags) => flags,
        Err(error) => return explain_usage(&error).into(),
    };
    let terminal = Terminal::new(flags.output)
        .plain(flags.plain)
        .quiet(flags.quiet)
        .json_answers(flags.output_schema.is_some());
    let runtime = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => runtime,
        Err(error) => return terminal.fail(Exit::Failed, format!("cannot start: {error}")).into(),
    };
    let ran = run(&flags, &terminal, &runtime);
    let exit = ran.unwrap_or_else(|failure| failure.report(&terminal));
    // A thread may still be blocked on stdin, a name look-up or a dead disk.
    runtime.shutdown_background();
    exit.into()
}

fn run(flags: &Flags, terminal: &Terminal, runtime: &Runtime) -> Result<Exit, Failure> {
    if flags.chore.is_some() && flags.has_prompt() {
        return Err(Failure::usage(
            "a word of the prompt was taken for a command; quote the prompt",
        ));
    }
    if let Some(text) = reference(flags) {
        terminal.print(text);
        return Ok(Exit::Completed);
    }
    if let Some(folder) = &flags.folder {
        std::env::set_current_dir(folder)
            .map_err(|error| Failure::usage(format!("-C {}: {error}", folder.display())))?;
    }
    let folder = std::env::current_dir()
        .map_err(|error| Failure::failed(format!("the working folder cannot be used: {error}")))?;
    // The password file knows the home folder where HOME is not set, as in some services.
    let home = std::env::home_dir().map(|home| ("HOME".into(), home.into()));
    let moved = flags.folder.is_some().then(|| ("PWD".into(), folder.clone().into()));
    let environment = Environment::new(std::env::vars_os().chain(home).chain(moved));
    let folders = Folders::find(&folder, &environment).map_err(CoderError::from)?;
    let log_file = (flags.is_repl() && terminal.can_ask()).then(|| folders.log_file());
    terminal.start_logging(&environment, log_file.as_deref());
    // Once this signal is caught, a limit on file size is a write error that can be reported.
    let _caught = runtime.block_on(async { signal(SignalKind::from_raw(libc::SIGXFSZ)) });

    if let Some(Chore::Sessions(chore)) = &flags.chore {
        let saved = SavedSessions::new(&folder, folders.data())?;
        return runtime.block_on(sessions::run(chore, &saved, flags.output, terminal));
    }
    // An editor logs in by adding `--login` to the command that it has been given.
    if flags.acp && flags.providers.is_none() {
        return runtime.block_on(editor::serve(flags, environment, terminal));
    }
    let config = match flags.trust {
        true => Config::load(&folder, environment, flags.settings()?, |_| Trust::Once),
        false => runtime.block_on(load_config(&folder, environment, flags.settings()?, terminal)),
    };
    let config = Arc::new(config.map_err(CoderError::from)?);
    if let Some(chores) = &flags.providers {
        let chore = providers::run(chores, flags.login_provider(), &config, terminal);
        terminal.print(runtime.block_on(unless_stopped(chore))?);
        return Ok(Exit::Completed);
    }
    let Some(Chore::Doctor(own)) = &flags.chore else {
        return runtime.block_on(converse(flags, &config, terminal));
    };
    let coder =
        app::from_flags(flags)(Coder::builder(&folder).config(config).person(terminal.clone()));
    let coder = if flags.model.mock || own.mock { coder.demo() } else { coder };
    let show = |part| terminal.print(format!("{part}\n"));
    runtime.block_on(unless_stopped(async { Ok(doctor(coder, show).await?) }))?;
    Ok(Exit::Completed)
}

async fn converse(
    flags: &Flags,
    config: &Arc<Config>,
    terminal: &Terminal,
) -> Result<Exit, Failure> {
    // Before any signal is caught, since either file may be a pipe that never ends.
    let answer_format = (flags.output_schema.as_deref().map(load_answer_format).transpose())
        .map_err(|error| Failure::usage(format!("--output-schema {error}")))?;
    let words = match &flags.prompt_file {
        Some(path) => read_prompt_file(path).map_err(|error| {
            Failure::usage(format!("--prompt-file {}: {error}", path.display()))
        })?,
        None => flags.words().unwrap_or_default(),
    };
    let setting_up = async {
        let piped =
            if flags.pipe { Some(read_stdin().await.map_err(Failure::usage)?) } else { None };
        if flags.has_prompt() && piped.iter().chain([&words]).all(|part| part.trim().is_empty()) {
            return Err(Failure::usage(
                "the prompt is empty; give it as words, in a file, or on stdin with -p",
            ));
        }
        // Boxed, or each enclosing future would hold a copy of this large one on the stack.
        Ok((piped, Box::pin(app::start(flags, config, answer_format, terminal)).await?))
    };
    // Stdin, a key command or a local server can take long, and the terminal is not yet listening.
    let (piped, app) = unless_stopped(setting_up).await?;
    Ok(if flags.has_prompt() {
        terminal.run_words(app, &words, piped.as_deref()).await
    } else if flags.finish {
        terminal.finish_turn(app).await
    } else {
        terminal.repl(app).await
    })
}

async fn unless_stopped<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    tokio::select! {
        biased;
        stop = stopped_by(libc::SIGINT) => Err(stop),
        stop = stopped_by(libc::SIGTERM) => Err(stop),
        done = work => done,
    }
}

async fn stopped_by(number: i32) -> Failure {
    let Ok(mut listener) = signal(SignalKind::from_raw(number)) else { return pending().await };
    listener.recv().await;
    Failure::new(Exit::Signal(number as u8), "stopped before the turn began")
}

/// The manual page or a completion script, if that is what was asked for.
fn reference(flags: &Flags) -> Option<String> {
    let mut text = Vec::new();
    match flags.chore {
        Some(Chore::Completions { shell }) => {
            clap_complete::generate(shell, &mut Flags::command(), "agent", &mut text);
        }
        _ if flags.manual => {
            clap_mangen::Man::new(Flags::command()).render(&mut text).ok()?;
            // There is one page, so none to refer to; and the examples must keep their columns.
            let page = String::from_utf8(text).ok()?.replace("agent\\-", "agent ");
            return Some(page.replace("(1)\n", "\n").replace(".SH EXTRA", ".SH NOTES\n.nf"));
        }
        _ => return None,
    }
    String::from_utf8(text).ok()
}

/// Shows help, the version or a mistake. A script that asked for JSON still gets its result.
fn explain_usage(error: &clap::Error) -> Exit {
    let arguments: Vec<_> = std::env::args_os().take_while(|word| word != "--").collect();
    let wants_json = ["json", "jsonl"].into_iter().any(|format| {
        arguments.contains(&format!("--output={format}").into())
            || arguments.windows(2).any(|pair| pair == ["--output", format])
    });
    if error.use_stderr() && wants_json {
        let text = error.to_string();
        return Terminal::new(Output::Jsonl)
            .fail(Exit::Usage, text.trim_start_matches("error: ").trim_end());
    }
    // If nobody is reading, there is nobody to tell.
    let _ = error.print();
    if error.use_stderr() { Exit::Usage } else { Exit::Completed }
}
