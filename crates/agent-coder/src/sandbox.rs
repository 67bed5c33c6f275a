//! Joins the sandbox to the permissions, and says which sandbox is in force.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use agent_builtins::{Connection, SandboxPaths, SandboxRules, Shell};
use agent_config::Config;
use agent_loop::async_trait;
use agent_permissions::{Mode, Policy, Ruling};
use agent_session::approval::Permissions;

use crate::{Person, SavedSessions};

/// The folder of cache layers, in the data folder.
const LAYERS: &str = "caches";

const FULL: &str = "Commands run in a sandbox, unasked. They can commit, and write only to the \
    workspace (so use a venv), /tmp and package caches. The user can reach their loopback. A proxy \
    asks about each new host: just run the command. Keys are hidden; git's config is read-only. \
    Stop jobs with `job`, not `kill`.";

const BASIC: &str = "Commands run in a sandbox, without asking. They can write only to the \
    workspace and temporary folders, and have no network, not even loopback. For a command that \
    needs more, set `outside_sandbox`, which asks the user.";

/// The policy's decisions, in the form that the sandbox needs.
pub(crate) struct Rules {
    permissions: Permissions,
    person: Arc<dyn Person>,
    /// Found before any command runs, so that none can widen them.
    git_folders: Vec<PathBuf>,
    /// What is hidden beside the policy's paths.
    hidden: Vec<PathBuf>,
    layers: Option<PathBuf>,
    has_warned: AtomicBool,
}

impl Rules {
    pub(crate) fn new(
        permissions: &Permissions,
        config: &Config,
        saved: Option<&SavedSessions>,
        hidden: Vec<PathBuf>,
        person: Arc<dyn Person>,
    ) -> Self {
        let folders = saved.map(SavedSessions::folders).or(config.user_folders());
        Self {
            permissions: permissions.clone(),
            person,
            git_folders: permissions.policy().git_folders(),
            hidden,
            layers: folders.map(|folders| folders.data().join(LAYERS)),
            has_warned: AtomicBool::new(false),
        }
    }
}

/// What the sandbox hides beside the policy's paths.
pub(crate) fn hidden(config: &Config, saved: Option<&SavedSessions>) -> Vec<PathBuf> {
    let workspace = config.folder().canonicalize().ok();
    let is_workspace = |folder: &Path| folder.canonicalize().ok() == workspace;
    let mut hidden = sockets_and_stores(config);
    for folders in saved.map(SavedSessions::folders).into_iter().chain(config.user_folders()) {
        let whole = [folders.config(), folders.data()].into_iter();
        hidden.extend(whole.filter(|it| it.is_absolute() && !is_workspace(it)).map(PathBuf::from));
        if is_workspace(folders.data()) {
            hidden.extend([
                folders.sessions(),
                folders.checkpoints(),
                folders.history_file(),
                folders.data().join(LAYERS),
            ]);
        }
    }
    hidden
}

/// The services that act with the user's keys, and the stores that a variable has moved.
fn sockets_and_stores(config: &Config) -> Vec<PathBuf> {
    let named = |variable| {
        config.environment().get(variable).map(PathBuf::from).filter(|it| it.is_absolute())
    };
    let within = |variable, names: &[&str]| -> Vec<_> {
        named(variable).iter().flat_map(|folder| names.iter().map(|it| folder.join(it))).collect()
    };
    let moved = [
        "SSH_AUTH_SOCK",
        "GNUPGHOME",
        "KUBECONFIG",
        "AWS_SHARED_CREDENTIALS_FILE",
        "GOOGLE_APPLICATION_CREDENTIALS",
    ];
    [
        moved.into_iter().filter_map(named).chain(["/run/docker.sock".into()]).collect(),
        within("XDG_RUNTIME_DIR", &["bus", "docker.sock", "gnupg", "keyring", "podman", "systemd"]),
        within("XDG_CONFIG_HOME", &["gcloud", "gh", "git/credentials"]),
        within("CARGO_HOME", &["credentials", "credentials.toml"]),
    ]
    .concat()
}

#[async_trait]
impl SandboxRules for Rules {
    fn paths(&self) -> SandboxPaths {
        let guarded = self.permissions.policy().guarded_paths();
        if guarded.is_partial && !self.has_warned.swap(true, Ordering::Relaxed) {
            self.person.warn(
                "the workspace has too many folders to search; in the deepest, the sandbox guards \
                 only the paths that a rule names in full",
            );
        }
        let mut paths = SandboxPaths::default();
        paths.writable = self.git_folders.clone();
        paths.hidden = [guarded.hidden, self.hidden.clone()].concat();
        (paths.read_only, paths.shown) = (guarded.read_only, guarded.readable);
        paths
    }

    fn local_ports(&self) -> Vec<u16> {
        self.permissions.policy().loopback_ports()
    }

    fn judge(&self, to: &Connection) -> Option<Result<(), String>> {
        match self.permissions.policy().judge_connection(
            &to.host,
            to.port,
            to.private_name.is_some(),
        ) {
            Ruling::Allow => Some(Ok(())),
            Ruling::Deny { reason, .. } => Some(Err(reason)),
            _ => None,
        }
    }

    async fn ask(&self, to: &Connection) -> Result<(), String> {
        self.permissions.approve_connection(&to.host, to.port, to.private_name.as_deref()).await
    }

    fn warn(&self, text: &str) {
        self.person.warn(text);
    }

    fn cache_layers(&self) -> Option<PathBuf> {
        self.layers.clone()
    }
}

/// What the model is told in `auto`, if there is a sandbox.
pub(crate) fn notice() -> Option<&'static str> {
    Shell::check_sandbox().ok()?;
    Some(if Shell::check_namespaces().is_ok() { FULL } else { BASIC })
}

/// What is lost on this system, and how to get it back.
pub(crate) fn shortfall() -> Option<String> {
    if let Err(why) = Shell::check_sandbox() {
        return Some(format!("{why}; commands will need approval, as in ask mode"));
    }
    let why = Shell::check_namespaces().err()?;
    Some(format!(
        "the basic sandbox is in force, which has no network and hides no file, because {why}"
    ))
}

/// The [`shortfall`], if it keeps `policy` from working as it was set up. The basic sandbox is
/// enough where no rule denies anything.
pub(crate) fn lost_under(policy: &Policy) -> Option<String> {
    let is_enough = || Shell::check_sandbox().is_ok() && policy.deny_rules().is_empty();
    (policy.mode() == Mode::Auto && !is_enough()).then(shortfall).flatten()
}

/// The row of `/status` and `agent doctor`.
pub(crate) fn status_row() -> String {
    let full = || "full (namespaces, Landlock and seccomp), for commands in auto mode".into();
    format!("sandbox   {}", shortfall().unwrap_or_else(full))
}
