//! The settings in force, as `/status` and `agent doctor` show them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use agent_builtins::Shell;
use agent_config::{Config, ModelSwitch, Models};
use agent_loop::providers::Demo;
use agent_loop::{Agent, Budget, Provider, RunOptions, StopReason};
use agent_permissions::Policy;
use agent_session::commands::{Action, Command};
use agent_terminal::{Exit, Terminal};

use crate::Failure;

/// A local server may have to load its model first.
const DOCTOR_PATIENCE: Duration = Duration::from_secs(120);

pub(crate) fn command(config: Arc<Config>, model: Arc<ModelSwitch>, policy: Policy) -> Command {
    Command::new("status", "Show the settings in force", move |it| {
        let saved = if it.session.is_saved() { "" } else { " (nothing saved)" };
        let session = format!("session   {}{saved}", it.session.id());
        let text = [model.describe(), config.describe(&policy), session].join("\n");
        async { Ok(Action::Show(text)) }
    })
}

pub(crate) async fn doctor(
    config: &Arc<Config>,
    is_demo: bool,
    terminal: &Terminal,
) -> Result<Exit, Failure> {
    let sandbox =
        Shell::check_sandbox().map_or_else(|why| why.to_string(), |()| "available".into());
    terminal.print(format!("{}\nsandbox   {sandbox}\n", config.describe(&config.policy().build())));

    let models = Models::new(config.clone(), None);
    let real = if is_demo { None } else { Some(models.first().await?) };
    terminal.print(format!("{}\n", models.describe(real.as_ref())));
    let provider: Arc<dyn Provider> = match real {
        Some(real) => Arc::new(real),
        None => Arc::new(Demo::new()),
    };
    config.check_price(provider.model())?;

    let options =
        RunOptions::new().max_retries(0).max_rounds(1).hook(Budget::new().time(DOCTOR_PATIENCE));
    let agent = Agent::builder(provider).options(options).build().map_err(Failure::failed)?;
    let started = Instant::now();
    let outcome = agent.run("Reply with the one word: ok").map_err(Failure::failed)?.await;
    if matches!(outcome.stop(), StopReason::Error | StopReason::Budget) {
        return Err(Failure::failed(format!("the test request failed: {}", outcome.explanation())));
    }
    terminal.print(format!("request   answered in {:.1} s\n", started.elapsed().as_secs_f64()));
    Ok(Exit::Completed)
}
