//! The commands that a registry starts with. The list draws on the engine and on `coding/`, so it
//! belongs to neither.

use crate::commands::{Action, Command, Commands, conversation, sessions};

impl Commands {
    /// The commands that need only a session: `/help`, `/clear`, `/compact`, `/context`, `/tree`,
    /// `/sessions`, `/resume`, `/name`, `/exit` and `/quit`, and with the `coding` feature `/undo`,
    /// `/redo`, `/rewind` and `/diff`.
    pub fn new() -> Self {
        let help = Command::new("help", "List the commands", |it| async move {
            Ok(Action::Show(it.commands.help()))
        });
        let leave = |name| Command::new(name, "Leave", |_| async { Ok(Action::Exit) });

        let mut all = vec![help.allow_during_turn()];
        all.extend(conversation::all());
        #[cfg(feature = "coding")]
        all.extend(crate::checkpoint::commands::all());
        all.extend(sessions::all());
        all.extend(["exit", "quit"].map(|name| leave(name).allow_during_turn()));
        Self::from_list(all)
    }
}

impl Default for Commands {
    fn default() -> Self {
        Self::new()
    }
}
