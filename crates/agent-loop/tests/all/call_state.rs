//! The values that hooks keep with a call.

use std::sync::Arc;

use crate::support::*;

/// A call's first label. `_alive` counts the values that have not been dropped.
struct Label {
    text: String,
    _alive: Arc<()>,
}

/// Keeps each call's label, and notes what it finds at each later stage.
#[derive(Clone, Default)]
struct Keeper {
    seen: Trace,
    alive: Arc<()>,
}

#[async_trait]
impl Hook for Keeper {
    async fn rewrite_call(&self, turn: &Turn, call: &ToolCall) -> Result<Option<Value>, HookError> {
        let text = call.arguments["label"].as_str().unwrap_or("none").to_owned();
        turn.set_for_call(&call.id, Label { text, _alive: self.alive.clone() });
        turn.set_for_call(&call.id, 1_u8);
        Ok(None)
    }

    async fn before_tool(&self, turn: &Turn, call: &PreparedCall) -> Result<Verdict, HookError> {
        turn.set_for_call(&call.call().id, 2_u8);
        Ok(Verdict::Allow)
    }

    async fn after_tool(
        &self,
        turn: &Turn,
        call: &ToolCall,
        result: &mut ToolResult,
    ) -> Result<(), HookError> {
        let label = turn.take_for_call::<Label>(&call.id).map(|label| label.text);
        let numbers = [turn.take_for_call::<u8>(&call.id), turn.take_for_call::<u8>(&call.id)];
        assert_eq!(numbers, [Some(2), None]);
        self.seen.push(format!("{}={}", result.text(), label.unwrap_or_default()));
        Ok(())
    }

    async fn on_end(&self, turn: &Turn, _: StopReason) -> Result<(), HookError> {
        let before = Arc::strong_count(&self.alive);
        for call in turn.history().messages().iter().flat_map(Message::calls) {
            assert!(turn.take_for_call::<Label>(&call.id).is_none());
            turn.set_for_call(&call.id, self.alive.clone());
        }
        assert_eq!(Arc::strong_count(&self.alive), before, "an ended call took a value");
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn each_call_keeps_its_own_values_in_sub_agents_too() {
    let looks = Step::call("look", job("a", 2)).and_call("look", job("b", 1));
    let child = Scripted::new([Step::call("look", job("c", 0)), Step::say("report")]);
    let child = builder(&child, &Trace::default()).into_tool("child", "").unwrap();
    let model =
        Scripted::new([looks.and_call("child", json!({ "prompt": "go" })), Step::say("ok")]);
    let keeper = Keeper::default();
    let agent = builder(&model, &Trace::default()).tool(child).hook(keeper.clone());

    agent.build().unwrap().run("go").unwrap().await.into_result().unwrap();
    assert_eq!(keeper.seen.all(), ["b=b", "a=a", "c=c", "report=none"]);
}

#[tokio::test]
async fn values_end_with_a_call_that_is_unknown_denied_deferred_or_held() {
    let calls = Step::call("missing", job("unknown", 0))
        .and_call("act", job("denied", 0))
        .and_call("act", job("deferred", 0))
        .and_call("act", job("held", 0));
    let judge = Judge(|call| match call.arguments["label"].as_str() {
        Some("denied") => Verdict::Deny("no".into()),
        Some("deferred") => Verdict::Defer(Value::Null),
        _ => Verdict::Allow,
    });
    let (model, keeper) = (Scripted::new([calls, Step::say("ok")]), Keeper::default());
    let agent = builder(&model, &Trace::default()).hook(keeper.clone()).hook(judge);
    let agent = agent.build().unwrap();

    let paused = agent.run("go").unwrap().await;
    assert_eq!(paused.stop(), StopReason::Paused);
    let approval = vec![(paused.pending()[0].call.id.clone(), Decision::Approve)];
    agent.run(Start::Resume(approval)).unwrap().await.into_result().unwrap();
    assert_eq!(keeper.seen.all(), ["deferred=", "held=held"]);
}

#[tokio::test(start_paused = true)]
async fn values_end_with_a_call_that_is_aborted_before_it_starts() {
    let model = Scripted::new([Step::call("look", job("a", 9)).and_call("act", job("b", 0))]);
    let keeper = Keeper::default();
    let agent = builder(&model, &Trace::default()).hook(keeper.clone()).build().unwrap();

    let mut run = agent.run("go").unwrap();
    until(&mut run, "tool_progress").await;
    agent.abort();
    assert_eq!(run.await.stop(), StopReason::Aborted);
    assert_eq!(statuses(&agent), [ResultStatus::Interrupted, ResultStatus::NotStarted]);
}
