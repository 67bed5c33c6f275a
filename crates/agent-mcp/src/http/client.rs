//! Wraps rmcp's HTTP client, to send the user's token, to keep the replies that it would drop, and
//! to bound the waits and retries that it leaves open.
//!
//! After a restart, servers made with the TypeScript SDK answer an old session with status 400 and
//! an error that has no request id. rmcp drops that, and the call would wait until its time-out.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryFutureExt, TryStreamExt};
use reqwest::StatusCode;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{
    ClientJsonRpcMessage, ClientRequest, JsonRpcMessage, RequestId, ServerJsonRpcMessage,
};
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
};
use sse_stream::Sse;
use tokio::time::sleep;

use crate::health::{Fault, Health, Outage};
use crate::oauth::Tokens;
use crate::{repair, with_causes};

const ANSWER_ELSEWHERE_WAIT: Duration = Duration::from_secs(10);
/// The least wait before a stream is opened again, whatever the server asks for. It doubles with
/// each stream that brings no message, up to the most.
const MIN_REOPENING_MILLIS: u64 = 250;
const MAX_REOPENING_MILLIS: u64 = 8000;

type Headers = HashMap<HeaderName, HeaderValue>;
type Events = BoxStream<'static, Result<Sse, SseError>>;
pub(super) type HttpResult<T> = Result<T, StreamableHttpError<reqwest::Error>>;

#[derive(Clone)]
pub(crate) struct HttpClient {
    pub(super) inner: reqwest::Client,
    pub(super) url: reqwest::Url,
    pub(super) headers: Headers,
    pub(super) tokens: Option<Arc<Tokens>>,
    pub(super) health: Arc<Health>,
    pub(super) fault: Fault,
    /// How many streams have been opened since the last request, or the last message on one.
    pub(super) empty_streams: Arc<AtomicU32>,
}

impl HttpClient {
    /// Sends with the user's token, if they have signed in. A request that is refused for its token
    /// was not carried out, so it is sent once more with a new one.
    pub(super) async fn authorized<T, F: Future<Output = HttpResult<T>>>(
        &self,
        send: impl Fn(Option<String>) -> F,
    ) -> HttpResult<T> {
        let send = |token| {
            send(token).inspect_err(|error| {
                if let Some(outage) = outage_of(error) {
                    self.health.set_outage(Some(outage));
                }
            })
        };
        let Some(tokens) = &self.tokens else { return send(None).await };
        let failed = |why| StreamableHttpError::Io(std::io::Error::other(why));
        let token = tokens.current().await.map_err(failed)?;
        match send(Some(token.clone())).await {
            Err(StreamableHttpError::AuthRequired(_)) => {}
            other => return other,
        }
        send(Some(tokens.replace(&token).await.map_err(failed)?)).await
    }

    /// Sets the wait after `events`, which rmcp takes from the latest `retry` field.
    fn with_reopening_wait(&self, events: Events) -> Events {
        let empty_streams = self.empty_streams.clone();
        let doubling = 2_u64.saturating_pow(empty_streams.fetch_add(1, Ordering::Relaxed));
        let mut wait = MIN_REOPENING_MILLIS.saturating_mul(doubling).min(MAX_REOPENING_MILLIS);
        let mut asked_for = 0;
        let events = stream::iter([Ok(Sse::default())]).chain(events);
        let set_wait = move |event: Sse| {
            if event.data.is_some() {
                empty_streams.store(0, Ordering::Relaxed);
                wait = MIN_REOPENING_MILLIS;
            }
            asked_for = event.retry.unwrap_or(asked_for);
            event.retry(wait.max(asked_for))
        };
        events.map_ok(set_wait).boxed()
    }
}

