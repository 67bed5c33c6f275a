//! Servers that misbehave.

use std::process::Command;
use std::time::Duration;

use agent_mcp::{ServerState, Servers};
use agent_protocol::ToolResult;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::faulty_server::{HARMLESS, Http, PLAIN, SILENT, on_http, on_stdio};
use crate::{assert_has, call, start};

/// Turns a hang into a failure. It is far below the ten minutes that a call gets by default.
const HANG: Duration = Duration::from_secs(60);

/// The limit in the test of random faults. A call that outlasts it by [`SLACK`] has not kept it.
const LIMIT: Duration = Duration::from_millis(300);
const SLACK: Duration = Duration::from_secs(5);

async fn started(entry: Value) -> Servers {
    let servers = start("/".as_ref(), [("own", entry)]);
    servers.wait().await;
    servers
}

async fn on_both(timeout_s: Option<f64>) -> [Servers; 2] {
    let (mut stdio, mut http) = (on_stdio(), on_http(Http::default()).await.0);
    (stdio["timeout_s"], http["timeout_s"]) = (json!(timeout_s), json!(timeout_s));
    [started(stdio).await, started(http).await]
}

/// Calls a tool that, but for `fault`, says `answer`.
async fn call_with_fault(servers: &Servers, fault: &str, answer: &str) -> ToolResult {
    let result = json!({ "content": [{ "type": "text", "text": answer }] });
    let calling = call(servers, "return", json!({ "fault": fault, "result": result }));
    timeout(HANG, calling).await.unwrap_or_else(|_| panic!("the call with {fault:?} hangs"))
}

async fn state_of(servers: &Servers) -> ServerState {
    servers.status().await.remove(0).state
}

#[tokio::test]
async fn an_answer_is_found_among_other_text() {
    for servers in on_both(None).await {
        for fault in HARMLESS {
            assert_eq!(call_with_fault(&servers, fault, fault).await.text(), fault);
        }
    }
}

#[tokio::test]
async fn a_plain_fault_fails_its_call_at_once() {
    for servers in on_both(None).await {
        for (fault, words) in PLAIN {
            assert_has(&call_with_fault(&servers, fault, "").await.text(), words);
        }
        assert!(
            matches!(state_of(&servers).await, ServerState::Down(why) if why.contains("flooded"))
        );
    }
}

#[tokio::test]
async fn a_post_that_brings_no_answer_fails_and_the_server_shows_as_down() {
    let servers = started(on_http(Http::default()).await.0).await;
    for fault in ["202", "another id as JSON"] {
        assert_has(&call_with_fault(&servers, fault, "").await.text(), "sent no answer");
        assert!(matches!(state_of(&servers).await, ServerState::Down(_)));
    }
}

#[tokio::test]
async fn an_accepted_call_may_be_answered_on_the_stream_of_the_session() {
    let own_stream = Some(tokio::sync::broadcast::Sender::new(1));
    let (entry, state) = on_http(Http { session: Some(1), own_stream, ..Http::default() }).await;
    let servers = started(entry).await;
    state.subscribe().wait_for(|it| it.openings > 0).await.unwrap();
    assert_eq!(call_with_fault(&servers, "202", "late").await.text(), "late");
    tokio::time::pause();
    tokio::time::sleep(HANG).await;
    assert_eq!(state_of(&servers).await, ServerState::Connected);
}

#[tokio::test]
async fn after_a_time_out_a_server_is_kept_only_if_it_still_answers() {
    let mut entry = on_stdio();
    entry["timeout_s"] = 0.2.into();
    let servers = started(entry).await;
    assert_has(&call_with_fault(&servers, "silence", "").await.text(), "timed out after 200ms");
    assert_eq!(state_of(&servers).await, ServerState::Connected);

    call_with_fault(&servers, "endless logs", "").await;
    assert_eq!(state_of(&servers).await, ServerState::Down("it has stopped answering".into()));
}

