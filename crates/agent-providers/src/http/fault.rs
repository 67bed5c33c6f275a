//! All that can go wrong in an exchange, and its message for the user. That names the host, quotes
//! the provider, gives the next step, and never holds a key.

use std::time::Duration;

use agent_protocol::{ErrorKind, ProviderError};

use super::Quirks;
use super::classify::{self, Classification, Rejection};
use super::endpoint::Endpoint;
use super::workaround::Objection;

/// How many characters of a provider's words an error quotes.
const MAX_QUOTE: usize = 1000;
const CHECK_THE_ADDRESS: &str = "Check the base URL and the API dialect.";

/// A failure before it is worded for the user. Its text may hold secrets or control characters.
#[derive(Debug)]
pub(super) enum Fault {
    NoClient(String),
    Unreachable(String),
    Cut(String),
    Stalled(Duration),
    Redirected(String),
    Rejected(Rejection),
    /// A successful response with this body in place of events.
    NotAStream(String),
    Garbled(String),
    TooLarge(&'static str, usize),
    TooManyBlocks(usize),
    /// The model stopped for this reason, which means that it failed.
    ModelFailed(String),
    WindowFull,
    /// No key could be fetched, for the first request or after this refusal.
    NoKey(Option<Rejection>, String),
}

impl Fault {
    pub(super) fn in_stream(json: &str) -> Self {
        Self::Rejected(Rejection { body: json.to_owned(), ..Rejection::default() })
    }

    /// What the provider turned the request down for, if there is a way around that.
    pub(super) fn objection(&self, quirks: &Quirks) -> Option<Objection> {
        let Self::Rejected(rejection) = self else { return None };
        classify::classify(rejection, quirks).objection
    }

    pub(super) fn into_error(self, endpoint: &Endpoint, quirks: &Quirks) -> ProviderError {
        use ErrorKind::{ContextOverflow, Network, Protocol, Server};
        let quote = |words: &str| quote(words, endpoint);
        let (kind, transient, description) = match self {
            Self::Rejected(rejection) => return rejected(&rejection, endpoint, quirks),
            Self::NoKey(refusal, why) => {
                let why = format!("No key could be fetched: {}", quote(&why));
                let refusal = refusal.map(|it| rejected(&it, endpoint, quirks).message + " ");
                return ProviderError::new(ErrorKind::Auth, refusal.unwrap_or_default() + &why);
            }
            Self::NotAStream(body) if classify::is_error_report(&body) => {
                return Self::in_stream(&body).into_error(endpoint, quirks);
            }
            Self::NotAStream(body) => (Protocol, false, not_a_stream(&body, endpoint)),
            Self::NoClient(why) => {
                let next = "Install the system's CA certificates, or set SSL_CERT_FILE.";
                (Network, false, format!("cannot be asked: {} {next}", quote(&why)))
            }
            Self::Unreachable(why) => {
                let (transient, next) = unreachable_advice(&why, endpoint);
                (Network, transient, format!("cannot be reached: {} {next}", quote(&why)))
            }
            Self::Cut(why) => (Network, true, format!("was cut off: {} Try again.", quote(&why))),
            Self::Stalled(time) => {
                let next = "Try again; if the model is that slow, raise the idle time-out.";
                (Network, true, format!("stalled: no answer for {time:.0?}. {next}"))
            }
            Self::Redirected(to) => {
                let next = "Redirects are not followed: correct the base URL.";
                (Protocol, false, format!("redirects to {} {next}", quote(&to)))
            }
            Self::Garbled(why) => {
                let why = quote(&why);
                (Protocol, true, format!("sent an unreadable event: {why} {CHECK_THE_ADDRESS}"))
            }
            Self::TooLarge(what, limit) => {
                let limit = limit / (1024 * 1024);
                (Protocol, false, format!("sent {what} larger than {limit} MiB. Cap the output."))
            }
            Self::TooManyBlocks(limit) => {
                (Protocol, false, format!("sent over {limit} blocks in one reply. Cap the output."))
            }
            Self::ModelFailed(why) => {
                (Server, true, format!("gave up during the reply: {} Try again.", quote(&why)))
            }
            Self::WindowFull => {
                let next = next_step(ContextOverflow, endpoint);
                (ContextOverflow, false, format!("has no room left in the context window. {next}"))
            }
        };
        let mut error = ProviderError::new(kind, format!("{} {description}", endpoint.host()));
        error.transient = transient;
        error
    }
}

fn rejected(rejection: &Rejection, endpoint: &Endpoint, quirks: &Quirks) -> ProviderError {
    let Classification {
        kind,
        message,
        transient,
        retry_after,
        stale_reasoning,
        content_filtered,
        advice,
        ..
    } = classify::classify(rejection, quirks);
    let what = match rejection.status {
        Some(status) => format!("answered {status}"),
        None => "reported an error".to_owned(),
    };
    let next = advice.map_or_else(|| next_step(kind, endpoint), str::to_owned);
    let message = format!("{} {what}: {} {next}", endpoint.host(), quote(&message, endpoint));
    let mut error = ProviderError::new(kind, message);
    error.transient = transient;
    error.retry_after = retry_after;
    error.stale_reasoning = stale_reasoning;
    error.content_filtered = content_filtered;
    error
}

fn next_step(kind: ErrorKind, endpoint: &Endpoint) -> String {
    match (kind, &endpoint.key_variable) {
        (ErrorKind::Auth, Some(variable)) => format!("Check the key in {variable}."),
        (ErrorKind::Auth, None) => "Check the API key.".into(),
        (ErrorKind::Quota, _) => "Add credit or raise the limit, or use another provider.".into(),
        (ErrorKind::RateLimit, _) => "Wait a little, or send fewer requests.".into(),
        (ErrorKind::ContextOverflow, _) => {
            "Compact or clear the conversation, or use a model with a larger window.".into()
        }
        (ErrorKind::NotFound, _) => {
            format!("Check the model's name and the address, {}.", endpoint.public_url())
        }
        (ErrorKind::InvalidRequest, _) => "Check the model and its options.".into(),
        _ => "Try again later.".into(),
    }
}

fn unreachable_advice(why: &str, endpoint: &Endpoint) -> (bool, &'static str) {
    if why.contains("certificate") {
        (false, "To trust a private authority, add it to the system's or set SSL_CERT_FILE.")
    } else if why.contains("corrupt message") {
        (false, "If the server does not use TLS, start the base URL with http://.")
    } else if endpoint.is_local {
        (true, "Check that the server is running, and the base URL.")
    } else {
        (true, "Check the network, the proxy variables and the base URL.")
    }
}

fn not_a_stream(body: &str, endpoint: &Endpoint) -> String {
    match classify::web_page(body) {
        Some(page) => {
            let next = "Check the base URL, and whether a proxy or the network wants a sign-in.";
            format!("answered with {} {next}", quote(&page, endpoint))
        }
        None => format!("did not stream its answer: {} {CHECK_THE_ADDRESS}", quote(body, endpoint)),
    }
}

/// Text from the provider as one short, plain sentence. It is redacted before it is cut, so that no
/// cut can leave half of a secret.
fn quote(words: &str, endpoint: &Endpoint) -> String {
    let words = endpoint.redact(words);
    let words = words.split(|c: char| c.is_whitespace() || c.is_control());
    let mut line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    if let Some((end, _)) = line.char_indices().nth(MAX_QUOTE) {
        line.replace_range(end.., "…");
    }
    if !line.ends_with(['.', '!', '?', '…', '。']) {
        line.push('.');
    }
    line
}
