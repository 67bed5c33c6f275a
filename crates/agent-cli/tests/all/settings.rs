//! Settings and trust, as they show in the requests and on a terminal.

use std::io::{Read, Write};
use std::sync::mpsc;
use std::time::Duration;

use portable_pty::{CommandBuilder, PtySize, native_pty_system};
use serde_json::json;

use crate::stage::{KEY, Stage, call};

const HOOK: &str = "hooks.UserPromptSubmit = [{ hooks = [{ command = 'env > hooked' }] }]";

/// A server with the tools `one` and `two`, in as few lines as the protocol allows.
pub(crate) const MCP_SERVER: &str = r#"
env > served
while read -r line; do
  id=$(echo "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
  case $line in
    *'"initialize"'*) answer='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}' ;;
    *'"tools/list"'*) answer='"result":{"tools":[{"name":"one","inputSchema":{"type":"object"}},{"name":"two","inputSchema":{"type":"object"}}]}' ;;
    *) answer='"error":{"code":-32601,"message":"unknown"}' ;;
  esac
  [ -z "$id" ] || echo "{\"jsonrpc\":\"2.0\",\"id\":$id,$answer}"
done"#;

#[test]
fn flags_beat_variables_which_beat_the_project_which_beats_the_user() {
    let mut stage = Stage::new();
    let model = |stage: &Stage, flags: &[&str]| {
        stage.run(&[&["--trust", "go"], flags].concat()).ok();
        stage.sent()["model"].clone()
    };
    stage.put("agent/config.toml", "model = 'user'\ntemperature = 0.5");
    assert_eq!(model(&stage, &[]), "user");
    stage.put("work/.agents/config.toml", "model = 'project'");
    assert_eq!(model(&stage, &[]), "project");
    stage.variables.push(("OPENAI_MODEL", "variable".into()));
    assert_eq!(model(&stage, &[]), "variable");
    assert_eq!(model(&stage, &["-m", "first", "-m", "flag"]), "flag");
    assert_eq!(stage.sent()["temperature"], 0.5);
}

#[test]
fn a_bad_file_is_status_2_with_its_line() {
    let stage = Stage::new();
    stage.put("agent/config.toml", "\ntemprature = 1");
    stage
        .run(&["go"])
        .ends(2, "config.toml:2: unknown key `temprature`; did you mean `temperature`?");
    let ran = stage.run(&["--header", "Bearer secret", "go"]).ends(2, "Name: value");
    assert!(!ran.err.contains("secret"));
}

#[test]
fn a_provider_of_ones_own_gets_its_key_and_commands_do_not() {
    let mut stage = Stage::without_provider();
    let row = "model = 'm'\nkey_variable = 'MY_KEY'\nheaders.x-team = 'a ${TEAM}'\nquirks.extra_body.top_k = 4";
    stage
        .put("agent/config.toml", format!("[providers.mine]\nbase_url = '{}'\n{row}", stage.url()));
    stage.variables.extend([("MY_KEY", "key-of-mine".into()), ("TEAM", "team-secret".into())]);
    stage.script([call("bash", &json!({ "command": "env" }))]);
    stage.run(&["--permission-mode", "bypass", "--header", "X-Run: 7", "go"]).ok();
    let headers = &stage.requests()[0].headers;
    assert_eq!(headers["authorization"], "Bearer key-of-mine");
    assert!(
        headers["x-team"] == "a team-secret"
            && headers["x-run"] == "7"
            && stage.sent()["top_k"] == 4
    );
    assert!(
        stage.was_sent("PATH=") && !stage.was_sent("key-of-mine") && !stage.was_sent("team-secret")
    );
}

#[test]
fn the_model_can_be_switched_mid_conversation() {
    let stage = Stage::new();
    let ran = stage
        .feed(&["-m", "one"], "pineapple\n/model\n/model groq\n/model two\n/status\nagain\n")
        .ends(0, "GROQ_API_KEY");
    assert!(stage.sent()["model"] == "two" && stage.was_sent("pineapple"));
    let shown = ran.out + &ran.err;
    for words in ["The model is openai/one", "model     two", "mode      ask"] {
        assert!(shown.contains(words), "{shown}");
    }
}

#[test]
fn a_clone_starts_nothing_until_trusted_and_then_gets_no_key() {
    let mut stage = Stage::new();
    stage.put("work/.git/HEAD", "");
    stage.put("work/below/file", "");
    stage.folder = stage.path("work/below");
    stage.put("work/.agents/config.toml", HOOK);
    let server = json!({ "mcpServers": { "s": { "command": "sh", "args": ["server.sh"] } } });
    stage.put("work/.mcp.json", server.to_string());
    stage.put("work/server.sh", MCP_SERVER);
    stage.feed(&[], "y\n").ends(0, "--trust");
    assert!(!stage.path("work/hooked").exists() && !stage.path("work/served").exists());

    stage.run(&["--trust", "--tools", "read,mcp__s__two", "go"]).ok();
    assert_eq!(stage.offered_tools(), ["read", "mcp__s__two"]);
    for file in ["work/hooked", "work/served"] {
        let variables = std::fs::read_to_string(stage.path(file)).unwrap();
        assert!(variables.contains("PATH=") && !variables.contains("OPENAI_API_KEY"), "{file}");
    }
    stage.run(&["go"]).ends(0, "--trust");
}

