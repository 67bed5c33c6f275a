//! Joins settings, tools, hooks and commands into the app that a terminal runs.

use std::io;
use std::sync::Arc;

use agent_builtins::{Shell, Workspace};
use agent_config::{Config, ModelSwitch, Models};
use agent_loop::providers::Demo;
use agent_loop::{AnswerFormat, RunOptions};
use agent_permissions::Mode;
use agent_session::approval::Permissions;
use agent_session::checkpoint::Checkpoints;
use agent_session::commands::Commands;
use agent_session::mcp::{Mcp, Servers};
use agent_session::skills::{self, Skills};
use agent_session::store::FileStore;
use agent_session::{JobNotices, Session, SessionBuilder};
use agent_terminal::{App, Terminal};

use crate::flags::Flags;
use crate::{Failure, sessions, status, tools};

const DEMO_GREETING: &str = "\
This is the offline demo model. Try: echo TEXT, read PATH, grep PATTERN.
For a real one, set a key such as OPENAI_API_KEY, or pass --provider ollama.";

pub(crate) async fn app(
    flags: &Flags,
    config: &Arc<Config>,
    answer_format: Option<AnswerFormat>,
    terminal: &Terminal,
) -> Result<App, Failure> {
    let (folder, environment) = (config.folder(), config.child_environment());
    let is_resumed = flags.continue_latest || flags.resume.is_some();
    let is_newcomer =
        flags.is_repl() && terminal.can_ask() && !is_resumed && Models::none_is_set_up(config);
    let is_demo = flags.model.mock || is_newcomer;
    let is_offered = tools::choice(config, is_demo)?;

    let skills = Skills::load(if flags.no_context { Vec::new() } else { config.skill_folders() });
    skills.warnings().iter().for_each(|warning| terminal.warn(warning));
    let shell =
        Shell::new(folder, environment.clone()).with_writable_folders(config.cache_folders());
    let permissions = permissions(config, &shell, &skills, terminal);
    let policy = permissions.policy().clone();
    let workspace = Workspace::new(folder).hiding(move |path| policy.hides(path));
    let tools =
        tools::built_in(&workspace, &shell, permissions.policy()).map_err(Failure::failed)?;
    let variables = config.environment().clone();
    let lookup = move |name: &str| variables.get(name);
    let servers = Servers::start(config.mcp_servers(), folder, environment, lookup);
    let commands = Commands::new();

    // Hooks run in this order. The session adds checkpoints last, so a denied call costs none.
    let mut options = RunOptions::new()
        .tools(&tools.filter(|spec| is_offered(&spec.name)))
        .tools(&skills.tools().filter(|spec| is_offered(&spec.name)))
        .max_rounds(config.max_rounds())
        .hook(config.budget());
    if let Some(retries) = config.get(|it| &it.max_retries) {
        options = options.max_retries(retries);
    }
    if let Some(hooks) = config.command_hooks() {
        options = options.hook(hooks.with_permissions(permissions.clone()));
    }
    options = options.hook(permissions.clone()).hook(JobNotices::new(&shell));
    options = options.hook(Mcp::new(servers.clone(), &commands).only(is_offered.clone()));
    if let Some(answer_format) = answer_format {
        options = options.hook(answer_format);
    }

    let context =
        if flags.no_context { config.context().without_project() } else { config.context() };
    let context = if is_offered("skill") { skills.add_to(context) } else { context };
    // The model is chosen once the session is open, since a resumed one has a say in that.
    let recipe = Session::builder(Demo::new()).options(options).prompt_context(context);
    let session =
        open(recipe.on_reset(move || workspace.forget_reads()), flags, config, terminal).await?;
    let model = ModelSwitch::start(config, &session, is_demo).await?;
    model.warning().into_iter().for_each(|warning| terminal.warn(warning));

    commands.add(model.clone().command());
    commands.add(permissions.command());
    commands.add(status::command(config.clone(), model, permissions.policy().clone()));
    commands.add(skills::init_command(folder));
    commands.add(skills::remember_command(folder));
    skills.add_commands(&commands);

    let mut app = App::new(session, commands).permissions(permissions).shell(&shell).folder(folder);
    app = app.resume_flags(flags.model.not_saved());
    if is_demo {
        app = app.greeting(DEMO_GREETING);
    }
    if !flags.no_session {
        app = app.history_file(config.folders().history_file());
    }
    Ok(app.on_exit(async move {
        tokio::join!(shell.stop_jobs(), servers.stop());
    }))
}

fn permissions(
    config: &Arc<Config>,
    shell: &Shell,
    skills: &Skills,
    terminal: &Terminal,
) -> Permissions {
    let policy = config.policy().readable(shell.output_folder());
    let policy = skills.folders().fold(policy, |policy, folder| policy.readable(folder)).build();
    let (config, shell, warner) = (config.clone(), shell.clone(), terminal.clone());
    let follow_mode = move |mode| {
        shell.set_sandboxed(mode == Mode::Auto);
        if mode == Mode::Auto
            && let Err(why) = Shell::check_sandbox()
        {
            warner.warn(format!("{why}; commands will need approval, as in ask mode"));
        }
    };
    follow_mode(policy.mode());
    let permissions = Permissions::new(policy)
        .with_mode_listener(follow_mode)
        .with_saver(move |rule| config.save_rule(rule).map_err(io::Error::other));
    match terminal.approver() {
        Some(approver) => permissions.with_approver(approver),
        None => permissions,
    }
}

/// A new, resumed or forked session, saved unless the flags say not to.
async fn open(
    mut recipe: SessionBuilder,
    flags: &Flags,
    config: &Config,
    terminal: &Terminal,
) -> Result<Session, Failure> {
    let (folder, folders) = (config.folder(), config.folders());
    let checkpoints = match flags.no_session {
        true => Checkpoints::temporary(folder, std::env::temp_dir()),
        false => Checkpoints::new(folder, folders.checkpoints()),
    };
    // A single turn that is not saved can never be undone, so it need not pay for checkpoints.
    if config.get(|it| &it.checkpoints).unwrap_or(true) && (flags.is_repl() || !flags.no_session) {
        recipe =
            recipe.checkpoints(checkpoints.excluding(folders.data()).excluding(folders.sessions()));
    }
    if flags.no_session {
        return Ok(recipe.build()?);
    }
    let (store, owner) = (Arc::new(FileStore::new(folders.sessions())), sessions::owner(folder));
    let recipe = recipe.store(store.clone()).owner(&owner).open_to_any_owner();
    if !flags.continue_latest && flags.resume.is_none() {
        return Ok(recipe.build()?);
    }
    let earlier = sessions::find(&store, flags.resume.as_ref(), folder).await?;
    // A file that was cut inside its header has no owner.
    if earlier.owner != owner && !earlier.owner.is_empty() {
        terminal.warn(format!(
            "session {} began elsewhere ({}), and goes on here",
            earlier.id, earlier.owner
        ));
    }
    let id = &earlier.id;
    let session = if flags.fork { recipe.fork(id).await? } else { recipe.open(id).await? };
    session.take_dropped().into_iter().for_each(|dropped| terminal.warn(dropped));
    Ok(session)
}