// These methods of the inner client keep to rmcp's default limits on size.
impl StreamableHttpClient for HttpClient {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> HttpResult<StreamableHttpPostResponse> {
        let request = match &message {
            JsonRpcMessage::Request(request) => Some(request),
            _ => None,
        };
        if request.is_some() {
            self.empty_streams.store(0, Ordering::Relaxed);
        }
        let sending = self.authorized(|token| {
            self.inner.post_message(
                uri.clone(),
                message.clone(),
                session.clone(),
                token,
                headers.clone(),
            )
        });
        let response = sending.await;
        // rmcp starts a new session by itself when one has expired.
        if response.is_ok()
            && request.is_some_and(|it| matches!(it.request, ClientRequest::InitializeRequest(_)))
        {
            self.health.note_start();
        }
        let no_answer = || {
            Ok(StreamableHttpPostResponse::Sse(
                unanswered(self.fault.clone(), session.is_some()),
                None,
            ))
        };
        let failure = match response {
            Ok(StreamableHttpPostResponse::Json(JsonRpcMessage::Error(reply), _))
                if request.is_some()
                    && (reply.id.is_none() || reply.error.message.contains("session ID")) =>
            {
                reply.error.message.into_owned()
            }
            Ok(StreamableHttpPostResponse::Json(reply, _))
                if request.is_some_and(|request| !answers(&reply, &request.id)) =>
            {
                return no_answer();
            }
            Ok(StreamableHttpPostResponse::Accepted) if request.is_some() => return no_answer(),
            Ok(StreamableHttpPostResponse::Sse(events, session)) => {
                return Ok(StreamableHttpPostResponse::Sse(repaired(events), session));
            }
            // rmcp's own error hides the cause, such as a refused connection.
            Err(StreamableHttpError::Client(error)) if error.status().is_none() => {
                with_causes(error)
            }
            other => return other,
        };
        Err(StreamableHttpError::Io(std::io::Error::other(failure)))
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> HttpResult<()> {
        self.authorized(|token| {
            self.inner.delete_session(uri.clone(), session.clone(), token, headers.clone())
        })
        .await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        headers: Headers,
    ) -> HttpResult<Events> {
        let opening = self.authorized(|token| {
            self.inner.get_stream(
                uri.clone(),
                session.clone(),
                last_event.clone(),
                token,
                headers.clone(),
            )
        });
        Ok(self.with_reopening_wait(repaired(opening.await?)))
    }
}

fn repaired(events: Events) -> Events {
    let repair = |event: Result<Sse, SseError>| match event {
        Ok(mut event) => {
            let data = event.data.take().unwrap_or_default();
            let with =
                |data: Cow<str>| Sse { event: event.event.clone(), ..Sse::default() }.data(data);
            let messages: Vec<Sse> = repair::messages_in(&data).into_iter().map(with).collect();
            // What is left of the event holds its id, which counts only once its messages are read.
            messages.into_iter().chain([event]).map(Ok).collect()
        }
        Err(error) => vec![Err(error)],
    };
    events.map(repair).flat_map(stream::iter).boxed()
}

/// A request whose own response held no answer. A server with a session may yet answer on the
/// session's stream, and rmcp then drops this one. Otherwise its end fails the request.
fn unanswered(fault: Fault, has_session: bool) -> Events {
    let give_up = async move {
        sleep(if has_session { ANSWER_ELSEWHERE_WAIT } else { Duration::ZERO }).await;
        let _ = fault.set("it accepted a request and sent no answer to it".into());
        Ok(Sse::default())
    };
    stream::once(give_up).boxed()
}

fn answers(reply: &ServerJsonRpcMessage, request: &RequestId) -> bool {
    let id = match reply {
        JsonRpcMessage::Response(reply) => Some(&reply.id),
        JsonRpcMessage::Error(reply) => reply.id.as_ref(),
        _ => None,
    };
    // Some servers send a number back as text.
    id.is_some_and(|id| id.to_string() == request.to_string())
}

fn outage_of(error: &StreamableHttpError<reqwest::Error>) -> Option<Outage> {
    let is_busy =
        |status: StatusCode| status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
    match error {
        StreamableHttpError::HttpStatus(_) => Some(Outage::Busy),
        StreamableHttpError::Client(error) if error.status().is_some_and(is_busy) => {
            Some(Outage::Busy)
        }
        StreamableHttpError::Client(error) if error.is_connect() => Some(Outage::Unreachable),
        _ => None,
    }
}
