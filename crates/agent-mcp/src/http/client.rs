//! Wraps rmcp's HTTP client, to send the user's token and to keep the replies that it would drop.
//!
//! After a restart, servers made with the TypeScript SDK answer an old session with status 400 and
//! an error that has no request id. rmcp drops that, and the call would wait until its time-out.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage};
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
};
use sse_stream::Sse;

use crate::oauth::Tokens;
use crate::{repair, with_causes};

type Headers = HashMap<HeaderName, HeaderValue>;
type Events = BoxStream<'static, Result<Sse, SseError>>;
pub(super) type HttpResult<T> = Result<T, StreamableHttpError<reqwest::Error>>;

#[derive(Clone)]
pub(crate) struct HttpClient {
    pub(super) inner: reqwest::Client,
    pub(super) url: reqwest::Url,
    pub(super) headers: Headers,
    pub(super) tokens: Option<Arc<Tokens>>,
}

impl HttpClient {
    /// Sends with the user's token, if they have signed in. A request that is refused for its token
    /// was not carried out, so it is sent once more with a new one.
    pub(super) async fn authorized<T, F: Future<Output = HttpResult<T>>>(
        &self,
        send: impl Fn(Option<String>) -> F,
    ) -> HttpResult<T> {
        let Some(tokens) = &self.tokens else { return send(None).await };
        let failed = |why| StreamableHttpError::Io(std::io::Error::other(why));
        let token = tokens.current().await.map_err(failed)?;
        match send(Some(token.clone())).await {
            Err(StreamableHttpError::AuthRequired(_)) => {}
            other => return other,
        }
        send(Some(tokens.replace(&token).await.map_err(failed)?)).await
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
        let is_request = matches!(message, JsonRpcMessage::Request(_));
        let sending = self.authorized(|token| {
            self.inner.post_message(
                uri.clone(),
                message.clone(),
                session.clone(),
                token,
                headers.clone(),
            )
        });
        let failure = match sending.await {
            Ok(StreamableHttpPostResponse::Json(JsonRpcMessage::Error(reply), _))
                if is_request
                    && (reply.id.is_none() || reply.error.message.contains("session ID")) =>
            {
                reply.error.message.into_owned()
            }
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
        opening.await.map(repaired)
    }
}

fn repaired(events: Events) -> Events {
    let repair = |mut event: Sse| {
        event.data = event.data.map(|data| repair::readable(&data).into_owned());
        event
    };
    events.map(move |event| event.map(repair)).boxed()
}
