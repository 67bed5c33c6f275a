//! Two copies of the service on one Postgres. Run these under `.ci/postgres`.

use agent_session::store::SessionId;
use rustix::process::Signal;
use serde_json::json;
use tokio_postgres::NoTls;

use crate::client::{Events, Server};
use crate::{ENDLESS, holds};

async fn start() -> (Server, Server) {
    let server = std::env::var("AGENT_TEST_POSTGRES_URL").expect("run this under .ci/postgres");
    // Copies on the same tables share their turns, so each test has a schema of its own.
    let schema = format!("test_{}", SessionId::random());
    let (admin, connection) = tokio_postgres::connect(&server, NoTls).await.unwrap();
    tokio::spawn(connection);
    admin.batch_execute(&format!("CREATE SCHEMA {schema}")).await.unwrap();
    let url = format!("{server}?options=-csearch_path%3D{schema}");
    tokio::join!(Server::start(&url), Server::start(&url))
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_turn_pauses_on_one_and_resumes_on_the_other() {
    let (one, two) = start().await;
    let chat = one.create("acme").await;
    let paused = chat.say("refund 7").await.result().await;
    let resumed = Events::of(chat.on(&two).decide(&paused, true).await).result().await;
    assert!(holds(&resumed["text"], "Refunded order 7 of acme"), "{resumed}");
    assert_eq!(one.stop(Signal::TERM).await.1, [""; 0]);
    assert_eq!(two.stop(Signal::TERM).await.1, [r#"refund of "7" for "acme""#]);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn two_resumes_at_once_run_the_call_once() {
    let (one, two) = start().await;
    let chat = one.create("acme").await;
    let (elsewhere, mut expected) = (chat.on(&two), Vec::new());
    for order in 10..30 {
        let paused = chat.say(&format!("refund {order}")).await.result().await;
        let (here, there) =
            tokio::join!(chat.decide(&paused, true), elsewhere.decide(&paused, true));
        let mut completed = 0;
        for response in [here, there].into_iter().filter(|it| it.status() != 409) {
            completed += usize::from(Events::of(response).result().await["stop"] == "completed");
        }
        assert_eq!(completed, 1);
        expected.push(format!(r#"refund of "{order}" for "acme""#));
    }
    let mut printed = [one.stop(Signal::TERM).await.1, two.stop(Signal::TERM).await.1].concat();
    printed.sort();
    assert_eq!(printed, expected);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn after_a_kill_mid_tool_the_other_goes_on_and_repeats_nothing() {
    let (one, two) = start().await;
    let chat = one.create("acme").await;
    let elsewhere = chat.on(&two);
    let mut events = chat.say(ENDLESS).await;
    events.until("tool_progress").await;
    assert_eq!(elsewhere.post("/decisions", json!([])).await.status(), 409);
    assert_eq!(one.stop(Signal::KILL).await.1.len(), 1);

    let result = elsewhere.follow_after(&events.last_id).await.result().await;
    assert!(result["stop"] == "completed" && holds(&result["text"], "Outcome unknown"), "{result}");
    assert_eq!(two.stop(Signal::TERM).await.1, [""; 0]);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn the_other_copy_follows_steers_and_aborts() {
    let (one, two) = start().await;
    let chat = one.create("acme").await;
    let (elsewhere, _events) = (chat.on(&two), chat.say(ENDLESS).await);
    let mut events = Events::of(elsewhere.get("/events").await);
    events.until("tool_progress").await;
    assert_eq!(elsewhere.post("/steer", json!({ "text": "too late" })).await.status(), 202);
    assert_eq!(elsewhere.post("/abort", json!(null)).await.status(), 202);
    let result = events.result().await;
    assert!(result["stop"] == "aborted" && holds(&result["undelivered"], "too late"), "{result}");
}
