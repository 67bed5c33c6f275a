//! Three copies of a service serve 200 conversations while they are killed, stopped and paused, and
//! while Postgres restarts. The restart is why this is a test program of its own.
//!
//! The seed, `AGENT_TEST_SEED`, fixes the order of the faults and their victims. Timing decides
//! what each fault hits, so every check here must hold for any timing.
#![allow(clippy::unwrap_used, clippy::print_stderr)]

mod client;
mod copy;
mod process;
#[allow(dead_code)]
#[path = "../all/schema.rs"]
mod schema;

use std::collections::HashMap;
use std::env;
use std::time::Duration;

use agent_loop::{Event, ResultStatus, Role, StopReason};
use agent_service::Service;
use fastrand::Rng;
use futures_util::TryStreamExt;
use futures_util::future::join_all;
use rustix::process::Signal;
use tempfile::NamedTempFile;
use tokio::process::Command;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::client::{Addresses, Client};
use crate::process::{COPY_OF, Process};

const CONVERSATIONS: usize = 200;
/// Each conversation talks before one fault in this many.
const TALKS_EVERY: usize = 3;

#[derive(Clone, Copy)]
enum Fault {
    Kill,
    RollingStop,
    Pause,
    RestartPostgres,
}

struct Cluster {
    url: String,
    effects: NamedTempFile,
    addresses: Addresses,
    copies: [Option<Process>; 3],
}

impl Cluster {
    async fn replace(&mut self, at: usize, signal: Signal) {
        self.addresses.lock()[at] = None;
        if let Some(old) = &mut self.copies[at] {
            old.stop(signal).await;
        }
        let (copy, address) = Process::start(&self.url, |command| {
            command.args(["--ignored", "--nocapture"]).env(copy::EFFECTS, self.effects.path());
        })
        .await;
        (self.copies[at], self.addresses.lock()[at]) = (Some(copy), Some(address));
    }

    async fn suffer(&mut self, fault: Fault, victim: usize) {
        match fault {
            Fault::Kill => self.replace(victim, Signal::KILL).await,
            Fault::RollingStop => {
                for at in 0..3 {
                    self.replace(at, Signal::TERM).await;
                }
            }
            Fault::Pause => {
                let copy = self.copies[victim].as_ref().unwrap();
                copy.signal(Signal::STOP);
                sleep(copy::LEASE_TIME * 2).await;
                copy.signal(Signal::CONT);
            }
            Fault::RestartPostgres => {
                let mut restart = Command::new(env::var("AGENT_TEST_POSTGRES_RESTART").unwrap());
                assert!(restart.status().await.unwrap().success());
            }
        }
    }

