//! What the catalogue knows of a model, and what follows for its requests.

use agent_protocol::{Message, Prices, Provider, Request, ToolSpec};
use agent_providers::{Api, HttpProvider, KnownModel, Preset, Thinking};
use serde_json::json;

use super::server::{KEY, Pair, builder, full_reply, history};
use crate::support::{hear, prompt};

const GATEWAY: &str = "https://gateway.example/v1";

#[test]
fn a_model_is_recognised_under_the_names_that_hosts_give_it() {
    let opus = Some("anthropic claude-opus-5-5");
    for (preset, name, expected) in [
        ("anthropic", "claude-opus-5-5", opus),
        ("anthropic", "claude-opus-5-5-20261101", opus),
        ("openai", "team/Claude-Opus-5.5", opus),
        ("openrouter", "anthropic/claude-opus-5.5:nitro", opus),
        ("bedrock", "us.anthropic.claude-opus-5-5-20261101-v1:0", opus),
        ("vertex-claude", "claude-opus-5-5@default", opus),
        ("azure", "gpt-6.2-sol-2030-01-31", Some("openai gpt-6.2-sol")),
        ("gemini", "models/gemini-4-carbon", Some("gemini gemini-4-carbon")),
        ("openai", "glm-5.3", Some("glm glm-5.3")),
        ("qwen-cn", "glm-5.3", Some("qwen glm-5.3")),
        ("anthropic", "claude-opus-5-5-next", None),
        ("openai", "deepseek-r1:8b", None),
        ("vllm", "glm-5.3", None),
        ("openai", "", None),
        ("openai", "模型-é", None),
    ] {
        let found = KnownModel::find(&Preset::named(preset).unwrap(), name);
        assert_eq!(
            found.map(|it| format!("{} {}", it.vendor, it.name)).as_deref(),
            expected,
            "{name}"
        );
    }
}

#[test]
fn the_builder_wins_over_the_catalogue_and_that_over_the_preset() {
    let facts = |provider: HttpProvider| {
        let model = provider.model();
        (model.context_window, model.takes_images, model.prices.map(|it| it.input))
    };
    let glm = |name| builder("glm", GATEWAY).model(name);
    assert_eq!(facts(glm("unknown").build().unwrap()), (Some(200_000), false, None));
    assert_eq!(facts(glm("glm-5.4").build().unwrap()), (Some(1_000_000), true, Some(1.4)));
    let own = glm("glm-5.4").context_window(9).takes_images(false).prices(Prices::new(7.0, 8.0));
    assert_eq!(facts(own.build().unwrap()), (Some(9), false, Some(7.0)));
}

#[test]
fn a_gateway_gets_responses_for_a_model_that_takes_no_tools_otherwise() {
    let at = |preset, model| builder(preset, GATEWAY).model(model);
    for (builder, api) in [
        (at("openai", "gpt-6.2-sol"), Api::Responses),
        (at("openai", "openai/gpt-6-astra"), Api::Responses),
        (at("openai", "gpt-6-sol").thinking(Thinking::High), Api::Responses),
        (at("openai", "gpt-6-sol"), Api::Chat),
        (at("openai", "gpt-6.2-sol").api(Api::Chat), Api::Chat),
        (at("openrouter", "openai/gpt-6.2-sol"), Api::Chat),
    ] {
        assert_eq!(builder.clone().build().unwrap().api(), api, "{builder:?}");
    }
}

#[tokio::test]
async fn a_level_that_the_model_lacks_becomes_the_nearest_and_is_reported_once() {
    let set_up =
        |it: agent_providers::HttpProviderBuilder| it.model("glm-5.3").thinking(Thinking::Off);
    let pair = Pair::new("glm", &full_reply(Api::Chat), set_up).await;
    let notes = hear(&pair.provider, prompt("go")).await.notes;
    assert_eq!(notes, ["glm-5.3 has no thinking level `off`; using `low`"]);
    assert_eq!(hear(&pair.provider, prompt("go")).await.notes, [""; 0]);

    let own = builder("glm", GATEWAY).model("glm-5.3").thinking_levels([Thinking::Off]);
    assert_eq!(own.thinking(Thinking::Off).build().unwrap().thinking(), Some(Thinking::Off));
}

#[tokio::test]
async fn moonshot_is_sent_each_type_in_one_way() {
    let properties = json!({
        "count": {"type": ["integer", "null"], "format": "uint"},
        "mode": {"type": "string", "anyOf": [{"const": "a"}, {"type": "null"}]},
    });
    let pair = Pair::plain("kimi", "").await;
    let body = pair.body(history(json!({"properties": properties})).request()).await;
    let expected = json!({
        "count": {"type": ["integer", "null"]},
        "mode": {"anyOf": [{"const": "a", "type": "string"}, {"type": "null"}]},
    });
    assert_eq!(body["tools"][0]["function"]["parameters"]["properties"], expected);
}

#[tokio::test]
async fn an_alias_of_claude_on_openrouter_is_cached() {
    let pair = Pair::new("openrouter", "", |it| it.model("~anthropic/claude-opus-latest")).await;
    assert_eq!(pair.body(prompt("go")).await["cache_control"], json!({"type": "ephemeral"}));
}

#[tokio::test]
async fn too_many_tools_for_groq_are_an_error_before_any_request() {
    let pair = Pair::plain("groq", "").await;
    let tools = (0..129).map(|n| ToolSpec::new(format!("t{n}"), "", json!({}))).collect();
    let heard = hear(&pair.provider, Request::new("", tools, vec![Message::user("go")])).await;
    assert!(heard.end.unwrap_err().message.contains("at most 128 tools"));
    assert!(pair.server.received_requests().await.unwrap().is_empty());
}

#[test]
fn a_model_has_an_address_only_away_from_its_vendor_and_it_holds_no_secret() {
    let usual = HttpProvider::builder(Preset::named("groq").unwrap()).key(KEY).build().unwrap();
    assert_eq!(usual.model().address, None);
    let moved =
        builder("groq", "https://me:hunter22@gateway.example/v1?code=hunter23").build().unwrap();
    assert_eq!(moved.model().address.as_ref().unwrap().base_url, GATEWAY);
}

#[test]
fn a_model_that_cannot_stop_thinking_is_not_asked_to_behind_a_router() {
    let routed = builder("openrouter", GATEWAY).model("openai/gpt-6.2-sol").thinking(Thinking::Off);
    assert_eq!(routed.build().unwrap().thinking(), Some(Thinking::Low));
}
