//! Fallback, the concurrency limit, and recording.

use agent_protocol::{ErrorKind, Model, ModelId, Prices, Provider, ProviderError, Usage};
use agent_providers::{ConcurrencyLimit, Fallback, Recorder, Recording, Scripted, Step};
use futures_util::{FutureExt, StreamExt};
use serde_json::json;

use crate::support::{hear, prompt};

fn failing(kind: ErrorKind, message: &str) -> Scripted {
    Scripted::new([Step::fail(ProviderError::new(kind, message))])
}

#[tokio::test]
async fn a_fallback_restarts_and_names_and_prices_the_second_model() {
    let mut model = Model::new("other", "spare");
    model.prices = Some(Prices::new(1e6, 2e6));
    let second = Scripted::new([Step::say("hi").usage(Usage::new(1, 1))]).with_model(model);
    let heard =
        hear(&Fallback::new(failing(ErrorKind::Quota, "broke"), second), prompt("go")).await;
    assert_eq!(heard.notes, ["falling back to other/spare: broke"]);
    assert_eq!(heard.usage.unwrap().cost, Some(3.0));
    assert_eq!(heard.end.unwrap().origin, Some(ModelId::new("other", "spare")));
}

#[tokio::test]
async fn a_fallback_leaves_an_overflow_to_the_loop() {
    let second = Scripted::new([Step::say("hi")]);
    let both = Fallback::new(failing(ErrorKind::ContextOverflow, "full"), second.clone());
    assert_eq!(hear(&both, prompt("go")).await.end.unwrap_err().kind, ErrorKind::ContextOverflow);
    assert!(second.requests().is_empty());
}

#[tokio::test]
async fn two_failures_are_worth_a_retry_if_either_is() {
    let both = Fallback::new(failing(ErrorKind::Server, "busy."), failing(ErrorKind::Auth, "key."));
    let error = hear(&both, prompt("go")).await.end.unwrap_err();
    assert!(error.transient);
    assert_eq!(error.message, "busy. The fallback failed too: key.");
}

#[tokio::test]
async fn a_limit_is_shared_and_freed_by_a_drop_or_an_ending() {
    let limit = ConcurrencyLimit::new(1);
    let slow = limit.wrap(Scripted::new([Step::say("a").then_stall()]));
    let model = Scripted::from_fn(|_| Step::call("f", json!({})));
    let quick = limit.wrap(model.clone());

    let mut first = slow.stream(prompt("go"));
    first.next().await.unwrap().unwrap();
    let mut second = quick.stream(prompt("go"));
    assert!(second.next().now_or_never().is_none() && model.requests().is_empty());
    drop(first);
    second.next().await.unwrap().unwrap();
    assert!(quick.stream(prompt("go")).next().now_or_never().is_some());
}

#[tokio::test]
async fn a_saved_recording_answers_the_same_requests_and_no_others() {
    let recorder = Recorder::new(Scripted::new([
        Step::say("first").and_call("f", json!({"a": 1})).usage(Usage::new(1, 2)),
        Step::fail(ProviderError::new(ErrorKind::RateLimit, "slow down")),
    ]));
    let live = [hear(&recorder, prompt("a")).await, hear(&recorder, prompt("b")).await];
    let saved = serde_json::to_string(&recorder.recording()).unwrap();
    let recording: Recording = serde_json::from_str(&saved).unwrap();

    let replay = recording.clone().replay();
    assert!(hear(&replay, prompt("c")).await.end.unwrap_err().message.contains("record again"));
    assert_eq!(hear(&replay, prompt("b")).await, live[1]);
    assert_eq!(hear(&replay, prompt("a")).await, live[0]);
    assert_eq!(hear(&recording.replay_in_order(), prompt("c")).await, live[0]);
}
