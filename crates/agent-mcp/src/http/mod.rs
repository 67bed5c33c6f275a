//! A server that is reached over HTTP.

mod client;
pub(crate) mod sse;

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderName, HeaderValue};
use reqwest::redirect::{Action, Attempt, Policy};
use reqwest::{Client, StatusCode, Url};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::common::client_side_sse::ExponentialBackoff;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;

pub(crate) use self::client::HttpClient;
use crate::config::Endpoint;
use crate::handler::Handler;
use crate::health::Fault;
use crate::oauth::Tokens;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: usize = 5;
/// How many times a cut stream is reopened. That resumes a reply; it never repeats a call.
const MAX_RESUMPTIONS: usize = 3;
const FIRST_RESUMPTION_WAIT: Duration = Duration::from_millis(100);

pub(crate) const WANTS_CREDENTIALS: &str =
    "it wants credentials; sign in with /mcp login NAME, or give them in `headers`";

pub(crate) fn transport(client: HttpClient) -> StreamableHttpClientTransport<HttpClient> {
    let mut config = StreamableHttpClientTransportConfig::with_uri(client.url.as_str());
    config.custom_headers.clone_from(&client.headers);
    let mut backoff = ExponentialBackoff::default();
    (backoff.max_times, backoff.base_duration) = (Some(MAX_RESUMPTIONS), FIRST_RESUMPTION_WAIT);
    config.retry_config = Arc::new(backoff);
    StreamableHttpClientTransport::with_client(client, config)
}

impl HttpClient {
    pub(crate) async fn new(
        endpoint: &Endpoint,
        handler: &Handler,
        fault: &Fault,
    ) -> Result<Self, String> {
        let url =
            Url::parse(&endpoint.url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.ok_or("its `url` is not an http:// or https:// address")?;
        let mut headers = HashMap::new();
        for (name, value) in &endpoint.headers {
            let header =
                HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.trim()).ok());
            let (name, mut value) =
                header.ok_or_else(|| format!("its header {name:?} is invalid"))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        let tokens = match headers.contains_key(&AUTHORIZATION) {
            true => Ok(None),
            false => Tokens::load(endpoint, &*handler.host).await,
        };
        let tokens = tokens.map_err(|why| without_secrets(why, &endpoint.url))?.map(Arc::new);

        // Loading the system's certificates blocks for tens of milliseconds.
        let address = url.clone();
        let inner = tokio::task::spawn_blocking(move || client_for(&address)).await;
        let inner = inner.map_err(|error| error.to_string())?.map_err(|error| error.to_string())?;
        let (health, fault) = (handler.health.clone(), fault.clone());
        Ok(Self { inner, url, headers, tokens, health, fault, empty_streams: Arc::default() })
    }
}

fn client_for(url: &Url) -> reqwest::Result<Client> {
    // With no idle connections, a call is never sent down one that the server has just closed.
    let mut client = Client::builder()
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_max_idle_per_host(0)
        .redirect(Policy::custom(follow_within_origin));
    if url.scheme() == "http" {
        client = client.tls_certs_only([]);
    }
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    if host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback()) {
        client = client.no_proxy();
    }
    client.build()
}

/// Other redirects would lose the body, or carry the user's headers to another host.
fn follow_within_origin(attempt: Attempt) -> Action {
    let keeps_body = [StatusCode::TEMPORARY_REDIRECT, StatusCode::PERMANENT_REDIRECT]
        .contains(&attempt.status());
    let same_origin = attempt.previous().iter().all(|url| url.origin() == attempt.url().origin());
    match keeps_body && same_origin && attempt.previous().len() <= MAX_REDIRECTS {
        true => attempt.follow(),
        false => attempt.stop(),
    }
}

/// `text` without the full address, whose path or query may hold a secret.
pub(crate) fn without_secrets(text: String, url: &str) -> String {
    let Ok(mut url) = Url::parse(url) else { return text };
    let origin = url.origin().ascii_serialization();
    let text = text.replace(url.as_str(), &origin);
    // The client moves credentials to a header, and reports the address without them.
    let _ = (url.set_username(""), url.set_password(None));
    text.replace(url.as_str(), &origin)
}
