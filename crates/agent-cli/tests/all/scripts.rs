//! The flags that scripts use, and what a single turn takes as its prompt.

use std::fs;
use std::io::{BufRead, BufReader, Read};

use serde_json::{Value, json};
use wiremock::ResponseTemplate;

use crate::stage::{Stage, call, refuse_key, say};

/// One transparent pixel.
const GIF: &[u8] = b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff!\xf9\x04\x01\0\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";

fn last_prompt(stage: &Stage) -> String {
    stage.sent()["messages"].as_array().unwrap().last().unwrap()["content"].to_string()
}

#[test]
fn a_prompt_file_in_another_folder_gives_one_quiet_result() {
    let stage = Stage::new();
    stage.put("work/pkg/a.txt", "inside");
    stage.put("work/pkg/task.md", "\u{feff}line one\n\nline two");
    stage.script([call("read", &json!({ "path": "a.txt" }))]);
    let flags = ["-C", "pkg", "--prompt-file", "task.md", "--output", "json", "--quiet", "-p"];
    let ran = stage.feed(&flags, "piped").ok();
    assert_eq!((ran.out.lines().count(), &*ran.err), (1, ""));
    assert_eq!(ran.result()["text"], "done");
    assert!(stage.was_sent("line one\n\nline two\n\npiped") && stage.was_sent("inside"));
}

