//! Two copies of the service on one Postgres. Run these under `.ci/postgres`.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use crate::client::{Events, Server};
use crate::{ENDLESS, holds};

async fn start() -> (Server, Server) {
    let url = std::env::var("AGENT_TEST_POSTGRES_URL").expect("run this under .ci/postgres");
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

    let resume_once_the_lease_runs_out = async {
        loop {
            match elsewhere.post("/decisions", json!([])).await {
                busy if busy.status() == 409 => {
                    tokio::time::sleep(Duration::from_millis(200)).await
                }
                response => return Events::of(response).result().await,
            }
        }
    };
    let result = tokio::time::timeout(Duration::from_secs(60), resume_once_the_lease_runs_out);
    let result = result.await.unwrap();
    assert!(result["stop"] == "completed" && holds(&result["text"], "Outcome unknown"), "{result}");
    assert_eq!(two.stop(Signal::TERM).await.1, [""; 0]);
}
