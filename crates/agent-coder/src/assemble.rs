//! Joins the parts into a coder. The order of hooks and the wiring of each safeguard are decided
//! here, and nowhere else.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use agent_builtins::{Shell, Workspace};
use agent_config::{Config, ModelSwitch};
use agent_loop::providers::Demo;
use agent_loop::{Effects, RunOptions, VendorTool};
use agent_permissions::Ruling;
use agent_session::approval::{Mode, Permissions, Policy};
use agent_session::checkpoint::{Checkpoints, announce_edits};
use agent_session::command_hooks::CommandHooks;
use agent_session::commands::Commands;
use agent_session::definitions::Definitions;
use agent_session::mcp::{Mcp, Servers};
use agent_session::skills::{self, Skills};
use agent_session::sub_agent::Task;
use agent_session::{
    Context, ImageLimit, JobNotices, Receipts, Session, SessionBuilder, SessionError,
};

use crate::builder::{ModelChoice, Opening, Storage};
use crate::filtered::SetAsideFiltered;
use crate::guards::{Guards, RememberGuards};
use crate::mcp_check::McpCheck;
use crate::mcp_host::McpHost;
use crate::modes::WithAutoTip;
use crate::notices::{AddedFolders, SandboxNotice};
use crate::notifying::Notifying;
use crate::processes::Processes;
use crate::redact_keys::RedactSavedKeys;
use crate::strict::CheckSetUp;
use crate::tools::{self, ToolChoice};
use crate::unsaved::SaveAndReload;
use crate::vendor_notices::VendorNotices;
use crate::warnings::Warnings;
use crate::{
    Coder, CoderBuilder, CoderError, SavedSessions, Warning, WarningKind, login, sandbox, settings,
    status, sub_agent_model,
};

/// How long a failing provider is waited for, unless the settings count retries.
const OUTAGE_LIMIT: Duration = Duration::from_secs(5 * 60);
/// The base64 of the images in a request. It holds about ten screenshots.
const MAX_IMAGE_BYTES: usize = 8_000_000;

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

