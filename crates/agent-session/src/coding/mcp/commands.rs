//! `/mcp`, and a command for each prompt of a server.

use agent_mcp::{Prompt, ServerState, ServerStatus, Servers};

use super::StartupWait;
use crate::commands::{Action, Command, CommandError, Commands};
use crate::excerpt;

pub(super) fn install(commands: &Commands, startup: &StartupWait) {
    let shown = startup.clone();
    commands.add(Command::new(
        "mcp [restart NAME]",
        "Show the MCP servers; also login NAME and logout NAME",
        move |it| show(shown.clone(), it.arguments, it.commands),
    ));
    // A prompt can be typed before its server has said that it exists.
    let startup = startup.clone();
    commands.on_unknown_name(move |name, commands| {
        let startup = startup.clone();
        async move {
            if name.starts_with("mcp__") {
                startup.wait_for_servers().await;
                add_prompts(&commands, &startup.servers);
            }
        }
    });
}

async fn show(
    startup: StartupWait,
    arguments: String,
    commands: Commands,
) -> Result<Action, CommandError> {
    let servers = &startup.servers;
    if servers.is_empty() {
        return Ok(Action::Show("No MCP server is set up. Name them in .mcp.json.".into()));
    }
    match arguments.split_once(' ').map(|(action, name)| (action, name.trim())) {
        Some(("restart", name)) => servers.restart(name).await?,
        Some(("login", name)) => servers.sign_in(name).await?,
        Some(("logout", name)) => servers.sign_out(name).await?,
        None if arguments.is_empty() => startup.wait_for_servers().await,
        _ => return Err("use /mcp, /mcp restart NAME, /mcp login NAME or /mcp logout NAME".into()),
    }
    add_prompts(&commands, servers);
    let described: Vec<String> = servers.status().await.iter().map(describe).collect();
    Ok(Action::Show(described.join("\n")))
}

fn describe(server: &ServerStatus) -> String {
    let mut lines = vec![match &server.state {
        ServerState::Connected => format!("{}: connected", server.name),
        ServerState::Down(why) => format!("{}: down: {why}", server.name),
        _ => format!("{}: starting", server.name),
    }];
    if !server.tools.is_empty() {
        lines.push(format!("tools ({}): {}", server.tools.len(), server.tools.join(", ")));
    }
    if !server.prompts.is_empty() {
        lines.push(format!("prompts: /{}", server.prompts.join(", /")));
    }
    lines.extend(server.problems.iter().cloned());
    lines.join("\n").replace('\n', "\n  ")
}

pub(super) fn add_prompts(commands: &Commands, servers: &Servers) {
    for prompt in servers.prompts() {
        commands.add(Command::new(usage(&prompt), excerpt(&prompt.description), move |it| {
            let prompt = prompt.clone();
            async move { Ok(Action::Prompt(prompt.get(bind(&prompt, &it.arguments)?).await?)) }
        }));
    }
}

fn usage(prompt: &Prompt) -> String {
    prompt.arguments.iter().fold(prompt.name.clone(), |usage, argument| match argument.required {
        true => format!("{usage} {}", excerpt(&argument.name)),
        false => format!("{usage} [{}]", excerpt(&argument.name)),
    })
}

/// Gives each argument a word or a quoted phrase, in order. The last takes the rest of the line.
fn bind(prompt: &Prompt, mut line: &str) -> Result<Vec<(String, String)>, String> {
    let mut bound = Vec::new();
    for (at, argument) in prompt.arguments.iter().enumerate() {
        if line.is_empty() && argument.required {
            return Err(format!(
                "`{}` is missing; use /{}",
                excerpt(&argument.name),
                usage(prompt)
            ));
        }
        if line.is_empty() {
            continue;
        }
        let (value, rest) = match first_word(line) {
            (_, rest) if at + 1 == prompt.arguments.len() && !rest.is_empty() => (line, ""),
            split => split,
        };
        bound.push((argument.name.clone(), value.to_owned()));
        line = rest.trim_start();
    }
    match line {
        "" => Ok(bound),
        _ => Err(format!("/{} takes no arguments", prompt.name)),
    }
}

fn first_word(line: &str) -> (&str, &str) {
    let quoted =
        ['"', '\''].into_iter().find_map(|quote| line.strip_prefix(quote)?.split_once(quote));
    quoted.or_else(|| line.split_once(char::is_whitespace)).unwrap_or((line, ""))
}
