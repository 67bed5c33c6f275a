//! Choosing a provider and a model. Nothing here makes a request.

use std::sync::Arc;

use agent_config::{ConfigError, Models, Trust};
use agent_loop::providers::{Api, HttpProvider};
use agent_loop::{ModelId, Provider};

use crate::place::{PROJECT, Place, USER};

fn models(place: &Place, saved: Option<(&str, &str)>) -> Models {
    let saved = saved.map(|(provider, name)| ModelId::new(provider, name));
    Models::new(Arc::new(place.load(Trust::Once)), saved.as_ref())
}

async fn first(place: &Place) -> HttpProvider {
    models(place, None).first().await.unwrap()
}

async fn first_error(place: &Place) -> String {
    models(place, None).first().await.unwrap_err().to_string()
}

fn id(provider: &HttpProvider) -> String {
    provider.model().id.to_string()
}

#[tokio::test]
async fn a_provider_of_the_users_own_is_not_displaced_by_a_cloud() {
    for name in ["work", "azure"] {
        let row =
            "base_url = 'https://a.example/v1'\nmodel = 'm'\nkey_variable = 'AZURE_OPENAI_API_KEY'";
        let mut place = Place::with(USER, format!("[providers.{name}]\n{row}"));
        place.set("AZURE_OPENAI_API_KEY", "made-up");
        let provider = first(&place).await;
        assert_eq!((id(&provider), provider.api()), (format!("{name}/m"), Api::Chat));
    }
}

#[tokio::test]
async fn a_saved_key_is_not_sent_to_an_address_that_comes_with_no_provider() {
    let mut place = Place::new();
    place.load(Trust::Once).save_key("groq", "made-up").unwrap();
    assert_eq!(first(&place).await.model().id.provider, "groq");
    place.flags.base_url = Some("http://localhost:1/v1".into());
    assert_eq!(first(&place).await.model().id.provider, "openai");
}

fn with_keys(content: &str) -> Place {
    let mut place = Place::with(USER, content);
    for name in ["OPENAI_API_KEY", "GROQ_API_KEY", "DEEPSEEK_API_KEY"] {
        place.set(name, "sk-0123456789");
    }
    place
}

#[tokio::test]
async fn with_no_name_the_first_preset_with_a_key_is_chosen() {
    let mut place = Place::new();
    let error = models(&place, None).first().await.unwrap_err();
    assert!(
        matches!(error, ConfigError::NoProvider { .. })
            && Models::none_is_set_up(&place.load_unasked())
    );
    assert!(
        ["OPENAI_API_KEY", "GROQ_API_KEY", "--mock"]
            .iter()
            .all(|word| error.to_string().contains(word))
    );

    place.set("OPENAI_API_KEY", " ");
    place.set("GROQ_API_KEY", "key");
    assert_eq!(first(&place).await.model().id.provider, "groq");
}

#[tokio::test]
async fn an_address_alone_means_a_compatible_server() {
    let provider =
        first(&Place::with(USER, "base_url = 'http://localhost:9/v1'\nmodel = 'm'")).await;
    assert_eq!((id(&provider).as_str(), provider.api()), ("openai/m", Api::Chat));
}

#[tokio::test]
async fn an_unknown_provider_gets_a_guess() {
    let error = first_error(&Place::with(USER, "provider = 'antropic'")).await;
    assert!(error.contains("Did you mean `anthropic`?"), "{error}");
}

#[tokio::test]
async fn the_model_comes_from_flag_variable_session_project_and_user_in_that_order() {
    let mut place = with_keys("model = 'user'");
    let saved = Some(("openai", "saved"));
    assert_eq!(id(&first(&place).await), "openai/user");
    place.put(PROJECT, "model = 'project'");
    assert_eq!(id(&first(&place).await), "openai/project");
    assert_eq!(id(&models(&place, saved).first().await.unwrap()), "openai/saved");
    place.set("OPENAI_MODEL", "variable");
    assert_eq!(id(&models(&place, saved).first().await.unwrap()), "openai/variable");
    place.flags.model = Some("flag".into());
    assert_eq!(id(&models(&place, saved).first().await.unwrap()), "openai/flag");
}

#[tokio::test]
async fn a_resumed_session_keeps_its_provider_if_it_can() {
    let mut place = with_keys("provider = 'deepseek'\nmodel = 'mine'");
    assert_eq!(id(&models(&place, Some(("groq", "old"))).first().await.unwrap()), "groq/old");

    let keyless = models(&place, Some(("mistral", "old")));
    assert_eq!(id(&keyless.first().await.unwrap()), "deepseek/mine");
    assert!(keyless.warning().unwrap().contains("mistral/old"));

    place.flags.provider = Some("deepseek".into());
    assert_eq!(id(&models(&place, Some(("groq", "old"))).first().await.unwrap()), "deepseek/mine");
}

