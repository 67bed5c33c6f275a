//! Tells from a provider's report what kind of error it is, and whether waiting can cure it.
//!
//! The status alone misleads: an empty balance comes as 400, 402 or 429, and an error inside a
//! stream has no status at all. So codes and wording are read first.

use std::time::Duration;

use agent_protocol::ErrorKind;
use serde_json::Value;

use super::workaround::Objection;
use super::{Quirks, wait};

const QUOTA_CODES: &[&str] = &[
    "insufficient_quota",
    "billing_error",
    "billing_hard_limit_reached",
    "billing_not_active",
    "enforced_spend_limit_reached",
    "exceeded_current_quota_error",
    "usage_limit_reached",
    "arrearage",
    // GLM: an empty balance, and a plan's limits that last for hours or a week.
    "1113",
    "1308",
    "1310",
];
const QUOTA_WORDS: &[&str] = &[
    "credit balance",
    "insufficient balance",
    "insufficient credits",
    "api usage limits",
    "workspace usage limits",
    "exceeded your current quota",
    "key limit exceeded",
    "余额不足",
];
const AUTH_CODES: &[&str] =
    &["authentication_error", "permission_error", "invalid_api_key", "unauthenticated"];
const AUTH_WORDS: &[&str] =
    &["incorrect api key", "invalid api key", "api key not valid", "pass a valid api key"];
const RATE_CODES: &[&str] = &["rate_limit_error", "rate_limit_exceeded", "resource_exhausted"];
const RATE_WORDS: &[&str] = &["rate limit", "too many requests"];
const OVERFLOW_CODES: &[&str] =
    &["context_length_exceeded", "exceed_context_size_error", "request_too_large", "1261"];
const OVERFLOW_WORDS: &[&str] = &[
    "context window exceeds",
    "exceeds the context window",
    "exceeds the context length",
    "maximum context length",
    "maximum prompt length",
    "maximum model length",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "prompt exceeds max length",
    "range of input length should be",
    "exceeded model token limit",
    "exceeds the maximum number of tokens",
    "the input token count",
    "reduce the length of the messages",
    "too large for model with",
    "exceeds the available context size",
    "context size has been exceeded",
    "greater than the context length",
    "exceed context limit",
];
/// Other wordings of an overflow name one of these things, and one of the excesses below.
const SIZE_WORDS: &[&str] = &[
    "context length",
    "context window",
    "context size",
    "input length",
    "input token",
    "prompt length",
    "prompt token",
];
const EXCESS_WORDS: &[&str] = &["exceed", "longer than", "too long", "too many", "is only"];
const FILTER_CODES: &[&str] = &[
    "content_filter",
    "content_policy_violation",
    "data_inspection_failed",
    "datainspectionfailed",
    // GLM
    "1301",
];
const FILTER_WORDS: &[&str] = &[
    "content filter",
    "content management policy",
    "content exists risk",
    "inappropriate content",
    "sensitive content",
    "considered high risk",
    "input was flagged",
    "prompt was flagged",
];
const ROLE_ORDER_WORDS: &[&str] =
    &["alternat", "successive user", "consecutive user", "'user' after role"];
const NOT_FOUND_CODES: &[&str] = &["not_found_error", "model_not_found", "invalid_model", "1211"];
const NOT_FOUND_WORDS: &[&str] = &[
    "model not exist",
    "model does not exist",
    "model not found",
    "unknown model",
    "invalid model",
    "not a valid model",
    "supported api model names",
];
const INVALID_CODES: &[&str] =
    &["invalid_request_error", "invalid_prompt", "invalid_argument", "tool_use_failed"];
const STALE_REASONING_WORDS: &[&str] = &[
    "`signature`",
    "thinking block",
    "`thinking` block",
    "`redacted_thinking` block",
    "thought signature",
    "thought_signature",
    "encrypted content",
    "encrypted_content",
    "of type 'reasoning'",
    "required 'reasoning' item",
    "item with id 'rs_",
    // A call of a tool that the vendor runs, which an abort left without its result.
    "srvtoolu_",
    "item with id 'ws_",
];
/// llama.cpp answers 500 to requests that can never succeed.
const PERMANENT_WORDS: &[&str] = &["jinja", "is not supported"];
const IMAGE_WORDS: &[&str] =
    &["image", "multimodal", "multi-modal", "vision model", "pdf", "unsupported content"];

/// The provider's own report of an error.
#[derive(Debug, Default)]
pub(super) struct Rejection {
    /// Absent for an error inside a successful response.
    pub status: Option<u16>,
    pub body: String,
    pub retry_after: Option<Duration>,
    pub should_retry: Option<bool>,
}

