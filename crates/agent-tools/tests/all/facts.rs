//! The facts of a call and the details of a result: where they come from, and their bounds.

use std::path::PathBuf;

use agent_protocol::*;
use agent_tools::*;
use serde_json::{Value, json};

use crate::Order;

fn prepare(tool: impl Tool, arguments: Value) -> PreparedCall {
    let mut tools = Toolset::new();
    tools.add(tool).unwrap();
    tools.prepare(&ToolCall::new("id", "it", arguments)).unwrap()
}

async fn nothing(_: Order, _: ToolContext) -> Result<&'static str, ToolError> {
    Ok("")
}

/// What is left of `details` after a tool has returned them.
async fn capped(details: Details) -> Details {
    let run = move |_: Order, _| {
        std::future::ready(Ok(ToolOutput::from("").with_details(details.clone())))
    };
    match prepare(tool("it", "", run), json!({ "action": "" })).run(ToolContext::new("id")).await {
        CallEnd::Finished(result) => Details::clone(&result.details.unwrap()),
        deferred => panic!("{deferred:?}"),
    }
}

#[test]
fn facts_are_inferred_from_effects_and_arguments() {
    let (read, write) = (Effect::Read("/a".into()), Effect::Write("/a".into()));
    for (effects, kind, paths) in [
        (vec![read.clone()], CallKind::Read, vec!["/a"]),
        (vec![read, write], CallKind::Edit, vec!["/a"]),
        (vec![Effect::Command("ls".into())], CallKind::Execute, vec![]),
        (vec![Effect::Network("url".into())], CallKind::Fetch, vec![]),
        (vec![Effect::Delegate], CallKind::SubAgent, vec![]),
        (vec![Effect::Unknown], CallKind::Other, vec![]),
        (vec![], CallKind::Other, vec![]),
    ] {
        let tool = tool("it", "", nothing).with_effects(move |_| effects.iter().cloned().collect());
        let facts = prepare(tool, json!({ "action": " one\ntwo " })).facts().clone();
        assert_eq!((facts.kind, facts.title.as_str()), (kind, "one↵two"));
        assert_eq!(facts.paths, Vec::from_iter(paths.into_iter().map(PathBuf::from)));
    }
}

#[test]
fn a_tools_own_facts_are_capped_and_its_panic_is_survived() {
    let own = |order: &Order, mut facts: CallFacts| {
        assert_ne!(order.action, "panic");
        facts.title = "字\n".repeat(1000);
        facts.paths = (0..10_000).map(|n| format!("/{n}").into()).collect();
        facts
    };
    let facts_for = |action| {
        prepare(tool("it", "", nothing).with_facts(own), json!({ "action": action }))
            .facts()
            .clone()
    };
    let facts = facts_for("go");
    assert_eq!(facts.title, "字↵".repeat(100) + "…");
    assert!((16_000..=16 * 1024).contains(&json!(facts.paths).to_string().len()));
    assert_eq!(facts_for("panic").title, "panic");
}

#[tokio::test]
async fn diffs_keep_their_start_and_their_counts() {
    let hunks = format!("@@ -0,0 +1,5000 @@\n{}", "+字\n".repeat(5000));
    let mut details = Details::default();
    details.files = vec![FileChange::new("/a", ChangeKind::Created, &hunks); 3000];
    let details = capped(details).await;

    let diffs = Vec::from_iter(details.files.iter().map(|file| file.diff.as_ref().unwrap()));
    assert!(hunks.starts_with(&diffs[0].text) && diffs[0].text.len() > 16_000);
    assert!(diffs.iter().map(|diff| diff.text.len()).sum::<usize>() <= 16 * 1024);
    assert!(diffs.iter().all(|diff| diff.cut && diff.lines == 5001));
    assert!(details.files.iter().all(|file| (file.added, file.removed) == (5000, 0)));
    assert_eq!(details.files.len() + details.files_left_out, 3000);
    assert!(json!(details.files).to_string().len() <= 128 * 1024);
}

#[tokio::test]
async fn output_keeps_its_last_whole_lines() {
    let mut command = CommandRun::new("x".repeat(9000), CommandState::Exited);
    command.output = Some(Excerpt::new("字字\n".repeat(5000) + "last"));
    let command = capped(command.into()).await.command.unwrap();
    let output = command.output.unwrap();
    assert_eq!((output.text, output.lines), ("字字\n".repeat(584) + "last", 5001));
    assert!(output.cut && command.line.len() <= 4096);
}

#[tokio::test]
async fn nested_calls_are_listed_flat_and_the_latest_are_kept() {
    let mut details = Details::default();
    for depth in 0..200 {
        let name = format!("{depth} {}", "x".repeat(1000));
        let call = SubAgentCall::new(name, CallFacts::default(), ResultStatus::Ok, details);
        details = Details::default();
        details.calls.push(call);
    }
    let details = capped(details).await;
    assert!(details.calls.iter().all(|call| call.details == Details::default()));
    assert!(details.calls.last().unwrap().name.starts_with("199 "));
    assert!(details.calls_left_out > 0 && details.calls.len() + details.calls_left_out == 200);
}

#[cfg(unix)]
#[test]
fn a_path_that_is_not_utf8_can_be_saved() {
    use std::os::unix::ffi::OsStrExt;
    let path = PathBuf::from(std::ffi::OsStr::from_bytes(b"/a\xff"));
    let mut facts = CallFacts::default();
    facts.paths.push(path.clone());
    assert_eq!(json!(facts)["paths"][0], "/a\u{fffd}");
    assert_eq!(json!(FileChange::new(path, ChangeKind::Deleted, ""))["path"], "/a\u{fffd}");
}