#[tokio::test]
async fn one_providers_address_and_model_do_not_follow_to_another() {
    let mut place =
        with_keys("provider = 'deepseek'\nmodel = 'mine'\nbase_url = 'https://proxy.invalid'");
    place.flags.provider = Some("groq".into());
    place.flags.base_url = Some("https://flag.invalid".into());
    let models = models(&place, None);
    let groq = models.first().await.unwrap();
    assert!(groq.url().starts_with("https://flag.invalid") && groq.model().id.name != "mine");

    let deepseek = models.named("deepseek", &groq.model().id).await.unwrap();
    assert!(
        deepseek.url().starts_with("https://proxy.invalid") && deepseek.model().id.name == "mine"
    );
    let openai = models.named("openai", &groq.model().id).await.unwrap();
    assert!(openai.url().starts_with("https://api.openai.com"));
}

#[tokio::test]
async fn words_name_a_model_a_provider_or_both() {
    let models = models(&with_keys(""), None);
    for (current, words, expected) in [
        (("openai", "a"), "b", "openai/b"),
        (("openai", "a"), "groq/b", "groq/b"),
        (("openai", "a"), "Groq  x/b", "groq/x/b"),
        (("openai", "a"), "maker/b", "openai/maker/b"),
        (("groq", "maker/a"), "openai/b", "groq/openai/b"),
        (("groq", "maker/a"), "groq/maker/b", "groq/maker/b"),
        (("mock", "demo"), "b", "openai/b"),
    ] {
        let provider = models.named(words, &ModelId::new(current.0, current.1)).await.unwrap();
        assert_eq!(id(&provider), expected, "{words}");
    }
}

#[tokio::test]
async fn a_row_adds_a_provider_whose_key_is_a_variable_or_a_commands_output() {
    let row = "provider = 'mine'\n[providers.mine]\nextends = 'anthropic'\nbase_url = 'https://x.invalid'\nkey_variable = 'MY_KEY'\n";
    let mut place = Place::with(USER, row);
    place.set("ANTHROPIC_BASE_URL", "https://not-mine.invalid");
    assert!(first_error(&place).await.contains("MY_KEY"));

    place.put(USER, format!("{row}key_command = 'echo sk-secret; echo locked >&2; exit 3'"));
    assert_eq!(
        first_error(&place).await,
        "the key_command of mine failed (exit status: 3): locked"
    );
    place.put(USER, format!("{row}key_command = 'true'"));
    assert!(first_error(&place).await.contains("printed nothing"));
    place.put(USER, format!("{row}key_command = 'echo sk-secret'"));
    assert_eq!(first(&place).await.url(), "https://x.invalid/v1/messages");

    place.set("MY_KEY", "key");
    assert_eq!(first(&place).await.key_variable(), Some("MY_KEY"));
}

#[tokio::test]
async fn a_header_needs_its_variable() {
    let error = first_error(&with_keys("headers.x-token = '${ABSENT}'")).await;
    assert_eq!(error, "the header x-token needs ABSENT: set it");
}

#[tokio::test]
async fn a_cost_limit_needs_a_price_and_the_error_shows_how_to_set_one() {
    let settings = "model = 'v1.5'\nmax_cost = 1\n";
    let place = with_keys(settings);
    let error =
        place.load_unasked().check_price(first(&place).await.model()).unwrap_err().to_string();
    place.put(USER, format!("{settings}{}", error.split_once("\n\n").unwrap().1));
    let provider = first(&place).await;
    let prices = provider.model().prices.unwrap();
    assert_eq!((prices.input, prices.cache_read, prices.cache_write), (3.0, 0.3, 3.0));
    place.load_unasked().check_price(provider.model()).unwrap();
}

#[tokio::test]
async fn a_models_row_beats_the_files_and_yields_to_a_flag() {
    let mut place = with_keys(
        "model = 'm'\ncontext_window = 1\n[models.m]\ncontext_window = 2\n[models.'groq/g']",
    );
    assert_eq!(first(&place).await.model().context_window, Some(2));
    place.flags.context_window = 3.try_into().ok();
    assert_eq!(first(&place).await.model().context_window, Some(3));
    let suggested = models(&place, None).suggestions();
    assert!(suggested[0] == "openai m" && suggested.contains(&"groq g".into()), "{suggested:?}");
}
