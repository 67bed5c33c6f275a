//! The life of a connection: reading messages, answering each request on a task of its own, and
//! closing.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use agent_coder::CoderError;
use futures_util::FutureExt;
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::Server;
use crate::methods::Methods;
use crate::rpc::{self, Code, Incoming, Peer};

const MAX_OPEN_REQUESTS: usize = 1024;
/// How long an editor that has that many open may read nothing, before it counts as gone.
const TIME_TO_READ: Duration = Duration::from_secs(60);
/// Once the input has ended: how long open requests have to finish, and then the output to drain.
const TIME_TO_FINISH: Duration = Duration::from_secs(1);

pub(crate) async fn serve(
    server: Server,
    input: impl AsyncRead + Unpin,
    output: impl AsyncWrite + Unpin,
    stop: impl Future<Output = ()>,
) -> Vec<CoderError> {
    let (peer, writing) = Peer::new(output);
    let mut writing = pin!(writing.fuse());
    let (methods, mut requests) = (Arc::new(Methods::new(server, peer.clone())), JoinSet::new());
    let can_write = tokio::select! {
        () = read_all(input, peer, &methods, &mut requests) => true,
        () = stop => true,
        _ = &mut writing => false,
    };
    let mut closing = pin!(close(methods, requests));
    if !can_write {
        return closing.await;
    }
    tokio::select! {
        failures = &mut closing => {
            _ = timeout(TIME_TO_FINISH, writing).await;
            failures
        }
        _ = &mut writing => closing.await,
    }
}

async fn read_all(
    input: impl AsyncRead + Unpin,
    peer: Peer,
    methods: &Arc<Methods>,
    requests: &mut JoinSet<()>,
) {
    let mut input = BufReader::new(input);
    while let Some(message) = rpc::read(&mut input).await {
        while requests.try_join_next().is_some() {}
        match message {
            Incoming::Response { id, result } => peer.on_response(&id, result),
            Incoming::Notification { method, params } => {
                _ = methods.on_notification(&method, params)
            }
            // While this waits for the editor to read, even the end of the input goes unnoticed.
            Incoming::Request { id, .. } | Incoming::Malformed { id, .. }
                if requests.len() >= MAX_OPEN_REQUESTS =>
            {
                let why =
                    format!("{MAX_OPEN_REQUESTS} requests are open; wait for their responses");
                let refusing = peer.respond(id, Err(Code::Failed.because(why)));
                if timeout(TIME_TO_READ, refusing).await.is_err() {
                    return;
                }
            }
            Incoming::Malformed { id, error } => {
                let peer = peer.clone();
                requests.spawn(async move { peer.respond(id, Err(error)).await });
            }
            Incoming::Request { id, method, params } => {
                let (peer, work) = (peer.clone(), methods.on_request(&id, &method, params));
                requests.spawn(async move {
                    let answered = AssertUnwindSafe(async { work?.await }).catch_unwind().await;
                    match answered
                        .unwrap_or_else(|_| Err(Code::Failed.because("the agent crashed")))
                    {
                        Ok(answer) => {
                            peer.respond(id, Ok(answer.result)).await;
                            if let Some(session) = answer.opened {
                                session.send_commands().await;
                            }
                        }
                        Err(error) => peer.respond(id, Err(error)).await,
                    }
                });
            }
        }
    }
}

/// Sessions close first, which ends their prompts. One that was still opening closes last.
async fn close(methods: Arc<Methods>, mut requests: JoinSet<()>) -> Vec<CoderError> {
    let mut failures = methods.close_sessions().await;
    _ = timeout(TIME_TO_FINISH, async { while requests.join_next().await.is_some() {} }).await;
    requests.shutdown().await;
    failures.extend(methods.close_sessions().await);
    failures
}