pub(super) struct Classification {
    pub kind: ErrorKind,
    /// The provider's own message.
    pub message: String,
    pub transient: bool,
    pub retry_after: Option<Duration>,
    pub stale_reasoning: bool,
    pub content_filtered: bool,
    pub objection: Option<Objection>,
    /// A next step that is better than the usual one for this kind.
    pub advice: Option<&'static str>,
}

pub(super) fn classify(rejection: &Rejection, quirks: &Quirks) -> Classification {
    let report = Report::read(rejection);
    let kind = report.kind(quirks);
    let is_permanent = kind == ErrorKind::Server && report.mentions(PERMANENT_WORDS);
    // OpenAI and Groq: this one request is more than a minute's allowance.
    let is_too_large = matches!(kind, ErrorKind::RateLimit | ErrorKind::Quota)
        && (report.status == Some(413) || report.mentions(&["request too large"]));
    let transient = match kind {
        ErrorKind::Auth | ErrorKind::Quota | ErrorKind::ContextOverflow => false,
        _ if rejection.should_retry.is_some() => rejection.should_retry == Some(true),
        ErrorKind::RateLimit | ErrorKind::Server => !is_permanent && !is_too_large,
        // Groq: the model wrote a bad call, and may not the next time.
        _ => report.has_code(&["tool_use_failed"]),
    };
    let blames_request = matches!(kind, ErrorKind::InvalidRequest | ErrorKind::NotFound);
    let content_filtered = kind == ErrorKind::InvalidRequest && report.is_filtered();
    // Local servers blame themselves for a bad request, and a stream's error may have no status.
    let may_blame_request =
        blames_request || kind == ErrorKind::Server && matches!(report.status, None | Some(500));
    let objections = [(IMAGE_WORDS, Objection::Image), (ROLE_ORDER_WORDS, Objection::RoleOrder)];
    let objection = objections.into_iter().find(|(words, _)| report.mentions(words));
    let stale_reasoning = blames_request && report.mentions(STALE_REASONING_WORDS);
    let is_unexplained =
        kind == ErrorKind::InvalidRequest && !transient && !content_filtered && !stale_reasoning;
    let objection = (objection.map(|(_, objection)| objection).filter(|_| may_blame_request))
        .or(is_unexplained.then_some(Objection::Unexplained));
    let advice = match report.status {
        _ if content_filtered => Some("Reword or take out what its content filter rejects."),
        Some(407) => Some("Check the user name and password in the proxy variables."),
        _ if is_too_large => {
            Some("Lower the output cap, compact the conversation, or raise the limit.")
        }
        _ if is_permanent => Some("Check how the server was started."),
        _ => None,
    };
    Classification {
        kind,
        transient,
        advice,
        retry_after: report.retry_after,
        stale_reasoning,
        content_filtered,
        objection,
        message: report.message,
    }
}

/// Whether a body that came with a successful status is an error all the same.
pub(super) fn is_error_report(body: &str) -> bool {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let json = json.get(0).unwrap_or(&json);
    !json["error"].is_null() || ["message", "msg", "detail"].iter().any(|f| json[f].is_string())
}

/// A few words on `body`, if it is HTML.
pub(super) fn web_page(body: &str) -> Option<String> {
    if !body.trim_start_matches('\u{feff}').trim_start().starts_with('<') {
        return None;
    }
    let start = body.to_ascii_lowercase().find("<title>").map(|at| at + "<title>".len());
    Some(match start.and_then(|start| body[start..].split('<').next()) {
        Some(title) => format!("an HTML page titled \"{}\", not an API", title.trim()),
        None => "an HTML page, not an API".to_owned(),
    })
}

/// An error's body, whichever of the many shapes it came in.
struct Report {
    status: Option<u16>,
    message: String,
    lowercase_message: String,
    codes: Vec<String>,
    retry_after: Option<Duration>,
}

