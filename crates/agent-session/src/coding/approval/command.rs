//! `/permissions`: shows and changes the mode and the rules.

use super::{Permissions, Rule, joined};
use crate::commands::{Action, Command, CommandError};

const USAGE: &str = "\
/permissions MODE                        change the mode: read-only, plan, ask, edits, auto or bypass
/permissions allow|deny|remove RULE      change the rules, as in: allow bash(cargo test *)
These changes last until you leave.";

impl Permissions {
    /// The `/permissions` command.
    pub fn command(&self) -> Command {
        let permissions = self.clone();
        Command::new("permissions [CHANGE]", "Show or change the mode and rules", move |it| {
            std::future::ready(permissions.run_command(&it.arguments).map(Action::Show))
        })
        .allow_during_turn()
    }

    fn run_command(&self, arguments: &str) -> Result<String, CommandError> {
        let (verb, rest) = arguments.split_once(char::is_whitespace).unwrap_or((arguments, ""));
        match (verb, rest.trim()) {
            ("", _) => return Ok(format!("{}\n\n{USAGE}", self.summary())),
            ("allow", rule) => self.policy().allow(parse_rule(rule)?),
            ("deny", rule) => self.policy().deny(parse_rule(rule)?),
            ("remove", rule) => {
                if !self.policy().remove(&parse_rule(rule)?) {
                    return Err(format!("there is no rule {rule}; /permissions lists them").into());
                }
            }
            ("mode", mode) | (mode, "") => self.set_mode(mode.parse()?),
            _ => return Err(format!("/permissions does not know {verb:?}\n{USAGE}").into()),
        }
        Ok(self.summary())
    }

    fn summary(&self) -> String {
        let policy = self.policy();
        let list = |rules: Vec<Rule>| match rules.is_empty() {
            true => "(no rules)".to_owned(),
            false => joined(&rules, "\n       "),
        };
        let (mode, allow, deny) = (policy.mode(), policy.allow_rules(), policy.deny_rules());
        format!("Mode:  {mode} ({})\nAllow: {}\nDeny:  {}", mode.meaning(), list(allow), list(deny))
    }
}

/// People quote a rule here as they must in a shell.
fn parse_rule(text: &str) -> Result<Rule, CommandError> {
    let unquoted = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    Ok(unquoted('\'').or_else(|| unquoted('"')).unwrap_or(text).parse()?)
}
