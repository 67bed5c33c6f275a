//! What fell away from the set-up: in the `result`, under `--strict`, and in `doctor`.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::json;
use wiremock::ResponseTemplate;

use crate::settings::MCP_SERVER;
use crate::stage::{Ran, Stage, call};

const SERVER_WITHOUT_A_LIST: &str = r#"
while read -r line; do
  id=$(echo "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
  case $line in
    *'"initialize"'*) reply='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}' ;;
    *) reply='"error":{"code":1,"message":"no database"}' ;;
  esac
  [ -z "$id" ] || echo "{\"jsonrpc\":\"2.0\",\"id\":$id,$reply}"
done
"#;

fn kinds(ran: &Ran) -> Vec<String> {
    let warnings = ran.result()["warnings"].as_array().unwrap().clone();
    warnings.iter().map(|it| it["kind"].as_str().unwrap().into()).collect()
}

fn hook(event: &str, command: &str) -> String {
    format!("hooks.{event} = [{{ hooks = [{{ command = '{command}', timeout = 1 }}] }}]")
}

#[test]
fn a_loss_that_is_known_at_the_start_fails_a_strict_run_before_any_request() {
    let missing = hook("Stop", "\"$CLAUDE_PROJECT_DIR\"/check.sh --all");
    let interpreted = hook("SessionEnd", "bash check.py");
    let no_list = "mcp_servers.s = { command = 'sh', args = ['no-list.sh'] }";
    let no_such_tool =
        "tools = ['mcp__s__three']\nmcp_servers.s = { command = 'sh', args = ['s.sh'] }";
    let cases = [
        ("work/.agents/config.toml", "max_turns = 3", "settings", "not trusted"),
        ("work/.agents/skills/a/SKILL.md", "---\nname: [\n", "definition", "SKILL.md"),
        ("agent/config.toml", &missing, "hook", "check.sh, which is not there"),
        ("agent/config.toml", &interpreted, "hook", "check.py, which is not there"),
        ("agent/config.toml", no_list, "mcp", "no database"),
        ("agent/config.toml", "mcp_servers.broken.command = 'false'", "mcp", "`broken`"),
        ("agent/config.toml", no_such_tool, "mcp", "mcp__s__three"),
    ];
    for (path, content, kind, words) in cases {
        let stage = Stage::new();
        stage.put("work/s.sh", MCP_SERVER);
        stage.put("work/no-list.sh", SERVER_WITHOUT_A_LIST);
        stage.put(path, content);
        let strict = stage.run(&["--strict", "--output", "json", "go"]).ends(1, words);
        assert_eq!(kinds(&strict), [kind]);
        assert_eq!(strict.result()["error"]["kind"], "strict");
        assert_eq!(strict.result()["error"]["retryable"], false);
        stage.run(&["doctor", "--strict"]).ends(1, words);
        assert!(stage.requests().is_empty() && !stage.path("agent/sessions").exists());

        assert_eq!(kinds(&stage.run(&["--output", "json", "go"]).ok())[0], kind);
        assert!(stage.run(&["doctor"]).ends(0, words).out.contains("warnings  1;"));
    }
}

#[test]
fn a_whole_set_up_passes_a_strict_run() {
    let stage = Stage::new();
    stage.put("work/s.sh", MCP_SERVER);
    stage.put("agent/config.toml", hook("Stop", "./absent.sh 2>/dev/null || true"));
    let servers = json!({ "mcpServers": { "s": { "command": "sh", "args": ["s.sh"] } } });
    stage.put("servers.json", servers.to_string());
    let flags = ["--strict", "--mcp-config", "../servers.json"];
    let ran =
        stage.run(&[&flags[..], &["--tools", "mcp__s__*", "--output", "json", "go"]].concat());
    assert!(kinds(&ran.ok()).is_empty());
    assert_eq!(stage.offered_tools(), ["mcp__s__one", "mcp__s__two"]);
    assert!(stage.run(&[&["doctor"], &flags[..]].concat()).ok().out.contains("warnings  none"));
}

#[test]
fn a_hook_that_does_not_finish_is_listed_and_ends_a_strict_run_there() {
    for (event, command, requests) in
        [("Stop", "sleep 60", 2), ("PostToolUse", "exit 1", 1), ("SessionStart", "no-such", 0)]
    {
        let stage = Stage::new();
        stage.put("agent/config.toml", hook(event, command));
        let run = |flags: &[&str]| {
            stage.script([call("glob", &json!({ "pattern": "*" }))]);
            stage.run(&[flags, &["--output", "json", "go"]].concat())
        };
        let strict = run(&["--strict"]).ends(1, command);
        assert_eq!((stage.requests().len(), &strict.result()["stop"]), (requests, &json!("error")));
        assert_eq!(kinds(&run(&[]).ends(0, command)), ["hook"]);
    }
    let stage = Stage::new();
    stage.put("agent/config.toml", hook("SessionEnd", "exit 1"));
    stage.run(&["go"]).ends(0, "exit 1");
    stage.run(&["--strict", "go"]).ends(1, "a strict run needs");
}