    fn effects(&self) -> String {
        std::fs::read_to_string(&self.effects).unwrap()
    }
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn accepted_input_is_answered_once_and_in_order_through_any_fault() {
    if let Ok(url) = env::var(COPY_OF) {
        return copy::serve(&url).await;
    }
    let seed = env::var("AGENT_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    timeout(Duration::from_secs(900), run(Rng::with_seed(seed))).await.expect("a turn is stuck");
}

async fn run(mut random: Rng) {
    use Fault::*;
    let (url, effects) = (schema::Schema::new().await.url, NamedTempFile::new().unwrap());
    let observer = copy::start(&url, 0).await;
    let (addresses, copies) = Default::default();
    let mut cluster = Cluster { url, effects, addresses, copies };
    cluster.suffer(RollingStop, 0).await;
    let mut clients = Vec::new();
    for number in 0..CONVERSATIONS {
        let tenant = format!("tenant-{}", number % 7);
        let id = observer.create(&tenant).await.unwrap();
        clients.push(Client::new(tenant, id, cluster.addresses.clone(), random.fork()));
    }

    let mut faults =
        [Kill, Kill, Kill, Kill, Kill, RollingStop, RollingStop, Pause, RestartPostgres];
    random.shuffle(&mut faults);
    let (next_fault, count) = (&watch::Sender::new(0), faults.len());
    let talk = clients.iter_mut().enumerate().map(async |(number, client)| {
        for fault in (number % TALKS_EVERY..count).step_by(TALKS_EVERY) {
            next_fault.subscribe().wait_for(|&next| next >= fault).await.unwrap();
            client.talk().await;
            client.attend().await;
        }
    });
    let cause_faults = async {
        for fault in faults {
            // Each fault waits for fresh calls to hit, but not for ever: they may all be over.
            let before = cluster.effects().lines().count();
            for _ in 0..200 {
                if cluster.effects().lines().count() < before + 25 {
                    sleep(Duration::from_millis(25)).await;
                }
            }
            cluster.suffer(fault, random.usize(..3)).await;
            next_fault.send_modify(|next| *next += 1);
        }
    };
    tokio::join!(join_all(talk), cause_faults);
    // This ends the requests that clients gave up on, so that none starts a turn during the checks.
    cluster.suffer(RollingStop, 0).await;
    join_all(clients.iter_mut().map(async |client| while !client.attend().await {})).await;

    let (effects, mut keys) = (cluster.effects(), HashMap::<&str, Vec<&str>>::new());
    for (input, key) in effects.lines().map(|line| line.split_once(' ').unwrap()) {
        keys.entry(input).or_default().push(key);
    }
    let cut = join_all(clients.iter().map(|client| check(&observer, client, &keys))).await;
    let (cut, repeated) = (cut.iter().sum::<usize>(), effects.lines().count() - keys.len());
    eprintln!("{} calls: {cut} cut and not repeated, {repeated} idempotent repeats", keys.len());
}

/// Checks one conversation, and returns how many of its calls have an unknown outcome.
async fn check(observer: &Service, client: &Client, keys: &HashMap<&str, Vec<&str>>) -> usize {
    let follower = observer.follow(&client.tenant, &client.id, 0).await.unwrap();
    let updates: Vec<_> = follower.into_stream().try_collect().await.unwrap();
    let ids: Vec<_> = updates.iter().filter_map(|update| update.id).collect();
    assert_eq!(client.events, ids, "a follower saw a gap or a repeat");

    let (mut heard, mut answered, mut finished) = (Vec::new(), Vec::new(), Vec::new());
    for update in updates {
        match update.event {
            Event::Message { message, .. } if message.role() == Role::User => {
                heard.push(message.text());
            }
            Event::ToolFinished { result, .. } => {
                assert_eq!(result.status, ResultStatus::Ok, "{result:?}");
                finished.push(result.text());
            }
            Event::Result(outcome) if outcome.stop() != StopReason::Paused => {
                assert_eq!(outcome.stop(), StopReason::Completed, "{outcome:?}");
                answered.extend(outcome.text().split(' ').map(String::from));
            }
            _ => {}
        }
    }
    // Steering during an answer draws a second one, and the outcome has only the last.
    let history = observer.snapshot(&client.tenant, &client.id).await.unwrap().history;
    let replies = history.messages().iter().filter(|it| it.role() == Role::Assistant);
    let replies: Vec<_> = replies.map(|reply| reply.text()).filter(|it| !it.is_empty()).collect();
    assert_eq!(replies.join(" "), heard.join(" "), "not answered once and in order");
    assert_eq!(answered.last(), heard.last());

    let heard_as = |how| heard.iter().filter(|it| it.contains(how)).cloned().collect::<Vec<_>>();
    assert_eq!(heard_as("-sent-"), client.sent);
    let mut steered = heard_as("-steered-");
    for refused in &client.refused {
        steered.iter().position(|it| it == refused).map(|at| steered.remove(at));
    }
    let mut expected = client.steered.clone();
    // Steering that was too late for its turn may be overtaken by steering of a later one.
    steered.sort();
    expected.sort();
    assert_eq!(steered, expected);

    for input in &heard {
        let keys = keys.get(input.as_str()).map_or(&[][..], Vec::as_slice);
        if input.starts_with("reserve") {
            assert!(finished.contains(input) && keys.iter().all(|key| *key == keys[0]), "{input}");
        } else {
            assert!(keys.len() <= 1, "{input} happened twice");
        }
        assert!(!finished.contains(input) || !keys.is_empty(), "{input} never happened");
    }
    let results = history.messages().iter().flat_map(|message| message.results());
    let cut = results.filter(|result| result.status == ResultStatus::Unknown).count();
    assert_eq!(finished.len() + cut, heard.len(), "a call was neither finished nor cut");
    cut
}
