//! The order of hooks and the wiring of each safeguard are decided here, and nowhere else.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use agent_builtins::Shell;
use agent_loop::{Effects, RunOptions, VendorTool};
use agent_permissions::Ruling;
use agent_session::approval::{Mode, Permissions, Policy};
use agent_session::checkpoint::{Checkpoints, announce_edits};
use agent_session::command_hooks::CommandHooks;
use agent_session::mcp::Mcp;
use agent_session::skills::Skills;
use agent_session::{ImageLimit, JobNotices, SessionBuilder};

use super::Assembly;
use crate::filtered::SetAsideFiltered;
use crate::guards::RememberGuards;
use crate::local_fetch::LocalFetch;
use crate::modes::WithAutoTip;
use crate::notices::{AddedFolders, SandboxNotice};
use crate::notifying::Notifying;
use crate::redact_keys::RedactSavedKeys;
use crate::tools::ToolChoice;
use crate::unsaved::SaveAndReload;
use crate::vendor_notices::VendorNotices;
use crate::{SavedSessions, WarningKind, sandbox};

/// How long a failing provider is waited for, unless the settings count retries.
const OUTAGE_LIMIT: Duration = Duration::from_secs(5 * 60);
/// The base64 of the images in a request. It holds about ten screenshots.
const MAX_IMAGE_BYTES: usize = 8_000_000;

impl Assembly {
    /// Hooks run in the order in which they are added here. Permissions judge last, so that nobody
    /// is asked about a call that another hook denies. An editor's text is saved after them, and
    /// the session adds checkpoints after that, so that a denied call costs neither. The `checks`
    /// of the set-up follow the budget, whose time limit then covers their wait for MCP servers.
    pub(super) fn run_options(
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
            .hook(LocalFetch { permissions: permissions.clone(), shell: shell.clone() })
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
    pub(super) fn permissions_and_hooks(
        &self,
        shell: &Shell,
        skills: &Skills,
        choice: &ToolChoice,
        hidden: &[PathBuf],
    ) -> (Permissions, Option<CommandHooks>) {
        let (config, shell, person) =
            (self.config.clone(), shell.clone(), self.recipe.person.clone());
        let policy = self.policy(&shell, skills);
        let (told, hidden) = (policy.clone(), hidden.to_vec());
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

    pub(super) fn command_hooks(&self) -> Option<CommandHooks> {
        let (hooks, warnings) = (self.config.command_hooks()?, self.warnings.clone());
        warnings.warn_of_set_up(WarningKind::Hook, hooks.missing_scripts());
        let hooks = hooks.with_failure_listener(move |why| warnings.list(WarningKind::Hook, why));
        Some(match self.saved.clone() {
            Some(saved) => hooks.with_transcripts(move |id| saved.log_path(id)),
            None => hooks,
        })
    }

    pub(super) fn policy(&self, shell: &Shell, skills: &Skills) -> Policy {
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

    pub(super) fn remember_guards(&self, policy: &Policy, choice: &ToolChoice) -> RememberGuards {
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

    pub(super) fn with_checkpoints(
        &self,
        session: SessionBuilder,
        shell: &Shell,
    ) -> SessionBuilder {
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
}
