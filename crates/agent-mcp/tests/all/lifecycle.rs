//! Starting, cancelling, dying, restarting and stopping.

use agent_mcp::{ServerState, Servers};
use agent_protocol::ResultStatus;
use agent_tools::ToolContext;
use serde_json::json;
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use crate::{assert_has, call, call_with, server, start, started};

/// Aborts a call at its first progress, and waits until the server has heard of that.
pub(crate) async fn check_progress_and_cancellation(servers: &Servers) {
    let abort = CancellationToken::new();
    let cx = ToolContext::new("id").with_cancellation(abort.clone()).with_progress(move |_| {
        abort.cancel();
        async {}
    });
    let result = call_with(servers, "hang", json!({}), cx).await;
    assert_eq!(result.status, ResultStatus::Interrupted);
    assert_has(&result.text(), "1/2 half");
}

#[tokio::test]
async fn progress_is_shown_and_an_abort_reaches_the_server() {
    let (servers, _folder) = started().await;
    check_progress_and_cancellation(&servers).await;
    assert_eq!(call(&servers, "await_cancel", json!({})).await.text(), "cancelled");
}

pub(crate) async fn check_flawed_replies(servers: &Servers) {
    let text =
        |text: &str| format!(r#""result": {{"content": [{{"type": "text", "text": "{text}"}}]}}"#);
    for (raw, is_error, expected) in [
        (text(r"\ud83d\ude00 \\ud83d \ude00 \ud83d"), false, "😀 \\ud83d \u{fffd} \u{fffd}"),
        (text("fine") + r#", "error": null"#, false, "fine"),
        (r#""error": {"message": "no code"}"#.into(), true, "no code"),
        (r#""error": "bare words""#.into(), true, "bare words"),
        (r#""result": {"structuredContent": {"mean": NaN}}"#.into(), true, "not valid JSON"),
    ] {
        let result = call(servers, "return", json!({ "raw": raw })).await;
        assert_has(&result.text(), expected);
        assert_eq!(result.is_error(), is_error, "{raw}");
    }
}

#[tokio::test]
async fn a_flawed_reply_is_mended_or_fails_at_once() {
    let (servers, _folder) = started().await;
    check_flawed_replies(&servers).await;
}

#[tokio::test]
async fn a_server_has_only_the_variables_that_it_was_given() {
    let (servers, _folder) = started().await;
    let text = call(&servers, "environment", json!({})).await.text();
    assert_eq!(text.split_once(' ').unwrap().1, "PATH=/usr/bin:/bin SERVE=1 TOKEN=s3cret/default");
}

#[tokio::test]
async fn a_dead_server_shows_its_stderr_and_restarts_without_a_replay() {
    let (servers, folder) = started().await;
    let tools_before = servers.tools();
    let text = call(&servers, "die", json!({})).await.text();
    for part in ["it exited", "out of cheese", "may or may not"] {
        assert_has(&text, part);
    }
    assert_has(&servers.take_warnings().concat(), "out of cheese");
    assert!(matches!(servers.status().await[0].state, ServerState::Down(_)));

    let first = call(&servers, "hinted", json!({})).await.text();
    assert!(first.starts_with("hinted") && first.contains("had restarted"), "{first}");
    assert_eq!(call(&servers, "hinted", json!({})).await.text(), "hinted");
    servers.refresh().await;
    assert_eq!(servers.status().await[0].state, ServerState::Connected);
    assert_eq!(servers.tools().specs(), tools_before.specs());
    assert_eq!(std::fs::read_to_string(folder.path().join("deaths")).unwrap(), "x");
}

#[tokio::test]
async fn a_changed_list_is_read_again() {
    let (servers, _folder) = started().await;
    call(&servers, "grow", json!({})).await;
    servers.refresh().await;
    assert_eq!(call(&servers, "grown", json!({})).await.text(), "grown");
}

#[tokio::test]
async fn a_bad_entry_fails_alone_and_says_why() {
    let cases = [
        ("absent", json!({ "command": "no-such-program" }), "`no-such-program` could not be run"),
        (
            "crash",
            json!({ "command": "sh", "args": ["-c", "echo oops >&2; exit 3"] }),
            "3); its stderr ends:\noops",
        ),
        ("empty", json!({}), "needs either a `command`"),
        ("guard", json!({ "command": "sh", "disabled_tools": "a" }), "disabled_tools: invalid"),
        ("shape", json!({ "command": "sh", "args": "-c" }), "args: invalid type"),
        ("slow", json!({ "command": "sh", "timeout_s": -1 }), "`timeout_s` is -1"),
        ("sse", json!({ "type": "sse", "command": "sh" }), "either a `command`"),
        ("unset", json!({ "command": "${UNSET}" }), "UNSET is not set"),
        ("url", json!({ "url": "ftp://127.0.0.1" }), "not an http"),
    ];
    let folder = TempDir::new().unwrap();
    let others = [("own", server::config()), ("off", json!({ "command": "sh", "disabled": true }))];
    let servers = start(
        folder.path(),
        cases.clone().map(|(name, entry, _)| (name, entry)).into_iter().chain(others),
    );
    servers.wait().await;

    let warnings = servers.take_warnings();
    for (name, _, expected) in &cases {
        let named = format!("MCP server `{name}`");
        assert_has(warnings.iter().find(|it| it.starts_with(&named)).unwrap(), expected);
    }
    assert_eq!(servers.status().await.len(), cases.len() + 1);
    assert!(!call(&servers, "hinted", json!({})).await.is_error());
}

#[tokio::test]
async fn a_silent_server_holds_up_neither_the_others_nor_the_end() {
    let folder = TempDir::new().unwrap();
    let mute = json!({ "command": "sleep", "args": [600] });
    let servers = start(folder.path(), [("mute", mute), ("own", server::config())]);
    while servers.tools().specs().is_empty() {
        tokio::time::sleep(std::time::Duration::from_millis(5)).await;
    }
    assert_eq!(servers.status().await[0].state, ServerState::Starting);
    let text = call(&servers, "environment", json!({})).await.text();
    let process = text.split_once(' ').unwrap().0;

    servers.stop().await;
    let state = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap_or_default();
    assert!(state.is_empty() || state.contains(") Z "), "{state}");
    assert_has(&call(&servers, "hinted", json!({})).await.text(), "it was stopped");
}

#[tokio::test]
async fn an_entry_selects_among_the_servers_tools() {
    for (fields, has_hinted, has_return) in [
        (json!({ "disabled_tools": ["hinted"] }), false, true),
        (json!({ "excludeTools": ["return"], "enabledTools": null }), true, false),
        (json!({ "enabled_tools": ["hinted"] }), true, false),
        (json!({ "includeTools": ["hinted", "return"], "disabledTools": ["hinted"] }), false, true),
        (json!({ "enabled_tools": [] }), false, false),
    ] {
        let (folder, mut entry) = (TempDir::new().unwrap(), server::config());
        entry.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        let servers = start(folder.path(), [("own", entry)]);
        servers.wait().await;
        let tools = servers.tools();
        let has = |name| tools.specs().iter().any(|it| it.name == format!("mcp__own__{name}"));
        assert_eq!((has("hinted"), has("return")), (has_hinted, has_return), "{fields}");
        assert!(servers.take_warnings().iter().all(|it| !it.contains("has no tool")));
    }
}

#[tokio::test]
async fn a_disabled_tool_that_the_server_lacks_is_named() {
    let (folder, mut entry) = (TempDir::new().unwrap(), server::config());
    entry["disabled_tools"] = json!(["mcp__own__hinted"]);
    let servers = start(folder.path(), [("own", entry)]);
    servers.wait().await;
    assert_has(&servers.take_warnings().concat(), "it has no tool `mcp__own__hinted`");
}