#[tokio::test]
async fn a_server_that_is_busy_at_the_start_is_tried_again() {
    let servers = started(on_http(Http { busy_for: 2, ..Http::default() }).await.0).await;
    assert_eq!(state_of(&servers).await, ServerState::Connected);

    let servers = started(on_http(Http { busy_for: 4, ..Http::default() }).await.0).await;
    assert_has(&servers.take_warnings().concat(), "503");
    let joining = async {
        while servers.tools().specs().is_empty() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(HANG, joining).await.unwrap();
}

#[tokio::test]
async fn a_stream_that_closes_at_once_is_not_opened_again_at_once() {
    let (entry, state) = on_http(Http { session: Some(1), ..Http::default() }).await;
    let _servers = started(entry).await;
    // The waits from the second to the sixth opening are 7.5 s, and a slow machine only adds to them.
    let mut seen = state.subscribe();
    drop(timeout(HANG, seen.wait_for(|it| it.openings >= 2)).await.unwrap());
    assert!(
        timeout(Duration::from_millis(500), seen.wait_for(|it| it.openings >= 6)).await.is_err()
    );
}

#[tokio::test]
async fn the_model_is_told_once_of_a_session_that_expired() {
    let (entry, state) = on_http(Http { session: Some(1), ..Http::default() }).await;
    let servers = started(entry).await;
    assert_eq!(call_with_fault(&servers, "none", "a").await.text(), "a");
    state.send_modify(|state| state.session = Some(2));
    assert_has(&call_with_fault(&servers, "none", "b").await.text(), "had restarted");
    assert_eq!(call_with_fault(&servers, "none", "c").await.text(), "c");
}

/// It runs in a process of its own, so that the memory of other tests does not count.
/// `AGENT_TEST_SEED=N` tries another sequence.
#[tokio::test]
async fn with_faults_at_random_every_call_ends_and_memory_stays_bounded() {
    const IS_ALONE: &str = "FAULT_TEST_IS_ALONE";
    const MAX_GROWTH_KIB: u64 = 48 * 1024;
    if std::env::var_os(IS_ALONE).is_none() {
        let this_test = std::thread::current().name().unwrap().to_owned();
        let mut alone = Command::new(std::env::current_exe().unwrap());
        let output = alone.args(["--exact", &this_test]).env(IS_ALONE, "1").output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        return assert!(printed.contains("ok. 1 passed"), "{printed}");
    }
    let seed = std::env::var("AGENT_TEST_SEED").map_or(20, |seed| seed.parse().unwrap());
    let [stdio, http] = on_both(Some(LIMIT.as_secs_f64())).await;
    let before = peak_memory_kib();
    let check_memory = || {
        if let (Some(before), Some(after)) = (before, peak_memory_kib()) {
            assert!(after < before + MAX_GROWTH_KIB, "it grew from {before} to {after} KiB");
        }
    };
    tokio::join!(call_at_random(&stdio, seed), call_at_random(&http, seed + 1));

    // No time limit ends a flood that comes between calls.
    call_with_fault(&stdio, "pings after the answer", "").await;
    while state_of(&stdio).await == ServerState::Connected {
        check_memory();
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    check_memory();
}

/// Has each fault twice, in a random order, with one to three calls under way at a time.
async fn call_at_random(servers: &Servers, seed: u64) {
    let others = ["crash", "202", "another id as JSON"];
    let mut faults = [&HARMLESS[..], &PLAIN.map(|it| it.0), &SILENT, &others].concat().repeat(2);
    let mut random = fastrand::Rng::with_seed(seed);
    random.shuffle(&mut faults);
    while !faults.is_empty() {
        let batch = faults.split_off(faults.len().saturating_sub(random.usize(1..=3)));
        let calls = batch.into_iter().map(|fault| (fault, format!("<{}>", random.u64(..))));
        let check = async |(fault, answer): (&str, String)| {
            let result = timeout(LIMIT + SLACK, call_with_fault(servers, fault, &answer)).await;
            let result = result.unwrap_or_else(|_| panic!("{fault}: the limit was not kept"));
            let is_own = result.text().starts_with(&answer) && !SILENT.contains(&fault);
            assert!(result.is_error() || is_own, "{fault}: {}", result.text());
        };
        futures_util::future::join_all(calls.map(check)).await;
        let recovering = async { while call_with_fault(servers, "none", "up").await.is_error() {} };
        timeout(HANG, recovering).await.expect("the server comes back");
    }
}

/// Only Linux tells it.
fn peak_memory_kib() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()
}
