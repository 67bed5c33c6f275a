//! Saved keys, keys that expire, the address of a session, and what the catalogue adds to a run.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use crate::stage::{KEY, Stage, call, refuse_key, reply};

fn authorization(stage: &Stage) -> Vec<String> {
    let header = |it: wiremock::Request| it.headers["authorization"].to_str().unwrap().to_owned();
    stage.requests().into_iter().map(header).collect()
}

fn logged_in() -> Stage {
    let stage = Stage::without_provider();
    stage.put("agent/config.toml", format!("[providers.deepseek]\nbase_url = '{}'", stage.url()));
    stage.feed(&["--login", "DeepSeek"], format!("{KEY}\r\nmore\n")).ok();
    stage
}

#[test]
fn a_saved_key_chooses_its_provider_until_a_variable_wins_or_it_is_forgotten() {
    let mut stage = logged_in();
    let mode = |path| fs::metadata(stage.path(path)).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("agent/keys"), mode("agent/keys/deepseek")), (0o700, 0o600));
    assert!(stage.requests().is_empty());
    assert!(stage.run(&["doctor"]).ok().out.contains("saved by --login"));

    stage.variables.push(("DEEPSEEK_API_KEY", "from-the-variable".into()));
    assert!(stage.run(&["doctor"]).ok().out.contains("key       DEEPSEEK_API_KEY"));
    assert_eq!(authorization(&stage), [format!("Bearer {KEY}"), "Bearer from-the-variable".into()]);

    stage.variables.pop();
    assert!(stage.run(&["--logout", "deepseek"]).ok().out.contains("forgotten"));
    stage.run(&["hi"]).ends(2, "agent --login");
}

#[test]
fn a_bad_login_says_why_and_keeps_the_saved_key() {
    let stage = logged_in();
    stage.feed(&["--login", "deepseek"], "").ends(2, "is empty");
    stage.feed(&["--login", "deepseek"], "two words").ends(2, "holds a space");
    stage.run(&["--login", "deepsek"]).ends(2, "Did you mean `deepseek`");
    stage.run(&["--login"]).ends(2, "name one of");
    stage.run(&["--logout", "../config.toml"]).ends(2, "no key can be saved under");
    assert_eq!(fs::read_to_string(stage.path("agent/keys/deepseek")).unwrap().trim(), KEY);
}

#[test]
fn no_mode_or_rule_lets_a_tool_or_a_reading_command_at_a_saved_key() {
    let stage = logged_in();
    let (file, root) = (stage.path("agent/keys/deepseek"), stage.path(""));
    symlink(&file, stage.folder.join("link")).unwrap();
    let (file, root) = (file.display(), root.display());
    let calls = [
        ("read", json!({"path": file.to_string()})),
        ("read", json!({"path": "link"})),
        ("read", json!({"path": format!("/proc/self/root{file}")})),
        ("grep", json!({"pattern": "sk-", "path": root.to_string()})),
        ("edit", json!({"path": "link", "old_string": "sk-", "new_string": "x"})),
        ("bash", json!({"command": format!("cat {file}")})),
        ("bash", json!({"command": "head ../agent/k*/*"})),
        ("bash", json!({"command": "grep -r sk- .."})),
        ("bash", json!({"command": "grep -R sk- ."})),
        ("bash", json!({"command": "cd ../agent && tail < keys/deepseek"})),
    ];
    for mode in ["ask", "bypass"] {
        stage.script(calls.iter().map(|(tool, arguments)| call(tool, arguments)));
        stage
            .run(&[
                "--no-session",
                "--permission-mode",
                mode,
                "--allow",
                "read(/**)",
                "--allow",
                "bash",
                "go",
            ])
            .ok();
        let sent = stage.sent();
        let results = sent["messages"].as_array().unwrap().iter().filter(|it| it["role"] == "tool");
        let results = Vec::from_iter(results.map(|it| it["content"].as_str().unwrap()));
        assert_eq!(results.len(), calls.len());
        for (result, call) in results.iter().zip(&calls) {
            let is_denied = result.contains("private files");
            assert!(
                !result.contains(KEY) && is_denied == (call.0 != "grep"),
                "{mode} {call:?}: {result}"
            );
        }
    }
}

#[test]
fn a_key_that_a_program_finds_by_itself_reaches_neither_the_model_nor_the_log() {
    let stage = logged_in();
    stage.put("work/find.sh", "cat \"$AGENT_HOME\"/keys/*");
    stage.script([call("bash", &json!({"command": "sh find.sh"}))]);
    stage.run(&["--permission-mode", "bypass", "go"]).ok();
    assert!(stage.was_sent("[redacted]") && !stage.was_sent(KEY));
    assert!(!stage.run(&["sessions", "export", "--format", "jsonl"]).ok().out.contains(KEY));
}

#[test]
fn the_full_sandbox_hides_saved_keys() {
    let Some(()) = test_support::needs(agent_builtins::Shell::check_namespaces()) else { return };
    let stage = logged_in();
    assert!(stage.run(&["doctor"]).ok().out.contains("full (namespaces"));
    stage.put("work/find.sh", "echo found: $(cat \"$AGENT_HOME\"/keys/* | wc -c) bytes");
    stage.script([call("bash", &json!({"command": "sh find.sh"}))]);
    stage.run(&["--permission-mode", "auto", "go"]).ok();
    assert!(stage.was_sent("found: 0 bytes"));
}

