//! The scripted and demo models.

use agent_protocol::{
    Entry, ErrorKind, History, Message, Provider, ProviderError, Rebase, Request, ResultStatus,
    StreamEvent, ToolResult, ToolSpec, Usage,
};
use agent_providers::{Demo, Scripted, Step};
use futures_util::{FutureExt, StreamExt};
use serde_json::json;

use crate::support::{call, hear, prompt};

#[tokio::test]
async fn a_script_is_followed_and_then_runs_out() {
    let step = Step::say("one two").and_call("f", json!({"a": 1})).usage(Usage::new(3, 4));
    let model = Scripted::new([step]);
    let heard = hear(&model, prompt("go")).await;
    assert_eq!((heard.text.as_str(), heard.usage), ("one two", Some(Usage::new(3, 4))));
    assert_eq!(heard.end.unwrap().blocks.len(), 2);
    assert!(hear(&model, prompt("more")).await.end.unwrap_err().message.contains("run out"));
}

#[tokio::test]
async fn an_invalid_request_is_rejected_and_uses_no_step() {
    let model = Scripted::new([Step::say("fine")]);
    let blocks = vec![call("a", "f", json!({}))];
    let calling = Message::assistant(model.model().id.clone(), blocks, Usage::default());
    let unanswered = Request::new("", Vec::new(), vec![calling, Message::user("and?")]);
    assert_eq!(hear(&model, unanswered).await.end.unwrap_err().kind, ErrorKind::InvalidRequest);
    assert_eq!(hear(&model, prompt("go")).await.text, "fine");
}

#[tokio::test]
async fn a_step_can_stall_or_fail_after_its_text() {
    let cut = ProviderError::new(ErrorKind::Network, "cut");
    let model = Scripted::new([Step::say("a").then_stall(), Step::say("b").then_fail(cut.clone())]);
    let mut stalled = model.stream(prompt("go"));
    assert_eq!(stalled.next().await, Some(Ok(StreamEvent::Text("a".into()))));
    assert_eq!(stalled.next().now_or_never(), None);
    let heard = hear(&model, prompt("go")).await;
    assert_eq!((heard.text.as_str(), heard.end), ("b", Err(cut)));
}

#[tokio::test]
async fn only_the_latest_requests_are_kept() {
    for (kept, expected) in [(2, vec!["b", "c"]), (0, vec![])] {
        let model = Scripted::from_fn(|_| Step::say("ok")).keep_requests(kept);
        for text in ["a", "b", "c"] {
            hear(&model, prompt(text)).await;
        }
        let seen: Vec<_> = model.requests().iter().map(|r| r.messages()[0].text()).collect();
        assert_eq!(seen, expected);
    }
}

async fn demo_round(history: &mut History) -> Message {
    history.apply(&Message::notice("context", "the code word is decoy").into());
    let reply = hear(&Demo::new(), history.request()).await.end.unwrap();
    let message =
        Message::assistant(Demo::new().model().id.clone(), reply.blocks, Usage::default());
    history.apply(&message.clone().into());
    message
}

async fn demo_turn(history: &mut History, text: &str) -> Message {
    history.apply(&Message::user(text).into());
    demo_round(history).await
}

#[tokio::test]
async fn the_demo_calls_a_tool_and_answers_from_its_result() {
    let mut setup = Rebase::new("start");
    setup.tools = Some([ToolSpec::new("bash", "", json!({}))].into());
    let mut history = History::from_iter([Entry::from(setup)]);

    let calling = demo_turn(&mut history, "run ls -a").await;
    let made = calling.calls().next().unwrap();
    assert_eq!((made.name.as_str(), &*made.arguments), ("bash", &json!({"command": "ls -a"})));
    let result = ToolResult::from_text(made.id.clone(), ResultStatus::Ok, "a.txt\n");
    history.apply(&Entry::CallFinished(result));
    assert_eq!(demo_round(&mut history).await.text(), "[demo] `bash` returned:\n```\na.txt\n```");

    assert!(demo_turn(&mut history, "read a.txt").await.text().contains("not been offered"));
}

#[tokio::test]
async fn the_demo_recalls_only_what_the_user_said() {
    let mut history = History::new();
    let unknown = demo_turn(&mut history, "What is the code word?").await.text();
    assert!(unknown.starts_with("[demo] Nothing"), "{unknown}");
    demo_turn(&mut history, "My name is Ada").await;
    demo_turn(&mut history, "the code word is plum").await;
    assert!(demo_turn(&mut history, "what's my name?").await.text().contains("Ada"));
    assert!(demo_turn(&mut history, "which word?").await.text().contains("plum"));
}
