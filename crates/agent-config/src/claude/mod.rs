//! Claude Code's `settings.json`: what is taken from one beside its hooks, and what is not.

mod rules;

use std::path::Path;

use agent_permissions::{Mode, Rule};
use serde_json::{Map, Value, json};

use self::rules::{Purpose, translate};
use crate::Settings;
use crate::layer::Notes;

/// Keys that hold an agent back, so that the user must hear if one has no effect.
const GUARDS: [&str; 9] = [
    "sandbox",
    "ignorePatterns",
    "allowedMcpServers",
    "deniedMcpServers",
    "allowManagedHooksOnly",
    "allowManagedPermissionRulesOnly",
    "disableSkillShellExecution",
    "disableBypassPermissionsMode",
    "disableAutoMode",
];

/// The settings in `file`, less its hooks. `own_folder` is set for the user's own file.
pub(crate) fn read(file: &Map<String, Value>, own_folder: Option<&Path>) -> (Settings, Notes) {
    let mut reader = Reader { settings: Settings::default(), notes: Notes::default(), own_folder };
    for (key, value) in file {
        match (key.as_str(), value) {
            ("hooks" | "$schema", _) => {}
            ("permissions", Value::Object(fields)) => {
                fields.iter().for_each(|(key, value)| reader.permission(key, value));
            }
            ("permissions", _) => {
                reader.notes.warn("`permissions` is not taken: it is not an object")
            }
            ("disableAllHooks", Value::Bool(is_disabled)) => {
                reader.settings.disable_hooks = Some(*is_disabled);
            }
            ("disabledMcpjsonServers", _) => {
                reader.settings.disabled_servers = reader.texts(key, value);
            }
            _ => reader.leave(key),
        }
    }
    (reader.settings, reader.notes)
}

/// The part of `settings` that needs trust, written out. Other changes to the file do not ask again.
pub(crate) fn show(settings: &Settings) -> String {
    let mut shown = json!({
        "allow": settings.allow,
        "additional folders": settings.added_folders,
        "mode": settings.permission_mode,
        "turn off all hooks": settings.disable_hooks,
    });
    if let Some(fields) = shown.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && *value != json!([]));
    }
    format!("{shown:#}")
}

struct Reader<'a> {
    settings: Settings,
    notes: Notes,
    own_folder: Option<&'a Path>,
}

impl Reader<'_> {
    fn permission(&mut self, key: &str, value: &Value) {
        match (key, value.as_str()) {
            ("allow", _) => self.settings.allow = self.rules(key, value, Purpose::Allows),
            ("ask", _) => self.settings.ask = self.rules(key, value, Purpose::Restricts),
            ("deny", _) => self.settings.deny = self.rules(key, value, Purpose::Restricts),
            ("additionalDirectories", _) => {
                self.settings.added_folders =
                    self.texts(key, value).iter().map(Into::into).collect();
            }
            ("defaultMode", Some("plan")) => self.settings.permission_mode = Some(Mode::Plan),
            ("defaultMode", Some("acceptEdits")) => {
                self.settings.permission_mode = Some(Mode::Edits)
            }
            ("defaultMode", Some("dontAsk")) => {
                self.notes
                    .warn("the mode `dontAsk` is not taken: what no rule allows is asked about");
            }
            _ => self.leave(key),
        }
    }

    fn rules(&mut self, key: &str, value: &Value, purpose: Purpose) -> Vec<Rule> {
        let mut rules = Vec::new();
        for text in self.texts(key, value) {
            let translation = translate(&text, purpose, self.own_folder);
            let ours: Vec<String> = translation.rules.iter().map(Rule::to_string).collect();
            match (translation.loss, purpose) {
                (None, _) => {}
                (Some(_), Purpose::Allows) => self.notes.unused.push(format!("{key} {text}")),
                (Some(why), _) if ours.is_empty() => {
                    self.notes.warn(format!("{key} {text} is not taken: {why}"))
                }
                (Some(why), _) => {
                    self.notes.warn(format!("{key} {text} is read as {}: {why}", ours.join(", ")))
                }
            }
            rules.extend(translation.rules);
        }
        rules
    }

    /// The texts in a list. One item of another type does not cost the rest.
    fn texts(&mut self, key: &str, value: &Value) -> Vec<String> {
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        if items.iter().any(|item| !item.is_string() && !item.is_null()) {
            self.notes.warn(format!("a part of `{key}` is not taken: it is not text"));
        }
        items.iter().filter_map(Value::as_str).map(String::from).collect()
    }

    fn leave(&mut self, key: &str) {
        match GUARDS.contains(&key) {
            true => self.notes.warn(format!("`{key}` has no effect here")),
            false => self.notes.unused.push(key.into()),
        }
    }
}
