//! The settings in force, in words: one `name  value` line each. No line holds a secret.

use agent_loop::Provider;
use agent_loop::providers::HttpProvider;
use agent_permissions::Policy;

use crate::remembered::Remembered;
use crate::{Config, Folders, Models};

impl Config {
    /// The folders, files, limits and extensions in force. `policy` gives the mode and the rules,
    /// which may have changed since the start.
    pub fn describe(&self, policy: &Policy) -> String {
        let rules =
            format!("{} allow, {} deny", policy.allow_rules().len(), policy.deny_rules().len());
        let servers: Vec<_> = self.mcp_servers().into_iter().map(|(name, _)| name).collect();
        let mut rows = vec![("folder", self.folder().display().to_string())];
        rows.extend(self.file_lines().into_iter().map(|line| ("settings", line)));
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
                if self.hooks().is_empty() {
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
            && self.files.first().is_none_or(|first| first.path != own)
        {
            lines.push(format!("{} (absent)", own.display()));
        }
        for layer in &self.files {
            let note = if layer.is_skipped { " (not trusted)" } else { "" };
            lines.push(format!("{}{note}", layer.path.display()));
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

/// A row with no value is left out.
fn table(rows: Vec<(&str, String)>) -> String {
    let filled = rows.into_iter().filter(|(_, value)| !value.is_empty());
    filled.map(|(name, value)| format!("{name:<9} {value}")).collect::<Vec<_>>().join("\n")
}
