//! Servers that are asked for one of OpenAI's newest models, and may speak either dialect.

use agent_providers::{Api, HttpProvider, Preset};
use serde_json::json;
use wiremock::matchers::path;
use wiremock::{Mock, ResponseTemplate};

use super::server::{full_reply, history, mock, ok};
use crate::support::hear;

const CHAT: &str = "/chat/completions";
const RESPONSES: &str = "/responses";

fn refusal(status: u16, message: &str) -> ResponseTemplate {
    ResponseTemplate::new(status).set_body_json(json!({"error": {"message": message}}))
}

/// The paths that two requests go to, and the error of the second.
async fn two_requests(
    model: Option<&str>,
    chat: ResponseTemplate,
    responses: ResponseTemplate,
) -> (Vec<String>, Option<String>) {
    let server = mock(chat).await;
    Mock::given(path(RESPONSES)).respond_with(responses).mount(&server).await;
    let builder = HttpProvider::builder(Preset::named("openai").unwrap()).base_url(server.uri());
    let provider = model.into_iter().fold(builder, |it, name| it.model(name)).build().unwrap();
    hear(&provider, history(json!({})).request()).await;
    let error = hear(&provider, history(json!({})).request()).await.end.err();
    let requests = server.received_requests().await.unwrap();
    (requests.iter().map(|it| it.url.path().into()).collect(), error.map(|it| it.message))
}

#[tokio::test]
async fn the_dialect_that_the_server_takes_is_found_and_kept() {
    let (chat, responses) = (ok(&full_reply(Api::Chat)), ok(&full_reply(Api::Responses)));
    let (no_tools, no_path) = (refusal(400, "Not with tools."), refusal(404, "Not Found"));
    let named = Some("gpt-6.2-sol");
    for (model, chat, responses, expected) in [
        (None, &chat, &responses, &[CHAT, CHAT][..]),
        (None, &no_tools, &responses, &[CHAT, RESPONSES, RESPONSES]),
        (None, &no_path, &responses, &[CHAT, RESPONSES, RESPONSES]),
        (named, &chat, &responses, &[RESPONSES, RESPONSES]),
        (named, &chat, &no_path, &[RESPONSES, CHAT, CHAT]),
    ] {
        let (paths, error) = two_requests(model, chat.clone(), responses.clone()).await;
        assert_eq!((Vec::from_iter(paths.iter().map(|it| &**it)), error), (expected.into(), None));
    }
}

#[tokio::test]
async fn the_error_is_that_of_the_endpoint_that_exists() {
    for model in [None, Some("gpt-6.2-sol")] {
        let (_, error) = two_requests(model, refusal(400, "Too hot."), refusal(404, "Gone")).await;
        assert!(error.unwrap().contains("Too hot."));
    }
}
