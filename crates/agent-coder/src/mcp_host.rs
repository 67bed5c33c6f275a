//! What a coder gives its MCP servers: its folders, a place for tokens and long results, and its person.

use std::path::PathBuf;
use std::sync::Arc;

use agent_builtins::Shell;
use agent_loop::async_trait;
use agent_session::command_hooks::CommandHooks;
use agent_session::commands::Picked;
use agent_session::mcp::Host;

use crate::Person;
use crate::notifying::notify_while;

pub(crate) struct McpHost {
    pub(crate) roots: Vec<PathBuf>,
    pub(crate) token_folder: Option<PathBuf>,
    pub(crate) shell: Shell,
    pub(crate) person: Arc<dyn Person>,
    pub(crate) hooks: Option<CommandHooks>,
}

#[async_trait]
impl Host for McpHost {
    fn roots(&self) -> Vec<PathBuf> {
        self.roots.clone()
    }

    fn token_folder(&self) -> Option<PathBuf> {
        self.token_folder.clone()
    }

    fn save_output(&self, text: &str) -> Option<String> {
        self.shell.save_output(text)
    }

    async fn ask(&self, question: &str, details: &str) -> Option<String> {
        self.person.text(question, details).await
    }

    async fn pick(&self, title: &str, choices: &[String]) -> Option<usize> {
        let picking = self.person.pick(title, choices);
        match notify_while(self.hooks.as_ref(), "elicitation_dialog", title, picking).await {
            Picked::Choice(at) => Some(at),
            _ => None,
        }
    }

    fn tell(&self, text: &str) {
        self.person.warn(text);
    }
}
