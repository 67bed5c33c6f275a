//! A run that goes on with a turn that another left unfinished.

use std::time::Duration;

use crate::support::*;

/// The history of a turn that was cut while `call_1` ran, with `call_2` not yet begun.
fn cut_in_a_call(name: &str) -> History {
    let calls = ["call_1", "call_2"].map(|id| ToolCall::new(id, name, job(id, 0)));
    let blocks = calls.map(Block::ToolCall).into();
    let reply = Message::assistant(Model::new("mock", "m").id, blocks, Usage::default());
    [Message::user("go").into(), reply.into(), Entry::call_started("call_1".into())]
        .iter()
        .collect()
}

async fn go_on(builder: AgentBuilder, so_far: TakeOver) -> Outcome {
    let options = RunOptions::new().take_over(so_far);
    builder.build().unwrap().run_with(Start::Resume(Vec::new()), options).unwrap().await
}

#[tokio::test]
async fn a_call_that_never_began_runs_and_one_that_was_running_does_not() {
    let trace = Trace::default();
    let agent = builder(&Scripted::new([Step::say("done")]), &trace).history(cut_in_a_call("act"));
    assert_eq!(go_on(agent, TakeOver::default()).await.text(), "done");
    assert_eq!(trace.all(), ["+call_2", "-call_2"]);
}

#[tokio::test]
async fn an_idempotent_call_is_made_again_under_its_own_key() {
    let (trace, history) = (Trace::default(), cut_in_a_call("pay"));
    for _ in 0..2 {
        let trace = trace.clone();
        let pay = tool("pay", "Pays.", move |_: Job, cx: ToolContext| {
            trace.push(cx.idempotency_key());
            async { Ok("paid") }
        });
        let agent = Agent::builder(Scripted::new([Step::say("done")]))
            .tool(pay.with_timing(Timing::default().idempotent()));
        go_on(agent.history(history.clone()), TakeOver::default()).await;
    }
    let keys = trace.all();
    assert_eq!(keys[..2], keys[2..]);
    assert_ne!(keys[0], keys[1]);
}

#[tokio::test(start_paused = true)]
async fn rounds_tokens_and_time_count_from_where_the_turn_was() {
    let stop = async |change: fn(&mut TakeOver)| {
        let model = Scripted::new([Step::call("act", job("a", 30)), Step::say("done")]);
        let budget = Budget::new().tokens(1_000_000).time(Duration::from_secs(60));
        let history = [Entry::from(Message::user("go"))].iter().collect();
        let mut so_far = TakeOver::default();
        change(&mut so_far);
        go_on(builder(&model, &Trace::default()).hook(budget).history(history), so_far).await.stop()
    };
    assert_eq!(stop(|_| {}).await, StopReason::Completed);
    assert_eq!(stop(|it| it.rounds = 15).await, StopReason::MaxRounds);
    assert_eq!(stop(|it| it.usage = Usage::new(1_000_000, 0)).await, StopReason::Budget);
    assert_eq!(stop(|it| it.elapsed = Duration::from_secs(45)).await, StopReason::Budget);
}
