//! The clouds' addresses and headers, and keys that expire.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use agent_protocol::ErrorKind;
use agent_providers::{Api, HttpProvider, HttpProviderBuilder, Preset};
use futures_util::future::join_all;
use wiremock::matchers::header;
use wiremock::{Mock, MockServer, ResponseTemplate};

use super::server::{KEY, full_reply, mock, ok};
use crate::support::{hear, prompt};

fn with_variables(preset: &str, variables: &[(&str, &str)]) -> HttpProviderBuilder {
    let lookup = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
    HttpProvider::builder(Preset::named(preset).unwrap()).variables(lookup)
}

#[test]
fn the_address_follows_from_the_variables_of_the_cloud() {
    let project = ("GOOGLE_CLOUD_PROJECT", "p");
    for (preset, variables, url) in [
        (
            "azure",
            &[("AZURE_OPENAI_ENDPOINT", "https://a.openai.azure.com/")][..],
            "a.openai.azure.com/openai/v1/responses",
        ),
        (
            "bedrock",
            &[("AWS_REGION", "eu-west-1")],
            "bedrock-mantle.eu-west-1.api.aws/anthropic/v1/messages",
        ),
        (
            "vertex",
            &[project],
            "aiplatform.googleapis.com/v1/projects/p/locations/global/endpoints/openapi/chat/completions",
        ),
        (
            "vertex-claude",
            &[project, ("CLOUD_ML_REGION", "us-east5")],
            "us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5/publishers/anthropic/models/claude-opus-5-5:streamRawPredict",
        ),
    ] {
        let provider = with_variables(preset, variables).key(KEY).build().unwrap();
        assert_eq!(provider.url(), format!("https://{url}"));
    }
    for variables in [&[][..], &[("AWS_REGION", "elsewhere.example/")]] {
        let error = with_variables("bedrock", variables).key(KEY).build().unwrap_err();
        assert!(error.to_string().contains("set AWS_REGION"), "{error}");
    }
}

#[test]
fn only_the_cloud_itself_is_offered_the_token_of_its_command() {
    let vertex = with_variables("vertex", &[("GOOGLE_CLOUD_PROJECT", "p")]);
    assert_eq!(vertex.token_command(), Some("gcloud auth print-access-token"));
    assert_eq!(vertex.base_url("https://googleapis.com.example/v1").token_command(), None);
}

#[tokio::test]
async fn each_kind_of_key_travels_in_its_own_header() {
    let bearer = format!("Bearer {KEY}");
    for (preset, variable, name, value) in [
        ("anthropic", "ANTHROPIC_API_KEY", "x-api-key", KEY),
        ("anthropic", "ANTHROPIC_AUTH_TOKEN", "authorization", &bearer),
        ("azure", "AZURE_OPENAI_API_KEY", "api-key", KEY),
        ("azure", "AZURE_OPENAI_AD_TOKEN", "authorization", &bearer),
        ("bedrock", "AWS_BEARER_TOKEN_BEDROCK", "authorization", &bearer),
        ("vertex-claude", "VERTEX_ACCESS_TOKEN", "authorization", &bearer),
    ] {
        let server = mock(ok("")).await;
        let builder = with_variables(preset, &[(variable, KEY)]).base_url(server.uri());
        hear(&builder.build().unwrap(), prompt("go")).await;
        let headers = server.received_requests().await.unwrap().remove(0).headers;
        let with_key = headers.iter().filter(|(_, it)| it.to_str().unwrap().contains(KEY));
        let with_key =
            Vec::from_iter(with_key.map(|(name, it)| (name.as_str(), it.to_str().unwrap())));
        assert_eq!(with_key, [(name, value)], "{variable}");
    }
}

/// A server that takes only `made-up-token-1`, and a provider whose source prints `tokens` in turn.
async fn expiring(tokens: &'static [&str]) -> (MockServer, HttpProvider, Arc<AtomicUsize>) {
    let refusal = r#"{"error": {"message": "made-up-token-0 or made-up-token-2 has expired"}}"#;
    let server = mock(ResponseTemplate::new(401).set_body_string(refusal)).await;
    let is_fresh = header("authorization", "Bearer made-up-token-1");
    Mock::given(is_fresh).respond_with(ok(&full_reply(Api::Responses))).mount(&server).await;
    let fetches = Arc::new(AtomicUsize::new(0));
    let count = fetches.clone();
    let source = move || {
        let token = tokens.get(count.fetch_add(1, Ordering::Relaxed));
        async move { Ok(format!("made-up-token-{}\n", token.ok_or("sign in again")?)) }
    };
    let provider = with_variables("azure", &[]).base_url(server.uri()).key_source(source);
    (server, provider.build().unwrap(), fetches)
}

#[tokio::test]
async fn requests_that_are_refused_together_fetch_one_new_key() {
    let (_server, provider, fetches) = expiring(&["0", "1"]).await;
    assert_eq!(fetches.load(Ordering::Relaxed), 0);
    for heard in join_all([(); 4].map(|()| hear(&provider, prompt("go")))).await {
        heard.end.unwrap();
    }
    assert_eq!(fetches.load(Ordering::Relaxed), 2);
}

#[tokio::test]
async fn a_refusal_stands_unless_another_key_cures_it_and_it_quotes_no_key() {
    for (tokens, requests, words) in [
        (&["0", "2"][..], 2, "[redacted] or [redacted] has expired"),
        (&["0", "0"], 1, "has expired"),
        (&["0"], 1, "No key could be fetched: sign in again"),
        (&[], 0, "No key could be fetched: sign in again"),
        (&["a\nb"], 0, "line break"),
    ] {
        let (server, provider, _) = expiring(tokens).await;
        let error = hear(&provider, prompt("go")).await.end.unwrap_err();
        assert!(error.kind == ErrorKind::Auth && error.message.contains(words), "{error:?}");
        assert_eq!(server.received_requests().await.unwrap().len(), requests, "{tokens:?}");
    }
}
