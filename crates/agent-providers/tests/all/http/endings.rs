//! Odd ways for a reply to end, thinking that comes as text, and errors known by their words.

use std::time::Duration;

use agent_protocol::{Block, ErrorKind, Finish, Reasoning};
use serde_json::{Value, json};
use wiremock::ResponseTemplate;

use super::server::{Pair, builder, delta, mock, sse, stop};
use crate::support::{Heard, hear, prompt};

async fn heard(preset: &str, events: &[Value]) -> Heard {
    hear(&Pair::plain(preset, &sse(events)).await.provider, prompt("go")).await
}

#[tokio::test]
async fn a_finish_means_the_same_in_any_spelling_and_dialect() {
    for (reason, finish) in [
        ("content_filter: RECITATION", Finish::Refusal),
        ("PROHIBITED_CONTENT", Finish::Refusal),
        ("guardrail_intervened", Finish::Refusal),
        ("function_call_filter: MALFORMED_FUNCTION_CALL", Finish::BrokenCall),
        ("tool_calls", Finish::BrokenCall),
        ("tool_use", Finish::BrokenCall),
        ("eos", Finish::Complete),
    ] {
        assert_eq!(heard("deepseek", &[stop(reason)]).await.end.unwrap().finish, finish);
        let event = json!({"type": "message_delta", "delta": {"stop_reason": reason}});
        assert_eq!(heard("anthropic", &[event]).await.end.unwrap().finish, finish);
    }
    let native = json!({"choices": [{"finish_reason": "stop", "native_finish_reason": "SAFETY"}]});
    assert_eq!(heard("openrouter", &[native]).await.end.unwrap().finish, Finish::Refusal);
}

#[tokio::test]
async fn only_a_leading_think_block_is_reasoning_however_it_is_split() {
    for (content, thinking, answer) in [
        ("\n<think>a < b</think>\n\nyes </think>", "a < b", "yes </think>"),
        ("<think>\n\n</think>\n\nyes", "", "yes"),
        ("Use <think>this</think>.", "", "Use <think>this</think>."),
        ("<think> and </think> are tags.", "", "<think> and </think> are tags."),
        ("<thin", "", "<thin"),
    ] {
        for size in [1, 3, 100] {
            let pieces = content.as_bytes().chunks(size).map(String::from_utf8_lossy);
            let events = pieces.map(|piece| delta(json!({"content": piece}))).chain([stop("stop")]);
            let heard = heard("deepseek", &events.collect::<Vec<_>>()).await;
            let thought =
                (!thinking.is_empty()).then(|| Block::Reasoning(Reasoning::new(thinking)));
            let blocks: Vec<Block> = thought.into_iter().chain([Block::text(answer)]).collect();
            assert_eq!((heard.end.unwrap().blocks, &*heard.text), (blocks, answer));
        }
    }
}

#[tokio::test]
async fn an_error_is_read_for_its_cause_and_its_wait() {
    let error = async |status, message: &str| {
        let body = json!({"error": {"message": message}});
        let server = mock(ResponseTemplate::new(status).set_body_json(body)).await;
        let provider = builder("deepseek", &server.uri()).build().unwrap();
        hear(&provider, prompt("go")).await.end.unwrap_err()
    };
    for (message, millis) in [
        ("Please try again in 11.5s. Visit us.", Some(11_500)),
        ("Try again in 1m30s", Some(90_000)),
        ("Please retry after 2 hours.", Some(7_200_000)),
        ("Do not wait idly. Wait 20 minutes before trying again.", Some(1_200_000)),
        ("Your limit will reset in 1 hour and 5 minutes", Some(3_900_000)),
        ("Try again in a while.", None),
        ("The limit resets every 24 hours.", None),
    ] {
        assert_eq!(error(429, message).await.retry_after, millis.map(Duration::from_millis));
    }
    for message in ["It exceeds the maximum allowed input length", "Context Window exceeded"] {
        assert_eq!(error(400, message).await.kind, ErrorKind::ContextOverflow);
    }
    assert!(error(400, "Content Exists Risk").await.content_filtered);
}
