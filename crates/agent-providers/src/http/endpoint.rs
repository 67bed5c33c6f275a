//! Where requests go, the credentials that they carry, and the redaction of those credentials.

use std::time::Duration;

use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use url::{Host, Url};

use super::{Api, Preset, SetupError};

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
    pub headers: Vec<(String, String)>,
    pub connect_timeout: Option<Duration>,
    pub idle_timeout: Option<Duration>,
    pub client: Option<reqwest::Client>,
}

impl Options {
    /// The base URL in force. The error does not quote it, since it may hold a password.
    pub(super) fn base(&self, preset: &Preset) -> Result<Url, SetupError> {
        Url::parse(self.base_url.as_deref().unwrap_or(&preset.base_url))
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| {
                let why = "write it like https://host/v1 or http://localhost:8080/v1";
                SetupError::invalid(format!("the base URL of {}", preset.name), why)
            })
    }
}

/// A checked address with its headers and time-outs. It has no `Debug`, since it holds secrets.
pub(super) struct Endpoint {
    /// Where a request for a reply is posted.
    pub url: Url,
    /// The base URL, with no slash at the end of its path.
    pub base: Url,
    pub headers: HeaderMap,
    pub key_variable: Option<String>,
    pub is_local: bool,
    pub connect_timeout: Duration,
    pub idle_timeout: Duration,
    pub client: Option<reqwest::Client>,
    secrets: Vec<String>,
}

impl Endpoint {
    pub(super) fn new(base: Url, preset: &Preset, options: &Options) -> Result<Self, SetupError> {
        let custom: Vec<(&String, &String)> =
            preset.headers.iter().chain(options.headers.iter().map(|(k, v)| (k, v))).collect();
        let is_local = preset.local || is_loopback(&base);
        let has_credentials = options.key.is_some()
            || base.password().is_some()
            || custom.iter().any(|(name, _)| is_secret_name(name));
        if !has_credentials && !is_local && !preset.key_variables.is_empty() {
            let (provider, variables) = (preset.name.clone(), preset.key_variables.clone());
            return Err(SetupError::MissingKey { provider, variables });
        }
        let default_idle = if is_local { LOCAL_IDLE_TIMEOUT } else { IDLE_TIMEOUT };
        let (base, url) = join(base, preset.api);
        Ok(Self {
            headers: headers(preset.api, options, &custom)?,
            secrets: secrets(&base, options, &custom),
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
        let start_of = |secret: &String| {
            (text.len().saturating_sub(secret.len())..text.len()).find(|&at| {
                text.as_bytes()[at] == secret.as_bytes()[0] && secret.starts_with(&text[at..])
            })
        };
        let hidden = self.secrets.iter().filter(|it| it.len() >= MIN_SECRET_BYTES_IN_ANSWERS);
        hidden.filter_map(start_of).min()
    }

    fn replace_secrets(&self, text: &mut String, min_bytes: usize) {
        for secret in self.secrets.iter().filter(|secret| secret.len() >= min_bytes) {
            if text.contains(secret) {
                *text = text.replace(secret, "[redacted]");
            }
        }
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
fn join(mut base: Url, api: Api) -> (Url, Url) {
    let tail = match api {
        Api::Chat => "/chat/completions",
        Api::Responses => "/responses",
        Api::Anthropic => "/messages",
    };
    let path = base.path().trim_end_matches('/');
    let mut path = path.strip_suffix(tail).unwrap_or(path).to_owned();
    if api == Api::Anthropic && !path.ends_with("/v1") {
        path.push_str("/v1");
    }
    let mut url = base.clone();
    url.set_path(&format!("{path}{tail}"));
    base.set_path(&path);
    (base, url)
}

fn headers(
    api: Api,
    options: &Options,
    custom: &[(&String, &String)],
) -> Result<HeaderMap, SetupError> {
    let mut headers = HeaderMap::new();
    let user_agent = concat!("agent-loop/", env!("CARGO_PKG_VERSION"));
    headers.insert(header::USER_AGENT, HeaderValue::from_static(user_agent));
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    if api == Api::Anthropic {
        headers.insert("anthropic-version", HeaderValue::from_static(ANTHROPIC_VERSION));
    }
    if let Some(key) = &options.key {
        let (name, value) = match api {
            Api::Anthropic => ("x-api-key", key.clone()),
            Api::Chat | Api::Responses => ("authorization", format!("Bearer {key}")),
        };
        let value = header_value(&value).filter(|_| key.is_ascii()).ok_or_else(|| {
            let setting = options.key_variable.as_deref().unwrap_or("the key");
            SetupError::invalid(
                setting,
                "it holds a line break or a stray character; copy it again",
            )
        })?;
        headers.insert(name, value);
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

fn secrets(base: &Url, options: &Options, custom: &[(&String, &String)]) -> Vec<String> {
    let mut secrets: Vec<String> = options.key.iter().cloned().collect();
    secrets.extend(base.password().map(str::to_owned));
    for (_, value) in base.query_pairs().filter(|(name, _)| is_secret_name(name)) {
        secrets.push(value.into_owned());
    }
    for (_, value) in custom.iter().filter(|(name, _)| is_secret_name(name)) {
        // The last word, since a provider echoes a token without its `Bearer`.
        secrets.extend(value.split_whitespace().last().map(str::to_owned));
    }
    // Longest first, in case one holds another.
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    secrets
}
