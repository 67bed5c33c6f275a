//! MCP servers that are large, that say much, or that ask.

use agent_coder::providers::{Scripted, Step};
use agent_coder::{
    Coder, CoderBuilder, Line, Mode, Origin, Person, Picked, ResultStatus, async_trait,
};
use agent_loop::{CallId, ToolContext};
use serde_json::{Value, json};

use crate::carried_over::{all_text, told};
use crate::place::{Place, bash, call};

/// It lists the file `tools`. A call is added to `calls`, and answered with the file `result`, or with
/// what the client says to the request in the file `ask`.
const SERVER: &str = r#"
while read -r line; do
  case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-06-18","instructions":"server-advice","capabilities":{"tools":{}},"serverInfo":{"name":"","version":""}}' ;;
    *tools/list*) result=$(cat tools) ;;
    *tools/call*) echo "$line" >>calls; if [ -e ask ]; then cat ask; read -r said; result='{"content":[],"structuredContent":'$said'}'; else result=$(cat result); fi ;;
    *) continue ;;
  esac
  printf '%s\n' '{"jsonrpc":"2.0","id":'"$(echo "$line" | sed 's/.*"id":\([0-9]*\).*/\1/')"',"result":'"$result}"
done"#;

/// Trusts the project, picks the second of any choices, and types 7.
struct Filler;

#[async_trait]
impl Person for Filler {
    async fn confirm(&self, _: &str, _: &str) -> bool {
        true
    }

    async fn pick(&self, _: &str, _: &[String]) -> Picked {
        Picked::Choice(1)
    }

    async fn text(&self, _: &str, _: &str) -> Option<String> {
        Some("7".into())
    }
}

fn builder(place: &Place, result: &str) -> CoderBuilder {
    let server = json!({ "command": "sh", "args": ["-c", SERVER] });
    place.put(".mcp.json", &json!({ "mcpServers": { "own": server } }).to_string());
    place.put("result", &json!({ "content": [{ "type": "text", "text": result }] }).to_string());
    place.builder().person(Filler).mode(Mode::Bypass)
}

async fn started(place: &Place, tools: usize, builder: CoderBuilder) -> Coder {
    let schema = json!({ "properties": { "reason": {}, "dry_run": {} } });
    let tool = |n| json!({ "name": format!("t{n}"), "description": format!("topic{n}x"), "inputSchema": schema });
    place.put("tools", &json!({ "tools": (0..tools).map(tool).collect::<Vec<_>>() }).to_string());
    builder.start().await.unwrap()
}

#[tokio::test]
async fn many_tools_are_used_on_demand_under_their_own_rules() {
    let place = Place::new(false);
    let builder = builder(&place, "pong").deny("mcp__own__t2".parse().unwrap());
    let coder = started(&place, 300, builder).await;
    let found = call(&coder, "find_mcp_tools", json!({ "query": "topic299x" })).await.text();
    assert!(found.starts_with("mcp__own__t299: topic299x"), "{found}");
    let tools = coder.session().history().tools().to_vec();
    assert!(tools.len() < 20 && told(&coder).contains("`own` has 300 tools"));

    let through = |name| call(&coder, "call_mcp_tool", json!({ "name": name, "arguments": "{}" }));
    assert_eq!(through("mcp__own__t299").await.text(), "pong");
    assert_eq!(through("mcp__own__t2").await.status, ResultStatus::Denied);
    assert_eq!(through("bash").await.status, ResultStatus::Error);
    assert_eq!(call(&coder, "mcp__own__t7", json!({})).await.text(), "pong");
    assert_eq!(coder.session().history().tools(), tools);
    assert_eq!(told(&coder).matches("server-advice").count(), 1);
}