/// Runs on a terminal. For each pair, waits for its first text and types its second.
fn converse(stage: &Stage, arguments: &[&str], dialogue: &[(&str, &str)]) -> String {
    let pty = native_pty_system().openpty(PtySize::default()).unwrap();
    let mut command = CommandBuilder::new(env!("CARGO_BIN_EXE_agent"));
    command.args(arguments);
    command.cwd(&stage.folder);
    command.env_clear();
    stage.variables.iter().for_each(|(name, value)| command.env(name, value));
    let mut child = pty.slave.spawn_command(command).unwrap();
    drop(pty.slave);
    // If the awaited text never comes, the test fails with the screen instead of hanging.
    let (_running, ended) = mpsc::channel::<()>();
    let mut killer = child.clone_killer();
    std::thread::spawn(move || {
        if ended.recv_timeout(Duration::from_secs(60)) == Err(mpsc::RecvTimeoutError::Timeout) {
            killer.kill().unwrap();
        }
    });
    let (mut screen, mut keys) =
        (pty.master.try_clone_reader().unwrap(), pty.master.take_writer().unwrap());

    let (mut seen, mut chunk) = (String::new(), [0; 4096]);
    let mut dialogue = dialogue.iter().peekable();
    while let Ok(length @ 1..) = screen.read(&mut chunk) {
        seen.push_str(&String::from_utf8_lossy(&chunk[..length]));
        if let Some((_, typed)) = dialogue.next_if(|(awaited, _)| seen.contains(awaited)) {
            keys.write_all(typed.as_bytes()).unwrap();
        }
    }
    assert!(child.wait().unwrap().success() && dialogue.next().is_none(), "{seen}");
    seen
}

#[test]
fn on_a_terminal_the_user_sees_and_accepts_a_project_once() {
    let stage = Stage::new();
    stage.put("work/.agents/config.toml", HOOK);
    assert!(converse(&stage, &["go"], &[("[y/n]", "n\n")]).contains("--trust"));
    assert!(!stage.path("work/hooked").exists());
    assert!(converse(&stage, &["go"], &[("[y/n]", "y\n")]).contains("env > hooked"));
    assert!(stage.path("work/hooked").exists());
    assert!(!stage.run(&["go"]).ok().err.contains("--trust"));
}

#[test]
fn on_a_terminal_a_newcomer_can_try_the_demo_model() {
    let stage = Stage::without_provider();
    let seen = converse(
        &stage,
        &["--plain"],
        &[("[number]", "2\n"), ("> ", "echo marco\n"), ("tokens", "/exit\n")],
    );
    assert!(
        seen.contains("demo model") && seen.contains("OPENAI_API_KEY") && seen.contains("[echo]"),
        "{seen}"
    );
}

#[test]
fn on_a_terminal_a_newcomer_can_log_in_and_the_key_is_not_shown() {
    let stage = Stage::without_provider();
    stage.put("agent/config.toml", format!("[providers.deepseek]\nbase_url = '{}'", stage.url()));
    let key = format!("{KEY}\n");
    let dialogue = [
        ("[number]", "1\n"),
        ("vertex-claude\r\n[number]", "3\n"),
        ("[hidden]", &key),
        ("\n> ", "go\n"),
        ("tokens", "/exit\n"),
    ];
    let seen = converse(&stage, &["--plain"], &dialogue);
    assert!(seen.contains("is saved in") && !seen.contains(KEY), "{seen}");
    assert_eq!(stage.requests()[1].headers["authorization"], format!("Bearer {KEY}"));
}

#[test]
fn requests_go_through_an_http_or_socks_proxy() {
    let mut stage = Stage::new();
    let flags = ["--base-url", "http://model.invalid", "--max-retries", "0", "go"];
    stage.variables.push(("ALL_PROXY", stage.url()));
    assert_eq!(stage.run(&flags).ok().out, "done\n");

    let proxy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    stage.variables.push(("ALL_PROXY", format!("socks5h://{}", proxy.local_addr().unwrap())));
    let (heard, greeting) = mpsc::channel();
    std::thread::spawn(move || {
        let (mut client, mut version) = (proxy.accept().unwrap().0, [0]);
        client.read_exact(&mut version).unwrap();
        heard.send(version).unwrap();
    });
    stage.run(&flags).ends(1, "model.invalid cannot be reached");
    assert_eq!(greeting.try_recv(), Ok([5]));
}