impl Report {
    fn read(rejection: &Rejection) -> Self {
        let json: Value = serde_json::from_str(&rejection.body).unwrap_or_default();
        let json = json.get(0).unwrap_or(&json);
        let nested = ["/error", "/response/error", "/choices/0/error"]
            .iter()
            .find_map(|path| json.pointer(path).filter(|error| !error.is_null()));
        let error = nested.unwrap_or(json);

        let codes = ["/code", "/type", "/status", "/details/error_code"];
        let codes = codes.iter().filter_map(|path| text(error.pointer(path)?));
        let inner_status = ["status_code", "code", "status"]
            .iter()
            .filter_map(|field| text(&error[field])?.parse().ok())
            .find(|status| (400..600).contains(status));
        let message = error_message(error, json).unwrap_or_else(|| match rejection.body.trim() {
            "" => "no explanation".to_owned(),
            body => web_page(body).unwrap_or_else(|| body.to_owned()),
        });
        let lowercase_message = message.to_lowercase();
        let asked_wait = rejection.retry_after.or_else(|| retry_delay(error));
        Self {
            status: rejection.status.or(inner_status),
            retry_after: asked_wait.or_else(|| wait::named_in(&lowercase_message)),
            lowercase_message,
            message,
            codes: codes.map(|code| code.to_lowercase()).collect(),
        }
    }

    fn has_code(&self, codes: &[&str]) -> bool {
        self.codes.iter().any(|code| codes.contains(&code.as_str()))
    }

    fn mentions(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.lowercase_message.contains(phrase))
    }

    fn is_filtered(&self) -> bool {
        self.has_code(FILTER_CODES) || self.mentions(FILTER_WORDS)
    }

    fn kind(&self, quirks: &Quirks) -> ErrorKind {
        match self.status {
            // Qwen and Gemini word a per-minute throttle as OpenAI words an empty balance.
            _ if quirks.quota_is_throttle && self.has_code(&["insufficient_quota"]) => {
                ErrorKind::RateLimit
            }
            _ if self.has_code(&["resource_exhausted"]) => ErrorKind::RateLimit,
            // OpenRouter: credit is held by requests in flight.
            Some(402) if self.retry_after.is_some() && !self.has_code(QUOTA_CODES) => {
                ErrorKind::RateLimit
            }
            Some(402) => ErrorKind::Quota,
            Some(401) => ErrorKind::Auth,
            _ if self.has_code(QUOTA_CODES) || self.mentions(QUOTA_WORDS) => ErrorKind::Quota,
            // Groq: this one request is more than a minute's allowance.
            Some(413) if self.has_code(RATE_CODES) => ErrorKind::Quota,
            Some(429) => ErrorKind::RateLimit,
            _ if self.has_code(RATE_CODES) => ErrorKind::RateLimit,
            // A limit on tokens may be worded like a full window.
            None | Some(400) if self.mentions(RATE_WORDS) => ErrorKind::RateLimit,
            _ if self.has_code(OVERFLOW_CODES) || self.mentions(OVERFLOW_WORDS) => {
                ErrorKind::ContextOverflow
            }
            _ if self.mentions(SIZE_WORDS) && self.mentions(EXCESS_WORDS) => {
                ErrorKind::ContextOverflow
            }
            Some(413) => ErrorKind::ContextOverflow,
            None | Some(400 | 403) if self.is_filtered() => ErrorKind::InvalidRequest,
            Some(408 | 409 | 500..) => ErrorKind::Server,
            Some(403 | 407) => ErrorKind::Auth,
            _ if self.has_code(AUTH_CODES) || self.mentions(AUTH_WORDS) => ErrorKind::Auth,
            Some(404 | 405 | 410) => ErrorKind::NotFound,
            _ if self.has_code(NOT_FOUND_CODES) || self.mentions(NOT_FOUND_WORDS) => {
                ErrorKind::NotFound
            }
            Some(_) => ErrorKind::InvalidRequest,
            None if self.has_code(INVALID_CODES) => ErrorKind::InvalidRequest,
            None => ErrorKind::Server,
        }
    }
}

/// The message, and after it the real cause, which OpenRouter keeps apart.
fn error_message(error: &Value, whole: &Value) -> Option<String> {
    let in_fields = |json: &Value| ["message", "detail", "msg"].iter().find_map(|f| text(&json[f]));
    let message = match error {
        Value::String(label) => Some(match in_fields(whole) {
            Some(message) => format!("{label}: {message}"),
            None => label.clone(),
        }),
        _ => in_fields(error),
    }?;
    Some(match text(&error["metadata"]["raw"]) {
        Some(cause) => format!("{message}: {cause}"),
        None => message,
    })
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()).filter(|text| !text.is_empty()),
        other => Some(other.to_string()),
    }
}

/// Gemini names the wait in the body, as `"retryDelay": "20s"`.
fn retry_delay(error: &Value) -> Option<Duration> {
    let delay = error["details"].as_array()?.iter().find_map(|d| d["retryDelay"].as_str())?;
    Duration::try_from_secs_f64(delay.strip_suffix('s')?.parse().ok()?).ok()
}
