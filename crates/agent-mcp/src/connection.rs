//! One connection to a server: the handshake, requests, and closing.
//!
//! Requests and results are plain JSON here, so that one malformed item does not fail a whole list.

use std::future::pending;
use std::time::Duration;

use agent_tools::{ToolContext, cap_text};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use rmcp::model::{ClientRequest, CustomRequest, ServerCapabilities};
use rmcp::service::{ClientInitializeError, PeerRequestOptions, RequestHandle, RunningService};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{Peer, RoleClient, ServiceError, ServiceExt};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::broadcast;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::config::Target;
use crate::handler::Handler;
use crate::health::Fault;
use crate::http::HttpClient;
use crate::intake::Intake;
use crate::stdio::Process;
use crate::{http, with_causes};

/// Long enough for a package runner to download the server first.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(90);
const PING_TIMEOUT: Duration = Duration::from_secs(2);
const CLOSE_TIMEOUT: Duration = Duration::from_millis(500);
const MAX_MESSAGE_BYTES: usize = 2000;

pub(crate) struct Connection {
    peer: Peer<RoleClient>,
    service: Mutex<Option<RunningService<RoleClient, Handler>>>,
    handler: Handler,
    remote: Remote,
    fault: Fault,
    /// The end of the latest [`Self::check_that_it_answers`].
    check: Mutex<Option<Shared<BoxFuture<'static, ()>>>>,
}

pub(crate) enum Failure {
    /// The server answered, but with an error. The connection is still good.
    Refused(String),
    /// The connection broke, and the request may or may not have been carried out.
    Lost(String),
}

impl Connection {
    pub(crate) async fn open(target: &Target, handler: Handler) -> Result<Self, String> {
        let fault = Fault::default();
        let (remote, service) = match target {
            Target::Program(program) => {
                let (process, (from, to)) = Process::start(program)?;
                let remote = Remote::Process(Box::new(process));
                let service = remote.handshake(over_streams(from, to), &handler, &fault).await?;
                (remote, service)
            }
            Target::Endpoint(endpoint) => {
                let mut remote = Remote::Url { url: endpoint.url.clone(), _relay: JoinSet::new() };
                let client = HttpClient::new(endpoint, &handler, &fault).await?;
                let service = if endpoint.is_sse {
                    let ((from, to), _relay) = match http::sse::open(client).await {
                        Ok(opened) => opened,
                        Err(why) => return Err(remote.explain(why, &fault).await),
                    };
                    remote = Remote::Url { url: endpoint.url.clone(), _relay };
                    remote.handshake(over_streams(from, to), &handler, &fault).await?
                } else {
                    remote.handshake(http::transport(client), &handler, &fault).await?
                };
                (remote, service)
            }
        };
        handler.health.note_start();
        Ok(Self {
            peer: service.peer().clone(),
            service: Some(service).into(),
            handler,
            remote,
            fault,
            check: Mutex::default(),
        })
    }

    pub(crate) fn instructions(&self) -> Option<String> {
        self.peer.peer_info()?.instructions.clone()
    }

    pub(crate) fn capabilities(&self) -> ServerCapabilities {
        self.peer.peer_info().map(|info| info.capabilities.clone()).unwrap_or_default()
    }

    /// Sends a ping, and gives the connection up if no answer comes. A server that was only slow
    /// with one request keeps its state.
    pub(crate) fn check_that_it_answers(&self) {
        let mut latest = self.check.lock();
        if latest.as_ref().is_some_and(|check| check.clone().now_or_never().is_none()) {
            return;
        }
        let (peer, fault) = (self.peer.clone(), self.fault.clone());
        let check = tokio::spawn(async move {
            let ping = ClientRequest::CustomRequest(CustomRequest::new("ping", None));
            if timeout(PING_TIMEOUT, peer.send_request(ping)).await.is_err() {
                let _ = fault.set("it has stopped answering".into());
            }
        });
        *latest = Some(check.map(drop).boxed().shared());
    }

    /// Why the connection has closed, if it is known to have.
    pub(crate) async fn why_closed(&self) -> Option<String> {
        let check = self.check.lock().clone();
        if let Some(check) = check {
            check.await;
        }
        let exited = matches!(&self.remote, Remote::Process(process) if process.has_exited());
        match exited || self.fault.get().is_some() || self.peer.is_transport_closed() {
            true => Some(self.remote.explain("it closed the connection".into(), &self.fault).await),
            false => None,
        }
    }

