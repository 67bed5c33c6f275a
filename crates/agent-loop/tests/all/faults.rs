//! A provider that fails.

use std::time::Duration;

use tokio::time::Instant;

use crate::support::*;

fn asking_to_wait(seconds: u64) -> Step {
    let mut error = fault(ErrorKind::RateLimit);
    error.retry_after = Some(Duration::from_secs(seconds));
    Step::fail(error)
}

#[tokio::test(start_paused = true)]
async fn a_cut_answer_is_retried_counted_and_not_kept() {
    let cut = Step::say("half").usage(Usage::new(5, 1)).then_fail(fault(ErrorKind::Network));
    let agent = agent(&Scripted::new([cut, Step::say("whole").usage(Usage::new(5, 2))]));
    let mut run = agent.run("go").unwrap();
    assert!(matches!(
        until(&mut run, "retry").await,
        Event::Retry { attempt: 1, wait_ms: 375..=500, .. }
    ));
    assert_eq!(run.await.usage(), Usage::new(10, 3));
    assert_eq!(transcript(&agent.messages()), ["go", "whole"]);
}

#[tokio::test(start_paused = true)]
async fn retries_are_bounded_and_only_for_what_waiting_can_cure() {
    for (kind, requests) in [(ErrorKind::Server, 5), (ErrorKind::Auth, 1), (ErrorKind::Quota, 1)] {
        let model = Scripted::from_fn(move |_| Step::fail(fault(kind)));
        let outcome = agent(&model).run("go").unwrap().await;
        assert!(matches!(outcome.error(), Some(RunError::Provider(error)) if error.kind == kind));
        assert_eq!(model.requests().len(), requests);
    }
}

#[tokio::test(start_paused = true)]
async fn an_asked_wait_is_honoured_cut_by_an_abort_or_reported_if_very_long() {
    let agent = agent(&Scripted::new([
        asking_to_wait(7),
        Step::say("ok"),
        asking_to_wait(100),
        asking_to_wait(3600),
    ]));
    let started = Instant::now();
    assert_eq!(agent.run("one").unwrap().await.text(), "ok");

    let mut run = agent.run("two").unwrap();
    until(&mut run, "retry").await;
    agent.abort();
    assert_eq!(run.await.stop(), StopReason::Aborted);

    assert!(agent.run("three").unwrap().await.explanation().contains("3600 s"));
    assert_eq!(started.elapsed().as_secs(), 7);
}

#[tokio::test]
async fn work_before_a_failure_is_kept_and_resumed_without_a_prompt() {
    let model = Scripted::new([
        Step::call("act", job("a", 0)),
        Step::fail(fault(ErrorKind::Auth)),
        Step::say("done"),
    ]);
    let agent = agent(&model);
    assert_eq!(agent.run("go").unwrap().await.into_result().unwrap_err().to_string(), "the fault");
    agent.run(Start::Resume(Vec::new())).unwrap().await;
    assert_eq!(transcript(&agent.messages()), ["go", "Ok:a", "done"]);
}

#[tokio::test]
async fn rejected_reasoning_is_dropped_once() {
    let thoughtful = vec![
        Block::Reasoning(Reasoning::new("hmm")),
        Block::ToolCall(ToolCall::new("a", "look", job("a", 0))),
    ];
    let mut stale = fault(ErrorKind::InvalidRequest);
    stale.stale_reasoning = true;
    let model = Scripted::new([
        Step::reply(Reply::new(thoughtful, Finish::Complete)),
        Step::fail(stale.clone()),
        Step::fail(stale),
    ]);
    assert_eq!(agent(&model).run("go").unwrap().await.explanation(), "the fault");
    let blocks: Vec<usize> =
        model.requests()[1..].iter().map(|request| request.messages()[1].blocks().len()).collect();
    assert_eq!(blocks, [2, 1]);
}

#[tokio::test]
async fn a_panicking_provider_ends_the_run_and_frees_the_agent() {
    let agent = agent(&Scripted::from_fn(|request| {
        if request.messages().len() == 1 { panic!("boom") } else { Step::say("ok") }
    }));
    assert!(
        matches!(agent.run("one").unwrap().await.error(), Some(RunError::Crash(why)) if why == "boom")
    );
    assert_eq!(agent.run("two").unwrap().await.text(), "ok");
}

#[tokio::test]
async fn rejected_reasoning_is_not_retried_for_ever_when_a_hook_adds_to_each_request() {
    struct Clock;
    #[async_trait]
    impl Hook for Clock {
        async fn before_request(&self, _: &Turn) -> Result<Vec<Entry>, HookError> {
            Ok(vec![Message::notice("clock", "It is noon.").into()])
        }
    }
    let mut stale = fault(ErrorKind::InvalidRequest);
    stale.stale_reasoning = true;
    let failures = std::iter::repeat_n(Step::fail(stale), 9);
    let model = Scripted::new([Step::call("look", job("a", 0))].into_iter().chain(failures));
    builder(&model, &Trace::default()).hook(Clock).build().unwrap().run("go").unwrap().await;
    assert_eq!(model.requests().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn steering_during_a_wait_is_read_by_the_retry() {
    let agent = agent(&Scripted::new([asking_to_wait(30), Step::say("in Celsius")]));
    let mut run = agent.run("go").unwrap();
    until(&mut run, "retry").await;
    agent.steer("use Celsius").unwrap();
    assert_eq!(run.await.rounds(), 1);
    assert_eq!(transcript(&agent.messages()), ["go", "use Celsius", "in Celsius"]);
}
