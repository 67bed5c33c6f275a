//! A provider that rejects something in the history does not end the session.

use agent_coder::providers::{Scripted, Step};
use agent_coder::{Request, StopReason};
use agent_loop::{ErrorKind, ProviderError};
use serde_json::json;

use crate::place::{Place, model, prompt};

fn rejecting(is_rejected: fn(&str) -> bool, content_filtered: bool) -> Scripted {
    Scripted::from_fn(move |request: &Request| {
        let mut error = ProviderError::new(ErrorKind::InvalidRequest, "No.");
        error.content_filtered = content_filtered;
        let messages = serde_json::to_string(request.messages()).unwrap();
        if is_rejected(&messages) { Step::fail(error) } else { model(request) }
    })
}

#[tokio::test]
async fn what_a_filter_rejects_is_set_aside() {
    let place = Place::new(false);
    place.put("a", "these are forbidden words");
    let provider = rejecting(|messages| messages.contains("forbidden words"), true);
    let coder = place.builder().provider(provider).start().await.unwrap();
    assert_eq!(coder.run_turn(prompt("read", json!({"path": "a"}))).unwrap().await.text(), "Done.");
    let refused = coder.run_turn("Say forbidden words.").unwrap().await;
    assert!(refused.explanation().contains("/rewind"));
    assert_eq!(coder.run_turn("Never mind.").unwrap().await.text(), "Done.");
}

#[tokio::test]
async fn an_overflow_in_unknown_words_is_compacted_and_another_fault_is_not() {
    let too_long: fn(&str) -> bool = |messages| messages.len() > 70_000;
    let always: fn(&str) -> bool = |_| true;
    for (is_rejected, stop) in [(too_long, StopReason::Completed), (always, StopReason::Error)] {
        let place = Place::new(false);
        let coder = place.builder().start().await.unwrap();
        for name in ["a", "b", "c"] {
            place.put(name, &format!("{}\n", name.repeat(99)).repeat(300));
            coder.run_turn(prompt("read", json!({"path": name}))).unwrap().await;
        }
        let epoch = coder.session().history().epoch_start();
        coder.session().set_provider(rejecting(is_rejected, false));
        assert_eq!(coder.run_turn("Go on.").unwrap().await.stop(), stop);
        let is_compacted = coder.session().history().epoch_start() != epoch;
        assert_eq!(is_compacted, stop == StopReason::Completed);
    }
}
