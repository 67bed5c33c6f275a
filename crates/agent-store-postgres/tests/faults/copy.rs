//! One copy of the service under test. It takes a line of JSON on each connection, and answers it.

use std::fs::File;
use std::io::Write;
use std::time::Duration;

use agent_loop::providers::{Scripted, Step};
use agent_loop::{
    Decision, HookError, Message, Request, Role, RunOptions, Source, Timing, ToolContext,
    ToolError, ToolOutput, tool,
};
use agent_service::{Activity, Service, ServiceError};
use agent_session::store::SessionId;
use agent_session::{Session, SessionBuilder};
use agent_store_postgres::{PostgresEngine, PostgresStore};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};

use crate::process::READY;

/// Names the file that stands for the outside world: a line `INPUT KEY` for each side effect.
pub(crate) const EFFECTS: &str = "AGENT_TEST_EFFECTS";
pub(crate) const LEASE_TIME: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub(crate) enum Ask {
    Send(String),
    Steer(String),
    /// Approve what is pending, and give the ids of the events after this one.
    Attend(u64),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Answer {
    Accepted,
    NoTurn,
    Events { ids: Vec<u64>, is_idle: bool },
}

#[derive(Deserialize, schemars::JsonSchema)]
struct Job {
    input: String,
}

/// An input is `TOOL/NAME`. The model calls that tool for each input that it has not answered, and
/// then answers with all of them. It rejects an invalid request, which fails the turn.
fn reply(request: &Request) -> Step {
    let is_answer = |it: &Message| it.role() == Role::Assistant && it.calls().count() == 0;
    let open = request.messages().rsplit(is_answer).next().unwrap();
    let inputs: Vec<_> =
        open.iter().filter(|it| *it.source() == Source::User).map(Message::text).collect();
    match inputs.get(open.iter().flat_map(Message::calls).count()) {
        Some(input) => Step::call(input.split('/').next().unwrap(), json!({ "input": input })),
        None => Step::say(inputs.join(" ")),
    }
}

async fn act(Job { input }: Job, cx: ToolContext) -> Result<ToolOutput, ToolError> {
    if input.starts_with("refund") && !cx.is_approved() {
        return Ok(ToolOutput::deferred("a refund"));
    }
    let mut effects = File::options().append(true).open(std::env::var(EFFECTS)?)?;
    effects.write_all(format!("{input} {}\n", cx.idempotency_key()).as_bytes())?;
    // Long enough that faults find calls running.
    sleep(Duration::from_millis(400)).await;
    Ok(input.into())
}

async fn set_up(_: String, _: SessionId) -> Result<SessionBuilder, HookError> {
    let options = RunOptions::new()
        .tool(tool("charge", "", act))
        .tool(tool("refund", "", act))
        .tool(tool("reserve", "", act).with_timing(Timing::default().idempotent()));
    Ok(Session::builder(Scripted::from_fn(reply).keep_requests(0)).options(options))
}

pub(crate) async fn start(url: &str, max_turns: u32) -> Service {
    let store = PostgresStore::builder(url).lease_time(LEASE_TIME).max_connections(6);
    let engine = PostgresEngine::new(store.connect().await.unwrap()).await.unwrap();
    // However often chance puts one turn under a fault, it must not be given up.
    let service = Service::builder(engine, set_up).max_attempts(1000).max_turns(max_turns);
    service.max_turns_per_tenant(16).drain_time(Duration::from_secs(1)).start()
}

#[allow(clippy::print_stdout)]
pub(crate) async fn serve(url: &str) {
    let mut terminate = signal(SignalKind::terminate()).unwrap();
    let (service, listener) =
        (start(url, 32).await, TcpListener::bind("127.0.0.1:0").await.unwrap());
    println!("{READY}{}", listener.local_addr().unwrap());
    loop {
        tokio::select! {
            Ok((client, _)) = listener.accept() => drop(tokio::spawn(answer(service.clone(), client))),
            _ = terminate.recv() => break,
        }
    }
    drop(listener);
    service.shut_down().await;
}

/// After any failure the connection just closes, and the client tries again.
async fn answer(service: Service, mut client: TcpStream) -> Result<(), HookError> {
    let mut line = String::new();
    BufReader::new(&mut client).read_line(&mut line).await?;
    let (tenant, id, ask): (String, SessionId, Ask) = serde_json::from_str(&line)?;
    let done = match &ask {
        Ask::Send(text) => service.send(&tenant, &id, text.as_str(), Some(text)).await,
        Ask::Steer(text) => service.steer(&tenant, &id, text.as_str(), Some(text)).await,
        Ask::Attend(after) => {
            let answer = attend(&service, &tenant, &id, *after).await?;
            return Ok(client.write_all(&serde_json::to_vec(&answer)?).await?);
        }
    };
    let answer = match done {
        Err(ServiceError::Idle) => Answer::NoTurn,
        done => done.map(|()| Answer::Accepted)?,
    };
    Ok(client.write_all(&serde_json::to_vec(&answer)?).await?)
}

async fn attend(
    service: &Service,
    tenant: &str,
    id: &SessionId,
    after: u64,
) -> Result<Answer, ServiceError> {
    let status = service.status(tenant, id).await?;
    if let Some(pending) = status.pending.first() {
        service.decide(tenant, id, vec![(pending.call.id.clone(), Decision::Approve)]).await?;
    }
    let (mut follower, mut ids) = (service.follow(tenant, id, after).await?, Vec::new());
    while let Ok(Ok(Some(update))) = timeout(Duration::from_secs(2), follower.next()).await {
        ids.extend(update.id);
    }
    Ok(Answer::Events {
        ids,
        is_idle: matches!(status.activity, Activity::Idle | Activity::Failed),
    })
}
