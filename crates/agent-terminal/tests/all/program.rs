//! The program under test. Other tests start this test binary again, to run only [`main`].

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use agent_builtins::{Shell, Workspace, bash, edit, write};
use agent_loop::providers::{Scripted, Step};
use agent_loop::{
    Block, Content, ErrorKind, Finish, Hook, HookError, ProviderError, Reasoning, Reply, Request,
    Role, RunOptions, StopReason, ToolCall, ToolResult, Turn, Usage,
};
use agent_session::Session;
use agent_session::approval::{Permissions, Policy};
use agent_session::commands::{Action, Command, Commands};
use agent_terminal::{App, Output, Terminal, read_stdin};
use serde_json::json;

pub(crate) const ARGUMENTS: [&str; 5] =
    ["--exact", "program::main", "--ignored", "--nocapture", "-q"];
/// `repl`, `plain`, `json`, `crash`, `pipe`, or else the prompt of one turn.
pub(crate) const MODE: &str = "TEST_MODE";

/// It runs until the test makes the file `go`.
const HELD: &str = "echo tick; until test -e go; do sleep 0.02; done";

#[test]
#[ignore = "started by the other tests"]
#[allow(clippy::exit)]
fn main() {
    let Ok(mode) = std::env::var(MODE) else { return };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let terminal = Terminal::new(Output::Text).plain(mode == "plain").json_answers(mode == "json");
    let exit = runtime.block_on(async {
        let app = app(&terminal, &std::env::current_dir().unwrap());
        match mode.as_str() {
            "repl" | "plain" | "json" => terminal.repl(app).await,
            "crash" => tokio::select! {
                exit = terminal.repl(app) => exit,
                () = file_appears("go") => panic!("the program broke"),
            },
            "pipe" => match read_stdin().await {
                Ok(text) => terminal.run_once(app, text).await,
                Err(error) => terminal.fail(agent_terminal::Exit::Usage, error),
            },
            prompt => terminal.run_once(app, prompt).await,
        }
    });
    std::process::exit(exit.code().into());
}

async fn file_appears(name: &str) {
    while !Path::new(name).exists() {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// Holds up the end of a turn, if the test has made the file `slow`.
struct SlowEnd;

#[async_trait::async_trait]
impl Hook for SlowEnd {
    async fn on_end(&self, _: &Turn, _: StopReason) -> Result<(), HookError> {
        if Path::new("slow").exists() {
            std::future::pending::<()>().await;
        }
        Ok(())
    }
}

/// Gives each result other words and the same details, if the test has made the file `reword`.
struct Reword;

#[async_trait::async_trait]
impl Hook for Reword {
    async fn after_tool(
        &self,
        _: &Turn,
        _: &ToolCall,
        result: &mut ToolResult,
    ) -> Result<(), HookError> {
        if Path::new("reword").exists() {
            result.content = [Content::text("Other words.\n@@ no diff\n[exit status 9]")].into();
            result.details = result.details.as_deref().cloned().map(Arc::new);
        }
        Ok(())
    }
}

pub(crate) fn app(terminal: &Terminal, folder: &Path) -> App {
    let shell = Shell::new(folder, std::env::var_os("PATH").map(|path| ("PATH", path)));
    let rules = ["bash(sleep *)", "bash(test *)", "edit(notes)"].map(|rule| rule.parse().unwrap());
    let mut permissions = Permissions::new(Policy::builder(folder).allow(rules).build());
    if let Some(approver) = terminal.approver() {
        permissions = permissions.with_approver(approver);
    }
    let options = RunOptions::new()
        .tool(bash(&shell))
        .tool(edit(&Workspace::new(folder)))
        .tool(write(&Workspace::new(folder)))
        .hook(permissions.clone())
        .hook(SlowEnd)
        .hook(Reword)
        .max_rounds(5);
    let session = Session::builder(Scripted::from_fn(|it| model(it).usage(Usage::new(7, 10))))
        .options(options)
        .build()
        .unwrap();
    let commands = Commands::new();
    commands.add(Command::new("fruit", "Pick one", |it| async move {
        let picked = it.ui.pick("Which?", &["apple".into(), "pear".into(), "plum".into()]).await;
        Ok(Action::Show(format!("picked {picked:?}")))
    }));
    App::new(session, commands)
        .permissions(permissions)
        .shell(&shell)
        .folder(folder)
        .history_file(folder.join(".history"))
}

/// Acts on a few words, and otherwise says what it has been sent since it last spoke.
fn model(request: &Request) -> Step {
    let messages = request.messages();
    let news = messages.rsplit(|message| message.role() == Role::Assistant).next().unwrap();
    let texts = news.iter().flat_map(|it| it.results().map(|it| it.text()).chain([it.text()]));
    let heard = texts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("+");
    let edit = json!({ "path": "notes", "old_string": "7", "new_string": "8" });
    let change = json!({ "path": "new.txt", "content": "seen\u{200b}line\n" });
    match heard.trim() {
        "hold" => Step::call("bash", json!({ "command": HELD })),
        "change" => Step::call("write", change),
        "touch" => Step::call("bash", json!({ "command": "touch made; echo made-$?" })),
        "edit" => Step::call("edit", edit),
        "work" => Step::call("edit", edit)
            .and_call("bash", json!({ "command": "cat notes" }))
            .and_call("bash", json!({ "command": "echo no; test -e absent" })),
        "panic" => panic!("the model broke"),
        "stall" => Step::say("half said").then_stall(),
        "flood" => Step::say("a line of text\n".repeat(100_000)).then_stall(),
        "list" => Step::say((0..200).map(|n| format!("- item-{n:03} 中文\n")).collect::<String>()),
        "escape" => Step::say("a\x1b[2J\x1b]0;title\x07b"),
        "data" => Step::say(r#"{"note": "*a* \"b\""}"#),
        "think" => {
            let blocks =
                vec![Block::Reasoning(Reasoning::new("pondering")), Block::text("thought")];
            Step::reply(Reply::new(blocks, Finish::Complete))
        }
        "fail" => Step::fail(ProviderError::new(ErrorKind::Auth, "bad\x1b[31m key")),
        "cut" => {
            let mut error = ProviderError::new(ErrorKind::Network, "cut off");
            error.retry_after = Some(Duration::from_millis(1));
            Step::say("half").then_fail(error)
        }
        "long" => Step::reply(Reply::new(vec![Block::text("so far")], Finish::MaxTokens)),
        _ => Step::say(format!("heard {}.", heard.replace('\n', "/"))),
    }
}
