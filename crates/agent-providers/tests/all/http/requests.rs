//! The exact request of each dialect, and how requests grow.

use agent_protocol::{Block, Content, History, Input, Message, Rebase, Request, ResultStatus};
use agent_providers::{Api, Thinking};
use serde_json::{Value, json};

use super::server::{KEY, Pair, answer, full_reply, history, image, say};
use crate::support::prompt;

const TEXT: &str = "你好, \"you\"\n";
const IMAGE_URL: &str = "data:image/gif;base64,R0lGODlh";

/// The second request of a conversation that holds every kind of block, and its cache key.
async fn second_request(preset: &str, api: Api) -> (wiremock::Request, Value, String) {
    let pair = Pair::new(preset, &full_reply(api), |builder| builder.api(api)).await;
    let mut history = pair.first_round().await;
    answer(
        &mut history,
        "b",
        ResultStatus::Error,
        vec![Content::text("no"), Content::Image(image())],
    );
    history.apply(&Message::user(Input::from("One").with_text(" ").with_text("Two")).into());
    history.apply(&Message::user(Input::from("See").with_image(image())).into());
    let sent = pair.send(history.request()).await;
    let body = sent.body_json().unwrap();
    assert_eq!(sent.headers["content-length"], sent.body.len().to_string());
    (sent, body, history.messages()[0].id().to_string())
}

#[tokio::test]
async fn chat() {
    let (sent, body, _) = second_request("openai", Api::Chat).await;
    assert_eq!(sent.url.path(), "/v1/chat/completions");
    assert_eq!(sent.headers["authorization"], format!("Bearer {KEY}"));
    let with_image = |text: &str| {
        json!({"role": "user", "content": [
            {"type": "text", "text": text},
            {"type": "image_url", "image_url": {"url": IMAGE_URL}},
        ]})
    };
    let expected = json!({
        "model": "m", "stream": true, "stream_options": {"include_usage": true},
        "tools": [{"type": "function", "function": {"name": "look", "description": "Looks.",
            "parameters": {"type": "object", "properties": {}}}}],
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Hi"},
            {"role": "assistant", "content": TEXT, "reasoning_content": "Hm…", "tool_calls": [
                {"id": "a", "type": "function",
                    "function": {"name": "look", "arguments": "{\"at\":\"é\"}"}},
                {"id": "b", "type": "function", "function": {"name": "look", "arguments": "{}"}},
            ]},
            {"role": "tool", "tool_call_id": "a", "content": "seen"},
            {"role": "tool", "tool_call_id": "b", "content": "no"},
            with_image("Images from the results above:"),
            {"role": "user", "content": "One\n\nTwo"},
            with_image("See"),
        ],
    });
    assert_eq!(body, expected);
}

#[tokio::test]
async fn anthropic() {
    let (sent, body, _) = second_request("anthropic", Api::Anthropic).await;
    assert_eq!(sent.url.path(), "/v1/messages");
    assert_eq!(sent.headers["x-api-key"], KEY);
    assert_eq!(sent.headers["anthropic-version"], "2023-06-01");
    let text = |text: &str| json!({"type": "text", "text": text});
    let image = json!({"type": "image",
        "source": {"type": "base64", "media_type": "image/gif", "data": "R0lGODlh"}});
    let expected = json!({
        "model": "m", "stream": true, "max_tokens": 32000,
        "cache_control": {"type": "ephemeral"},
        "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
        "tools": [{"name": "look", "description": "Looks.",
            "input_schema": {"type": "object", "properties": {}}}],
        "messages": [
            {"role": "user", "content": [text("Hi")]},
            {"role": "assistant", "content": [
                {"type": "thinking", "thinking": "Hm…", "signature": "SEAL"},
                text(TEXT),
                {"type": "tool_use", "id": "a", "name": "look", "input": {"at": "é"}},
                {"type": "tool_use", "id": "b", "name": "look", "input": {}},
            ]},
            {"role": "user", "content": [
                {"type": "tool_result", "tool_use_id": "a", "content": "seen"},
                {"type": "tool_result", "tool_use_id": "b", "content": "no", "is_error": true},
                image,
            ]},
            {"role": "user", "content": [text("One"), text("Two")]},
            {"role": "user", "content": [text("See"), image]},
        ],
    });
    assert_eq!(body, expected);
}

#[tokio::test]
async fn responses() {
    let (sent, body, key) = second_request("openai", Api::Responses).await;
    assert_eq!(sent.url.path(), "/v1/responses");
    let text = |text: &str| json!({"type": "input_text", "text": text});
    let image = json!({"type": "input_image", "image_url": IMAGE_URL, "detail": "auto"});
    let expected = json!({
        "model": "m", "stream": true, "store": false, "include": ["reasoning.encrypted_content"],
        "prompt_cache_key": key, "instructions": "Be brief.",
        "tools": [{"type": "function", "name": "look", "description": "Looks.",
            "parameters": {"type": "object", "properties": {}}, "strict": false}],
        "input": [
            {"type": "message", "role": "user", "content": [text("Hi")]},
            {"type": "reasoning", "id": "rs_1", "encrypted_content": "SEAL",
                "summary": [{"type": "summary_text", "text": "Hm…"}]},
            {"type": "message", "role": "assistant", "id": "msg_1", "status": "completed",
                "phase": "commentary",
                "content": [{"type": "output_text", "text": TEXT, "annotations": []}]},
            {"type": "function_call", "id": "fc_a", "status": "completed", "call_id": "a",
                "name": "look", "arguments": "{\"at\":\"é\"}"},
            {"type": "function_call", "id": "fc_b", "status": "completed", "call_id": "b",
                "name": "look", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "a", "output": "seen"},
            {"type": "function_call_output", "call_id": "b", "output": [text("no"), image]},
            {"type": "message", "role": "user", "content": [text("One\n\nTwo")]},
            {"type": "message", "role": "user", "content": [text("See"), image]},
        ],
    });
    assert_eq!(body, expected);
}

