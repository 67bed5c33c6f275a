//! Turns the flags into a coder, and that into the app that a terminal runs.

use std::sync::Arc;

use agent_coder::{AnswerFormat, Coder, CoderBuilder, Config, WhichSession, offer_login};
use agent_terminal::{App, Terminal};

use crate::{Failure, Flags};

const DEMO_GREETING: &str = "\
This is the offline demo model. Try: echo TEXT, read PATH, grep PATTERN.
For a real one, type /login, set a key such as OPENAI_API_KEY, or pass --provider ollama.";

pub(crate) async fn start(
    flags: &Flags,
    config: &Arc<Config>,
    answer_format: Option<AnswerFormat>,
    terminal: &Terminal,
) -> Result<App, Failure> {
    let latest = flags.continue_latest.then_some(WhichSession::Latest);
    let named = flags.session_id.clone().map(WhichSession::Exact);
    let earlier = flags.resume.clone().map(WhichSession::Prefix).or(latest).or(named);
    let is_newcomer = flags.is_repl()
        && terminal.can_ask()
        && earlier.is_none()
        && !flags.model.mock
        && !offer_login(config, terminal).await;
    let is_demo = flags.model.mock || is_newcomer;

    let coder = Coder::builder(config.folder()).config(config.clone()).person(terminal.clone());
    let coder = from_flags(flags)(if is_demo { coder.demo() } else { coder });
    let coder = answer_format.into_iter().fold(coder, |coder, format| coder.hook(format));
    let coder = flags.permission_mode.into_iter().fold(coder, CoderBuilder::mode);
    let coder = if flags.finish { coder.keep_guards() } else { coder };
    let coder = match earlier {
        Some(which) if flags.fork => coder.fork(which),
        Some(which) => coder.resume(which),
        None if flags.no_session => coder.unsaved(),
        None => coder,
    };

    let app = App::from(coder.start().await?).resume_flags(flags.model.not_saved());
    let app = if is_demo { app.greeting(DEMO_GREETING) } else { app };
    Ok(if flags.no_session { app } else { app.history_file(config.folders().history_file()) })
}

/// What the flags change in a coder, whichever front end runs it.
pub(crate) fn from_flags(flags: &Flags) -> impl Fn(CoderBuilder) -> CoderBuilder + use<> {
    let (folders, has_no_context, is_strict) =
        (flags.add_dir.clone(), flags.no_context, flags.strict);
    move |coder| {
        let coder = folders.iter().fold(coder, CoderBuilder::add_folder);
        let coder = if is_strict { coder.strict() } else { coder };
        if has_no_context { coder.without_project_context() } else { coder }
    }
}
