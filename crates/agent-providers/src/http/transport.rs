//! Moves bytes over HTTP. It knows nothing of dialects, and nothing else here sends a request.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::error::Error;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use parking_lot::Mutex;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Method};
use tokio::time::timeout;
use url::Url;

use super::classify::Rejection;
use super::credentials::Key;
use super::endpoint::{Endpoint, is_loopback};
use super::fault::Fault;

/// How much of an error's body is read, and for how long.
pub(super) const MAX_ERROR_BYTES: usize = 64 * 1024;
const ERROR_BODY_TIMEOUT: Duration = Duration::from_secs(5);
/// How long the end of a body is awaited after the reply, to use the connection again.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);
/// Servers and load balancers commonly close an idle connection after a minute.
const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(50);
/// An HTTP/2 connection is shared, so a dead one would stall every retry too. Pings find it.
const PING_INTERVAL: Duration = Duration::from_secs(60);

/// Sends a POST if there is a body and a GET if not. Any status but success is a fault.
pub(super) async fn send(
    endpoint: &Endpoint,
    url: &Url,
    key: Option<&Key>,
    extra_header: Option<(&str, &str)>,
    body: Option<Vec<Bytes>>,
) -> Result<Incoming, Fault> {
    let method = if body.is_some() { Method::POST } else { Method::GET };
    let mut headers = endpoint.headers.clone();
    if let Some(Key { header: (name, value), .. }) = key {
        headers.entry(name).or_insert_with(|| value.clone());
    }
    if let Some((name, value)) = extra_header
        && let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value))
    {
        headers.entry(name).or_insert(value);
    }
    let mut request = client(endpoint).await?.request(method, url.clone()).headers(headers);
    if let Some(frames) = body {
        request = request.body(reqwest::Body::wrap(Frames(frames.into())));
    }
    let response = timeout(endpoint.idle_timeout, request.send())
        .await
        .map_err(|_| Fault::Stalled(endpoint.idle_timeout))?
        .map_err(fault_of)?;
    if response.status().is_success() {
        return Ok(Incoming(response.into()));
    }
    Err(rejection(response).await)
}

async fn rejection(response: reqwest::Response) -> Fault {
    let headers = response.headers();
    if response.status().is_redirection() {
        let target = header(headers, "location").and_then(|to| to.split('?').next());
        return Fault::Redirected(target.unwrap_or("another address").to_owned());
    }
    let mut rejection = Rejection {
        status: Some(response.status().as_u16()),
        retry_after: retry_after(headers),
        should_retry: header(headers, "x-should-retry").and_then(|value| value.parse().ok()),
        body: String::new(),
    };
    let body = Incoming(response.into()).collect(MAX_ERROR_BYTES, ERROR_BODY_TIMEOUT).await;
    rejection.body = String::from_utf8_lossy(&body).into_owned();
    Fault::Rejected(rejection)
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().ok()?.trim())
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let seconds = |text: &str| Duration::try_from_secs_f64(text.parse().ok()?).ok();
    let millis = header(headers, "retry-after-ms").and_then(seconds).map(|wait| wait / 1000);
    // Azure sends `retry-after-ms: 0` beside a real `retry-after`.
    millis.filter(|wait| !wait.is_zero()).or_else(|| {
        let value = header(headers, "retry-after")?;
        seconds(value).or_else(|| {
            let date = httpdate::parse_http_date(value).ok()?;
            Some(date.duration_since(SystemTime::now()).unwrap_or_default())
        })
    })
}

fn fault_of(error: reqwest::Error) -> Fault {
    let is_connect = error.is_connect();
    let cause = root_cause(&error.without_url());
    if is_connect { Fault::Unreachable(cause) } else { Fault::Cut(cause) }
}

/// The innermost error says what happened; the outer ones say only where.
fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// What decides how a client is built. Endpoints that agree on it share a client and its pool.
#[derive(Clone, Copy, PartialEq)]
struct ClientSettings {
    tls: bool,
    loopback: bool,
    connect_timeout: Duration,
}

static CLIENTS: Mutex<Vec<(ClientSettings, Client)>> = Mutex::new(Vec::new());

