//! The Markdown files that define commands and sub-agents. An input is what is typed after the
//! command, a line break, and the file. The session has no tools, so a shell line never runs.
#![no_main]

use std::fs;
use std::sync::Arc;

use agent_builtins::decode_text;
use agent_fuzz::{block_on, scratch_folder};
use agent_providers::{Scripted, Step};
use agent_session::Session;
use agent_session::commands::{Action, Commands, Unattended};
use agent_session::definitions::Definitions;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some(end) = input.iter().position(|byte| *byte == b'\n') else { return };
    block_on(check(String::from_utf8_lossy(&input[..end]).trim(), &input[end + 1..]));
});

async fn check(typed: &str, file: &[u8]) {
    let folder = scratch_folder();
    for kind in ["commands", "agents"] {
        fs::create_dir(folder.join(kind)).unwrap();
        fs::write(folder.join(kind).join("own.md"), file).unwrap();
    }
    let (definitions, commands) = (Definitions::load([&folder]), Commands::new());
    assert_eq!(definitions.describe().len(), 2, "each file is accounted for");
    definitions.add_commands(&commands);
    let Some(command) = commands.get("own") else {
        return assert!(!definitions.warnings().is_empty(), "no file is skipped in silence");
    };
    assert!(![command.usage(), command.summary()].concat().contains('\n'), "each is one line");

    let prompt = prompt_of(&commands, typed).await;
    let has_shell_lines = prompt_of(&commands, "").await.is_none();
    assert_eq!(prompt.is_none(), has_shell_lines, "arguments neither add nor hide a shell line");
    // A message shows each NUL as a symbol.
    let [text, typed] = [&*decode_text(file), typed].map(|it| it.replace('\0', "␀"));
    let Some(prompt) = prompt else { return };
    // Other placeholders take single words, so the whole line must stay only in a file with no
    // `$`, or with only `$ARGUMENTS` at the ends of lines.
    if text.matches('$').count() == text.matches("$ARGUMENTS\n").count() {
        assert!(prompt.contains(&typed), "the arguments are lost: {prompt:?}");
    }
    if !text.contains('$') {
        let suffix =
            if typed.is_empty() { String::new() } else { format!("\n\nARGUMENTS: {typed}") };
        let body = prompt.strip_suffix(&suffix).expect("unused arguments are added");
        assert!(text.trim_end().ends_with(body), "the prompt is the file's own: {body:?}");
    }
}

/// `None` if the command has shell lines.
async fn prompt_of(commands: &Commands, typed: &str) -> Option<String> {
    let session = Session::builder(Scripted::from_fn(|_| Step::say("Done."))).build().unwrap();
    match commands.handle(&format!("/own {typed}"), &session, Arc::new(Unattended)).await {
        Ok(Action::Prompt(input)) => Some(agent_protocol::Message::user(input).text()),
        Ok(Action::Watch(run)) => {
            run.await;
            None
        }
        Err(error) if error.to_string().contains("shell lines") => None,
        other => panic!("{other:?}"),
    }
}
