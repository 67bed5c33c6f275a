//! One turn, a pipe and the line REPL; their tools and their exit statuses.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::process::{Command, Stdio};

use serde_json::json;

use crate::stage::{KEY, Ran, Stage, call, refuse_key, say};

#[test]
fn words_are_one_turn_with_only_the_answer_on_stdout() {
    let stage = Stage::new();
    stage.put("work/a.txt", "tangerine");
    stage.script([call("read", &json!({ "path": "a.txt" })), say("A fruit.")]);
    let ran = stage.run(&["what", "is", "it", "--output", "final"]).ends(0, "[read]");
    assert_eq!(ran.out, "A fruit.\n");
    assert!(stage.was_sent("what is it") && stage.was_sent("tangerine"));
}

#[test]
fn a_pipe_follows_the_words_and_may_not_be_empty() {
    let stage = Stage::new();
    stage.feed(&["-p", "review"], b"\xff\xfea\0\r\0\n\0b\0").ok();
    assert!(stage.was_sent("review\n\na\nb"));
    stage.feed(&["-p"], " \n").ends(2, "empty");
    stage.run(&[""]).ends(2, "empty");
    assert_eq!(stage.requests().len(), 1);
}

#[test]
fn words_leave_stdin_alone_and_say_so() {
    let stage = Stage::new();
    stage.put("input", "unread");
    let stdin = std::fs::File::open(stage.path("input")).unwrap();
    Ran::of(stage.command(&["hello"]).stdin(stdin).output().unwrap()).ends(0, "pass -p");
    assert!(!stage.was_sent("unread"));
}

#[test]
fn the_repl_ends_with_its_last_turns_status() {
    let stage = Stage::new();
    stage.script([refuse_key()]);
    stage.feed(&[], "one\n/help\ntwo\n").ok();
    stage.script([say("fine"), refuse_key()]);
    let ran = stage.feed(&[], "one\ntwo\n").ends(1, "bad key");
    assert!(!ran.err.contains(KEY));
}

#[test]
fn a_command_word_can_be_part_of_a_prompt() {
    let stage = Stage::new();
    for words in [&["--", "doctor", "who"][..], &["doctor who"], &["help", "the", "doctor"]] {
        stage.run(words).ok();
        assert!(stage.was_sent("doctor"), "{words:?}");
    }
    stage.run(&["call", "--plain", "doctor"]).ends(2, "quote the prompt");
}

#[test]
fn bytes_that_are_not_utf8_never_crash_it() {
    let stage = Stage::new();
    let gbk = OsStr::from_bytes(b"\xc7\xeb\xd3\xc3\xd6\xd0\xce\xc4\xbb\xd8\xb4\xf0");
    let mut command = stage.command(&[gbk]);
    Ran::of(command.env(gbk, gbk).env("AGENT_LOG", gbk).env("TZ", gbk).output().unwrap()).ok();
    assert!(stage.was_sent("请用中文回答"));
    Ran::of(stage.command(&["--model".as_ref(), gbk]).output().unwrap()).ends(2, "UTF-8");
}

#[test]
fn with_no_provider_a_script_fails_and_the_demo_works_offline() {
    let stage = Stage::without_provider();
    stage.run(&["hello"]).ends(2, "OPENAI_API_KEY").ends(2, "--mock");
    stage.run(&[]).ends(2, "--mock");
    stage.run(&["--provider", "groq", "hello"]).ends(2, "GROQ_API_KEY");
    assert!(stage.run(&["--mock", "echo", "marco"]).ok().out.contains("marco"));
    assert!(stage.requests().is_empty());
}

#[test]
fn jsonl_ends_with_a_result_even_if_nothing_could_start() {
    let stage = Stage::new();
    for flags in [["--provider", "nobody"], ["--max-turns", "0"], ["--no-such", "flag"]] {
        let result = stage
            .run(&[&["--output", "jsonl", "go"], &flags[..]].concat())
            .ends(2, "error")
            .result();
        assert_eq!(
            (&result["type"], &result["error"]["kind"]),
            (&json!("result"), &json!("usage"))
        );
    }
}

