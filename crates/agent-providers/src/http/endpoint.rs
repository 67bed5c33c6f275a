//! Where requests go, the credentials that they carry, and the redaction of those credentials.

use std::time::Duration;

use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use url::{Host, Url};

use super::credentials::{Credentials, Key, KeySource, STRAY_CHARACTER};
use super::{Api, Cloud, Preset, SetupError};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const IDLE_TIMEOUT: Duration = Duration::from_secs(5 * 60);
const LOCAL_IDLE_TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// Longer time-outs are cut to this, so that adding one to the clock cannot overflow.
const MAX_TIMEOUT: Duration = Duration::from_secs(7 * 24 * 60 * 60);
/// A shorter value is a placeholder such as `none`, and hiding it would garble messages.
const MIN_SECRET_BYTES: usize = 6;
/// In a model's answer only a longer one is hidden: `ollama` is both a common key and a word.
const MIN_SECRET_BYTES_IN_ANSWERS: usize = 16;
/// A header or query parameter with one of these in its name is taken to hold a secret.
const SECRET_NAMES: [&str; 8] =
    ["auth", "key", "token", "secret", "password", "cookie", "credential", "sig"];
/// The oldest version, which compatible servers are likeliest to know.
const ANTHROPIC_VERSION: &str = "2023-06-01";

/// What the user said about the connection.
#[derive(Clone, Default)]
pub(super) struct Options {
    pub base_url: Option<String>,
    pub key: Option<String>,
    pub key_variable: Option<String>,
    pub key_source: Option<KeySource>,
    pub headers: Vec<(String, String)>,
    pub connect_timeout: Option<Duration>,
    pub idle_timeout: Option<Duration>,
    pub client: Option<reqwest::Client>,
}

impl Options {
    /// The base URL in force. The error does not quote it, since it may hold a password.
    pub(super) fn base(&self, preset: &Preset) -> Result<Url, SetupError> {
        let text = self.base_url.as_deref().unwrap_or(&preset.base_url);
        Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(
            || {
                let why = match preset.cloud {
                    Some(cloud) if text.is_empty() => cloud.address_advice(),
                    _ => "write it like https://host/v1 or http://localhost:8080/v1",
                };
                SetupError::invalid(format!("the base URL of {}", preset.name), why)
            },
        )
    }
}

/// A checked address with its headers and time-outs. It has no `Debug`, since it holds secrets.
pub(super) struct Endpoint {
    /// Where a request for a reply is posted.
    pub url: Url,
    /// The base URL, with no slash at the end of its path.
    pub base: Url,
    /// All but the key's, which may change.
    pub headers: HeaderMap,
    pub credentials: Credentials,
    pub key_variable: Option<String>,
    pub is_local: bool,
    pub connect_timeout: Duration,
    pub idle_timeout: Duration,
    pub client: Option<reqwest::Client>,
    /// All but the keys.
    secrets: Vec<String>,
}

impl Endpoint {
    pub(super) fn new(
        base: Url,
        preset: &Preset,
        model: &str,
        options: &Options,
    ) -> Result<Self, SetupError> {
        let custom: Vec<(&String, &String)> =
            preset.headers.iter().chain(options.headers.iter().map(|(k, v)| (k, v))).collect();
        let is_local = preset.local || is_loopback(&base);
        let has_credentials = options.key.is_some()
            || options.key_source.is_some()
            || base.password().is_some()
            || custom.iter().any(|(name, _)| is_secret_name(name));
        if !has_credentials && !is_local && !preset.key_variables.is_empty() {
            let (provider, variables) = (preset.name.clone(), preset.key_variables.clone());
            return Err(SetupError::MissingKey { provider, variables });
        }
        let default_idle = if is_local { LOCAL_IDLE_TIMEOUT } else { IDLE_TIMEOUT };
        let (base, url) = join(base, preset, model);
        Ok(Self {
            headers: headers(preset.api, &custom)?,
            credentials: credentials(preset, options)?,
            secrets: secrets(&base, &custom),
            key_variable: options.key_variable.clone(),
            connect_timeout: options.connect_timeout.unwrap_or(CONNECT_TIMEOUT).min(MAX_TIMEOUT),
            idle_timeout: options.idle_timeout.unwrap_or(default_idle).min(MAX_TIMEOUT),
            client: options.client.clone(),
            url,
            base,
            is_local,
        })
    }

    /// The host, with its port if that is not the usual one.
    pub(super) fn host(&self) -> &str {
        &self.url[url::Position::BeforeHost..url::Position::AfterPort]
    }

    pub(super) fn public_url(&self) -> String {
        self.redact(&format!("{}://{}{}", self.url.scheme(), self.host(), self.url.path()))
    }

    /// The base URL, less any secret.
    pub(super) fn public_base(&self) -> String {
        self.redact(&format!("{}://{}{}", self.base.scheme(), self.host(), self.base.path()))
    }

    /// `text` with every secret of this endpoint blacked out.
    pub(super) fn redact(&self, text: &str) -> String {
        let mut text = text.to_owned();
        self.replace_secrets(&mut text, MIN_SECRET_BYTES);
        text
    }

