//! Wraps rmcp's HTTP client, to keep the replies that it would drop.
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

use crate::{repair, with_causes};

type Headers = HashMap<HeaderName, HeaderValue>;
type Events = BoxStream<'static, Result<Sse, SseError>>;
type HttpResult<T> = Result<T, StreamableHttpError<reqwest::Error>>;

#[derive(Clone)]
pub(crate) struct HttpClient(pub(super) reqwest::Client);

// These methods of the inner client keep to rmcp's default limits on size.
impl StreamableHttpClient for HttpClient {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> HttpResult<StreamableHttpPostResponse> {
        let is_request = matches!(message, JsonRpcMessage::Request(_));
        let failure = match self.0.post_message(uri, message, session, token, headers).await {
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
        token: Option<String>,
        headers: Headers,
    ) -> HttpResult<()> {
        self.0.delete_session(uri, session, token, headers).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> HttpResult<Events> {
        self.0.get_stream(uri, session, last_event, token, headers).await.map(repaired)
    }
}

fn repaired(events: Events) -> Events {
    let repair = |mut event: Sse| {
        event.data = event.data.map(|data| repair::readable(&data).into_owned());
        event
    };
    events.map(move |event| event.map(repair)).boxed()
}
