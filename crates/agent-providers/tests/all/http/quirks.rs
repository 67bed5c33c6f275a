//! What each preset sends that the others do not. All of it holds under another base URL.

use agent_protocol::{Block, Input, Message};
use agent_providers::{HttpProvider, Preset, Thinking};
use serde_json::{Value, json};

use super::server::{Pair, delta, history, image, mock, ok, say, sse, stop};
use crate::support::{call, prompt};

/// A request's fields, but for those that every Chat request has.
fn extras(mut body: Value) -> Value {
    let common = ["model", "stream", "stream_options", "messages", "tools"];
    body.as_object_mut().unwrap().retain(|field, _| !common.contains(&field.as_str()));
    body
}

#[tokio::test]
async fn options_map_to_each_vendor_and_are_sent_only_if_set() {
    let effort = (json!({"reasoning_effort": "high"}), json!({"reasoning_effort": "none"}));
    let disabled = json!({"thinking": {"type": "disabled"}});
    let template = (
        json!({"chat_template_kwargs": {"enable_thinking": true, "reasoning_effort": "high"}}),
        json!({"chat_template_kwargs": {"enable_thinking": false}}),
    );
    let deepseek = json!({"thinking": {"type": "enabled"}, "reasoning_effort": "high"});
    let glm = json!({"thinking": {"type": "enabled", "clear_thinking": false}});
    let kimi = json!({"thinking": {"type": "enabled"}});
    let qwen = (json!({"enable_thinking": true}), json!({"enable_thinking": false}));
    let router =
        (json!({"reasoning": {"effort": "high"}}), json!({"reasoning": {"effort": "none"}}));
    let cases = [
        ("openai", "max_completion_tokens", effort.clone()),
        ("deepseek", "max_tokens", (deepseek, disabled.clone())),
        ("glm-cn", "max_tokens", (glm, disabled.clone())),
        ("qwen", "max_tokens", qwen),
        ("kimi", "max_completion_tokens", (kimi, disabled)),
        ("gemini", "max_tokens", effort.clone()),
        ("openrouter", "max_tokens", router),
        ("groq", "max_tokens", effort.clone()),
        ("mistral", "max_tokens", effort.clone()),
        ("ollama", "max_tokens", effort),
        ("llamacpp", "max_tokens", template.clone()),
        ("vllm", "max_tokens", template),
    ];
    for (preset, cap, (mut on, mut off)) in cases {
        let bare = Pair::plain(preset, "").await.body(prompt("go")).await;
        assert_eq!(bare.get("stream_options").is_some(), preset != "mistral", "{preset}");
        let unasked = if preset == "groq" { json!({"max_tokens": 8192}) } else { json!({}) };
        assert_eq!(extras(bare), unasked, "{preset}");
        off.as_object_mut().unwrap().extend(unasked.as_object().unwrap().clone());

        let pair = Pair::new(preset, "", |builder| builder.thinking(Thinking::Off)).await;
        assert_eq!(extras(pair.body(prompt("go")).await), off, "{preset}");

        (on[cap], on["temperature"]) = (json!(99), json!(0.0));
        let pair = Pair::new(preset, "", |builder| {
            builder.thinking(Thinking::High).max_output_tokens(99).temperature(0.0)
        });
        assert_eq!(extras(pair.await.body(prompt("go")).await), on, "{preset}");
    }
}

/// The assistant's message as it goes back, after a reply of these deltas.
async fn replayed(preset: &str, deltas: &[Value]) -> Value {
    let events: Vec<_> = deltas.iter().cloned().map(delta).chain([stop("stop")]).collect();
    let pair = Pair::plain(preset, &sse(&events)).await;
    let mut history = pair.first_round().await;
    history.apply(&Message::user("And?").into());
    pair.body(history.request()).await["messages"][2].take()
}

