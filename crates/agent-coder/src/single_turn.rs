//! What the words of a single turn mean, with any text that is piped to it.

use agent_session::commands::Commands;

use crate::attach::Added;
use crate::{Coder, Line, Origin, Prompt, WarningKind};

impl Coder {
    /// Says what a run of one turn should do: it is a [`Line::Prompt`] or a [`Line::Slash`].
    ///
    /// `words` may name a skill, a command file or an MCP prompt, or attach files with `@path`.
    /// Unless they were [typed](Origin::Typed), they attach only what the model could read without
    /// approval. `piped` may be a stranger's, so it follows them as plain text.
    #[doc(hidden)]
    pub fn interpret_single_turn(&self, words: &str, piped: &str, origin: Origin) -> Line {
        let first = words.split_whitespace().next().unwrap_or_default();
        if let Some(name) = first.strip_prefix('/').filter(|_| Commands::is_command(words)) {
            if name.starts_with("mcp__") || self.prompt_commands.iter().any(|it| it == name) {
                return Line::Slash(self.slash_command(words, origin).followed_by(piped));
            }
            // A prompt may also begin with `/tmp`, or with the `/*` of a comment.
            if name.starts_with(char::is_alphanumeric) && !std::path::Path::new(first).exists() {
                self.warn_of_input(&format!(
                    "`{first}` is no skill or command file, so it is sent to the model as text"
                ));
            }
        }
        let parts = [words, piped].into_iter().filter(|part| !part.trim().is_empty());
        let mut prompt =
            Prompt { input: Vec::from_iter(parts).join("\n\n").into(), notes: Vec::new() };
        for added in self.attach_mentioned(&mut prompt.input, words, origin) {
            match added {
                Added::Whole(note) => prompt.notes.push(note),
                Added::Lacking(note) => self.warn_of_input(&note),
            }
        }
        Line::Prompt(prompt)
    }

    /// Tells the person that something which was meant for the prompt is not in it, and lists that
    /// among the [warnings](Self::warnings) of the running turn, or else of the next.
    #[doc(hidden)]
    pub fn warn_of_input(&self, message: &str) {
        self.warnings.warn(WarningKind::Input, message);
    }
}
