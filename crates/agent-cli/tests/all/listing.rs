//! What scripts and settings files rely on, read off the real binary and held to `api/command.txt`.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;

use agent_coder::providers::Preset;
use serde_json::{Value, json};
use wiremock::ResponseTemplate;

use crate::stage::{Stage, call, refuse_key, reply, say};

#[test]
fn the_command_is_as_listed() {
    let parts = [flags(&[]), providers(), keys(), slash_commands(), tools(), endings_and_events()];
    let found: BTreeSet<&str> = parts.iter().flatten().map(String::as_str).collect();
    let listed: BTreeSet<&str> = include_str!("../../../../api/command.txt").lines().collect();

    let fresh = Path::new(env!("CARGO_TARGET_TMPDIR")).join("command.txt");
    fs::write(&fresh, found.iter().map(|line| format!("{line}\n")).collect::<String>()).unwrap();
    assert!(
        found == listed,
        "gone, which breaks users: {:#?}\nnew: {:#?}\nif that is meant, copy {} to api/",
        Vec::from_iter(listed.difference(&found)),
        Vec::from_iter(found.difference(&listed)),
        fresh.display(),
    );
}

/// The flags and arguments of a subcommand and of all below it, from their help.
fn flags(path: &[&str]) -> Vec<String> {
    let help = Stage::new().run(&[path, &["-h"]].concat()).ok().out;
    let command = [&["agent"], path].concat().join(" ");
    let mut lines = vec![format!("command {command}")];
    for section in help.split("\n\n") {
        let Some((heading, body)) = section.split_once(":\n") else { continue };
        for entry in entries(body) {
            let (usage, about) = entry.split_once("  ").unwrap_or((&entry, ""));
            if heading == "Commands" {
                lines.extend(flags(&[path, &[usage]].concat()));
            } else if usage.starts_with(['-', '<', '[']) {
                let name = format!("command {command} {usage}");
                lines.extend(values_in(about).map(|value| format!("{name} = {value}")));
                lines.push(name);
            }
        }
    }
    lines
}

/// The entries of a section of help, each with its wrapped lines joined.
pub(crate) fn entries(section: &str) -> Vec<String> {
    let mut entries: Vec<String> = Vec::new();
    for line in section.lines() {
        match entries.last_mut() {
            Some(entry) if line.starts_with("       ") => *entry += &format!(" {}", line.trim()),
            _ => entries.push(line.trim_start().into()),
        }
    }
    entries
}

fn values_in(about: &str) -> impl Iterator<Item = &str> {
    let values = about.split_once("[possible values: ").and_then(|(_, rest)| rest.split_once(']'));
    values.into_iter().flat_map(|(values, _)| values.split(", "))
}

fn providers() -> Vec<String> {
    let mut lines = Vec::new();
    for preset in Preset::builtin() {
        let name = format!("provider {}", preset.name);
        let others = preset.base_url_variable.iter().chain(&preset.model_variable);
        let variables = preset.key_variables.iter().chain(others);
        lines.extend(variables.map(|variable| format!("{name} reads {variable}")));
        lines.push(name);
    }
    lines
}

/// The keys of each table, which the complaint about an unknown one names.
fn keys() -> Vec<String> {
    let stage = Stage::new();
    let mut lines = Vec::new();
    let mut list = |table: &str, value: &str, lead: &str| {
        stage.put("agent/config.toml", format!("{table}zzzzzzzzzzzz = {value}"));
        let complaint = stage.run(&["--mock", "echo", "hello"]).err;
        let (_, rest) = complaint.split_once(lead).expect(&complaint);
        let names = rest.lines().next().unwrap().split(", ");
        lines.extend(names.map(|name| format!("key {table}{name}")));
    };
    for table in [
        "",
        "sandbox.",
        "providers.NAME.",
        "providers.NAME.quirks.",
        "models.NAME.",
        "models.NAME.prices.",
    ] {
        list(table, "1", "the keys here are ");
    }
    list("hooks.", "[{ hooks = [{ command = 'true' }] }]", "the events are ");
    lines
}

/// The line that `/help` has for each command.
pub(crate) fn slash_help() -> Vec<String> {
    let ran = Stage::new().feed(&[], "/help\n").ok();
    let lines = ran.out.lines().chain(ran.err.lines());
    lines.filter(|line| line.starts_with('/')).map(String::from).collect()
}

fn slash_commands() -> Vec<String> {
    let usage = |line: &str| line.split("  ").next().unwrap().to_owned();
    slash_help().iter().map(|line| format!("slash {}", usage(line))).collect()
}

/// The name, description and parameters of each built-in tool, as the model is sent them.
pub(crate) fn tool_specs() -> Vec<Value> {
    let stage = Stage::new();
    stage.put("agent/skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidies\n---\nbody");
    let mut specs = Vec::new();
    for flags in [&["go"][..], &["--tools", "echo,edit", "go"]] {
        stage.run(flags).ok();
        let tools = stage.sent()["tools"].take();
        specs.extend(tools.as_array().unwrap().iter().map(|tool| tool["function"].clone()));
    }
    specs
}

