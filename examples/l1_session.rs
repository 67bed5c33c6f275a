//! Layer 1: a session remembers across turns, and slash commands never reach the model.

use std::sync::Arc;

use agent_loop::providers::Demo;
use agent_session::Session;
use agent_session::commands::{Action, CommandError, Commands, Unattended};

#[tokio::main]
async fn main() -> Result<(), CommandError> {
    let session = Session::builder(Demo::new()).build()?;
    let commands = Commands::new();

    // This is a whole REPL, over four lines.
    for line in [
        "The code word is pineapple.",
        "What is the code word?",
        "/clear",
        "What is the code word?",
    ] {
        println!("> {line}");
        match commands.handle(line, &session, Arc::new(Unattended)).await? {
            Action::Prompt(prompt) => println!("{}", session.run_turn(prompt)?.await.text()),
            Action::Show(text) => println!("{text}"),
            _ => {}
        }
        println!("({} messages)\n", session.messages().len());
    }
    Ok(())
}