#[test]
fn a_flag_that_cannot_be_used_is_a_usage_error_with_a_result() {
    let stage = Stage::new();
    stage.put("work/empty", " \n");
    stage.put("work/other.json", r#"{ "servers": {} }"#);
    for (flags, words) in [
        (&["-C", "nowhere", "go"][..], "-C nowhere"),
        (&["--prompt-file", "nowhere"], "--prompt-file nowhere"),
        (&["--prompt-file", "empty"], "the prompt is empty"),
        (&["--prompt-file", "/dev/zero"], "16 MB"),
        (&["--prompt-file", "empty", "go"], "cannot be used with"),
        (&["--mcp-config", "nowhere", "go"], "no such file"),
        (&["--mcp-config", "other.json", "go"], "mcpServers"),
        (&["--session-id", "../elsewhere", "go"], "not a session id"),
        (&["--session-id", "new", "--finish"], "no session `new`"),
    ] {
        let result = stage.run(&[&["--output", "json"], flags].concat()).ends(2, words).result();
        assert_eq!((&result["error"]["kind"], &result["warnings"]), (&json!("usage"), &json!([])));
    }
    assert!(stage.requests().is_empty());
}

#[test]
fn the_model_cannot_change_the_file_of_mcp_servers_unasked() {
    let stage = Stage::new();
    stage.put("work/servers.json", r#"{ "mcpServers": {} }"#);
    let edit = json!({ "path": "servers.json", "old_string": "{}", "new_string": "{ }" });
    stage.script([call("read", &json!({ "path": "servers.json" })), call("edit", &edit)]);
    let flags =
        ["--model", "any", "--mcp-config", "servers.json", "--permission-mode", "edits", "go"];
    stage.run(&flags).ends(4, "needed approval");
}

#[test]
fn the_result_says_whether_to_try_again() {
    let stage = Stage::new();
    let status =
        |code| ResponseTemplate::new(code).set_body_json(json!({ "error": { "message": "no" } }));
    for (reply, is_retryable) in
        [(refuse_key(), false), (status(400), false), (status(429), true), (status(503), true)]
    {
        stage.script([reply]);
        let ran = stage
            .run(&["--api", "chat", "--max-retries", "0", "--output", "json", "go"])
            .ends(1, "");
        assert_eq!(ran.result()["error"]["retryable"], is_retryable, "{ran:#?}");
    }
}

#[test]
fn a_skill_or_command_file_runs_in_a_single_turn_with_piped_text_after_it() {
    let stage = Stage::new();
    stage.put(
        "work/.agents/skills/review/SKILL.md",
        "---\nname: review\ndescription: d\n---\nskill-body",
    );
    stage.put("work/.agents/commands/fix.md", "fix-body $ARGUMENTS\n!`echo ran-$ARGUMENTS`");
    stage.feed(&["-p", "/review", "12"], "the-diff").ok();
    let prompt = last_prompt(&stage);
    assert!(prompt.find("skill-body").unwrap() < prompt.find("the-diff").unwrap(), "{prompt}");

    stage.feed(&["-p", "/fix", "12"], "the-diff").ok();
    let sent = stage.sent().to_string();
    assert!(sent.contains("fix-body 12") && sent.contains("ran-12"), "{sent}");
    assert_eq!(sent.matches("the-diff").count(), 1);

    for words in ["/usr/bin is full", "/tmp is full"] {
        stage.run(&["--strict", words]).ok();
        assert_eq!(last_prompt(&stage), json!(words).to_string());
    }
    stage.run(&["/clear"]).ends(0, "sent to the model as text");
}

#[test]
fn the_words_attach_files_and_piped_text_does_not() {
    let stage = Stage::new();
    stage.put("work/.agents/commands/fix.md", "fix-body");
    stage.put("work/notes.txt", "the-notes");
    stage.put("work/dot.gif", GIF);
    stage
        .run(&["--strict", "compare", "@notes.txt", "with", "@dot.gif"])
        .ends(0, "attached dot.gif");
    let prompt = last_prompt(&stage);
    assert!(prompt.contains("the-notes") && prompt.contains("data:image/"), "{prompt}");
    stage.feed(&["-p"], "/fix @notes.txt").ok();
    assert_eq!(last_prompt(&stage), r#""/fix @notes.txt""#);
}

#[test]
fn a_session_id_is_matched_whole() {
    let stage = Stage::new();
    stage.run(&["--session-id", "build-42", "first"]).ok();
    stage.run(&["--session-id", "build-4", "other"]).ok();
    assert!(!stage.was_sent("first"));
    stage.run(&["--session-id", "build-42", "second"]).ok();
    assert!(stage.was_sent("first"));

    let listed = stage.run(&["sessions", "list", "--output", "json"]).ok().result();
    let mut titles = Vec::from_iter(
        listed.as_array().unwrap().iter().map(|it| format!("{} {}", it["id"], it["title"])),
    );
    titles.sort();
    assert_eq!(titles, [r#""build-4" "other""#, r#""build-42" "first""#]);
    let lines = stage.run(&["--output", "jsonl", "sessions", "list"]).ok().out;
    let lines = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    assert_eq!(Value::from_iter(lines), listed);
    assert_eq!(stage.run(&["sessions", "list", "--output", "json", "-C", "/"]).ok().out, "[]\n");
}

#[test]
fn an_import_takes_a_whole_export_and_replaces_nothing() {
    let (first, later) = (Stage::new(), Stage::new());
    first.put("work/a", "old");
    let edit = json!({ "path": "a", "old_string": "old", "new_string": "new" });
    first.script([call("read", &json!({ "path": "a" })), call("edit", &edit)]);
    let long = "a long prompt ".repeat(2000);
    first.run(&["--model", "any", "--session-id", "job", "--permission-mode", "edits", &long]).ok();
    let export = first.run(&["sessions", "export", "--format", "jsonl"]).ok().out;

    let without_a_line = export.replacen(&format!("{}\n", export.lines().nth(2).unwrap()), "", 1);
    let raw = fs::read_to_string(first.path("agent/sessions/job.jsonl")).unwrap();
    for bad in ["", "# Markdown", &export[..export.len() - 9], &without_a_line, &raw] {
        later.put("work/bad", bad);
        later.run(&["sessions", "import", "bad"]).ends(2, "cannot import bad");
    }
    later.put("work/job.jsonl", format!("\u{feff}{}", export.replace('\n', "\r\n")));
    assert_eq!(later.run(&["sessions", "import", "job.jsonl"]).ok().out, "job\n");
    later.run(&["sessions", "import", "job.jsonl"]).ends(2, "--id");
    later.run(&["sessions", "import", "job.jsonl", "--id", "copy"]).ok();

    later.run(&["-c", "--strict", "more"]).ok();
    assert!(later.was_sent(&long) && later.was_sent(later.folder.to_str().unwrap()));
    // Its checkpoints stayed behind, and an undo must not reach into the first checkout.
    later.feed(&["-r", "job"], "/rewind 0\n");
    assert_eq!(fs::read_to_string(first.path("work/a")).unwrap(), "new");
}

#[test]
fn finish_gives_the_answer_of_a_completed_turn_again() {
    let stage = Stage::new();
    stage.put("work/schema.json", "{}");
    stage.script([say("[1]")]);
    stage.run(&["go"]).ok();
    for flags in [&[][..], &["--output", "final"], &["--output-schema", "schema.json"]] {
        assert_eq!(stage.run(&[&["-c", "--finish"], flags].concat()).ok().out, "[1]\n");
    }
    assert_eq!(stage.run(&["-c", "--finish", "--output", "json"]).ok().result()["text"], "[1]");
    assert_eq!(stage.requests().len(), 1);
}

#[test]
fn a_reader_that_stalls_holds_up_neither_the_time_limit_nor_the_end_of_jobs() {
    let stage = Stage::new();
    let answer = "a line\n".repeat(100_000);
    stage.script([say(&answer)]);
    let mut child = stage.command(&["--max-time", "0.5", "go"]).spawn().unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(3));

    // The job holds the FIFO open for as long as it lives.
    let job = json!({ "command": "exec sleep 600 > fifo", "background": true });
    let made = std::process::Command::new("mkfifo").arg(stage.path("work/fifo")).status();
    assert!(made.unwrap().success());
    let wait = json!({ "command": "until [ -e opened ]; do sleep 0.01; done" });
    stage.script([call("bash", &job), call("bash", &wait), say(&answer)]);
    let flags = ["--permission-mode", "bypass", "--output", "final", "go"];
    let mut child = stage.command(&flags).spawn().unwrap();
    let mut fifo = fs::File::open(stage.path("work/fifo")).unwrap();
    stage.put("work/opened", "");
    fifo.read_to_end(&mut Vec::new()).unwrap();
    assert_eq!(BufReader::new(child.stdout.take().unwrap()).lines().count(), 100_000);
    assert!(child.wait().unwrap().success());
}
