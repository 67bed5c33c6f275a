//! Deferred calls, and resuming them in another agent.

use crate::support::*;

fn cautious(model: &Scripted, trace: &Trace) -> AgentBuilder {
    let defer_acts = |call: &ToolCall| {
        if call.name == "act" { Verdict::Defer("why".into()) } else { Verdict::Allow }
    };
    builder(model, trace).hook(Exclaim).hook(Judge(defer_acts))
}

/// An agent, rebuilt from JSON, that paused on `act a`, `act b` and a `look` behind them.
async fn paused(trace: &Trace) -> (Agent, Vec<CallId>) {
    let batch =
        Step::call("act", job("a", 0)).and_call("act", job("b", 0)).and_call("look", job("c", 0));
    let model = Scripted::new([batch, Step::say("done")]);
    let first = cautious(&model, trace).build().unwrap();
    let outcome = first.run("go").unwrap().await;
    assert_eq!((outcome.stop(), trace.all().len()), (StopReason::Paused, 0));

    let history = serde_json::from_str(&serde_json::to_string(&first.history()).unwrap()).unwrap();
    let ids = outcome.pending().iter().map(|pending| pending.call.id.clone()).collect();
    (cautious(&model, trace).history(history).build().unwrap(), ids)
}

async fn decide(agent: &Agent, id: &CallId, decision: Decision) -> Outcome {
    agent.run(Start::Resume(vec![(id.clone(), decision)])).unwrap().await
}

#[tokio::test]
async fn decisions_run_exactly_the_logged_arguments_once() {
    let trace = Trace::default();
    let (agent, ids) = paused(&trace).await;
    assert_eq!(decide(&agent, &ids[0], Decision::Approve).await.stop(), StopReason::Paused);
    assert!(decide(&agent, &ids[0], Decision::Approve).await.explanation().contains("not pending"));
    assert_eq!(decide(&agent, &ids[1], Decision::Deny("no".into())).await.text(), "done");
    assert_eq!(trace.all(), ["+a!", "-a!", "+c!", "-c!"]);
    assert_eq!(
        transcript(&agent.messages()),
        ["go", "Ok:a!", "Denied:Denied: no", "Ok:c!", "done"]
    );
}

#[tokio::test]
async fn a_new_prompt_denies_pending_calls() {
    let trace = Trace::default();
    let (agent, _) = paused(&trace).await;
    assert_eq!(agent.run("never mind").unwrap().await.pending(), []);
    assert_eq!(
        statuses(&agent),
        [ResultStatus::Denied, ResultStatus::Denied, ResultStatus::NotStarted]
    );
    assert!(trace.all().is_empty());
}

#[tokio::test]
async fn a_denial_by_a_hook_wins_over_an_approval() {
    let trace = Trace::default();
    let (agent, ids) = paused(&trace).await;
    let options = RunOptions::new().hook(Judge(|_| Verdict::Deny("rule".into())));
    agent
        .run_with(Start::Resume(vec![(ids[0].clone(), Decision::Approve)]), options)
        .unwrap()
        .await;
    assert!(trace.all().is_empty());
}

#[tokio::test]
async fn a_tool_can_leave_its_result_to_the_client() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Nothing {}
    let locate =
        tool("locate", "", |_: Nothing, _| async { Ok(ToolOutput::deferred("ask the phone")) });
    let model = Scripted::new([Step::call("locate", json!({})), Step::say("done")]);
    let agent = Agent::builder(model).tool(locate).build().unwrap();
    let pending = agent.run("go").unwrap().await.pending()[0].clone();
    assert_eq!(pending.detail, "ask the phone");
    decide(&agent, &pending.call.id, Decision::Output("Oslo".into())).await;
    assert_eq!(transcript(&agent.messages()), ["go", "Ok:Oslo", "done"]);
}

#[tokio::test]
async fn a_tool_can_ask_for_approval_itself_and_each_call_needs_its_own() {
    let pay = tool("pay", "", |_: Job, cx| async move {
        Ok(if cx.is_approved() { "paid".into() } else { ToolOutput::deferred("may I?") })
    });
    let model = Scripted::new([Step::call("pay", job("a", 0)), Step::call("pay", job("b", 0))]);
    let agent = Agent::builder(model).tool(pay).build().unwrap();
    let first = agent.run("go").unwrap().await.pending()[0].call.id.clone();
    assert_eq!(decide(&agent, &first, Decision::Approve).await.stop(), StopReason::Paused);
    assert_eq!(statuses(&agent), [ResultStatus::Ok, ResultStatus::Denied]);
}

#[tokio::test]
async fn two_decisions_on_one_call_run_nothing() {
    let trace = Trace::default();
    let (agent, ids) = paused(&trace).await;
    let both = [Decision::Approve, Decision::Deny("no".into())].map(|it| (ids[0].clone(), it));
    let outcome = agent.run(Start::Resume(both.into())).unwrap().await;
    assert!(outcome.explanation().contains("two decisions"));
    assert_eq!((outcome.pending().len(), trace.all().len()), (2, 0));
}