fn tools() -> Vec<String> {
    let mut lines = Vec::new();
    for tool in tool_specs() {
        let name = format!("tool {}", tool["name"].as_str().unwrap());
        let schema = &tool["parameters"];
        let required = schema["required"].as_array().cloned().unwrap_or_default();
        for (argument, about) in schema["properties"].as_object().unwrap() {
            // An optional argument has both lines, since making one optional breaks nobody.
            let needs = if required.contains(&json!(argument)) { &[""][..] } else { &["", "?"] };
            for name in needs.iter().map(|need| format!("{name} {argument}{need}")) {
                let values = about["enum"].as_array().into_iter().flatten();
                lines.extend(values.map(|value| format!("{name} = {value}")));
                lines.push(format!("{name}: {}", about["type"]).replace('"', ""));
            }
        }
        lines.push(name);
    }
    lines
}

/// Ends a turn in every way, which between them bring every event that the command prints.
fn endings_and_events() -> Vec<String> {
    let echo = || call("echo", &json!({ "text": "again" }));
    let text = |finish| reply(&json!({ "reasoning_content": "Hm.", "content": "So." }), finish);
    let turns: [(&str, &[&str], Vec<ResponseTemplate>); 10] = [
        ("an answer", &[], vec![ResponseTemplate::new(500), text("stop")]),
        ("an answer in JSON", &["-c", "--output-schema", "schema.json"], vec![say("{}")]),
        ("a refused key", &[], vec![refuse_key()]),
        ("a refusal", &[], vec![text("content_filter")]),
        ("a bad flag", &["--no-such-flag"], vec![]),
        ("too many rounds", &["--max-turns", "1"], vec![echo()]),
        ("too many tokens", &["--token-budget", "1"], vec![echo()]),
        ("repeated calls", &[], vec![echo(); 8]),
        ("a cut reply", &[], vec![text("length")]),
        ("no approval", &[], vec![call("bash", &json!({ "command": "touch made" }))]),
    ];
    let stage = Stage::new();
    stage.put("work/schema.json", r#"{ "type": "object" }"#);
    stage.put("agent/config.toml", "[models.priced]\nprices = { input = 1, output = 1 }");
    let common = ["--output", "jsonl", "--model", "priced", "--tools", "echo,bash", "go"];
    let mut lines = Vec::new();
    for (cause, flags, script) in turns {
        stage.script(script);
        let ran = stage.run(&[&common, flags].concat());
        lines.extend(describe_turn(cause, ran.code, &ran.out));
    }

    let calls_with_details = [
        call("write", &json!({ "path": "new", "content": "a line\n".repeat(5000) })),
        call("bash", &json!({ "command": "seq 50000 | cat" })),
        call("bash", &json!({ "command": "kill -9 $$" })),
        call("bash", &json!({ "command": "sleep 60", "background": true })),
        call("task", &json!({ "prompt": "look" })),
        call("read", &json!({ "path": "schema.json" })),
        say("A report."),
        say("Done."),
    ];
    stage.script(calls_with_details);
    let ran = stage.run(&["--output", "jsonl", "--permission-mode", "bypass", "go"]);
    lines.extend(describe_turn("an answer", ran.code, &ran.out));

    let slow = "echo begun; sleep 60";
    stage.script([call("bash", &json!({ "command": slow }))]);
    let other_model = ["-c", "--model", "other", "--permission-mode", "bypass"];
    lines.extend(signalled(&stage, &[&common[..], &other_model].concat(), "tool_progress", "INT"));
    stage.put(
        "agent/config.toml",
        format!("hooks.UserPromptSubmit = [{{ hooks = [{{ command = '{slow}' }}] }}]"),
    );
    lines.extend(signalled(&stage, &common, "waiting", "TERM"));
    lines
}

/// Runs a turn, and sends it `signal` at its first event of the type `cue`.
fn signalled(stage: &Stage, flags: &[&str], cue: &str, signal: &str) -> Vec<String> {
    let mut child = stage.command(flags).spawn().unwrap();
    let (mut out, mut kill) = (String::new(), Some(format!("kill -{signal} {}", child.id())));
    for line in BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap) {
        let event: Value = serde_json::from_str(&line).unwrap();
        if let Some(kill) = kill.take_if(|_| event["type"] == cue) {
            assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        }
        out += &format!("{line}\n");
    }
    describe_turn(&format!("SIG{signal}"), child.wait().unwrap().code().unwrap(), &out)
}

fn describe_turn(cause: &str, status: i32, out: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for line in out.lines() {
        let event: Value = serde_json::from_str(line).unwrap();
        let kind = event["type"].as_str().unwrap();
        if kind == "result" {
            let (stop, error) = (&event["stop"], &event["error"]["kind"]);
            lines.push(format!("exit {status} after {cause}: stop {stop}, error {error}"));
        }
        fields(&format!("event {kind} "), &event, &mut lines);
    }
    lines
}

/// A line for each field in `value`, with its type.
fn fields(path: &str, value: &Value, lines: &mut Vec<String>) {
    let is_opaque = [".arguments", ".answer", ".vendor_data"].iter().any(|it| path.ends_with(it));
    match value {
        _ if is_opaque => lines.push(format!("{path}: any")),
        Value::Object(object) => {
            object.iter().for_each(|(name, it)| fields(&format!("{path}.{name}"), it, lines));
        }
        Value::Array(items) => {
            lines.push(format!("{path}: array"));
            items.iter().for_each(|item| fields(&format!("{path}[]"), item, lines));
        }
        Value::String(_) if path.ends_with(".type") => lines.push(format!("{path} = {value}")),
        Value::String(_) => lines.push(format!("{path}: string")),
        Value::Number(_) => lines.push(format!("{path}: number")),
        Value::Bool(_) => lines.push(format!("{path}: boolean")),
        Value::Null => lines.push(format!("{path}: null")),
    }
}
