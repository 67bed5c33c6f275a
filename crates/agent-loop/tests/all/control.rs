//! Abort, steering, follow-ups, re-entry and subscribers.

use std::time::Duration;

use tokio::time::Instant;

use crate::support::*;

#[tokio::test]
async fn text_seen_before_an_abort_stays_and_is_marked() {
    let agent = agent(&Scripted::new([Step::say("half").then_stall()]));
    let mut run = agent.run("go").unwrap();
    until(&mut run, "text_delta").await;
    agent.steer("unread").unwrap();
    agent.follow_up("later").unwrap();
    agent.abort();
    let outcome = run.await;
    assert_eq!((outcome.stop(), outcome.text()), (StopReason::Aborted, "half"));
    assert_eq!(outcome.undelivered(), ["unread".into(), "later".into()]);
    assert_eq!(transcript(&agent.messages()), ["go", "half\n\n[interrupted]"]);
}

#[tokio::test(start_paused = true)]
async fn an_abort_mid_batch_keeps_what_finished_and_starts_nothing_more() {
    let batch =
        Step::call("act", job("a", 0)).and_call("act", job("b", 99)).and_call("act", job("c", 0));
    let agent = agent(&Scripted::new([batch]));
    let mut run = agent.run("go").unwrap();
    until(&mut run, "tool_finished").await;
    until(&mut run, "tool_progress").await;
    drop(run);
    assert_eq!(agent.idle().await.unwrap().stop(), StopReason::Aborted);
    assert_eq!(
        statuses(&agent),
        [ResultStatus::Ok, ResultStatus::Interrupted, ResultStatus::NotStarted]
    );
}

#[tokio::test(start_paused = true)]
async fn unread_events_hold_the_run_back_but_never_an_abort() {
    let agent = agent(&Scripted::new([Step::say("word ".repeat(200))]));
    let mut run = agent.run("go").unwrap();
    assert!(tokio::time::timeout(Duration::from_secs(60), agent.idle()).await.is_err());
    let aborted = Instant::now();
    agent.abort();
    let outcome = agent.idle().await.unwrap();
    assert_eq!(aborted.elapsed(), Duration::ZERO);

    let mut seen = String::new();
    while let Some(event) = run.next().await {
        if let Event::TextDelta { text, .. } = event {
            seen += &text;
        }
    }
    assert_eq!(seen, outcome.text());
}

#[tokio::test(start_paused = true)]
async fn steering_follows_the_whole_batch_and_follow_ups_wait_for_the_answer() {
    let batch = Step::call("act", job("a", 1)).and_call("act", job("b", 1));
    let agent = agent(&Scripted::new([batch, Step::say("one"), Step::say("two")]));
    let mut run = agent.run("go").unwrap();
    until(&mut run, "tool_started").await;
    agent.follow_up("then").unwrap();
    agent.steer("now").unwrap();
    assert_eq!(run.await.text(), "two");
    assert_eq!(transcript(&agent.messages()), ["go", "Ok:a", "Ok:b", "now", "one", "then", "two"]);
    assert_eq!(agent.steer("late").unwrap_err().into_input(), "late".into());
}

#[tokio::test]
async fn steering_during_the_final_answer_earns_another_round() {
    let agent = agent(&Scripted::new([Step::say("word ".repeat(200)), Step::say("changed")]));
    let mut run = agent.run("go").unwrap();
    until(&mut run, "text_delta").await;
    agent.steer("wait").unwrap();
    assert_eq!(run.await.text(), "changed");
}

#[tokio::test(start_paused = true)]
async fn re_entry_is_refused_but_a_run_after_an_abort_waits_its_turn() {
    let agent = agent(&Scripted::new([Step::call("act", job("a", 99)), Step::say("second")]));
    let mut first = agent.run("one").unwrap();
    until(&mut first, "tool_progress").await;
    assert!(agent.is_running());
    assert!(agent.run("two").unwrap_err().to_string().contains("steer"));
    assert!(agent.clear().is_err());

    drop(first);
    assert_eq!(agent.run("two").unwrap().await.text(), "second");
    assert_eq!((statuses(&agent), agent.is_running()), (vec![ResultStatus::Interrupted], false));
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_still_cleaning_up_cannot_undo_a_clear() {
    let agent = agent(&Scripted::new([Step::call("act", job("a", 99))]));
    let mut run = agent.run("go").unwrap();
    until(&mut run, "tool_progress").await;
    agent.abort();
    agent.clear().unwrap();
    run.await;
    assert_eq!(agent.message_count(), 0);
}

#[tokio::test]
async fn a_slow_subscriber_is_told_what_it_missed_and_slows_nobody() {
    let agent = agent(&Scripted::from_fn(|_| Step::say("word ".repeat(250))));
    let mut subscription = agent.subscribe();
    for _ in 0..5 {
        assert_eq!(agent.run("go").unwrap().await.stop(), StopReason::Completed);
    }
    assert!(matches!(subscription.next().await, Some(Event::Lagged { missed: 246, .. })));
}

#[tokio::test]
async fn the_callers_token_aborts_the_run_but_is_never_cancelled_by_it() {
    let agent = agent(&Scripted::new([Step::say("done"), Step::say("x").then_stall()]));
    let token = CancellationToken::new();
    let options = || RunOptions::new().cancellation(token.clone());
    agent.run_with("one", options()).unwrap().await;
    assert!(!token.is_cancelled());
    let run = agent.run_with("two", options()).unwrap();
    token.cancel();
    assert_eq!(run.await.stop(), StopReason::Aborted);
}

#[tokio::test(start_paused = true)]
async fn an_abort_reaches_the_run_that_the_latest_is_queued_behind() {
    struct NeverDone;
    #[async_trait]
    impl Hook for NeverDone {
        async fn on_end(&self, turn: &Turn, _: StopReason) -> Result<(), HookError> {
            turn.notify("saving").await;
            std::future::pending().await
        }
    }
    let agent = agent(&Scripted::new([Step::say("done")]));
    let mut first = agent.run_with("one", RunOptions::new().hook(NeverDone)).unwrap();
    until(&mut first, "notice").await;
    let second = agent.run("two").unwrap();
    agent.abort();
    let ended = tokio::time::timeout(std::time::Duration::from_secs(60), second).await;
    assert_eq!(ended.unwrap().stop(), StopReason::Aborted);
}
