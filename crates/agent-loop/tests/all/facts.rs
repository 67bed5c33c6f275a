//! Facts and details in events and the history, and events read back from JSON.

use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};

use crate::support::*;

/// Its content is always `key=secret`, and its details differ each time.
fn command() -> impl Tool {
    let runs = AtomicI32::new(0);
    let run = move |_: Job, _| {
        let mut command = CommandRun::new("env", CommandState::Exited);
        command.status = Some(runs.fetch_add(1, Ordering::Relaxed));
        command.output = Some(Excerpt::new("key=secret"));
        std::future::ready(Ok(ToolOutput::from("key=secret").with_details(command)))
    };
    tool("command", "", run).with_effects(|_| Effect::Command("env".into()).into())
}

async fn events_of(agent: &Agent, start: impl Into<Start>) -> Vec<Value> {
    let (mut run, mut events) = (agent.run(start).unwrap(), Vec::new());
    while let Some(event) = run.next().await {
        events.push(json!(event));
    }
    events
}

fn field(events: &[Value], kind: &str, pointer: &str) -> Value {
    let events = events.iter().filter(|event| event["type"] == kind);
    events.map(|event| event.pointer(pointer).cloned().unwrap_or_default()).collect()
}

#[tokio::test]
async fn every_ending_has_facts_in_its_event_and_in_a_reloaded_history() {
    let calls = Step::call("command", job("runs", 0))
        .and_call("missing", job("unknown", 0))
        .and_call("command", job("denied", 0))
        .and_call("command", job("deferred", 0));
    let judge = Judge(|call| match call.arguments["label"].as_str() {
        Some("denied") => Verdict::Deny("not now".into()),
        Some("deferred") => Verdict::Defer(Value::Null),
        _ => Verdict::Allow,
    });
    let model = Scripted::new([calls, Step::say("done")]);
    let agent = Agent::builder(model).tool(command()).hook(judge).build().unwrap();
    let mut events = events_of(&agent, "go").await;
    let pending = agent.history().pending()[0].call.id.clone();
    let decision = (pending, Decision::Failure("elsewhere".into()));
    events.extend(events_of(&agent, Start::Resume(vec![decision])).await);

    let facts = json!([
        { "kind": "execute", "title": "runs" },
        { "kind": "other", "title": "unknown" },
        { "kind": "execute", "title": "denied" },
        { "kind": "execute", "title": "deferred" },
    ]);
    assert_eq!(field(&events, "tool_started", "/facts"), json!([facts[0]]));
    assert_eq!(field(&events, "tool_finished", "/facts"), facts);
    assert_eq!(field(&events, "tool_finished", "/result/facts"), facts);
    assert_eq!(
        field(&events, "tool_finished", "/result/details")[2],
        json!({ "denial": "not now" })
    );

    let reloaded: History = serde_json::from_value(json!(agent.history())).unwrap();
    let results = Vec::from_iter(reloaded.messages().iter().flat_map(Message::results));
    assert_eq!(json!(results), field(&events, "tool_finished", "/result"));
}

#[tokio::test]
async fn details_that_differ_do_not_hide_a_repetition() {
    let model = Scripted::from_fn(|_| Step::call("command", job("same", 0)));
    let outcome = Agent::builder(model).tool(command()).build().unwrap().run("go").unwrap().await;
    assert_eq!((outcome.stop(), outcome.rounds()), (StopReason::Repetition, 6));
}

#[tokio::test]
async fn details_do_not_show_what_a_hook_took_out_of_the_content() {
    struct Change(fn(&mut ToolResult));
    #[async_trait]
    impl Hook for Change {
        async fn after_tool(
            &self,
            _: &Turn,
            _: &ToolCall,
            result: &mut ToolResult,
        ) -> Result<(), HookError> {
            self.0(result);
            Ok(())
        }
    }
    let redact = Change(|it| it.content = [Content::text("key=***")].into());
    let replace = Change(|it| *it = ToolResult::from_text("id".into(), ResultStatus::Ok, "no"));
    let append = Change(|it| it.content = [it.content[0].clone(), Content::text("more")].into());
    let reword = Change(|it| {
        it.content = [Content::text("other words")].into();
        it.details = it.details.as_deref().cloned().map(Arc::new);
    });
    for (hook, output, status) in [
        (redact, Value::Null, json!(0)),
        (replace, Value::Null, Value::Null),
        (append, json!("key=secret"), json!(0)),
        (reword, json!("key=secret"), json!(0)),
    ] {
        let model = Scripted::new([Step::call("command", job("a", 0)), Step::say("done")]);
        let agent = Agent::builder(model).tool(command()).hook(hook).build().unwrap();
        let result = &field(&events_of(&agent, "go").await, "tool_finished", "/result")[0];
        let command = &result["details"]["command"];
        assert_eq!((&command["output"]["text"], &command["status"]), (&output, &status));
        assert_eq!(result["facts"]["kind"], "execute");
    }
}

