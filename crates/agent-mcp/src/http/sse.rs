//! The older `sse` transport: all that the server says comes on one event stream, whose first event
//! names the address to post to. It is turned into a pipe of lines, as a program's would be.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, future};
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{RequestBuilder, Response, StatusCode, Url};
use rmcp::transport::async_rw::DEFAULT_MAX_LINE_LENGTH;
use rmcp::transport::streamable_http_client::{AuthRequiredError, StreamableHttpError};
use sse_stream::{Sse, SseStream};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, duplex};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::{HttpClient, WANTS_CREDENTIALS};
use crate::{repair, with_causes};

const PIPE_BYTES: usize = 64 * 1024;
const OPENING_TIMEOUT: Duration = Duration::from_secs(30);
/// A few servers answer a post only when its call is done, so posts do not wait for each other.
const MAX_OPEN_POSTS: usize = 16;

/// The pipes to read and to write, and the task that serves them. Any failure closes both.
pub(crate) async fn open(
    client: HttpClient,
) -> Result<((DuplexStream, DuplexStream), JoinSet<()>), String> {
    let late = |_| format!("it named no address to post to in {OPENING_TIMEOUT:?}");
    let (events, address) = timeout(OPENING_TIMEOUT, listen(&client)).await.map_err(late)??;
    let ((incoming, to_us), (from_us, outgoing)) = (duplex(PIPE_BYTES), duplex(PIPE_BYTES));
    let mut relay = JoinSet::new();
    relay.spawn(async move {
        tokio::select! {
            () = receive(events, to_us) => {}
            () = post(client, address, from_us) => {}
        }
    });
    Ok(((incoming, outgoing), relay))
}

async fn listen(client: &HttpClient) -> Result<(BoxStream<'static, Sse>, Url), String> {
    let request = || client.inner.get(client.url.clone()).header(ACCEPT, "text/event-stream");
    let mut events = events_of(send(client, request).await?);
    while let Some(event) = events.next().await {
        if event.event.as_deref() == Some("endpoint") {
            // The user's headers and token must not go to another host.
            let address = client.url.join(event.data.unwrap_or_default().trim()).ok();
            let address = address.filter(|it| it.origin() == client.url.origin());
            return Ok((
                events,
                address.ok_or("the address that it names is not on its own host")?,
            ));
        }
    }
    Err("it sent no `endpoint` event; if it speaks streamable HTTP, use the type `http`".into())
}

/// The events of a response, up to an error or one that is too long.
fn events_of(response: Response) -> BoxStream<'static, Sse> {
    let since_last_event = Arc::new(AtomicUsize::new(0));
    let count = since_last_event.clone();
    let bytes = response.bytes_stream().take_while(move |chunk| {
        let length = chunk.as_ref().map_or(0, |bytes| bytes.len());
        future::ready(count.fetch_add(length, Ordering::Relaxed) <= DEFAULT_MAX_LINE_LENGTH)
    });
    let events = SseStream::from_bytes_stream(bytes).scan((), move |(), event| {
        since_last_event.store(0, Ordering::Relaxed);
        future::ready(event.ok())
    });
    events.boxed()
}

async fn receive(mut events: BoxStream<'static, Sse>, mut pipe: DuplexStream) {
    while let Some(event) = events.next().await {
        if let (None | Some("message"), Some(data)) = (event.event.as_deref(), event.data) {
            let Ok(()) = pipe.write_all(repair::as_lines(&data).as_bytes()).await else { return };
        }
    }
}

async fn post(client: HttpClient, address: Url, pipe: DuplexStream) {
    let (mut lines, mut open) = (BufReader::new(pipe).lines(), JoinSet::new());
    loop {
        let line = tokio::select! {
            line = lines.next_line(), if open.len() < MAX_OPEN_POSTS => line,
            Some(ended) = open.join_next() => match ended {
                Ok(true) => continue,
                _ => return,
            },
        };
        let Ok(Some(line)) = line else { return };
        let is_request = serde_json::from_str::<serde_json::Value>(&line)
            .is_ok_and(|it| it.get("id").is_some() && it.get("method").is_some());
        let (client, address) = (client.clone(), address.clone());
        let posting = async move {
            let request = || {
                let request = client.inner.post(address.clone());
                request.header(CONTENT_TYPE, "application/json").body(line.clone())
            };
            send(&client, request).await.is_ok()
        };
        // A request must not overtake the notification that ends the handshake.
        if is_request {
            open.spawn(posting);
        } else if !timeout(OPENING_TIMEOUT, posting).await.unwrap_or(false) {
            return;
        }
    }
}

async fn send(
    client: &HttpClient,
    request: impl Fn() -> RequestBuilder,
) -> Result<Response, String> {
    let sending = client.authorized(|token| {
        let request = request().headers(client.headers.clone().into_iter().collect());
        let request = token.into_iter().fold(request, RequestBuilder::bearer_auth);
        async {
            let response = request.send().await.map_err(StreamableHttpError::Client)?;
            if response.status() == StatusCode::UNAUTHORIZED {
                return Err(StreamableHttpError::AuthRequired(AuthRequiredError::new(
                    String::new(),
                )));
            }
            response.error_for_status().map_err(StreamableHttpError::Client)
        }
    });
    sending.await.map_err(|error| match error {
        StreamableHttpError::AuthRequired(_) => WANTS_CREDENTIALS.into(),
        StreamableHttpError::Client(error) => with_causes(error),
        other => with_causes(other),
    })
}