/// What a coder from `recipe` would lack before its first request. It starts the MCP servers and
/// stops them again, and runs no hook.
pub(crate) async fn check_set_up(recipe: CoderBuilder) -> Result<Vec<Warning>, CoderError> {
    let assembly = prepare(recipe).await?;
    let Assembly { config, warnings, .. } = &assembly;
    let (skills, shell) = (assembly.skills(), assembly.shell());
    // Each part reports what it lacks as it is read.
    assembly.definitions();
    assembly.command_hooks();
    let policy = assembly.policy(&shell, &skills);
    warnings.warn_of_set_up(WarningKind::Sandbox, sandbox::lost_under(&policy));
    assembly.context(policy).describe_rules();
    let mcp = McpCheck {
        choice: ToolChoice::new(config, &assembly.recipe)?,
        servers: assembly.start_servers(&shell, None),
    };
    mcp.wait_for_starts().await;
    warnings.warn_of_set_up(
        WarningKind::Mcp,
        [mcp.missing_servers().await, mcp.problems().await, mcp.missing_tools()].concat(),
    );
    mcp.servers.stop().await;
    Ok(warnings.latest())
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
        let (permissions, hooks) = self.permissions_and_hooks(&shell, &skills, &choice);
        let (saved, person) = (self.saved.as_ref(), self.recipe.person.clone());
        let shell = shell.with_namespaces(sandbox::Rules::new(&permissions, config, saved, person));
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
        let mut tools = tools::built_in(&workspace, &shell, permissions.policy(), task)?;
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

    fn shell(&self) -> Shell {
        let config = &self.config;
        let variables = config.child_environment().into_iter().chain(self.recipe.variables.clone());
        let writable = [config.cache_folders(), self.recipe.added_folders.clone()].concat();
        Shell::new(config.folder(), variables).with_writable_folders(writable)
    }

    fn remember_guards(&self, policy: &Policy, choice: &ToolChoice) -> RememberGuards {
        RememberGuards {
            policy: policy.clone(),
            tools: choice.names.clone(),
            is_strict: self.recipe.is_strict,
            has_chosen_mode: self.recipe.mode.is_some(),
            warnings: self.warnings.clone(),
            person: self.recipe.person.clone(),
            noted: Arc::default(),
        }
    }

    /// Hooks run in the order in which they are added here. Permissions judge last, so that nobody
    /// is asked about a call that another hook denies. An editor's text is saved after them, and
    /// the session adds checkpoints after that, so that a denied call costs neither. The `checks`
    /// of the set-up follow the budget, whose time limit then covers their wait for MCP servers.
    fn run_options(
        &self,
        tools: RunOptions,
        checks: RunOptions,
        permissions: &Permissions,
        hooks: Option<&CommandHooks>,
        shell: &Shell,
        mcp: Mcp,
    ) -> RunOptions {
        let mut options = tools
            .context(self.recipe.person.clone())
            .max_rounds(self.config.max_rounds())
            .hook(self.config.budget())
            .and(checks)
            .hook(RedactSavedKeys(self.config.clone()));
        options = match self.config.get(|it| &it.max_retries) {
            Some(retries) => options.max_retries(retries),
            None => options.wait_out_outages(OUTAGE_LIMIT),
        };
        if let Some(hooks) = hooks {
            options = hooks.add_to(options);
        }
        if self.config.get(|it| &it.web_search) == Some(true) {
            // The vendor runs its searches, so a rule can only keep the tool from being offered.
            match permissions.policy().judge("web_search", &Effects::none()) {
                Ruling::Allow => options = options.tool(VendorTool::WebSearch),
                _ => self.warnings.warn_of_set_up(
                    WarningKind::Settings,
                    ["web search is off, since a deny or ask rule names it"],
                ),
            }
        }
        let config = self.config.clone();
        let options = options
            .hook(JobNotices::new(shell).redacting(move |text| config.redact_saved_keys(text)))
            .hook(AddedFolders(self.recipe.added_folders.clone()))
            .hook(SandboxNotice(permissions.policy().clone()))
            .hook(VendorNotices)
            .hook(SetAsideFiltered)
            .hook(ImageLimit::new(MAX_IMAGE_BYTES))
            .hook(mcp)
            .and(self.recipe.options.clone())
            .hook(permissions.clone());
        match self.recipe.buffers.clone() {
            Some(buffers) => {
                options.hook(SaveAndReload { buffers, person: self.recipe.person.clone() })
            }
            None => options,
        }
    }

    /// The two know of each other: hooks can approve a call, and a question runs hooks.
    fn permissions_and_hooks(
        &self,
        shell: &Shell,
        skills: &Skills,
        choice: &ToolChoice,
    ) -> (Permissions, Option<CommandHooks>) {
        let (config, shell, person) =
            (self.config.clone(), shell.clone(), self.recipe.person.clone());
        let policy = self.policy(&shell, skills);
        let (told, hidden) = (policy.clone(), sandbox::hidden(&config, self.saved.as_ref()));
        let has_commands = choice.offers("bash");
        let sandbox_follows = move |mode| {
            shell.set_sandboxed(mode == Mode::Auto);
            if mode == Mode::Auto && has_commands && Shell::check_sandbox().is_ok() {
                told.assume_sandbox(hidden.clone());
            }
            if mode == Mode::Auto
                && let Some(shortfall) = sandbox::shortfall()
            {
                person.warn(&shortfall);
            }
        };
        self.warnings.list_of_set_up(WarningKind::Sandbox, sandbox::lost_under(&policy));
        sandbox_follows(policy.mode());
        let approver = WithAutoTip::new(self.recipe.person.clone(), policy.clone());
        let permissions = Permissions::new(policy)
            .with_mode_listener(sandbox_follows)
            .with_saver(move |rule| config.save_rule(rule).map_err(io::Error::other));
        let hooks = self.command_hooks().map(|hooks| hooks.with_permissions(permissions.clone()));
        (permissions.with_approver(Notifying { approver, hooks: hooks.clone() }), hooks)
    }

    fn command_hooks(&self) -> Option<CommandHooks> {
        let (hooks, warnings) = (self.config.command_hooks()?, self.warnings.clone());
        warnings.warn_of_set_up(WarningKind::Hook, hooks.missing_scripts());
        let hooks = hooks.with_failure_listener(move |why| warnings.list(WarningKind::Hook, why));
        Some(match self.saved.clone() {
            Some(saved) => hooks.with_transcripts(move |id| saved.log_path(id)),
            None => hooks,
        })
    }

    fn policy(&self, shell: &Shell, skills: &Skills) -> Policy {
        let mut policy =
            self.config.policy().allow(self.recipe.allow.clone()).deny(self.recipe.deny.clone());
        if let Some(mode) = self.recipe.mode {
            policy = policy.mode(mode);
        }
        if let Some(kept) = &self.kept {
            policy = kept.add_to(policy, &*self.recipe.person);
        }
        for folder in &self.recipe.added_folders {
            policy = policy.add_folder(folder).protect(folder.join(".claude"));
        }
        if let Some(saved) = &self.saved {
            policy = policy.protect(saved.folders().data());
        }
        let readable = [shell.output_folder()].into_iter().chain(skills.folders());
        readable.fold(policy, |policy, folder| policy.readable(folder)).build()
    }

    fn skills(&self) -> Skills {
        if !self.recipe.has_project_context {
            return Skills::default();
        }
        let skills = Skills::load(self.config.skill_folders());
        self.warnings.warn_of_set_up(WarningKind::Definition, skills.warnings());
        skills
    }

    fn definitions(&self) -> Definitions {
        if !self.recipe.has_project_context {
            return Definitions::default();
        }
        let definitions = Definitions::load(self.config.definition_folders());
        self.warnings.warn_of_set_up(WarningKind::Definition, definitions.warnings());
        definitions
    }

    /// `switch` is set once the session is open. A program that brings its own provider has none,
    /// and so no other models to choose from.
    fn task(&self, definitions: &Definitions, switch: Arc<OnceLock<Arc<ModelSwitch>>>) -> Task {
        let task = Task::new().with_agents(definitions.agents());
        let (config, warnings) = (self.config.clone(), self.warnings.clone());
        task.with_models(move |wanted, parent| {
            let models = switch.get().map(|switch| switch.models());
            sub_agent_model::find(config.clone(), models, warnings.clone(), wanted, parent)
        })
    }

    fn context(&self, policy: Policy) -> Context {
        let warnings = self.warnings.clone();
        let context = (self.config.context().hiding(move |path| policy.hides(path)))
            .with_warning_listener(move |why| warnings.list(WarningKind::Definition, why));
        if self.recipe.has_project_context { context } else { context.without_project() }
    }

    fn start_servers(&self, shell: &Shell, hooks: Option<CommandHooks>) -> Servers {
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

    fn with_checkpoints(&self, session: SessionBuilder, shell: &Shell) -> SessionBuilder {
        // Where other agents keep their checkpoints, and so look for word of this one's edits.
        let folders =
            self.saved.as_ref().map(SavedSessions::folders).or(self.config.user_folders());
        let shared = folders.map(|folders| folders.checkpoints());
        if !self.recipe.has_undo || self.config.get(|it| &it.checkpoints) == Some(false) {
            let announcing = shared.map(|storage| RunOptions::new().hook(announce_edits(storage)));
            return session.options(announcing.unwrap_or_default());
        }
        let mut checkpoints = match &self.saved {
            Some(saved) => Checkpoints::new(self.config.folder(), saved.folders().checkpoints()),
            None => Checkpoints::temporary(self.config.folder(), std::env::temp_dir()),
        };
        checkpoints = self.recipe.added_folders.iter().fold(checkpoints, Checkpoints::including);
        checkpoints = shared.into_iter().fold(checkpoints, Checkpoints::beside);
        // These may lie inside the workspace, and an undo must not roll back the sessions.
        for own in self.saved.iter().map(SavedSessions::folders).chain(self.config.user_folders()) {
            checkpoints = checkpoints.excluding(own.data()).excluding(own.sessions());
        }
        // With `> log` or `2> log` these are files, which grow during a command but are not its work.
        checkpoints = checkpoints.excluding("/dev/stdout").excluding("/dev/stderr");
        let warnings = self.warnings.clone();
        checkpoints = checkpoints
            .with_failure_listener(move |why| warnings.list(WarningKind::Checkpoint, why));
        session.checkpoints(
            checkpoints.watching_jobs(shell).with_environment(self.config.child_environment()),
        )
    }

    async fn open(&self, session: SessionBuilder) -> Result<Session, CoderError> {
        match (&self.saved, &self.recipe.opening) {
            (Some(saved), opening) => {
                saved.open(session, opening, &*self.recipe.person, &self.warnings).await
            }
            (None, Opening::New) => Ok(session.build()?),
            (None, _) => Err(SessionError::NoStore.into()),
        }
    }

    /// Returns what `/model` switches, unless the program has brought its own provider.
    async fn choose_model(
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
