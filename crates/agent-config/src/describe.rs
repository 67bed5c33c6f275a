//! The settings in force, in words: one `name  value` line each. No line holds a secret.

use agent_loop::Provider;
use agent_loop::providers::HttpProvider;
use agent_permissions::Policy;

use crate::remembered::Remembered;
use crate::{Config, Folders, Models, Settings};

impl Config {
    /// The folders, files, limits and extensions in force. `policy` gives the mode and the rules,
    /// which may have changed since the start.
    pub fn describe(&self, policy: &Policy) -> String {
        let mut rules =
            format!("{} allow, {} deny", policy.allow_rules().len(), policy.deny_rules().len());
        if let count @ 1.. = policy.ask_rules().len() {
            rules += &format!(", {count} ask");
        }
        let servers: Vec<_> = self.mcp_servers().into_iter().map(|(name, _)| name).collect();
        let mut rows = vec![("folder", self.folder().display().to_string())];
        rows.extend(self.file_lines().into_iter().map(|line| ("settings", line)));
        rows.extend(self.unread().into_iter().map(|line| ("not read", line)));
        rows.extend([
            ("data", self.folders().data().display().to_string()),
            ("mode", format!("{} (rules: {rules})", policy.mode())),
            ("limits", self.limits()),
            (
                "tools",
                self.get(|it| &it.tools)
                    .map_or(String::new(), |names| format!("only [{}]", names.join(", "))),
            ),
            ("mcp", servers.join(", ")),
            (
                "hooks",
                if self.command_hooks().is_none() {
                    String::new()
                } else {
                    self.hooks().describe().len().to_string()
                },
            ),
        ]);
        table(rows)
    }

    fn file_lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if let Some(own) = self.user_folders().map(Folders::config_file)
            && self.files.iter().all(|file| file.path != own)
        {
            lines.push(format!("{} (absent)", own.display()));
        }
        for parts in self.files.chunk_by(|a, b| a.path == b.path) {
            let note = if parts.iter().any(|it| it.is_skipped) { " (not trusted)" } else { "" };
            let taken: Vec<_> = parts.iter().flat_map(|it| taken(&it.settings)).collect();
            let unused: Vec<_> = parts.iter().flat_map(|it| it.notes.unused.clone()).collect();
            let lists = [("taken", taken), ("not taken", unused)]
                .into_iter()
                .filter(|(_, it)| !it.is_empty());
            let mut file = vec![format!("{}{note}", parts[0].path.display())];
            file.extend(lists.map(|(name, list)| format!("{name}: {}", list.join(", "))));
            file.extend(
                parts.iter().flat_map(|it| {
                    [it.settings.hooks.warnings(), it.notes.warnings.clone()].concat()
                }),
            );
            lines.push(file.join("\n            "));
        }
        let remembered = self.user_folders().map(|it| Remembered::path(it, self.folder()));
        if let Some(remembered) = remembered.filter(|path| path.exists()) {
            lines.push(format!("{} (what you accepted here)", remembered.display()));
        }
        lines
    }

    fn limits(&self) -> String {
        let limits = [
            Some(format!("{} rounds", self.max_rounds())),
            self.get(|it| &it.max_time).map(|time| format!("{} s", time.get())),
            self.get(|it| &it.token_budget).map(|tokens| format!("{tokens} tokens")),
            self.get(|it| &it.max_cost).map(|dollars| format!("${}", dollars.get())),
        ];
        format!("{} a turn", limits.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}

impl Models {
    /// A provider's name, address, source of key, window and prices. `None` is the demo model.
    pub fn describe(&self, provider: Option<&HttpProvider>) -> String {
        let Some(provider) = provider else {
            return table(vec![("model", "the offline demo model".into())]);
        };
        let model = provider.model();
        let prices = match model.prices {
            Some(prices) => {
                format!("${} in, ${} out, for a million tokens", prices.input, prices.output)
            }
            None if model.reports_cost => "as the provider reports".into(),
            None => "not set".into(),
        };
        table(vec![
            ("provider", model.id.provider.clone()),
            ("model", model.id.name.clone()),
            ("address", format!("{} ({})", provider.url(), provider.api())),
            ("key", self.key_source(provider)),
            (
                "window",
                model.context_window.map_or("unknown".into(), |size| format!("{size} tokens")),
            ),
            ("thinking", provider.thinking().map(|level| level.to_string()).unwrap_or_default()),
            ("prices", prices),
        ])
    }
}

/// The rules and extensions that one file gives, in short.
fn taken(settings: &Settings) -> Vec<String> {
    let counts = [
        (settings.allow.len(), "allow"),
        (settings.ask.len(), "ask"),
        (settings.deny.len(), "deny"),
        (settings.added_folders.len(), "additional folder(s)"),
        (settings.hooks.describe().len(), "hook(s)"),
        (settings.mcp_servers.len(), "MCP server(s)"),
        (settings.disabled_servers.len(), "disabled MCP server(s)"),
    ];
    let counted = counts
        .into_iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!("{count} {what}"));
    let mode = settings.permission_mode.map(|mode| format!("the mode {mode}"));
    counted.chain(mode).chain(settings.disable_hooks.map(|_| "disableAllHooks".into())).collect()
}

/// A row with no value is left out.
fn table(rows: Vec<(&str, String)>) -> String {
    let filled = rows.into_iter().filter(|(_, value)| !value.is_empty());
    filled.map(|(name, value)| format!("{name:<9} {value}")).collect::<Vec<_>>().join("\n")
}