#[tokio::test]
async fn signatures_go_only_to_their_model_and_not_past_a_rebase() {
    for (preset, api) in [("anthropic", Api::Anthropic), ("openai", Api::Responses)] {
        let pair = Pair::new(preset, &full_reply(api), |b| b.api(api)).await;
        let other = Pair::new(preset, "", |b| b.api(api).model("other")).await;
        let mut history = pair.first_round().await;
        let foreign = other.body(history.request()).await;
        history.apply(&Rebase::new("test").into());
        for body in [foreign, pair.body(history.request()).await] {
            let body = body.to_string();
            assert!(!["SEAL", "Hm…", "fc_a", "msg_1"].iter().any(|w| body.contains(w)), "{body}");
        }
    }
}

#[tokio::test]
async fn anthropic_thinking_suits_the_model() {
    let adaptive = json!({"type": "adaptive", "display": "summarized"});
    let cases = [
        ("claude-opus-5-5", Thinking::Max, &adaptive, json!("max")),
        ("claude-opus-5-5", Thinking::Off, &adaptive, json!("low")),
        ("claude-sonnet-5", Thinking::Off, &json!({"type": "disabled"}), Value::Null),
        (
            "claude-haiku-4-5",
            Thinking::High,
            &json!({"type": "enabled", "budget_tokens": 3000}),
            Value::Null,
        ),
    ];
    for (model, level, thinking, effort) in cases {
        let set_up = |b: agent_providers::HttpProviderBuilder| {
            b.model(model).thinking(level).max_output_tokens(4000)
        };
        let body = Pair::new("anthropic", "", set_up).await.body(prompt("go")).await;
        assert_eq!((&body["thinking"], &body["output_config"]["effort"]), (thinking, &effort));
    }
}

#[tokio::test]
async fn responses_options() {
    let pair = Pair::new("openai", "", |b| {
        b.api(Api::Responses).thinking(Thinking::Low).max_output_tokens(5).temperature(0.5)
    });
    let body = pair.await.body(prompt("go")).await;
    assert_eq!(body["reasoning"], json!({"effort": "low", "summary": "auto"}));
    assert_eq!((&body["max_output_tokens"], &body["temperature"]), (&json!(16), &json!(0.5)));
}

#[tokio::test]
async fn a_schema_becomes_a_plain_object_at_its_root() {
    let schema = json!({"$schema": "x", "oneOf": [
        {"properties": {"op": {"const": "add"}, "n": {"type": "integer"}}},
        {"properties": {"op": {"const": "clear"}}},
    ]});
    let body = Pair::plain("anthropic", "").await.body(history(schema).request()).await;
    let expected = json!({"type": "object", "properties": {
        "op": {"anyOf": [{"const": "add"}, {"const": "clear"}]}, "n": {"type": "integer"},
    }});
    assert_eq!(body["tools"][0]["input_schema"], expected);
}

#[tokio::test]
async fn kept_bytes_match_a_fresh_encoding_as_a_history_grows_and_forks() {
    let pair = Pair::plain("deepseek", "").await;
    let check = async |history: &History| {
        let (tools, messages) = (history.tools().to_vec(), history.messages().to_vec());
        let fresh = pair.send(Request::new(history.system(), tools, messages)).await.body;
        assert!(pair.send(history.request()).await.body == fresh);
    };
    let mut trunk = history(json!({}));
    for round in 0..5 {
        let mut fork = trunk.clone();
        for (history, word) in [(&mut trunk, "trunk "), (&mut fork, "fork ")] {
            say(history, &pair.provider, vec![Block::text(word.repeat(5000 * round + 1))]);
            history.apply(&Message::user(word).into());
        }
        if round % 2 == 1 {
            check(&fork).await;
        }
        check(&trunk).await;
    }
    let other = Pair::new("deepseek", "", |builder| builder.model("other")).await;
    assert_eq!(other.body(trunk.request()).await["model"], "other");
}

#[tokio::test]
async fn a_large_image_is_sent_from_the_historys_own_copy() {
    for api in [Api::Chat, Api::Responses] {
        let pair = Pair::new("openai", &full_reply(api), |builder| builder.api(api)).await;
        let mut large = image();
        large.data = "R0lGODlh".repeat(10_000).into();
        let with_two = |image: &agent_protocol::Image| {
            let input = Input::from("See").with_image(image.clone()).with_image(image.clone());
            History::from_iter([agent_protocol::Entry::from(Message::user(input))])
        };
        let (history, field) =
            (with_two(&large), if api == Api::Chat { "messages" } else { "input" });
        let copies = std::sync::Arc::strong_count(&large.data);
        let sent = pair.body(history.request()).await[field].to_string();
        assert!(std::sync::Arc::strong_count(&large.data) >= copies + 2);
        let small = pair.body(with_two(&image()).request()).await[field].to_string();
        assert!(sent == small.replace("R0lGODlh", &large.data));
    }
}
