//! Choosing a model as data, logging in, and attaching what only some models take.

use std::fs;
use std::sync::Arc;

use agent_coder::providers::Thinking;
use agent_coder::{
    Coder, Config, Content, Environment, Line, ModelId, Origin, Person, Picked, Settings,
    async_trait, login, offer_login,
};
use agent_config::Trust;
use serde_json::json;
use wiremock::matchers::{any, body_string_contains, header};
use wiremock::{Mock, MockServer, ResponseTemplate};

use crate::person::Always;
use crate::place::{KEY, Place, call};

fn config(place: &Place, settings: &str) -> Arc<Config> {
    fs::write(place.home.join("config.toml"), settings).unwrap();
    let environment = Environment::new([("AGENT_HOME", &place.home)]);
    Config::load(&place.project, environment, Settings::default(), |_| Trust::Refused)
        .unwrap()
        .into()
}

async fn on_claude(place: &Place) -> Coder {
    let config = config(place, "");
    config.save_key("anthropic", KEY).unwrap();
    Coder::builder(&place.project).config(config).start().await.unwrap()
}

/// Picks `deepseek` or else the first choice, types this key, and says no to the rest.
struct Types(&'static str);

#[async_trait]
impl Person for Types {
    async fn pick(&self, _: &str, choices: &[String]) -> Picked {
        Picked::Choice(choices.iter().position(|it| it == "deepseek").unwrap_or(0))
    }

    async fn secret(&self, _: &str) -> Option<String> {
        Some(self.0.into())
    }
}

/// A DeepSeek that takes only `KEY`, and is down for `outage`.
async fn vendor(place: &Place) -> (MockServer, Arc<Config>) {
    let server = MockServer::builder().start().await;
    let chunk = json!({"choices": [{"delta": {"content": "ok"}, "finish_reason": "stop"}]});
    let answer =
        ResponseTemplate::new(200).set_body_string(format!("data: {chunk}\n\ndata: [DONE]\n\n"));
    for (key, response) in [(KEY, answer), ("outage", ResponseTemplate::new(503))] {
        Mock::given(header("authorization", format!("Bearer {key}")))
            .respond_with(response)
            .mount(&server)
            .await;
    }
    Mock::given(any()).respond_with(ResponseTemplate::new(401)).mount(&server).await;
    let config = config(place, &format!("[providers.deepseek]\nbase_url = '{}'", server.uri()));
    (server, config)
}

#[tokio::test]
async fn a_key_is_saved_only_once_it_has_worked() {
    let place = Place::new(true);
    let (_server, config) = vendor(&place).await;
    let start = || Coder::builder(&place.project).config(config.clone()).start();
    for (key, words) in [("wrong", "answered 401"), ("outage", "answered 503"), ("a b", "space")] {
        let error = login(&config, None, &Types(key)).await.unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
        assert!(start().await.unwrap_err().needs_login());
    }
    assert!(offer_login(&config, &Types(KEY)).await);
    assert_eq!(start().await.unwrap().run_turn("go").unwrap().await.text(), "ok");
}

#[tokio::test]
async fn the_login_command_leaves_the_demo_model() {
    let place = Place::new(true);
    let (_server, config) = vendor(&place).await;
    let coder = Coder::builder(&place.project).config(config).demo().person(Types(KEY));
    let coder = coder.start().await.unwrap();
    let Ok(Line::Slash(command)) = coder.interpret("/login", Origin::Typed) else { panic!() };
    command.run().await.unwrap();
    assert_eq!(coder.model(), ModelId::new("deepseek", "deepseek-v4-pro"));
}

#[tokio::test]
async fn the_model_and_its_level_are_listed_and_set_as_data() {
    let place = Place::new(true);
    let coder = on_claude(&place).await;
    let options = coder.models();
    assert_eq!((&options[0].id, options[0].context_window), (&coder.model(), Some(1_000_000)));
    assert!(options.iter().all(|it| it.id.provider == "anthropic" && it.prices.is_some()));

    assert_eq!((coder.thinking(), coder.thinking_levels()[0]), (None, Thinking::Low));
    coder.set_thinking(Some(Thinking::Off)).await.unwrap();
    assert_eq!(coder.thinking(), Some(Thinking::Low));
    coder.set_model(&ModelId::new("anthropic", "claude-sonnet-5")).await.unwrap();
    assert_eq!(coder.thinking(), Some(Thinking::Off));
    assert!(coder.set_model(&ModelId::new("groq", "")).await.unwrap_err().needs_login());
    assert_eq!(coder.model().name, "claude-sonnet-5");
}

#[tokio::test]
async fn a_pdf_is_attached_and_read_but_a_saved_key_is_not() {
    let place = Place::new(true);
    place.put("a.pdf", "%PDF-1.7");
    let attach =
        |coder: &Coder| match coder.interpret("@a.pdf @../home/keys/anthropic", Origin::Typed) {
            Ok(Line::Prompt(prompt)) => prompt,
            other => panic!("{other:?}"),
        };
    let prompt = attach(&on_claude(&place).await);
    assert!(matches!(prompt.input.content(), [_, Content::Document(it)] if it.name == "a.pdf"));
    assert!(prompt.notes[1].contains("saved keys are never sent"));

    let text_only = Place::new(false);
    text_only.put("a.pdf", "%PDF-1.7");
    let coder = text_only.builder().start().await.unwrap();
    assert_eq!(attach(&coder).notes, ["not attached: a.pdf: this model takes no PDFs"]);
    let result = call(&coder, "read", json!({"path": "a.pdf"})).await;
    assert!(matches!(&*result.content, [_, Content::Document(_)]), "{result:?}");
}

#[tokio::test]
async fn a_sub_agent_has_its_own_model_only_from_its_parents_provider() {
    let cases = [
        ("small", Some("small")),
        ("openai/gpt", Some("openai/gpt")),
        ("inherit", None),
        ("haiku", None),
    ];
    for (wanted, own) in cases {
        let (place, person) = (Place::new(true), Always::says(false));
        place.put(".claude/agents/a.md", &format!("---\nmodel: {wanted}\n---\nLook."));
        let (server, config) = vendor(&place).await;
        let arguments = json!({ "prompt": "job", "agent": "a" }).to_string();
        let task = json!({ "index": 0, "id": "1", "function": { "name": "task", "arguments": arguments } });
        let chunk = json!({ "choices": [{ "delta": { "tool_calls": [task] }, "finish_reason": "tool_calls" }] });
        let delegates = ResponseTemplate::new(200)
            .set_body_string(format!("data: {chunk}\n\ndata: [DONE]\n\n"));
        let first = Mock::given(body_string_contains("delegate-now")).respond_with(delegates);
        first.with_priority(1).up_to_n_times(1).mount(&server).await;
        config.save_key("deepseek", KEY).unwrap();
        let builder = Coder::builder(&place.project).config(config).person(person.clone());
        builder.start().await.unwrap().run_turn("delegate-now").unwrap().await;

        let requests = server.received_requests().await.unwrap();
        let bodies = requests.iter().filter_map(|it| it.body_json::<serde_json::Value>().ok());
        let models: Vec<String> = bodies.map(|it| it["model"].as_str().unwrap().into()).collect();
        assert_eq!(models[1..], [own.unwrap_or(&models[0]), &models[0]], "{wanted}");
        assert_eq!(person.heard().contains("does not serve it"), wanted == "haiku");
    }
}
