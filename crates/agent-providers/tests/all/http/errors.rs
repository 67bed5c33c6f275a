//! How a provider's errors are classed and worded.

use std::time::{Duration, SystemTime};

use agent_protocol::ErrorKind::{self, *};
use agent_protocol::{Block, ProviderError};
use agent_providers::Api;
use serde_json::{Value, json};
use wiremock::ResponseTemplate;

use super::server::{Bare, KEY, Pair, Then, builder, delta, mock, ok, sse, stop};
use crate::support::{hear, prompt};

async fn error_from(preset: &str, response: ResponseTemplate) -> ProviderError {
    let server = mock(response).await;
    let builder = builder(preset, &server.uri()).header("x-auth-token", "Token hush-hush");
    hear(&builder.build().unwrap(), prompt("go")).await.end.unwrap_err()
}

fn report(status: u16, code: impl Into<Value>, message: &str) -> ResponseTemplate {
    let body = json!({"error": {"code": code.into(), "message": message}});
    ResponseTemplate::new(status).set_body_json(body)
}

#[tokio::test]
async fn errors_are_classed_by_more_than_their_status() {
    let cases: &[(&str, u16, &str, &str, ErrorKind, bool)] = &[
        ("openai", 401, "", "who?", Auth, false),
        ("openai", 400, "", "Incorrect API key provided", Auth, false),
        ("openai", 429, "", "slow down", RateLimit, true),
        ("openai", 429, "insufficient_quota", "pay", Quota, false),
        ("qwen", 429, "insufficient_quota", "You exceeded your current quota", RateLimit, true),
        ("qwen", 400, "Arrearage", "pay", Quota, false),
        ("gemini", 429, "RESOURCE_EXHAUSTED", "You exceeded your current quota", RateLimit, true),
        ("glm", 429, "1113", "pay", Quota, false),
        ("glm", 400, "1261", "long", ContextOverflow, false),
        ("glm", 200, "1113", "pay", Quota, false),
        ("deepseek", 402, "", "pay", Quota, false),
        ("deepseek", 400, "", "Model Not Exist", NotFound, false),
        ("anthropic", 400, "", "Your credit balance is too low", Quota, false),
        ("anthropic", 400, "", "prompt is too long: 9 > 8", ContextOverflow, false),
        ("anthropic", 413, "", "big", ContextOverflow, false),
        ("anthropic", 529, "", "Overloaded", Server, true),
        ("groq", 413, "rate_limit_exceeded", "reduce the length of the messages", Quota, false),
        ("openai", 429, "rate_limit_exceeded", "Request too large for gpt", RateLimit, false),
        ("openai", 400, "", "Rate limit: reduce the length of the messages", RateLimit, true),
        (
            "gemini",
            400,
            "",
            "The input token count (9) exceeds the maximum",
            ContextOverflow,
            false,
        ),
        ("openrouter", 403, "", "Key limit exceeded", Quota, false),
        ("llamacpp", 500, "", "tools param requires --jinja flag", Server, false),
        ("openai", 404, "", "where?", NotFound, false),
        ("openai", 408, "", "late", Server, true),
        ("openai", 422, "", "odd", InvalidRequest, false),
    ];
    for &(preset, status, code, message, kind, transient) in cases {
        let error = error_from(preset, report(status, code, message)).await;
        assert_eq!((error.kind, error.transient), (kind, transient), "{error}");
        assert!(error.message.starts_with("127.0.0.1:") && error.message.contains(message));
    }
}