async fn client(endpoint: &Endpoint) -> Result<Client, Fault> {
    if let Some(client) = &endpoint.client {
        return Ok(client.clone());
    }
    let settings = ClientSettings {
        tls: endpoint.url.scheme() == "https",
        loopback: is_loopback(&endpoint.url),
        connect_timeout: endpoint.connect_timeout,
    };
    if let Some(client) = CLIENTS.try_lock().and_then(|clients| find(&clients, settings)) {
        return Ok(client);
    }
    if !settings.tls {
        return shared_client(settings);
    }
    // Reading the system's certificates takes tens of milliseconds.
    let built = tokio::task::spawn_blocking(move || shared_client(settings)).await;
    built.map_err(|error| Fault::NoClient(error.to_string()))?
}

fn find(clients: &[(ClientSettings, Client)], settings: ClientSettings) -> Option<Client> {
    clients.iter().find(|(known, _)| *known == settings).map(|(_, client)| client.clone())
}

fn shared_client(settings: ClientSettings) -> Result<Client, Fault> {
    let mut clients = CLIENTS.lock();
    if let Some(client) = find(&clients, settings) {
        return Ok(client);
    }
    let mut builder = Client::builder()
        .connect_timeout(settings.connect_timeout)
        .pool_idle_timeout(POOL_IDLE_TIMEOUT)
        .http2_keep_alive_interval(PING_INTERVAL)
        // A redirect would carry `x-api-key` to a host that the user never named.
        .redirect(reqwest::redirect::Policy::none());
    if !settings.tls {
        builder = builder.tls_certs_only([]);
    }
    if settings.loopback {
        builder = builder.no_proxy();
    }
    let client = builder.build().map_err(|error| Fault::NoClient(root_cause(&error)))?;
    clients.push((settings, client.clone()));
    Ok(client)
}

/// A request's body: shared pieces of a known total length, sent without being copied together.
struct Frames(VecDeque<Bytes>);

impl Body for Frames {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Ready(self.0.pop_front().map(|bytes| Ok(Frame::data(bytes))))
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.0.iter().map(|bytes| bytes.len() as u64).sum())
    }
}

/// The next piece of a body, or `None` at its end.
pub(super) type Piece = Result<Option<Bytes>, Fault>;

/// A response's body. Dropping it before its end closes the connection.
pub(super) struct Incoming(pub reqwest::Body);

impl Incoming {
    /// Waits for the next piece.
    pub(super) async fn next(&mut self) -> Piece {
        poll_fn(|cx| self.poll_next(cx)).await
    }

    /// The next piece, if it has already reached this machine.
    ///
    /// The connection's own task hands over one piece at a time, so it is given one turn to run.
    /// Waking ourselves does that; `yield_now` would also cost a system call for each piece.
    pub(super) async fn next_if_ready(&mut self) -> Option<Piece> {
        let mut has_yielded = false;
        poll_fn(|cx| match self.poll_next(cx) {
            Poll::Ready(piece) => Poll::Ready(Some(piece)),
            Poll::Pending if has_yielded => Poll::Ready(None),
            Poll::Pending => {
                has_yielded = true;
                cx.waker().wake_by_ref();
                Poll::Pending
            }
        })
        .await
    }

    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Piece> {
        let frame = ready!(Pin::new(&mut self.0).poll_frame(cx)).transpose().map_err(fault_of)?;
        Poll::Ready(Ok(frame.map(|frame| frame.into_data().unwrap_or_default())))
    }

    /// As much of the body as arrives within the limits.
    pub(super) async fn collect(mut self, max_bytes: usize, max_time: Duration) -> Vec<u8> {
        let mut body = Vec::new();
        let read = async {
            while body.len() < max_bytes
                && let Ok(Some(piece)) = self.next().await
            {
                body.extend_from_slice(&piece);
            }
        };
        let _ = timeout(max_time, read).await;
        body.truncate(max_bytes);
        body
    }

    /// Reads what follows the reply, so that the connection returns to the pool. If that is not
    /// there yet, a short-lived task waits for it and the caller does not.
    pub(super) async fn release(mut self) {
        if !matches!(self.next_if_ready().await, Some(Ok(None) | Err(_))) {
            tokio::spawn(self.collect(MAX_ERROR_BYTES, DRAIN_TIMEOUT));
        }
    }
}
