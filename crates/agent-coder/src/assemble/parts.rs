//! Makes the parts that do the work: the shell, skills, sub-agents, context, servers, session and model.

use std::sync::{Arc, OnceLock};

use agent_builtins::Shell;
use agent_config::ModelSwitch;
use agent_session::approval::Policy;
use agent_session::command_hooks::CommandHooks;
use agent_session::definitions::Definitions;
use agent_session::mcp::Servers;
use agent_session::skills::Skills;
use agent_session::sub_agent::Task;
use agent_session::{Context, Session, SessionBuilder, SessionError};

use super::Assembly;
use crate::builder::{ModelChoice, Opening};
use crate::mcp_host::McpHost;
use crate::{CoderError, WarningKind, sub_agent_model};

impl Assembly {
    pub(super) fn shell(&self) -> Shell {
        let config = &self.config;
        let variables = config.child_environment().into_iter().chain(self.recipe.variables.clone());
        let writable = [config.cache_folders(), self.recipe.added_folders.clone()].concat();
        Shell::new(config.folder(), variables).with_writable_folders(writable)
    }

    pub(super) fn skills(&self) -> Skills {
        if !self.recipe.has_project_context {
            return Skills::default();
        }
        let skills = Skills::load(self.config.skill_folders());
        self.warnings.warn_of_set_up(WarningKind::Definition, skills.warnings());
        skills
    }

    pub(super) fn definitions(&self) -> Definitions {
        if !self.recipe.has_project_context {
            return Definitions::default();
        }
        let definitions = Definitions::load(self.config.definition_folders());
        self.warnings.warn_of_set_up(WarningKind::Definition, definitions.warnings());
        definitions
    }

    /// `switch` is set once the session is open. A program that brings its own provider has none,
    /// and so no other models to choose from.
    pub(super) fn task(
        &self,
        definitions: &Definitions,
        switch: Arc<OnceLock<Arc<ModelSwitch>>>,
    ) -> Task {
        let task = Task::new().with_agents(definitions.agents());
        let (config, warnings) = (self.config.clone(), self.warnings.clone());
        task.with_models(move |wanted, parent| {
            let models = switch.get().map(|switch| switch.models());
            sub_agent_model::find(config.clone(), models, warnings.clone(), wanted, parent)
        })
    }

    pub(super) fn context(&self, policy: Policy) -> Context {
        let warnings = self.warnings.clone();
        let context = (self.config.context().hiding(move |path| policy.hides(path)))
            .with_warning_listener(move |why| warnings.list(WarningKind::Definition, why));
        if self.recipe.has_project_context { context } else { context.without_project() }
    }

    pub(super) fn start_servers(&self, shell: &Shell, hooks: Option<CommandHooks>) -> Servers {
        let config = &self.config;
        let lookup = |name: &str| config.environment().get(name);
        let servers = config.mcp_servers().into_iter().chain(self.recipe.mcp_servers.clone());
        let host = McpHost {
            roots: [config.folder().into()]
                .into_iter()
                .chain(self.recipe.added_folders.clone())
                .collect(),
            token_folder: config.user_folders().map(|folders| folders.mcp_tokens()),
            shell: shell.clone(),
            person: self.recipe.person.clone(),
            hooks,
        };
        Servers::start_with(host, servers, config.folder(), config.child_environment(), lookup)
    }

    pub(super) async fn open(&self, session: SessionBuilder) -> Result<Session, CoderError> {
        match (&self.saved, &self.recipe.opening) {
            (Some(saved), opening) => {
                saved.open(session, opening, &*self.recipe.person, &self.warnings).await
            }
            (None, Opening::New) => Ok(session.build()?),
            (None, _) => Err(SessionError::NoStore.into()),
        }
    }

    /// Returns what `/model` switches, unless the program has brought its own provider.
    pub(super) async fn choose_model(
        &self,
        session: &Session,
    ) -> Result<Option<Arc<ModelSwitch>>, CoderError> {
        if let ModelChoice::Own(provider) = &self.recipe.model {
            self.config.check_price(provider.model())?;
            session.set_provider(provider.clone());
            return Ok(None);
        }
        let is_demo = matches!(self.recipe.model, ModelChoice::Demo);
        let earlier = session.history().model().map(|model| model.provider.clone());
        let switch = ModelSwitch::start(&self.config, session, is_demo).await?;
        match switch.warning() {
            Some(warning) if earlier.as_ref() != Some(&session.provider().model().id.provider) => {
                self.warnings.warn(WarningKind::Model, warning);
            }
            Some(note) => self.recipe.person.warn(note),
            None => {}
        }
        Ok(Some(switch))
    }
}
