//! The model of a session: the first choice, and `/model`.

use std::sync::Arc;

use agent_loop::providers::{Demo, HttpProvider, Thinking};
use agent_loop::{ModelId, Provider};
use agent_session::Session;
use agent_session::commands::{Action, Command, CommandError, Commands, Invocation, Picked};
use parking_lot::Mutex;

use crate::models::mark_address;
use crate::{Config, ConfigError, ModelOption, Models, listing};

/// Sets a session's model, and keeps what the session does not know of it: its address and key.
#[derive(Debug)]
pub struct ModelSwitch {
    config: Arc<Config>,
    /// It holds what a resumed session and a level chosen by hand add to the settings.
    models: Mutex<Models>,
    warning: Option<String>,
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
        let models = Models::resuming(config.clone(), saved, session.address());
        let warning = models.warning().map(Into::into);
        let switch = Self {
            config: config.clone(),
            models: models.into(),
            warning,
            current: Mutex::default(),
        };
        if is_demo {
            config.check_price(session.provider().model())?;
        } else {
            switch.set(session, switch.models().first().await?)?;
        }
        Ok(Arc::new(switch))
    }

    fn set(&self, session: &Session, provider: HttpProvider) -> Result<(), ConfigError> {
        self.config.check_price(provider.model())?;
        if self.config.get(|it| &it.web_search) == Some(true) && !provider.model().has_web_search {
            return Err(ConfigError::Invalid(format!(
                "{} has no web search of its own in the {} dialect; leave out --web-search, or use \
                 openai (at a gateway, with --api responses), anthropic or openrouter",
                provider.model().id,
                provider.api()
            )));
        }
        if session.has_store() {
            mark_address(&self.config, provider.model());
        }
        session.set_provider(provider.clone());
        *self.current.lock() = Some(provider);
        Ok(())
    }

    /// Puts `session` on this model. An empty name means the provider's default.
    #[doc(hidden)]
    pub async fn switch_to(&self, session: &Session, id: &ModelId) -> Result<(), ConfigError> {
        self.set(session, self.models().of(id).await?)
    }

    /// Sets the thinking level of this model and of later ones. `None` goes back to the settings.
    #[doc(hidden)]
    pub async fn set_thinking(
        &self,
        session: &Session,
        level: Option<Thinking>,
    ) -> Result<(), ConfigError> {
        self.models.lock().thinking = level;
        match self.current() {
            Some(current) => self.switch_to(session, &current.model().id).await,
            None => Ok(()),
        }
    }

    /// The provider in use, unless that is the demo model.
    #[doc(hidden)]
    pub fn current(&self) -> Option<HttpProvider> {
        self.current.lock().clone()
    }

    /// See [`Models::options`].
    #[doc(hidden)]
    pub fn options(&self) -> Vec<ModelOption> {
        self.models().options()
    }

    /// Makes providers as this session would: a resumed one stays at its own address.
    #[doc(hidden)]
    pub fn models(&self) -> Models {
        self.models.lock().clone()
    }

    /// See [`Models::warning`].
    pub fn warning(&self) -> Option<&str> {
        self.warning.as_deref()
    }

    /// See [`Models::describe`].
    pub fn describe(&self) -> String {
        self.models().describe(self.current.lock().as_ref())
    }

    /// The `/model` command.
    pub fn command(self: Arc<Self>) -> Command {
        Command::new("model [PROVIDER] [ID]", "Show or switch the model", move |it| {
            self.clone().run(it)
        })
    }

    /// The `/resume` command, which also goes back to the model that the session had.
    #[doc(hidden)]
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
            let mut models = Models::resuming(self.config.clone(), saved, it.session.address());
            models.thinking = self.models.lock().thinking;
            let restored = models.first().await.and_then(|first| self.set(&it.session, first));
            restored.map_err(|error| format!("{text}\nThe model is still {before}: {error}"))?;
            text.extend(models.warning().map(|warning| format!("\n{warning}")));
            *self.models.lock() = models;
        }
        let now = it.session.provider().model().id.clone();
        text.extend((now != before).then(|| format!("\nThe model is now {now}.")));
        Ok(Action::Switched(text))
    }

    async fn run(self: Arc<Self>, it: Invocation) -> Result<Action, CommandError> {
        let current = it.session.provider().model().id.clone();
        if it.arguments.is_empty() {
            let options = self.options();
            let lines = listing::lines(&options);
            let title = format!("The model is {current}. Switch to which?");
            let picked =
                if lines.is_empty() { Picked::CannotAsk } else { it.ui.pick(&title, &lines).await };
            let at = match picked {
                Picked::Choice(at) if at < options.len() => at,
                Picked::Cancelled => {
                    return Ok(Action::Show(format!("The model is still {current}.")));
                }
                _ => {
                    let list: String = lines.iter().map(|it| format!("\n  /model {it}")).collect();
                    let advice = "Switch with /model ID or /model PROVIDER [ID]";
                    return Ok(Action::Show(format!("The model is {current}. {advice}{list}")));
                }
            };
            self.switch_to(&it.session, &options[at].id).await?;
        } else {
            self.set(&it.session, self.models().named(&it.arguments, &current).await?)?;
        }
        Ok(Action::Show(format!("The model is now {}.", it.session.provider().model().id)))
    }
}
