//! Measures a service on Postgres: `.ci/postgres cargo bench -p agent-store-postgres`.
//!
//! Copies are processes with the default settings and a model that answers at once. This process is
//! one more copy, which sends and follows but runs no turns. Each figure is taken by turns on empty
//! tables and on tables with a million idle conversations, so that other load falls on both alike.
#![allow(clippy::unwrap_used, clippy::print_stdout)]

#[path = "../tests/faults/process.rs"]
mod process;
#[allow(dead_code)]
#[path = "../tests/all/schema.rs"]
mod schema;

use std::time::{Duration, Instant};

use agent_loop::providers::{Scripted, Step};
use agent_loop::{Event, HookError, Request, RunOptions, Timing, tool};
use agent_service::{Follower, Service};
use agent_session::store::SessionId;
use agent_session::{Session, SessionBuilder};
use agent_store_postgres::{PostgresEngine, PostgresStore};
use futures_util::future::join_all;
use rustix::process::Signal;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::sleep;

use crate::process::{COPY_OF, Process, READY};
use crate::schema::Schema;

const TENANT: &str = "tenant-0";
const FILL: &str = "
    INSERT INTO agent_sessions (id, owner, header, records, updated_ms, lease_until)
    SELECT lpad(to_hex(n * 18446744073), 16, '0'), 'tenant-' || n % 1000, repeat('h', 130), 1, n, now()
    FROM generate_series(1::bigint, 1000000) AS n;
    INSERT INTO agent_records SELECT id, 0, repeat('r', 100) FROM agent_sessions;
    INSERT INTO agent_conversations (id, tenant, version, state)
    SELECT id, owner, 3, repeat('s', 130) FROM agent_sessions;
    ANALYZE agent_sessions, agent_records, agent_conversations";

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Nothing {}

/// After the prompt `work`, the model calls a tool of 50 ms for ever.
async fn set_up(_: String, _: SessionId) -> Result<SessionBuilder, HookError> {
    let reply = |request: &Request| match request.messages()[0].text().as_str() {
        "work" => Step::call("work", serde_json::json!({})),
        _ => Step::say("Here is the answer."),
    };
    let work = tool("work", "", |Nothing {}, _| async {
        sleep(Duration::from_millis(50)).await;
        Ok("done")
    });
    let options = RunOptions::new().tool(work.with_timing(Timing::default().polled()));
    Ok(Session::builder(Scripted::from_fn(reply).keep_requests(0))
        .options(options.max_rounds(9999)))
}

async fn service(url: &str, max_turns: u32) -> Service {
    let store = PostgresStore::builder(url).max_connections(8).connect().await.unwrap();
    Service::builder(PostgresEngine::new(store).await.unwrap(), set_up).max_turns(max_turns).start()
}

struct Tables {
    url: String,
    front: Service,
}

impl Tables {
    async fn new(fill: &str) -> Self {
        let schema = Schema::new().await;
        let front = service(&schema.url, 0).await;
        schema.run(fill).await;
        schema.run("CHECKPOINT").await;
        Self { url: schema.url, front }
    }

    async fn copy(&self) -> Process {
        Process::start(&self.url, |_| {}).await.0
    }

    async fn conversation(&self, tenant: &str) -> (SessionId, Follower) {
        let id = self.front.create(tenant).await.unwrap();
        let follower = self.front.follow(tenant, &id, 0).await.unwrap().endless();
        (id, follower)
    }

    async fn measure(&self, figure: Figure) -> f64 {
        let count = if let Figure::Rate(copies) = figure { copies } else { 1 };
        let mut copies = join_all((0..count).map(|_| self.copy())).await;
        let value = match figure {
            Figure::Rate(_) => self.turns_a_second().await,
            Figure::FirstEvent => self.to_first_event().await,
            Figure::Pause(signal) => self.pause(&mut copies[0], signal).await,
        };
        if !matches!(figure, Figure::Pause(_)) {
            join_all(copies.iter_mut().map(|copy| copy.stop(Signal::TERM))).await;
        }
        value
    }