#[tokio::test]
async fn a_sub_agents_calls_are_listed_whether_it_finishes_or_not() {
    for last in [Step::say("report"), Step::fail(fault(ErrorKind::Auth))] {
        let child = Scripted::new([Step::call("command", job("inner", 0)), last]);
        let child = Agent::builder(child).tool(command()).into_tool("child", "").unwrap();
        let model =
            Scripted::new([Step::call("child", json!({ "prompt": "go" })), Step::say("ok")]);
        let agent = Agent::builder(model).tool(child).build().unwrap();
        let call = json!({
            "name": "command",
            "facts": { "kind": "execute", "title": "inner" },
            "status": "ok",
            "details": { "command": { "line": "env", "state": "exited", "status": 0 } },
        });
        let events = events_of(&agent, "go").await;
        assert_eq!(field(&events, "tool_finished", "/result/details/calls"), json!([[call]]));
    }
}

#[tokio::test(start_paused = true)]
async fn events_are_read_back_from_json_with_fields_that_are_not_known() {
    let model = Scripted::new([
        Step::fail(fault(ErrorKind::Server)),
        Step::say("So.").and_call("command", job("a", 0)).and_call("look", job("b", 1)),
        Step::fail(fault(ErrorKind::Auth)),
    ]);
    let agent = builder(&model, &Trace::default()).tool(command()).build().unwrap();
    let mut events = events_of(&agent, "go").await;
    let result = events.last().unwrap().clone();
    for kind in ["hook", "misuse", "crash", "startup"] {
        let mut result = result.clone();
        result["error"] = json!({ "kind": kind, "message": "the run crashed: boom" });
        events.push(result);
    }
    for event in events {
        let mut later = event.clone();
        later["added_later"] = json!([1]);
        assert_eq!(json!(serde_json::from_str::<Event>(&later.to_string()).unwrap()), event);
    }
}

#[test]
fn events_of_earlier_and_later_releases_are_read() {
    let read = |event| serde_json::from_value::<Event>(event).unwrap();
    assert!(matches!(read(json!({ "type": "added_later", "x": 1 })), Event::Unknown));
    let mut started =
        json!({ "type": "tool_started", "call": { "id": "a", "name": "b", "arguments": {} } });
    assert_eq!(json!(read(started.clone()))["facts"]["kind"], "other");
    started["facts"] = json!({ "kind": "added_later", "title": "c" });
    assert_eq!(json!(read(started))["facts"], json!({ "kind": "other", "title": "c" }));
}

#[tokio::test]
async fn a_provider_that_sends_whole_messages_sends_no_facts_or_details() {
    let model = Scripted::new([Step::call("command", job("a", 0)), Step::say("done")]);
    let agent = Agent::builder(model.clone()).tool(command()).build().unwrap();
    agent.run("go").unwrap().await;
    let mut history = agent.history();
    let kept = history.messages()[2].results().next().unwrap().clone();
    assert!(kept.facts.is_some() && kept.details.is_some());

    let by_hand = Request::new("", Vec::new(), history.messages().to_vec());
    let read_back: History = serde_json::from_value(json!(history)).unwrap();
    history.apply(&Rebase::new("another model").into());
    let bare = ToolResult::from_text(kept.call_id, kept.status, "key=secret");
    for request in [model.requests().remove(1), by_hand, read_back.request(), history.request()] {
        assert_eq!(json!(Vec::from_iter(request.messages()[2].results())), json!([bare]));
        assert_eq!(request.messages(), &agent.messages()[..request.messages().len()]);
    }
}
