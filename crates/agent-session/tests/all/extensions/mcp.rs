//! MCP servers in a session: the first wait, late joiners, `/mcp` and prompts.

use agent_loop::providers::{Scripted, Step};
use agent_loop::{RunOptions, tool};
use agent_session::Session;
use agent_session::commands::Commands;
use agent_session::mcp::{Mcp, ServerConfig, Servers};
use serde_json::json;
use tempfile::TempDir;

use super::{assert_has, command, results, say, tool_names};

/// Once the file `go` exists, it offers one tool, and one prompt that repeats its arguments.
/// After a call it also offers those in the file `more`.
const SERVER: &str = r#"
until [ -e go ]; do sleep 0.01; done
while read -r line; do
  case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{},"prompts":{}},"serverInfo":{"name":"","version":""}}' ;;
    *tools/list*) result='{"tools":['$more'{"name":"ping","inputSchema":{}}]}' ;;
    *tools/call*) more=$(cat more); result='{"content":[{"type":"text","text":"pong"}]}'
      echo '{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}' ;;
    *prompts/list*) result='{"prompts":[{"name":"ask","arguments":[{"name":"who","required":true},{"name":"what"}]}]}' ;;
    *prompts/get*) text=$(echo "$line" | sed 's/.*"arguments":{\([^}]*\)}.*/\1/' | tr -d '"')
      result='{"messages":[{"role":"user","content":{"type":"text","text":"'$text'"}}]}' ;;
    *) continue ;;
  esac
  echo '{"jsonrpc":"2.0","id":'"$(echo "$line" | sed 's/.*"id":\([0-9]*\).*/\1/')"',"result":'"$result}"
done"#;

fn start(folder: &TempDir, model: &Scripted) -> (Session, Commands, Servers) {
    let config = ServerConfig::from(json!({ "command": "sh", "args": ["-c", SERVER] }));
    let servers = Servers::start([("own", config)], folder, [("PATH", "/usr/bin:/bin")], |_| None);
    let commands = Commands::new();
    let options = RunOptions::new().hook(Mcp::new(servers.clone(), &commands));
    (Session::builder(model.clone()).options(options).build().unwrap(), commands, servers)
}

#[tokio::test]
async fn a_late_server_joins_the_turn_that_is_under_way_and_the_tools_stay_the_same() {
    let folder = TempDir::new().unwrap();
    let model = Scripted::new([Step::call("wait", json!({})), Step::say("ok")]);
    let (session, _, servers) = start(&folder, &model);
    let go = folder.path().join("go");
    let wait = tool("wait", "", move |_: serde_json::Map<String, serde_json::Value>, _| {
        let (servers, go) = (servers.clone(), go.clone());
        async move {
            tokio::time::resume();
            std::fs::write(go, "")?;
            servers.wait().await;
            Ok("up")
        }
    });
    tokio::time::pause();
    session.run_turn_with("go", RunOptions::new().tool(wait)).unwrap().await;
    let [before, after] = &model.requests()[..] else { panic!() };
    assert_eq!(tool_names(before), tool_names(after));
    assert_has(&after.messages().last().unwrap().text(), "`call_mcp_tool`: mcp__own__ping");
}

#[tokio::test]
async fn a_late_server_is_named_and_joins_a_later_turn_as_a_rebase() {
    let (folder, model) = (TempDir::new().unwrap(), Scripted::from_fn(|_| Step::say("ok")));
    let (session, commands, servers) = start(&folder, &model);
    tokio::time::pause();
    assert_has(&say(&session, "one").await.1, "`own` has not started in 5s");
    tokio::time::resume();
    assert_eq!(say(&session, "two").await.1, "");
    assert_eq!(command(&commands, &session, "/mcp").await, "own: starting");

    std::fs::write(folder.path().join("go"), "").unwrap();
    servers.wait().await;
    say(&session, "three").await;
    assert_eq!(tool_names(&model.requests()[1]), ["find_mcp_tools", "call_mcp_tool"]);
    assert_eq!(tool_names(&model.requests()[2]), ["mcp__own__ping"]);
    assert_has(&format!("{:?}", session.log()), "the tools changed");
}

#[tokio::test]
async fn tools_that_are_announced_during_a_turn_are_offered_in_it() {
    let few = ["mcp__own__new0", "mcp__own__ping"];
    for (count, offered) in
        [(1, &few[..]), (100, &["mcp__own__ping", "find_mcp_tools", "call_mcp_tool"])]
    {
        let folder = TempDir::new().unwrap();
        let more = (0..count).map(|n| format!(r#"{{"name":"new{n}","inputSchema":{{}}}},"#));
        std::fs::write(folder.path().join("more"), more.collect::<String>()).unwrap();
        std::fs::write(folder.path().join("go"), "").unwrap();
        let calls = ["mcp__own__ping", "mcp__own__new0"].map(|name| Step::call(name, json!({})));
        let model = Scripted::new(calls.into_iter().chain([Step::say("ok")]));
        let (session, _, servers) = start(&folder, &model);
        servers.wait().await;
        say(&session, "go").await;
        assert_eq!(tool_names(&model.requests()[0]), ["mcp__own__ping"]);
        assert_eq!(tool_names(&model.requests()[1]), offered);
        assert_eq!(results(&session)[1].text(), "pong");
        assert_eq!(format!("{:?}", session.log()).matches("has more tools").count(), 1);
    }
}

#[tokio::test]
async fn a_prompt_is_a_command_from_the_first_line() {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("go"), "").unwrap();
    let (session, commands, _servers) = start(&folder, &Scripted::new([]));
    for (line, expected) in [
        ("/mcp__own__ask 'Ada L' is it late", "prompt: who:Ada L,what:is it late"),
        ("/mcp__own__ask Ada", "prompt: who:Ada"),
        ("/mcp__own__ask", "error: `who` is missing; use /mcp__own__ask who [what]"),
        (
            "/mcp restart own",
            "own: connected\n  tools (1): mcp__own__ping\n  prompts: /mcp__own__ask",
        ),
        ("/mcp restart other", "error: there is no MCP server `other`"),
    ] {
        assert_eq!(command(&commands, &session, line).await, expected);
    }
}
