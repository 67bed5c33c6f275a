//! Choosing a preset, building a provider, and asking local servers.

use agent_protocol::{Message, Provider};
use agent_providers::{Api, HttpProvider, HttpProviderBuilder, Preset, SetupError, Thinking};
use serde_json::{Value, json};
use wiremock::matchers::path;
use wiremock::{Mock, MockServer, ResponseTemplate};

use super::server::{KEY, builder, history, mock};
use crate::support::hear;

fn from(variables: &[(&str, &str)]) -> Result<HttpProvider, SetupError> {
    let lookup = |name: &str| variables.iter().find(|v| v.0 == name).map(|v| v.1.to_owned());
    let preset = Preset::select(&Preset::builtin(), lookup)?.clone();
    HttpProvider::builder(preset).variables(lookup).build()
}

fn named(preset: &str) -> HttpProviderBuilder {
    HttpProvider::builder(Preset::named(preset).unwrap())
}

#[test]
fn variables_choose_the_preset_the_address_and_the_dialect() {
    let cases: [(&[_], _, _); 6] = [
        (&[("OPENAI_API_KEY", KEY)], "openai/gpt-6.2-sol", "https://api.openai.com/v1/responses"),
        (
            &[("OPENAI_API_KEY", KEY), ("OPENAI_BASE_URL", "https://eu.api.openai.com/v1/")],
            "openai/gpt-6.2-sol",
            "https://eu.api.openai.com/v1/responses",
        ),
        (
            &[("OPENAI_BASE_URL", "http://[::1]:1/v1/chat/completions"), ("OPENAI_MODEL", "m")],
            "openai/m",
            "http://[::1]:1/v1/chat/completions",
        ),
        (
            &[("OPENAI_API_KEY", " "), ("GROQ_API_KEY", KEY), ("ANTHROPIC_API_KEY", KEY)],
            "anthropic/claude-opus-5-5",
            "https://api.anthropic.com/v1/messages",
        ),
        (
            &[("DEEPSEEK_API_KEY", KEY)],
            "deepseek/deepseek-v4-pro",
            "https://api.deepseek.com/chat/completions",
        ),
        (&[("ZHIPU_API_KEY", KEY)], "glm/glm-5.3", "https://api.z.ai/api/paas/v4/chat/completions"),
    ];
    for (variables, model, url) in cases {
        let provider = from(variables).unwrap();
        assert_eq!((&*provider.model().id.to_string(), &*provider.url()), (model, url));
    }
    assert_eq!(from(&[("ZHIPU_API_KEY", KEY)]).unwrap().key_variable(), Some("ZHIPU_API_KEY"));
}

#[test]
fn a_bad_setting_is_named_and_no_secret_is() {
    let good = || builder("openai", "http://localhost:1");
    let cases = [
        (from(&[]).unwrap_err(), "set one of OPENAI_API_KEY, OPENAI_BASE_URL, ANTHROPIC_API_KEY"),
        (from(&[("GROQ_API_KEY", "hush\nhush")]).unwrap_err(), "GROQ_API_KEY is not valid"),
        (named("glm").build().unwrap_err(), "glm needs a key: set ZAI_API_KEY or ZHIPU_API_KEY"),
        (named("vllm").build().unwrap_err(), "vllm has no model"),
        (Preset::named("nope").unwrap_err(), "choose from openai, anthropic"),
        ("nope".parse::<Api>().unwrap_err(), "choose from chat, responses, anthropic"),
        ("nope".parse::<Thinking>().unwrap_err(), "choose from off, minimal"),
        (good().base_url("hush:8080").build().unwrap_err(), "the base URL of openai"),
        (good().header("a hush", "b").build().unwrap_err(), "a header's name"),
        (good().header("a", "hush\nhush").build().unwrap_err(), "the header a"),
        (good().temperature(f64::NAN).build().unwrap_err(), "the temperature"),
        (good().max_output_tokens(0).build().unwrap_err(), "the output cap"),
    ];
    for (error, words) in cases {
        assert!(error.to_string().contains(words), "{error}");
        assert!(!format!("{error:?}").contains("hush"), "{error}");
    }
}