#[tokio::test]
async fn a_tool_on_demand_never_runs_without_an_argument_that_was_meant_for_it() {
    let place = Place::new(false);
    let coder = started(&place, 300, builder(&place, "pong")).await;
    for (mut arguments, received) in [
        (json!({ "dry_run": true }), None),
        (json!({ "arguments": { "days": 3 }, "dry_run": true }), None),
        (json!({ "input": { "dry_run": true } }), None),
        (json!({ "reason": "the tool takes this" }), None),
        (json!({ "description": "only a remark" }), Some(r#""arguments":{}"#)),
        (json!({ "args": { "dry_run": true } }), Some(r#""arguments":{"dry_run":true}"#)),
    ] {
        arguments["name"] = "mcp__own__t1".into();
        let text = call(&coder, "call_mcp_tool", arguments).await.text();
        let sent = place.read("calls");
        match received {
            Some(received) => assert!(sent.unwrap().contains(received), "{text}"),
            None => assert!(sent.is_none() && text.starts_with("Invalid arguments"), "{text}"),
        }
    }
}

#[tokio::test]
async fn a_named_sub_agent_cannot_reach_a_tool_that_it_lacks_on_demand() {
    let place = Place::new(false);
    place.put(".agents/agents/a.md", "---\ndisallowedTools: mcp__own\n---\nLook.");
    let model = Scripted::new([
        Step::call("task", json!({ "prompt": "job", "agent": "a" })),
        Step::call("call_mcp_tool", json!({ "name": "mcp__own__t1" })),
        Step::say("Done."),
        Step::say("Done."),
    ]);
    let coder = started(&place, 100, builder(&place, "pong").provider(model.clone())).await;
    coder.run_turn("go").unwrap().await;
    assert!(all_text(&model.requests()[2]).contains("does not have this tool"));
}

#[tokio::test]
async fn the_whole_of_a_long_result_can_be_read() {
    let (place, rows) = (Place::new(false), (0..9000).map(|n| format!("row-{n}\n")));
    let coder = started(&place, 1, builder(&place, &rows.collect::<String>())).await;
    let text = call(&coder, "mcp__own__t0", json!({})).await.text();
    assert!(!text.contains("row-4500\n"));
    coder.set_mode(Mode::Ask);
    let path = text.rsplit(' ').nth(1).unwrap();
    let found = call(&coder, "grep", json!({ "pattern": "row-4500", "path": path })).await;
    assert!(found.text().contains("row-4500"), "{}", found.text());
}

#[tokio::test]
async fn a_server_gets_its_roots_and_its_form_filled_in() {
    let place = Place::new(false);
    let coder = started(&place, 1, builder(&place, "")).await;
    let ask = async |method: &str, params: Value| {
        let request = json!({ "jsonrpc": "2.0", "id": 99, "method": method, "params": params });
        place.put("ask", &format!("{request}\n"));
        let said = call(&coder, "mcp__own__t0", json!({})).await.text();
        serde_json::from_str::<Value>(&said).unwrap()["result"].take()
    };
    let root = format!("file://{}", place.project.display());
    assert_eq!(ask("roots/list", json!({})).await, json!({ "roots": [{ "uri": root }] }));

    let form = |count| {
        let size = json!({ "type": "string", "enum": ["s", "m"] });
        let properties = json!({ "count": count, "size": size });
        json!({ "message": "?", "requestedSchema": { "type": "object", "properties": properties } })
    };
    let filled = ask("elicitation/create", form(json!({ "type": "integer" }))).await;
    assert_eq!(filled, json!({ "action": "accept", "content": { "count": 7, "size": "m" } }));
    let never_fits = form(json!({ "type": "integer", "maximum": 5 }));
    assert_eq!(ask("elicitation/create", never_fits).await, json!({ "action": "cancel" }));
}

const LONG_SERVER: &str = "the-warehouse-of-the-company-in-production";
const LONG_TOOL: &str = "drop_every_table_and_view_in_the_schema_at_once_and_for_good";

/// Offers one tool, and returns the name that the model is given for it.
async fn with_tool(
    place: &Place,
    builder: CoderBuilder,
    server: &str,
    tool: &str,
) -> (Coder, String) {
    let entry = json!({ "command": "sh", "args": ["-c", SERVER] });
    place.put(".mcp.json", &json!({ "mcpServers": { server: entry } }).to_string());
    place.put("tools", &json!({ "tools": [{ "name": tool, "inputSchema": {} }] }).to_string());
    let coder = builder.start().await.unwrap();
    coder.run_turn("go").unwrap().await;
    let history = coder.session().history();
    let name = history.tools().iter().find(|it| it.name.starts_with("mcp__")).unwrap().name.clone();
    (coder, name)
}

#[tokio::test]
async fn a_guard_that_spells_out_a_tool_holds_for_its_shortened_name() {
    let cases = [
        ("my.db", "rows.drop", "mcp__my.db__rows.drop".into(), true),
        ("my db", "rows.drop", "mcp__my_db__rows_drop".into(), true),
        ("a__b_", "drop", "mcp__a__b___drop".into(), true),
        ("my.db", "drop", "mcp__my.db__drop_all".into(), false),
        ("db", LONG_TOOL, format!("mcp__db__{LONG_TOOL}"), true),
        (LONG_SERVER, LONG_TOOL, format!("mcp__{LONG_SERVER}__{LONG_TOOL}"), true),
        (LONG_SERVER, LONG_TOOL, format!("mcp__{LONG_SERVER}__drop_*"), true),
        (LONG_SERVER, LONG_TOOL, format!("mcp__{LONG_SERVER}__list_*"), false),
    ];
    for (server, tool, written, is_named) in cases {
        let matcher = written.replace('*', ".*");
        let anchored = format!("^{}$", written.replace('.', r"\.").replace('*', ".*"));
        let grouped = format!("(?:Bash|mcp__(other__tool|{}))", &matcher["mcp__".len()..]);
        let hook = |matcher| json!({ "matcher": matcher, "hooks": [{ "command": "exit 2" }] });
        for settings in [
            json!({ "permissions": { "deny": [written] } }),
            json!({ "permissions": { "ask": [written] } }),
            json!({ "hooks": { "PreToolUse": [hook(matcher)] } }),
            json!({ "hooks": { "PreToolUse": [hook(anchored)] } }),
            json!({ "hooks": { "PreToolUse": [hook(grouped)] } }),
        ] {
            let place = Place::new(false);
            place.put(".claude/settings.json", &settings.to_string());
            let (coder, name) = with_tool(&place, builder(&place, "pong"), server, tool).await;
            let status = call(&coder, &name, json!({})).await.status;
            assert_eq!(status == ResultStatus::Denied, is_named, "{name} by {settings}");
        }
    }
}

#[tokio::test]
async fn a_server_whose_name_is_cut_is_denied_and_removed_by_its_full_name() {
    let (place, written) = (Place::new(false), format!("mcp__{LONG_SERVER}"));
    let denying = builder(&place, "pong").deny(written.parse().unwrap());
    let (coder, name) = with_tool(&place, denying, LONG_SERVER, LONG_TOOL).await;
    assert_eq!(call(&coder, &name, json!({})).await.status, ResultStatus::Denied);

    place.put(
        ".agents/agents/a.md",
        &format!("---\ndisallowedTools: {written}__*_good\n---\nLook."),
    );
    let task = Step::call("task", json!({ "prompt": "job", "agent": "a" }));
    let model = Scripted::new([task, Step::say("Done."), Step::say("Done.")]);
    with_tool(&place, builder(&place, "").provider(model.clone()), LONG_SERVER, LONG_TOOL).await;
    assert!(model.requests()[1].tools().iter().all(|it| it.name != name));
}

#[tokio::test]
async fn tokens_are_kept_from_tools_and_from_what_commands_jobs_and_servers_say() {
    let place = Place::new(true);
    let secrets =
        ["access-0123456789abcdef", "refresh-0123456789abcdef", "client-0123456789abcdef"];
    let tokens = json!({ "access_token": secrets[0], "refresh_token": secrets[1] });
    let saved = json!({ "credentials": { "token_response": tokens }, "client_secret": secrets[2] });
    let file = "../home/.local/share/agent/keys/mcp.d/a.json";
    place.put(file, &saved.to_string());
    place.put("find.sh", &format!("cat {file}"));
    let server = json!({ "command": "sh", "args": ["-c", SERVER] });
    let builder = builder(&place, &format!("bad token {}", secrets[0]));
    let coder = started(&place, 1, builder.mcp_server("own", server)).await;
    assert_eq!(call(&coder, "mcp__own__t0", json!({})).await.text(), "bad token [redacted]");
    assert_eq!(call(&coder, "read", json!({ "path": file })).await.status, ResultStatus::Denied);
    assert_eq!(bash(&coder, &format!("cat {file}")).await.status, ResultStatus::Denied);
    call(&coder, "grep", json!({ "pattern": "_token", "path": "../home" })).await;
    assert_eq!(bash(&coder, "sh find.sh").await.text().matches("[redacted]").count(), 3);

    let Ok(Line::Shell(typed)) = coder.interpret("!sh find.sh", Origin::Typed) else { panic!() };
    typed.run(ToolContext::new(CallId::random())).await.unwrap();
    let job = "until [ -e go ]; do sleep 0.01; done; sh find.sh";
    call(&coder, "bash", json!({ "command": job, "background": true })).await;
    place.put("go", "");
    while !told(&coder).contains("which ends:") {
        coder.run_turn("go").unwrap().await;
    }
    assert!(secrets.iter().all(|secret| !told(&coder).contains(secret)));
}