#[tokio::test]
async fn the_providers_words_are_found_in_any_shape() {
    let cases = [
        (r#"{"error":"plain"}"#, "plain."),
        (r#"{"detail":"Detail!"}"#, "Detail!"),
        (r#"{"message":{"loc":1}}"#, r#"{"loc":1}."#),
        (r#"[{"error":{"message":"listed"}}]"#, "listed."),
        (r#"{"error":{"message":"outer","metadata":{"raw":"inner"}}}"#, "outer: inner."),
        ("raw\r\n\x1b[2Jtext", "raw [2Jtext."),
        ("<html><TITLE>Gateway</TITLE>", "an HTML page titled \"Gateway\", not an API."),
        ("", "no explanation."),
    ];
    for (body, words) in cases {
        let error = error_from("openai", ResponseTemplate::new(502).set_body_string(body)).await;
        assert!(error.message.ends_with(&format!(" 502: {words} Try again later.")), "{error}");
    }
}

#[tokio::test]
async fn errors_inside_a_stream_are_classed_by_their_own_type() {
    let failed = json!({"error": {"code": "context_length_exceeded", "message": "boom"}});
    let nested = |kind: &str| json!({"type": "error", "error": {"type": kind, "message": "boom"}});
    let cases = [
        (Api::Chat, json!({"error": {"code": 429, "message": "boom"}}), RateLimit),
        (Api::Chat, json!({"choices": [{"error": {"code": 502, "message": "boom"}}]}), Server),
        (Api::Chat, json!({"object": "error", "code": 400, "message": "boom"}), InvalidRequest),
        (Api::Anthropic, nested("overloaded_error"), Server),
        (Api::Anthropic, nested("invalid_request_error"), InvalidRequest),
        (Api::Responses, nested("insufficient_quota"), Quota),
        (
            Api::Responses,
            json!({"type": "error", "code": "server_error", "message": "boom"}),
            Server,
        ),
        (Api::Responses, json!({"type": "response.failed", "response": failed}), ContextOverflow),
    ];
    for (api, event, kind) in cases {
        let error = Bare::new([sse(&[event])], Then::End).await.hear(api).await.end.unwrap_err();
        assert!(error.kind == kind && error.message.contains("boom"), "{error:?}");
    }
}

#[tokio::test]
async fn headers_say_whether_and_when_to_retry() {
    let wait = async |headers: &[(&str, &str)]| {
        let response = report(429, "", "slow").append_headers(headers.iter().copied());
        error_from("openai", response).await.retry_after
    };
    let millis = |millis| Some(Duration::from_millis(millis));
    assert_eq!(wait(&[("retry-after", "1.5")]).await, millis(1500));
    assert_eq!(wait(&[("retry-after-ms", "20"), ("retry-after", "1")]).await, millis(20));
    assert_eq!(wait(&[("retry-after-ms", "0"), ("retry-after", "1")]).await, millis(1000));
    for nonsense in ["-1", "1e99", "NaN", "soon"] {
        assert_eq!(wait(&[("retry-after", nonsense)]).await, None);
    }
    let in_an_hour = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3600));
    assert!(wait(&[("retry-after", &in_an_hour)]).await > millis(3_000_000));

    for (status, says, transient) in
        [(500, "false", false), (400, "true", true), (401, "true", false)]
    {
        let response = report(status, "", "x").insert_header("x-should-retry", says);
        assert_eq!(error_from("openai", response).await.transient, transient, "{status}");
    }
}

#[tokio::test]
async fn rejected_reasoning_is_marked_as_stale() {
    let cases = [
        ("Invalid `signature` in `thinking` block.", true),
        ("Item 'rs_1' of type 'reasoning' was provided without its required following item.", true),
        ("temperature is not supported", false),
    ];
    for (message, stale) in cases {
        assert_eq!(error_from("anthropic", report(400, "", message)).await.stale_reasoning, stale);
    }
}

#[tokio::test]
async fn an_echoed_secret_is_hidden_even_where_a_long_message_is_cut() {
    for padding in [0, 990] {
        let echo = format!("{}{KEY} hush-hush", "x".repeat(padding));
        for response in [report(401, "", &echo), ok(&echo), ok(&sse(&[json!({"error": echo})]))] {
            let error = format!("{:?}", error_from("openai", response).await);
            assert!(!error.contains(&KEY[..7]) && !error.contains("hush"), "{error}");
            assert!(error.contains("[redac") && error.len() < 1300, "{error}");
        }
    }
}

#[tokio::test]
async fn a_key_in_the_answer_is_hidden_but_a_placeholder_is_not() {
    for (key, expected) in [(KEY, "use [redacted]"), ("ollama", "use ollama")] {
        let reply = sse(&[delta(json!({"content": format!("use {key}")})), stop("stop")]);
        let pair = Pair::new("openai", &reply, |builder| builder.key(key)).await;
        let heard = hear(&pair.provider, prompt("go")).await;
        assert_eq!(heard.text, expected);
        assert_eq!(heard.end.unwrap().blocks, [Block::text(expected)]);
    }
}

#[tokio::test]
async fn a_key_is_hidden_wherever_deltas_split_it_and_a_near_miss_is_shown_whole() {
    let near_miss = &KEY[..KEY.len() - 1];
    for size in 1..=KEY.len() {
        let text = format!("é {near_miss}? s{KEY}! {near_miss}");
        // Reasoning between them keeps the pieces from being merged.
        let pieces = text.chars().collect::<Vec<_>>();
        let pieces = pieces.chunks(size).map(String::from_iter);
        let events = pieces.map(|piece| delta(json!({"reasoning": ".", "content": piece})));
        let reply = sse(&events.chain([stop("stop")]).collect::<Vec<_>>());
        let heard = hear(&Pair::plain("openai", &reply).await.provider, prompt("go")).await;

        let (before, after) = heard.text.split_once("[redacted]").unwrap();
        let leaked = before.strip_prefix(&format!("é {near_miss}? s")).unwrap();
        assert!(leaked.len() < 8 && after == format!("! {near_miss}"), "{}", heard.text);
    }
}

#[tokio::test]
async fn a_page_or_a_redirect_in_place_of_the_api_is_final() {
    let elsewhere = mock(ok("")).await;
    let redirect = ResponseTemplate::new(302).insert_header("location", elsewhere.uri());
    let cases = [
        (ok("<!doctype html><title>Sign in</title>"), "HTML page titled \"Sign in\""),
        (ok(r#"{"choices":[]}"#), "did not stream"),
        (redirect, "redirects to http://127.0.0.1"),
    ];
    for (response, words) in cases {
        let error = error_from("anthropic", response).await;
        assert!(
            error.kind == Protocol && !error.transient && error.message.contains(words),
            "{error}"
        );
    }
    assert!(elsewhere.received_requests().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_failure_in_a_field_of_its_own_is_not_an_empty_answer() {
    let failure = json!({"code": 400, "message": "it exceeds the available context size"});
    let server = Bare::new([format!("error: {failure}\n\ndata: [DONE]\n\n")], Then::End).await;
    assert_eq!(server.hear(Api::Chat).await.end.unwrap_err().kind, ContextOverflow);
}