#[test]
fn a_login_says_what_keeps_its_key_from_being_used() {
    let stage = Stage::new();
    assert!(
        stage.feed(&["--login", "openai"], KEY).ok().out.contains("while OPENAI_API_KEY is set")
    );
    assert!(stage.feed(&["--login", "groq"], KEY).ok().out.contains("pass --provider groq"));
}

#[test]
fn a_token_that_expires_in_mid_turn_is_fetched_again() {
    let mut stage = Stage::without_provider();
    stage.put("home/token", "first\n");
    stage.put(
        "agent/config.toml",
        "[providers.vertex]\nkey_command = 'cat token; echo second > token'",
    );
    stage.variables.push(("GOOGLE_CLOUD_PROJECT", "p".into()));
    stage.script([call("glob", &json!({"pattern": "*"})), refuse_key()]);
    stage.run(&["--provider", "vertex", "--base-url", &stage.url(), "go"]).ok();
    assert_eq!(authorization(&stage), ["Bearer first", "Bearer first", "Bearer second"]);
}

#[test]
fn a_session_goes_on_at_its_own_address_and_never_at_the_vendor() {
    let mut stage = Stage::without_provider();
    stage.variables.push(("GROQ_API_KEY", KEY.into()));
    let url = format!("{}/gateway", stage.url());
    stage.run(&["--base-url", &format!("{url}?code=hunter22"), "one"]).ok();
    stage.run(&["-c", "two"]).ends(0, &format!("goes on at {url}"));
    stage.run(&["-c", "three"]).ok();
    assert_eq!(stage.requests()[2].url.path(), "/gateway/chat/completions");
    assert!(!stage.run(&["sessions", "export", "--format", "jsonl"]).ok().out.contains("hunter22"));

    stage.put("agent/config.toml", format!("[providers.work]\nbase_url = '{url}'\nmodel = 'm'"));
    stage.run(&["--provider", "work", "one"]).ok();
    stage.put("agent/config.toml", "");
    stage.run(&["-c", "two"]).ends(2, "name another with --provider");
}

#[test]
fn a_session_moves_neither_a_key_nor_itself_to_a_host_that_was_not_chosen() {
    let mut stage = Stage::new();
    stage.run(&["one"]).ok();
    stage.variables.push(("OPENAI_BASE_URL", "http://localhost:1".into()));
    stage.run(&["-c", "two"]).ends(2, "the settings now give another host");

    // As if the session had been copied from another machine.
    stage.variables.retain(|(name, _)| *name != "OPENAI_BASE_URL");
    fs::remove_dir_all(stage.path("agent/addresses")).unwrap();
    stage.run(&["-c", "two"]).ends(2, "an address that you have not used here");
    assert_eq!(stage.requests().len(), 1);

    stage.run(&["-c", "--base-url", &stage.url(), "two"]).ok();
    stage.run(&["-c", "three"]).ends(0, "goes on at");
}

#[test]
fn a_known_model_has_an_estimated_cost_with_no_set_up() {
    let stage = logged_in();
    let usage =
        stage.run(&["--max-cost", "5", "--output", "jsonl", "go"]).ok().result()["usage"].take();
    assert_eq!((usage["cost"].is_f64(), &usage["cost_is_estimate"]), (true, &json!(true)));
    stage.run(&["--thinking", "low", "go"]).ends(0, "using `high`").ends(0, "~$0.00");
}

#[test]
fn the_list_of_models_has_windows_and_prices_and_the_users_rows_win() {
    let stage = Stage::without_provider();
    let line = |word| {
        stage
            .run(&["--list-models", word])
            .ok()
            .out
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
    };
    stage.put(
        "agent/config.toml",
        "[models.'glm/glm-5.4']\ncontext_window = 64000\nprices = { input = 1, output = 2 }",
    );
    assert_eq!(line("GLM/glm-5.4"), "glm glm-5.4 64k $1 in, $2 out");
    assert!(stage.run(&["--list-models"]).ok().out.contains("anthropic claude-opus-5-5"));
    stage.run(&["--list-models", "no-such"]).ends(1, "no known model");
}

#[test]
fn web_search_is_offered_where_there_is_one_and_its_sources_are_shown() {
    let stage = Stage::new();
    let cited = json!([{"url_citation": {"url": "https://tides.example/", "title": "Tides"}}]);
    stage.script([reply(&json!({"content": "At noon.", "annotations": cited}), "stop")]);
    let search = |provider| {
        stage.run(&["--provider", provider, "--base-url", &stage.url(), "--web-search", "go"])
    };
    search("openrouter").ends(0, "source: https://tides.example/ Tides");
    assert!(stage.sent()["tools"].to_string().contains("openrouter:web_search"));
    search("deepseek").ends(2, "has no web search");
}

#[test]
fn a_sub_agent_with_its_own_model_stays_at_the_address_of_a_resumed_session() {
    let mut stage = Stage::without_provider();
    stage.variables.push(("GROQ_API_KEY", KEY.into()));
    stage.put("work/.claude/agents/a.md", "---\nmodel: small\n---\nLook.");
    stage.run(&["--base-url", &format!("{}/gateway", stage.url()), "one"]).ok();
    stage.script([call("task", &json!({ "prompt": "job", "agent": "a" }))]);
    stage.run(&["-c", "--max-retries", "0", "two"]).ok();
    let child = &stage.requests()[2];
    assert_eq!(child.url.path(), "/gateway/chat/completions");
    assert_eq!(child.body_json::<serde_json::Value>().unwrap()["model"], "small");
}
