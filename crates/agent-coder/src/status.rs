//! The settings in force, as `/status` and `agent doctor` show them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use agent_config::{Config, ModelSwitch, Models};
use agent_loop::providers::Demo;
use agent_loop::{Agent, Budget, Outcome, Provider, RunOptions, StopReason};
use agent_permissions::Policy;
use agent_session::SessionError;
use agent_session::commands::{Action, Command};
use agent_session::definitions::Definitions;
use agent_session::skills::Skills;

use crate::builder::ModelChoice;
use crate::{CoderBuilder, CoderError, assemble, sandbox};

/// A local server may have to load its model first.
const TEST_REQUEST_TIMEOUT: Duration = Duration::from_secs(120);

pub(crate) fn command(
    config: Arc<Config>,
    switch: Option<Arc<ModelSwitch>>,
    policy: Policy,
) -> Command {
    Command::new("status", "Show the settings in force", move |it| {
        let model = match &switch {
            Some(switch) => switch.describe(),
            None => format!("model     {}", it.session.provider().model().id),
        };
        let saved = if it.session.is_saved() { "" } else { " (nothing saved)" };
        let session = format!("session   {}{saved}", it.session.id());
        let text = [model, config.describe(&policy), sandbox::status_row(), session].join("\n");
        async { Ok(Action::Show(text)) }
    })
    .allow_during_turn()
}

/// Describes the settings of `recipe`, which needs a [`Config`], and tests them: it starts the MCP
/// servers, and makes one small request. Each part of the report goes to `show` as soon as it is
/// known. Each [`Warning`](crate::Warning) goes to the person, and fails a strict recipe.
#[doc(hidden)]
pub async fn doctor(recipe: CoderBuilder, mut show: impl FnMut(String)) -> Result<(), CoderError> {
    let no_config =
        || CoderError::invalid("there are no settings to test; give the builder a config");
    let config = &recipe.config.clone().ok_or_else(no_config)?;
    let (is_demo, is_strict) = (matches!(recipe.model, ModelChoice::Demo), recipe.is_strict);
    let policy = config.policy().build();
    show([config.describe(&policy), sandbox::status_row()].join("\n"));
    for line in config.context().hiding(move |path| policy.hides(path)).describe_rules() {
        show(format!("rules     {line}"));
    }
    for line in Definitions::load(config.definition_folders()).describe() {
        show(format!("defined   {line}"));
    }
    for folder in Skills::load(config.skill_folders()).folders() {
        show(format!("skill     {}", folder.display()));
    }
    let warnings = assemble::check_set_up(recipe).await?;
    show(match warnings.len() {
        0 => "warnings  none".into(),
        count => format!("warnings  {count}; a strict run would fail"),
    });
    if let Some(first) = warnings.into_iter().next().filter(|_| is_strict) {
        return Err(CoderError::Strict(first));
    }

    let models = Models::new(config.clone(), None);
    let real = if is_demo { None } else { Some(models.first().await?) };
    show(models.describe(real.as_ref()));
    let provider: Arc<dyn Provider> = match real {
        Some(real) => Arc::new(real),
        None => Arc::new(Demo::new()),
    };
    config.check_price(provider.model())?;

    let started = Instant::now();
    if let Some(failed) = test_request(provider).await? {
        return Err(CoderError::TestRequest(failed.explanation().into()));
    }
    show(format!("request   answered in {:.1} s", started.elapsed().as_secs_f64()));
    Ok(())
}

/// Makes one small request, and returns its outcome if it failed.
pub(crate) async fn test_request(
    provider: Arc<dyn Provider>,
) -> Result<Option<Outcome>, CoderError> {
    let budget = Budget::new().time(TEST_REQUEST_TIMEOUT);
    let options = RunOptions::new().max_retries(0).max_rounds(1).hook(budget);
    let agent = Agent::builder(provider).options(options).build()?;
    let outcome = agent.run("Reply with the one word: ok").map_err(SessionError::from)?.await;
    Ok(matches!(outcome.stop(), StopReason::Error | StopReason::Budget).then_some(outcome))
}