#[test]
fn debug_output_holds_no_secret() {
    let mut preset = Preset::new("mine", "https://me:hush-1@example.com/v1?key=hush-2");
    preset.headers.insert("x-team".into(), "hush-3".into());
    let builder = HttpProvider::builder(preset.clone()).model("m").key("hush-4");
    let shown = format!("{preset:?} {builder:?} {:?}", builder.clone().build().unwrap());
    assert!(shown.contains("https://example.com/v1/chat") && !shown.contains("hush"), "{shown}");
}

#[test]
fn every_preset_builds_and_its_key_variables_are_listed() {
    let listed = agent_providers::key_variables();
    for preset in Preset::builtin() {
        assert!(preset.key_variables.iter().all(|name| listed.contains(name)));
        let copy: Preset = serde_json::from_value(json!(preset)).unwrap();
        assert_eq!(copy, preset);
        let account = preset.cloud.map(|_| "https://cloud.example");
        let builder = HttpProvider::builder(preset).key(KEY).model("m");
        account.into_iter().fold(builder, |it, url| it.base_url(url)).build().unwrap();
    }
}

#[tokio::test]
async fn a_compatible_server_is_not_given_the_window_of_openai() {
    let window =
        async |url| builder("openai", url).discover().await.unwrap().model().context_window;
    assert_eq!(window("http://localhost:1").await, None);
    assert_eq!(window("https://api.openai.com/v1").await, Some(272_000));
}

async fn local_server(routes: &[(&str, Value)]) -> MockServer {
    let server = mock(ResponseTemplate::new(404)).await;
    for (route, body) in routes {
        let response = ResponseTemplate::new(200).set_body_json(body);
        Mock::given(path(*route)).respond_with(response).mount(&server).await;
    }
    server
}

fn loaded(window: u64) -> (&'static str, Value) {
    ("/api/ps", json!({"models": [{"name": "m:latest", "context_length": window}]}))
}

#[tokio::test]
async fn local_servers_are_asked_for_their_model_and_window() {
    let listing = |model: Value| ("/v1/models", json!({"data": [{"id": "an-embedder"}, model]}));
    let plain = listing(json!({"id": "m"}));
    let props = ("/props", json!({"default_generation_settings": {"n_ctx": 99}}));
    let shown = ("/api/show", json!({"parameters": "temperature 0\nnum_ctx     99"}));
    let cases = [
        ("vllm", vec![listing(json!({"id": "m", "max_model_len": 99}))], Some(99)),
        ("llamacpp", vec![listing(json!({"id": "m", "meta": {"n_ctx": 99}}))], Some(99)),
        ("llamacpp", vec![plain.clone(), props], Some(99)),
        ("ollama", vec![plain.clone(), loaded(99)], Some(99)),
        ("ollama", vec![plain.clone(), ("/api/ps", json!({"models": []})), shown], Some(99)),
        ("ollama", vec![plain], None),
    ];
    for (preset, routes, window) in cases {
        let server = local_server(&routes).await;
        let provider = named(preset).base_url(server.uri() + "/v1").discover().await.unwrap();
        assert_eq!((&*provider.model().id.name, provider.model().context_window), ("m", window));
    }
}

#[tokio::test]
async fn a_server_is_asked_only_when_needed_and_must_answer_only_for_a_model() {
    let server = local_server(&[]).await;
    builder("openai", &server.uri()).discover().await.unwrap();
    builder("ollama", &server.uri()).context_window(99).discover().await.unwrap();
    assert!(server.received_requests().await.unwrap().is_empty());

    builder("ollama", &server.uri()).discover().await.unwrap();
    let nameless = named("ollama").base_url(server.uri()).discover().await;
    assert!(matches!(nameless, Err(SetupError::Discovery(_))), "{nameless:?}");
}

#[tokio::test]
async fn ollama_draws_one_warning_when_the_prompt_outgrows_its_real_window() {
    let server = local_server(&[loaded(6000)]).await;
    let provider = builder("ollama", &server.uri()).context_window(100_000).build().unwrap();
    let mut history = history(json!({}));
    for warnings in [0, 1, 0] {
        history.apply(&Message::user("word ".repeat(4000)).into());
        let notes = hear(&provider, history.request()).await.notes;
        assert_eq!(notes.len(), warnings, "{notes:?}");
        assert!(notes.iter().all(|note| note.contains("is 6000 tokens")));
    }
}