    /// 64 clients of 16 tenants each send five inputs, each after the result of the one before.
    async fn turns_a_second(&self) -> f64 {
        let tenants: Vec<_> = (0..64).map(|number| format!("tenant-{}", number % 16)).collect();
        let clients = join_all(tenants.iter().map(|tenant| self.conversation(tenant))).await;
        let started = Instant::now();
        let talk = tenants.iter().zip(clients).map(async |(tenant, (id, mut follower))| {
            for _ in 0..5 {
                self.front.send(tenant, &id, "Hello.", None).await.unwrap();
                until_result(&mut follower).await;
            }
        });
        (join_all(talk).await.len() * 5) as f64 / started.elapsed().as_secs_f64()
    }

    async fn to_first_event(&self) -> f64 {
        let ((id, mut follower), mut times) = (self.conversation(TENANT).await, Vec::new());
        for _ in 0..15 {
            let started = Instant::now();
            self.front.send(TENANT, &id, "Hello.", None).await.unwrap();
            follower.next().await.unwrap();
            times.push(millis(started));
            until_result(&mut follower).await;
        }
        median(times)
    }

    /// From the signal to the copy that runs a turn, until the next worker's first round.
    async fn pause(&self, first: &mut Process, signal: Signal) -> f64 {
        let (id, mut follower) = self.conversation(TENANT).await;
        self.front.send(TENANT, &id, "work", None).await.unwrap();
        until(&mut follower, |event| matches!(event, Event::ToolStarted { .. })).await;
        let mut second = self.copy().await;
        let started = Instant::now();
        let taken_over = async {
            until(&mut follower, |event| matches!(event, Event::Retry { .. })).await;
            until(&mut follower, |event| matches!(event, Event::RoundStarted { .. })).await;
            millis(started)
        };
        let ((), pause) = tokio::join!(first.stop(signal), taken_over);
        self.front.abort(TENANT, &id).await.unwrap();
        until_result(&mut follower).await;
        second.stop(Signal::TERM).await;
        pause
    }
}

#[derive(Clone, Copy)]
enum Figure {
    Rate(usize),
    FirstEvent,
    Pause(Signal),
}

async fn until(follower: &mut Follower, is_wanted: fn(&Event) -> bool) {
    while !is_wanted(&follower.next().await.unwrap().unwrap().event) {}
}

async fn until_result(follower: &mut Follower) {
    until(follower, |event| matches!(event, Event::Result(_))).await;
}

fn millis(since: Instant) -> f64 {
    since.elapsed().as_secs_f64() * 1000.0
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    if let Ok(url) = std::env::var(COPY_OF) {
        let mut terminate = signal(SignalKind::terminate()).unwrap();
        let service = service(&url, 256).await;
        println!("{READY}");
        terminate.recv().await;
        return service.shut_down().await;
    }
    if std::env::var("AGENT_TEST_POSTGRES_URL").is_err() {
        return println!("skipped: run this under .ci/postgres");
    }
    let (empty, full) = (Tables::new("").await, Tables::new(FILL).await);
    println!("| Figure | Empty tables | A million idle | Ratio |\n|---|--:|--:|--:|");
    for (name, figure, runs) in [
        ("turns a second, one copy", Figure::Rate(1), 3),
        ("turns a second, two copies", Figure::Rate(2), 3),
        ("turns a second, four copies", Figure::Rate(4), 3),
        ("from send to the first event, ms", Figure::FirstEvent, 3),
        ("pause in a deploy, ms", Figure::Pause(Signal::TERM), 3),
        ("pause in a crash, ms", Figure::Pause(Signal::KILL), 1),
    ] {
        let mut pairs = Vec::new();
        for _ in 0..runs {
            pairs.push((empty.measure(figure).await, full.measure(figure).await));
        }
        let (without, with) = pairs.into_iter().unzip();
        let (without, with) = (median(without), median(with));
        println!("| {name} | {without:.0} | {with:.0} | {:.2} |", with / without);
    }
}