#[test]
fn a_turn_lists_its_own_losses_and_a_strict_script_ends_at_the_first() {
    let stage = Stage::new();
    stage.put("agent/config.toml", hook("Stop", "rm once 2>/dev/null && exit 1; true"));
    stage.put("work/once", "");
    let ran = stage.feed(&["--output", "json"], "one\ntwo\n").ends(0, "failed");
    assert!(ran.out.lines().next().unwrap().contains(r#""kind":"hook""#));
    assert!(kinds(&ran).is_empty() && ran.result()["stop"] == "completed");

    stage.put("work/once", "");
    let ran = stage.feed(&["--output", "json", "--strict"], "one\ntwo\n").ends(1, "failed");
    assert_eq!((kinds(&ran), stage.requests().len()), (vec!["hook".into()], 3));
}

#[test]
fn a_failed_slash_command_is_listed_and_fails_only_a_strict_script() {
    for (line, words) in [("/model groq", "GROQ_API_KEY"), ("/nonsense", "no command")] {
        let (stage, script) = (Stage::new(), format!("{line}\none\ntwo\n"));
        let strict = stage.feed(&["--strict", "--output", "json"], &script).ends(1, words);
        assert_eq!((kinds(&strict), stage.requests().len()), (vec!["command".into()], 0));
        let ran = stage.feed(&["--output", "json"], format!("{line}\none\n")).ends(0, words);
        assert_eq!(kinds(&ran), ["command"]);
        stage.feed(&[], format!("one\n{line}\n")).ends(0, words);
        stage.feed(&["--strict"], format!("one\n{line}\n")).ends(1, "a strict run needs");
    }
}

#[test]
fn a_subfolders_rules_and_a_checkpoint_are_listed_when_the_work_comes_to_them() {
    let write = call("write", &json!({ "path": "sub/made", "content": "" }));
    for (path, content, kind) in [
        ("work/sub/AGENTS.md", "@../../notes.md", "definition"),
        ("agent/checkpoints", "a file where the folder should be", "checkpoint"),
    ] {
        for (flags, code) in [(&[][..], 0), (&["--strict"], 1)] {
            let stage = Stage::new();
            stage.put("notes.md", "outside");
            stage.put(path, content);
            stage.script([write.clone()]);
            let flags = [flags, &["--permission-mode", "edits", "--output", "json", "go"]].concat();
            assert_eq!(kinds(&stage.run(&flags).ends(code, "")), [kind]);
        }
    }
}

#[test]
fn a_prompt_that_begins_with_a_comment_is_no_misspelt_command() {
    Stage::new().run(&["--strict", "/* what is this for? */"]).ok();
}

#[test]
fn a_rules_file_that_cannot_be_read_is_listed() {
    let stage = Stage::new();
    stage.put("work/AGENTS.md", "@../notes.md");
    stage.put("notes.md", "outside");
    assert_eq!(
        kinds(&stage.run(&["--strict", "--output", "json", "go"]).ends(1, "notes.md")),
        ["definition"]
    );
    stage.run(&["doctor", "--strict"]).ends(1, "notes.md");
    assert!(stage.requests().is_empty());
}

#[test]
fn a_budget_that_cannot_be_enforced_ends_a_strict_run() {
    let stage = Stage::new();
    let function = json!({ "name": "glob", "arguments": r#"{"pattern":"*"}"# });
    let delta = json!({ "tool_calls": [{ "index": 0, "id": "call", "function": function }] });
    let chunk =
        json!({ "choices": [{ "index": 0, "delta": delta, "finish_reason": "tool_calls" }] });
    let body = format!("data: {chunk}\n\ndata: [DONE]\n\n");
    stage.script([ResponseTemplate::new(200).set_body_raw(body, "text/event-stream")]);
    let ran = stage.run(&["--strict", "--token-budget", "9000", "--output", "json", "go"]);
    assert_eq!(kinds(&ran.ends(1, "no usage")), ["limit"]);
    assert_eq!(stage.requests().len(), 1);
}

#[test]
fn input_that_does_not_reach_the_prompt_is_listed() {
    let stage = Stage::new();
    stage.put("outside.txt", "not-for-strangers");
    for (arguments, words) in [
        (&["-p", "review"][..], "stdin was empty"),
        (&["/reveiw", "12"], "`/reveiw` is no skill"),
        (&["see", "@../outside.txt"], "needs approval"),
    ] {
        let asked = stage.requests().len();
        stage.run(&[&["--strict"], arguments].concat()).ends(1, words);
        assert_eq!(stage.requests().len(), asked);
        let ran = stage.run(&[&["--output", "json"], arguments].concat()).ends(0, words);
        assert_eq!(kinds(&ran), ["input"]);
        assert!(stage.was_sent(arguments[1]) && !stage.was_sent("not-for-strangers"));
    }
}

#[test]
fn piped_data_that_comes_during_the_turn_is_a_warning() {
    let stage = Stage::new();
    let wait = "until [ -e go-on ]; do sleep 0.01; done";
    stage.script([call("bash", &json!({ "command": wait }))]);
    let flags = ["--permission-mode", "bypass", "--output", "jsonl", "go"];
    let mut child = stage.command(&flags).stdin(Stdio::piped()).spawn().unwrap();
    let mut out = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    out.find(|line| line.contains("tool_started")).unwrap();
    child.stdin.take().unwrap().write_all(b"late").unwrap();
    let mut err = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    err.find(|line| line.contains("pass -p")).unwrap();
    stage.put("work/go-on", "");
    assert!(out.last().unwrap().contains(r#""kind":"input""#));
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_file_of_several_lines_on_stdin_is_announced_first() {
    let stage = Stage::new();
    for (content, is_announced) in [("one\n\n", false), ("one\r\ntwo", true)] {
        stage.put("prompt.md", content);
        let file = std::fs::File::open(stage.path("prompt.md")).unwrap();
        let ran = Ran::of(stage.command(&["--plain"]).stdin(file).output().unwrap()).ok();
        assert_eq!(ran.err.lines().next().unwrap().contains("--prompt-file"), is_announced);
    }
    assert_eq!(stage.requests().len(), 3);
}
