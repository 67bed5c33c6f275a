//! A turn that nobody disturbs.

use futures_util::StreamExt;

use crate::support::*;

#[tokio::test]
async fn events_tell_the_story_of_a_turn_and_end_with_its_outcome() {
    let model = Scripted::new([
        Step::call("look", job("a", 0)).usage(Usage::new(10, 1)),
        Step::say("done").usage(Usage::new(20, 2)),
    ]);
    let events: Vec<Event> = agent(&model).run("go").unwrap().collect().await;
    let story = "message round_started usage message tool_started tool_progress tool_finished \
                 round_started text_delta usage message result";
    assert_eq!(events.iter().map(kind).collect::<Vec<_>>().join(" "), story);
    let usage = json!({"input": 30, "output": 3, "cache_read": 0, "cache_write": 0});
    let result = json!({"type": "result", "stop": "completed", "text": "done", "session_id": null, "usage": usage,
        "error": null, "explanation": "completed", "rounds": 2, "pending": [], "undelivered": []});
    assert_eq!(serde_json::to_value(events.last()).unwrap(), result);
}

#[tokio::test(start_paused = true)]
async fn neighbouring_reads_overlap_and_any_other_call_runs_alone() {
    let batch = Step::call("look", job("slow", 2))
        .and_call("look", job("fast", 1))
        .and_call("act", job("act", 1))
        .and_call("look", job("last", 1));
    let (model, trace) = (Scripted::new([batch, Step::say("done")]), Trace::default());
    let agent = builder(&model, &trace).build().unwrap();
    agent.run("go").unwrap().await;
    assert_eq!(trace.all(), ["+slow", "+fast", "-fast", "-slow", "+act", "-act", "+last", "-last"]);
    assert_eq!(
        transcript(&agent.messages()),
        ["go", "Ok:slow", "Ok:fast", "Ok:act", "Ok:last", "done"]
    );
}

#[tokio::test(start_paused = true)]
async fn at_most_eight_reads_run_at_once() {
    let batch =
        (0..19).fold(Step::call("look", job("x", 1)), |step, _| step.and_call("look", job("x", 1)));
    let started = tokio::time::Instant::now();
    agent(&Scripted::new([batch, Step::say("done")])).run("go").unwrap().await;
    assert_eq!(started.elapsed().as_secs(), 3);
}

#[tokio::test]
async fn bad_calls_and_empty_answers_never_spoil_the_history() {
    let calls = [
        ToolCall::parse("", "", "{}"),
        ToolCall::parse("x", "look", "{"),
        ToolCall::parse("x", "nope", ""),
    ];
    let bad = Step::reply(Reply::new(calls.map(Block::ToolCall).into(), Finish::Complete));
    let agent = agent(&Scripted::new([bad.clone(), bad, Step::say(" "), Step::say("fine")]));
    assert_eq!(agent.run("go").unwrap().await.text(), "fine");
    assert_eq!(statuses(&agent), [ResultStatus::Error; 6]);

    let messages = agent.messages();
    let ids: std::collections::HashSet<_> =
        messages.iter().flat_map(Message::calls).map(|call| &call.id).collect();
    assert_eq!(ids.len(), 6);
}

#[tokio::test]
async fn calls_in_a_cut_or_refused_reply_never_run_and_the_run_can_be_taken_up() {
    for (finish, stop) in
        [(Finish::MaxTokens, StopReason::MaxTokens), (Finish::Refusal, StopReason::Refusal)]
    {
        let blocks =
            vec![Block::text("I will"), Block::ToolCall(ToolCall::new("a", "act", job("a", 0)))];
        let (model, trace) = (
            Scripted::new([Step::reply(Reply::new(blocks, finish)), Step::say("more")]),
            Trace::default(),
        );
        let agent = builder(&model, &trace).build().unwrap();
        let outcome = agent.run("go").unwrap().await;
        assert_eq!((outcome.stop(), outcome.text(), trace.all().len()), (stop, "I will", 0));
        assert_eq!(agent.run(Start::Resume(Vec::new())).unwrap().await.text(), "more");
    }
}

#[tokio::test]
async fn a_new_model_is_a_rebase_with_a_reason() {
    let agent = agent(&Scripted::new([Step::say("one")]));
    agent.run("go").unwrap().await;
    agent.set_provider(Scripted::new([Step::say("two")]).with_model(Model::new("other", "model")));
    let event = until(&mut agent.run("again").unwrap(), "rebased").await;
    assert!(
        matches!(event, Event::Rebased { reason, .. } if reason == "the model is now other/model")
    );
}

#[tokio::test]
async fn an_empty_prompt_or_an_empty_resume_is_an_error_that_sends_nothing() {
    let model = Scripted::new([]);
    for start in [Start::from(" "), Start::Resume(Vec::new())] {
        assert!(matches!(
            agent(&model).run(start).unwrap().await.error(),
            Some(RunError::Misuse(_))
        ));
    }
    assert!(model.requests().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_dropped_query_leaves_its_history_with_the_caller() {
    let model = std::sync::Arc::new(Scripted::new([Step::say("").then_stall()]));
    let mut history = History::new();
    let turn = query(&mut history, model, "go", RunOptions::new(), event_channel().0);
    assert!(tokio::time::timeout(std::time::Duration::from_secs(1), turn).await.is_err());
    assert_eq!(transcript(history.messages()), ["go"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_agent_a_run_and_a_tool_with_a_non_sync_future_can_be_spawned() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Nothing {}
    let not_sync = tool("cell", "", |_: Nothing, _| async {
        let cell = std::cell::Cell::new("held");
        tokio::task::yield_now().await;
        Ok(cell.get())
    });
    let model = Scripted::new([Step::call("cell", json!({})), Step::say("done")]);
    let agent = Agent::builder(model).tool(not_sync).build().unwrap();
    let handle = agent.clone();
    let run = tokio::spawn(async move { handle.run("go") }).await.unwrap().unwrap();
    tokio::spawn(async { run.await }).await.unwrap();
    assert_eq!(transcript(&agent.messages()), ["go", "Ok:held", "done"]);
}