    /// Sends one request, once. Dropping the future tells the server to cancel it.
    pub(crate) async fn request(
        &self,
        method: &str,
        params: Value,
        progress_to: Option<&ToolContext>,
    ) -> Result<Value, Failure> {
        let answer = tokio::select! {
            biased;
            answer = self.exchange(method, params, progress_to) => answer,
            () = self.remote.exited() => Err(ServiceError::TransportClosed),
        };
        let error_text = match answer {
            Ok(result) => return Ok(result),
            Err(ServiceError::McpError(error)) => {
                return Err(Failure::Refused(format!("{} (code {})", error.message, error.code.0)));
            }
            Err(ServiceError::ResponseTooLarge { max_line_length }) => {
                return Err(Failure::Refused(format!(
                    "its answer is over {max_line_length} bytes"
                )));
            }
            Err(ServiceError::TransportSend(error)) => with_causes(error.error),
            Err(ServiceError::TransportClosed) => "it closed the connection".into(),
            Err(other) => other.to_string(),
        };
        Err(Failure::Lost(self.remote.explain(error_text, &self.fault).await))
    }

    async fn exchange(
        &self,
        method: &str,
        params: Value,
        progress_to: Option<&ToolContext>,
    ) -> Result<Value, ServiceError> {
        let mut reports = self.handler.progress.subscribe();
        let request = ClientRequest::CustomRequest(CustomRequest::new(method, Some(params)));
        let sent = self.peer.send_cancellable_request(request, PeerRequestOptions::no_options());
        let mut unanswered = CancelOnDrop(None, &self.handler.abandoned);
        let handle = unanswered.0.insert(sent.await?);
        let answer = loop {
            tokio::select! {
                answer = &mut handle.rx => break answer,
                report = reports.recv() => {
                    if let (Ok((token, line)), Some(progress_to)) = (report, progress_to)
                        && token == handle.progress_token
                    {
                        progress_to.progress(line).await;
                    }
                }
            }
        };
        unanswered.0 = None;
        let result = answer.map_err(|_| ServiceError::TransportClosed)??;
        serde_json::to_value(result).map_err(|_| ServiceError::UnexpectedResponse)
    }

    /// Closes its stdin or ends its HTTP session, and then makes sure that no process is left.
    pub(crate) async fn close(&self) {
        let service = self.service.lock().take();
        if let Some(mut service) = service {
            let _ = service.close_with_timeout(CLOSE_TIMEOUT).await;
        }
        if let Remote::Process(process) = &self.remote {
            process.stop().await;
        }
    }
}

/// The streams are boxed since rmcp's whole client is compiled again for each type of transport.
fn over_streams(
    from: impl AsyncRead + Send + Unpin + 'static,
    to: impl AsyncWrite + Send + Unpin + 'static,
) -> impl Transport<RoleClient> + 'static {
    let from: Box<dyn AsyncRead + Send + Unpin> = Box::new(from);
    let to: Box<dyn AsyncWrite + Send + Unpin> = Box::new(to);
    AsyncRwTransport::new(from, to)
}

/// What is at the other end.
enum Remote {
    Process(Box<Process>),
    Url { url: String, _relay: JoinSet<()> },
}

impl Remote {
    async fn handshake(
        &self,
        transport: impl Transport<RoleClient> + 'static,
        handler: &Handler,
        fault: &Fault,
    ) -> Result<RunningService<RoleClient, Handler>, String> {
        let initializing =
            handler.clone().serve(Intake::new(transport, handler.clone(), fault.clone()));
        let error_text = tokio::select! {
            initialized = timeout(HANDSHAKE_TIMEOUT, initializing) => match initialized {
                Ok(Ok(service)) => return Ok(service),
                Ok(Err(error)) if error.is_authorization_required() => {
                    http::WANTS_CREDENTIALS.into()
                }
                Ok(Err(ClientInitializeError::TransportError { error, .. })) => with_causes(error.error),
                Ok(Err(error)) => error.to_string(),
                Err(_) => format!("it did not answer in {HANDSHAKE_TIMEOUT:?}"),
            },
            () = self.exited() => "it exited".into(),
        };
        Err(self.explain(error_text, fault).await)
    }

    async fn exited(&self) {
        match self {
            Self::Process(process) => process.exited().await,
            Self::Url { .. } => pending().await,
        }
    }

    async fn explain(&self, error_text: String, fault: &Fault) -> String {
        // Whatever the server did after we gave it up, such as exiting, is not the cause.
        if let Some(fault) = fault.get() {
            return fault.clone();
        }
        let capped = |text: String| cap_text(&text, MAX_MESSAGE_BYTES).into_owned();
        match self {
            Self::Process(process) => process.explain(capped(error_text)).await,
            Self::Url { url, .. } => capped(http::without_secrets(error_text, url)),
        }
    }
}

struct CancelOnDrop<'a>(Option<RequestHandle<RoleClient>>, &'a broadcast::Sender<()>);

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if let (Some(request), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current())
        {
            let _ = self.1.send(());
            runtime.spawn(timeout(CLOSE_TIMEOUT, request.cancel(None)));
        }
    }
}