    /// Blacks out secrets in an answer, which is where some gateways put their errors.
    pub(super) fn redact_answer(&self, text: &mut String) {
        self.replace_secrets(text, MIN_SECRET_BYTES_IN_ANSWERS);
    }

    /// If `text` ends in the start of a secret, the offset of that start.
    pub(super) fn partial_secret_start(&self, text: &str) -> Option<usize> {
        let start_of = |secret: &str| {
            (text.len().saturating_sub(secret.len())..text.len()).find(|&at| {
                text.as_bytes()[at] == secret.as_bytes()[0] && secret.starts_with(&text[at..])
            })
        };
        let keys = self.credentials.remembered();
        self.secrets_with(&keys, MIN_SECRET_BYTES_IN_ANSWERS).filter_map(start_of).min()
    }

    fn replace_secrets(&self, text: &mut String, min_bytes: usize) {
        let keys = self.credentials.remembered();
        // Longest first, in case one holds another.
        let mut found =
            Vec::from_iter(self.secrets_with(&keys, min_bytes).filter(|it| text.contains(it)));
        found.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        for secret in found {
            *text = text.replace(secret, "[redacted]");
        }
    }

    fn secrets_with<'a>(
        &'a self,
        keys: &'a [Key],
        min_bytes: usize,
    ) -> impl Iterator<Item = &'a str> {
        let all = keys.iter().map(|key| &*key.text).chain(self.secrets.iter().map(String::as_str));
        all.filter(move |secret| secret.len() >= min_bytes)
    }
}

pub(super) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        // Servers print `0.0.0.0` as their address, and connecting to it reaches this machine.
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.is_loopback() || address.is_unspecified(),
        None => false,
    }
}

/// The tidied base and the dialect's URL under it. A base that already ends in the dialect's path,
/// as one pasted from an example does, does not get it twice.
fn join(mut base: Url, preset: &Preset, model: &str) -> (Url, Url) {
    let tail = match preset.api {
        Api::Chat => "/chat/completions",
        Api::Responses => "/responses",
        Api::Anthropic => "/messages",
    };
    let path = base.path().trim_end_matches('/');
    let mut path = path.strip_suffix(tail).unwrap_or(path).to_owned();
    let mut tail = tail.to_owned();
    match (preset.cloud, preset.api) {
        (Some(Cloud::Vertex), Api::Anthropic) => {
            tail = format!("/publishers/anthropic/models/{model}:streamRawPredict");
        }
        (Some(Cloud::Azure), _) if path.is_empty() || path == "/openai" => {
            path = "/openai/v1".into()
        }
        (_, Api::Anthropic) if !path.ends_with("/v1") => path.push_str("/v1"),
        _ => {}
    }
    let mut url = base.clone();
    url.set_path(&format!("{path}{tail}"));
    base.set_path(&path);
    (base, url)
}

fn credentials(preset: &Preset, options: &Options) -> Result<Credentials, SetupError> {
    let is_token = options.key_variable.is_some() && options.key_variable == preset.token_variable;
    let header = match (preset.cloud, preset.api) {
        _ if is_token => header::AUTHORIZATION,
        (Some(Cloud::Azure), _) if options.key_source.is_none() => {
            HeaderName::from_static("api-key")
        }
        (None, Api::Anthropic) => HeaderName::from_static("x-api-key"),
        _ => header::AUTHORIZATION,
    };
    Credentials::new(header, options.key.as_deref(), options.key_source.clone()).ok_or_else(|| {
        let setting = options.key_variable.as_deref().unwrap_or("the key");
        SetupError::invalid(setting, format!("{STRAY_CHARACTER}; copy it again"))
    })
}

fn headers(api: Api, custom: &[(&String, &String)]) -> Result<HeaderMap, SetupError> {
    let mut headers = HeaderMap::new();
    let user_agent = concat!("agent-loop/", env!("CARGO_PKG_VERSION"));
    headers.insert(header::USER_AGENT, HeaderValue::from_static(user_agent));
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    if api == Api::Anthropic {
        headers.insert("anthropic-version", HeaderValue::from_static(ANTHROPIC_VERSION));
    }
    for (name, value) in custom {
        // A bad name is not quoted: it may be a whole header, value and all.
        let name = HeaderName::from_bytes(name.trim().as_bytes()).map_err(|_| {
            SetupError::invalid("a header's name", "use only letters, digits and dashes")
        })?;
        let value = header_value(value.trim()).ok_or_else(|| {
            SetupError::invalid(format!("the header {name}"), "it holds a control character")
        })?;
        headers.insert(name, value);
    }
    Ok(headers)
}

fn header_value(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}

fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    SECRET_NAMES.iter().any(|word| name.contains(word))
}

fn secrets(base: &Url, custom: &[(&String, &String)]) -> Vec<String> {
    let mut secrets = Vec::from_iter(base.password().map(str::to_owned));
    for (_, value) in base.query_pairs().filter(|(name, _)| is_secret_name(name)) {
        secrets.push(value.into_owned());
    }
    for (_, value) in custom.iter().filter(|(name, _)| is_secret_name(name)) {
        // The last word, since a provider echoes a token without its `Bearer`.
        secrets.extend(value.split_whitespace().last().map(str::to_owned));
    }
    secrets
}