#[tokio::test]
async fn reasoning_goes_back_as_each_vendor_wants_it() {
    let thinking = json!({"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]});
    let cases = [
        ("deepseek", json!({"reasoning_content": "hm"}), json!({"reasoning_content": "hm"})),
        ("deepseek", json!({}), json!({"reasoning_content": ""})),
        ("kimi", json!({}), json!({"reasoning_content": ""})),
        ("glm", json!({"reasoning_content": "hm"}), json!({"reasoning_content": "hm"})),
        ("glm", json!({}), json!({})),
        ("ollama", json!({"reasoning": "hm"}), json!({"reasoning": "hm"})),
        ("groq", json!({"reasoning": "hm"}), json!({})),
        ("mistral", json!({"reasoning_content": "hm"}), json!({})),
        (
            "mistral",
            json!({"content": [thinking]}),
            json!({"content": [thinking, {"type": "text", "text": "ok"}]}),
        ),
    ];
    for (preset, came, goes) in cases {
        let mut expected = json!({"role": "assistant", "content": "ok"});
        expected.as_object_mut().unwrap().extend(goes.as_object().unwrap().clone());
        assert_eq!(replayed(preset, &[came, json!({"content": "ok"})]).await, expected, "{preset}");
    }
}

#[tokio::test]
async fn openrouter_details_are_joined_but_encrypted_ones_stay_apart() {
    let piece =
        |field: &str, value: &str| json!({"type": "reasoning.text", "index": 0, field: value});
    let sealed = json!({"type": "reasoning.encrypted", "index": 0, "data": "X"});
    let deltas = [
        json!({"reasoning": "h", "reasoning_details": [piece("text", "h")]}),
        json!({"reasoning": "m", "reasoning_details": [piece("text", "m")]}),
        json!({"reasoning_details": [piece("signature", "S"), sealed, sealed], "content": "ok"}),
    ];
    let joined = json!({"type": "reasoning.text", "index": 0, "text": "hm", "signature": "S"});
    let details = json!([joined, sealed, sealed]);
    let expected = json!({"role": "assistant", "content": "ok", "reasoning_details": details});
    assert_eq!(replayed("openrouter", &deltas).await, expected);
}

#[tokio::test]
async fn gemini_gets_its_signature_back_or_a_stand_in() {
    let calling = |id: &str| {
        json!({
            "tool_calls": [{"id": id, "function": {"name": "look", "arguments": "{}"}}],
        })
    };
    let signed = |signature: &str| json!({"google": {"thought_signature": signature}});
    let signing = json!({"tool_calls": [{"extra_content": signed("S")}]});
    let cases = [
        (vec![calling("a"), signing, calling("b")], "S"),
        (vec![calling("a"), calling("b")], "skip_thought_signature_validator"),
    ];
    for (deltas, signature) in cases {
        let calls = replayed("gemini", &deltas).await["tool_calls"].take();
        assert_eq!(calls[0]["extra_content"], signed(signature));
        assert_eq!((&calls[1]["id"], calls[1].get("extra_content")), (&json!("b"), None));
    }
}

#[tokio::test]
async fn kimi_keeps_its_own_ids_and_gets_a_type_on_every_property() {
    let pair = Pair::plain("kimi", "").await;
    let mut history = history(json!({"properties": {
        "mode": {"enum": ["a"]}, "list": {"items": {"const": 1}}, "any": true,
    }}));
    say(&mut history, &pair.provider, vec![call("functions.look:0", "look", json!({}))]);
    let body = pair.body(history.request()).await;
    assert_eq!(body["messages"][3]["tool_call_id"], "functions.look:0");
    assert_eq!(body["messages"][2].get("content"), None);
    let expected = json!({
        "mode": {"enum": ["a"], "type": "string"},
        "list": {"items": {"const": 1, "type": "number"}, "type": "array"},
        "any": {"type": "string"},
    });
    assert_eq!(body["tools"][0]["function"]["parameters"]["properties"], expected);
}

#[tokio::test]
async fn openrouter_is_asked_to_cache_claude_and_told_the_conversation() {
    let pair = Pair::new("openrouter", "", |builder| builder.model("anthropic/claude")).await;
    let history = history(json!({}));
    let sent = pair.send(history.request()).await;
    assert_eq!(sent.headers["x-session-id"], history.messages()[0].id().to_string());
    let (body, marker) = (sent.body_json::<Value>().unwrap(), json!({"type": "ephemeral"}));
    assert_eq!(body["messages"][0]["content"][0]["cache_control"], marker);
    assert_eq!(extras(body), json!({"cache_control": marker}));
}

#[tokio::test]
async fn new_openai_models_take_chat_tools_only_without_reasoning() {
    let pair = Pair::new("openai", "", |builder| builder.model("gpt-6-sol")).await;
    let with_tools = pair.body(history(json!({})).request()).await;
    assert_eq!(extras(with_tools), json!({"reasoning_effort": "none"}));
    assert_eq!(extras(pair.body(prompt("go")).await), json!({}));
}

#[tokio::test]
async fn a_text_only_model_is_told_that_an_image_was_left_out() {
    let pair = Pair::plain("deepseek", "").await;
    let mut history = history(json!({}));
    say(&mut history, &pair.provider, vec![Block::text("ok")]);
    history.apply(&Message::user(Input::from("See").with_image(image())).into());
    let content = pair.body(history.request()).await["messages"][3]["content"].take();
    assert_eq!(content, "See\n\n[An image was left out here: this model cannot take it.]");
}

#[tokio::test]
async fn a_row_of_data_is_a_working_preset() {
    let server = mock(ok("")).await;
    let row = json!({
        "name": "mine", "base_url": format!("{}/v4/?api-version=1", server.uri()),
        "default_model": "m", "headers": {"x-team": "a", "x-zone": "b"},
        "quirks": {"extra_body": {"top_k": 3, "stream_options": null}},
    });
    let preset: Preset = serde_json::from_value(row).unwrap();
    let provider = HttpProvider::builder(preset).header("X-Zone", "c").build().unwrap();
    let sent = Pair { provider, server }.send(prompt("go")).await;
    assert_eq!(
        (sent.url.path(), sent.url.query()),
        ("/v4/chat/completions", Some("api-version=1"))
    );
    assert!(sent.headers["x-team"] == "a" && sent.headers["x-zone"] == "c");
    assert!(!sent.headers.contains_key("authorization"));
    let messages = json!([{"role": "user", "content": "go"}]);
    let expected = json!({"model": "m", "stream": true, "top_k": 3, "messages": messages});
    assert_eq!(sent.body_json::<Value>().unwrap(), expected);
}