#[test]
fn the_first_request_is_small_and_tools_can_be_chosen() {
    let stage = Stage::new();
    stage.run(&["-m", "unknown", "go"]).ok();
    assert!(stage.requests()[0].body.len() < 8000, "{}", stage.requests()[0].body.len());
    assert_eq!(
        stage.offered_tools().join(" "),
        "read grep glob write bash job fetch task recall edit"
    );
    stage.run(&["--tools", "echo, read", "go"]).ok();
    assert_eq!(stage.offered_tools(), ["read", "echo"]);
    stage.run(&["--tools", "", "go"]).ok();
    assert!(stage.offered_tools().is_empty());
    stage.run(&["--tools", "reed", "go"]).ends(2, "no tool called `reed`");
    stage.run(&["--tools", "mcp__s__one", "go"]).ends(2, "MCP server");
}

#[test]
fn context_flags_shape_the_system_prompt() {
    let stage = Stage::new();
    stage.put("agent/AGENTS.md", "own-rule");
    stage.put("work/AGENTS.md", "project-rule");
    stage.put("agent/skills/tidy/SKILL.md", "---\nname: tidy\ndescription: own-skill\n---\nbody");
    let context = ["own-rule", "project-rule", "own-skill"];
    stage.run(&["--append-system-prompt", "- extra", "go"]).ok();
    assert!(context.iter().all(|text| stage.was_sent(text)) && stage.was_sent("- extra"));
    stage.run(&["--no-context", "--system-prompt", "Be terse.", "go"]).ok();
    assert!(!context.iter().any(|text| stage.was_sent(text)));
    assert!(stage.sent()["messages"][0]["content"].as_str().unwrap().starts_with("Be terse."));
}

#[test]
fn a_call_that_nobody_can_approve_is_status_4() {
    let stage = Stage::new();
    let touch = || [call("bash", &json!({ "command": "touch made" }))];
    stage.script(touch());
    stage.run(&["go"]).ends(4, "bash(touch");
    stage.script(touch());
    stage.run(&["--permission-mode", "bypass", "--deny", "bash(touch *)", "go"]).ok();
    assert!(!stage.path("work/made").exists());
    stage.script(touch());
    stage.run(&["--allow", "bash(touch *)", "go"]).ok();
    assert!(stage.path("work/made").exists());
}

#[test]
fn a_signal_during_set_up_has_its_status_too() {
    let stage = Stage::without_provider();
    let fifo = stage.path("started");
    assert!(Command::new("mkfifo").arg(&fifo).status().unwrap().success());
    let row = format!(
        "base_url = '{}'\nkey_command = 'echo > {}; sleep 60'",
        stage.url(),
        fifo.display()
    );
    stage.put("agent/config.toml", format!("provider = 'slow'\n[providers.slow]\n{row}"));
    let child = stage.command(&["--output", "jsonl", "go"]).spawn().unwrap();
    std::fs::read(&fifo).unwrap();
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill {}", child.id())])
            .status()
            .unwrap()
            .success()
    );
    let ran = Ran::of(child.wait_with_output().unwrap()).ends(143, "stopped");
    assert_eq!(ran.result()["stop"], "aborted");
}

#[test]
fn it_exits_though_stdin_stays_open() {
    let stage = Stage::new();
    let mut child = stage.command(&["go"]).stdin(Stdio::piped()).spawn().unwrap();
    let _open = child.stdin.take();
    let answer = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(answer == "done" && child.wait().unwrap().success());
}

#[test]
fn tracing_goes_to_stderr_without_the_key() {
    let mut stage = Stage::new();
    assert!(!stage.run(&["go"]).ok().err.contains("model_call"));
    stage.variables.push(("AGENT_LOG", "trace".into()));
    let ran = stage.run(&["go"]).ends(0, "model_call");
    assert!(ran.out == "done\n" && !ran.err.contains(KEY));
}

#[cfg(target_os = "linux")]
#[test]
fn a_sandboxed_job_dies_with_an_agent_that_is_killed() {
    use std::io::Read;

    let Some(()) = test_support::needs(agent_builtins::Shell::check_sandbox()) else { return };
    let stage = Stage::new();
    let pipe = stage.path("work/pipe");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    stage.script([call("bash", &json!({ "command": "setsid sleep 600 > pipe & wait" }))]);
    let mut agent = stage.command(&["--permission-mode", "auto", "go"]).spawn().unwrap();
    // Opening returns once the job has the pipe, and reading once it is gone.
    let mut pipe = std::fs::File::open(pipe).unwrap();
    agent.kill().and_then(|()| agent.wait()).unwrap();
    assert_eq!(pipe.read_to_end(&mut Vec::new()).unwrap(), 0);
}
