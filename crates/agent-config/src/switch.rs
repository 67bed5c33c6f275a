//! The model of a session: the first choice, and `/model`.

use std::sync::Arc;

use agent_loop::Provider;
use agent_loop::providers::{Demo, HttpProvider};
use agent_session::Session;
use agent_session::commands::{Action, Command, CommandError, Commands, Invocation, Picked};
use parking_lot::Mutex;

use crate::{Config, ConfigError, Models};

/// Sets a session's model, and keeps what the session does not know of it: its address and key.
#[derive(Debug)]
pub struct ModelSwitch {
    config: Arc<Config>,
    models: Models,
    /// `None` stands for the demo model.
    current: Mutex<Option<HttpProvider>>,
}

impl ModelSwitch {
    /// Puts `session`, which starts on the demo model, on a real one unless it `is_demo`.
    pub async fn start(
        config: &Arc<Config>,
        session: &Session,
        is_demo: bool,
    ) -> Result<Arc<Self>, ConfigError> {
        let history = session.history();
        let saved = history.model().filter(|&saved| !is_demo && *saved != Demo::new().model().id);
        let models = Models::new(config.clone(), saved);
        let switch = Self { config: config.clone(), models, current: Mutex::default() };
        if is_demo {
            config.check_price(session.provider().model())?;
        } else {
            switch.set(session, switch.models.first().await?)?;
        }
        Ok(Arc::new(switch))
    }

    fn set(&self, session: &Session, provider: HttpProvider) -> Result<(), ConfigError> {
        self.config.check_price(provider.model())?;
        session.set_provider(provider.clone());
        *self.current.lock() = Some(provider);
        Ok(())
    }

    /// See [`Models::warning`].
    pub fn warning(&self) -> Option<&str> {
        self.models.warning()
    }

    /// See [`Models::describe`].
    pub fn describe(&self) -> String {
        self.models.describe(self.current.lock().as_ref())
    }

    /// The `/model` command.
    pub fn command(self: Arc<Self>) -> Command {
        Command::new("model [PROVIDER] [ID]", "Show or switch the model", move |it| {
            self.clone().run(it)
        })
    }

    /// The `/resume` command, which also goes back to the model that the session had.
    pub fn resume_command(self: Arc<Self>) -> Command {
        Command::new("resume [ID]", "Go on with a saved session", move |it| self.clone().resume(it))
    }

    async fn resume(self: Arc<Self>, it: Invocation) -> Result<Action, CommandError> {
        let line = format!("/resume {}", it.arguments);
        let action = Commands::new().handle(&line, &it.session, it.ui).await?;
        let Action::Switched(mut text) = action else { return Ok(action) };
        let (history, before) = (it.session.history(), it.session.provider().model().id.clone());
        let is_demo = self.current.lock().is_none();
        let saved = history.model().filter(|&saved| !is_demo && *saved != Demo::new().model().id);
        if saved.is_some() {
            let models = Models::new(self.config.clone(), saved);
            let restored = models.first().await.and_then(|first| self.set(&it.session, first));
            restored.map_err(|error| format!("{text}\nThe model is still {before}: {error}"))?;
            text.extend(models.warning().map(|warning| format!("\n{warning}")));
        }
        let now = it.session.provider().model().id.clone();
        text.extend((now != before).then(|| format!("\nThe model is now {now}.")));
        Ok(Action::Switched(text))
    }

    async fn run(self: Arc<Self>, it: Invocation) -> Result<Action, CommandError> {
        let current = it.session.provider().model().id.clone();
        let mut words = it.arguments;
        if words.is_empty() {
            let mut choices = self.models.suggestions();
            let title = format!("The model is {current}. Switch to which?");
            let picked = if choices.is_empty() {
                Picked::CannotAsk
            } else {
                it.ui.pick(&title, &choices).await
            };
            let Picked::Choice(at) = picked else {
                let list: String =
                    choices.iter().map(|choice| format!("\n  /model {choice}")).collect();
                let advice = "Switch with /model ID or /model PROVIDER [ID]";
                return Ok(Action::Show(format!("The model is {current}. {advice}{list}")));
            };
            words = choices.swap_remove(at);
        }
        self.set(&it.session, self.models.named(&words, &current).await?)?;
        Ok(Action::Show(format!("The model is now {}.", it.session.provider().model().id)))
    }
}
