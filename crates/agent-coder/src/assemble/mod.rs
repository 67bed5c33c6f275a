//! Joins the parts into a coder. `parts` makes those that do the work, and `safeguards` those that
//! watch it.

mod check;
mod parts;
mod safeguards;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use agent_builtins::Workspace;
use agent_config::Config;
use agent_loop::RunOptions;
use agent_loop::providers::Demo;
use agent_session::commands::Commands;
use agent_session::mcp::Mcp;
use agent_session::skills;
use agent_session::{Receipts, Session};

pub(crate) use self::check::check_set_up;
use crate::builder::{ModelChoice, Opening, Storage};
use crate::guards::Guards;
use crate::local_fetch::LocalFetch;
use crate::mcp_check::McpCheck;
use crate::processes::Processes;
use crate::strict::CheckSetUp;
use crate::tools::{self, ToolChoice};
use crate::warnings::Warnings;
use crate::{
    Coder, CoderBuilder, CoderError, SavedSessions, WarningKind, login, sandbox, settings, status,
};

/// A recipe, with the settings and the storage that it leads to.
struct Assembly {
    recipe: CoderBuilder,
    config: Arc<Config>,
    saved: Option<SavedSessions>,
    /// The session's earlier guards, if the recipe keeps them.
    kept: Option<Guards>,
    warnings: Warnings,
}

pub(crate) async fn start(recipe: CoderBuilder) -> Result<Coder, CoderError> {
    prepare(recipe).await?.join().await
}

async fn prepare(mut recipe: CoderBuilder) -> Result<Assembly, CoderError> {
    if matches!(recipe.model, ModelChoice::FromConfig) && recipe.config.is_none() {
        return Err(CoderError::invalid(
            "there is no model; give the builder a provider or a config",
        ));
    }
    let config =
        settings::for_folder(&recipe.folder, recipe.config.clone(), &*recipe.person).await?;
    for folder in &mut recipe.added_folders {
        *folder = settings::real_folder(folder)?;
    }
    recipe.added_folders.extend(config.added_folders());
    let data_folder = match &recipe.storage {
        Storage::FromConfig => config.user_folders().map(|folders| folders.data()),
        Storage::In(folder) => Some(folder.as_path()),
        Storage::Unsaved => None,
    };
    let saved = data_folder.map(|data| SavedSessions::new(config.folder(), data)).transpose()?;
    let kept = match (&saved, &recipe.opening) {
        (Some(saved), Opening::Resume(which) | Opening::Fork(which)) if recipe.keeps_guards => {
            Guards::noted_in(saved, which).await?
        }
        _ => None,
    };
    recipe.is_strict |= kept.as_ref().is_some_and(|kept| kept.strict);
    let warnings = Warnings::new(recipe.person.clone());
    warnings.warn_of_set_up(WarningKind::Settings, config.warnings());
    Ok(Assembly { recipe, config, saved, kept, warnings })
}

impl Assembly {
    async fn join(&self) -> Result<Coder, CoderError> {
        let (config, folder) = (&self.config, self.config.folder());
        let mut choice = ToolChoice::new(config, &self.recipe)?;
        self.kept.iter().flat_map(|kept| &kept.tools).for_each(|names| choice.narrow_to(names));
        let (skills, definitions) = (self.skills(), self.definitions());

        let shell = self.shell();
        let (saved, person) = (self.saved.as_ref(), self.recipe.person.clone());
        let hidden = sandbox::hidden(config, saved);
        let (permissions, hooks) = self.permissions_and_hooks(&shell, &skills, &choice, &hidden);
        let rules = sandbox::Rules::new(&permissions, config, saved, hidden, person);
        let shell = shell.with_namespaces(rules);
        let policy = permissions.policy().clone();
        let mut workspace =
            Workspace::new(folder).with_caches_of(&shell).hiding(move |path| policy.hides(path));
        if let Some(home) = config.environment().get("HOME").filter(|home| !home.is_empty()) {
            workspace = workspace.with_home(home);
        }
        let workspace =
            self.recipe.buffers.clone().into_iter().fold(workspace, Workspace::with_buffers);

        let chosen_switch = Arc::new(OnceLock::new());
        let task = self.task(&definitions, chosen_switch.clone());
        let fetch = LocalFetch { permissions: permissions.clone(), shell: shell.clone() };
        let mut tools = tools::built_in(&workspace, &shell, fetch, task)?;
        tools.extend(&skills.tools())?;
        self.recipe.tools.iter().try_for_each(|tool| tools.add(tool.clone()))?;
        let tools = choice.offer(&tools);
        let context = self.context(permissions.policy().clone());
        let context = if choice.offers("skill") { skills.add_to(context) } else { context };

        let (servers, commands) = (self.start_servers(&shell, hooks.clone()), Commands::new());
        let guards = self.remember_guards(permissions.policy(), &choice);
        let mcp_check = McpCheck { servers: servers.clone(), choice: choice.clone() };
        let check = CheckSetUp::new(
            self.warnings.clone(),
            mcp_check,
            config.budget(),
            self.recipe.is_strict,
        );
        let checks = RunOptions::new().hook(guards.clone()).hook(check);
        let mcp = Mcp::new(servers.clone(), &commands).only(move |name| choice.offers(name));
        let receipts = Receipts::new(folder, Some(&shell));
        // The model is chosen once the session is open, since a resumed one has a say in that.
        let session = Session::builder(Demo::new())
            .options(RunOptions::new().hook(receipts.clone()))
            .options(self.run_options(tools, checks, &permissions, hooks.as_ref(), &shell, mcp))
            .prompt_context(context)
            .on_reset(move || workspace.forget_reads());
        let session = self.open(self.with_checkpoints(session, &shell)).await?;
        guards.compare(&session.notes());
        let switch = self.choose_model(&session).await?;

        if let Some(switch) = &switch {
            chosen_switch.get_or_init(|| switch.clone());
            commands.add(switch.clone().command());
            commands.add(switch.clone().resume_command());
            commands.add(login::command(
                config.clone(),
                switch.clone(),
                self.recipe.person.clone(),
            ));
        }
        commands.add(permissions.command());
        commands.add(status::command(config.clone(), switch.clone(), permissions.policy().clone()));
        commands.add(skills::remember_command(folder));
        let built_in = commands.list().len();
        commands.add(skills::init_command(folder));
        skills.add_commands(&commands);
        definitions.add_commands(&commands).iter().for_each(|it| self.recipe.person.warn(it));
        let prompt_commands =
            commands.list()[built_in..].iter().map(|it| it.name().into()).collect();

        let person = self.recipe.person.clone();
        let processes = Processes::new(session.clone(), shell.clone(), servers, hooks, person);
        Ok(Coder {
            processes: Some(Arc::new(processes)),
            first_mode: permissions.policy().mode(),
            session,
            commands,
            permissions,
            switch,
            receipts,
            prompt_commands,
            warnings: self.warnings.clone(),
            is_strict: self.recipe.is_strict,
            buffers: self.recipe.buffers.clone(),
            config: Some(config.clone()),
            shell: Some(shell),
            folder: Some(folder.into()),
            home: config.environment().get("HOME").map(PathBuf::from),
            person: self.recipe.person.clone(),
        })
    }
}
