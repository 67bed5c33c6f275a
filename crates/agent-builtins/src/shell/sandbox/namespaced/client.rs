//! The running commands as the proxy's clients, and the answers that each has been given.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OnceCell, watch};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::Capture;
use super::missing::{Among, Missing};
use crate::shell::sandbox::{Connection, SandboxRules};

/// How many hosts one command may cause a question about.
const MAX_QUESTIONS: usize = 64;

type Answer = Result<(), String>;

pub(super) struct Clients {
    rules: Arc<dyn SandboxRules>,
    running: watch::Sender<Vec<Arc<Client>>>,
}

pub(super) struct Client {
    /// Each command is given another loopback address of the proxy, which so knows who is calling.
    pub(super) proxy_host: Ipv4Addr,
    pub(super) capture: Capture,
    pub(super) ended: CancellationToken,
    missing: Missing,
    rules: Arc<dyn SandboxRules>,
    answers: Mutex<HashMap<Connection, Arc<OnceCell<Answer>>>>,
    open_questions: watch::Sender<usize>,
}

impl Clients {
    pub(super) fn new(rules: Arc<dyn SandboxRules>) -> Self {
        Self { rules, running: watch::Sender::default() }
    }

    /// It takes the lowest free address, since some build tools start over when a variable changes.
    pub(super) fn add(&self, capture: Capture, missing: Missing) -> io::Result<Arc<Client>> {
        let mut added = None;
        self.running.send_modify(|running| {
            let mut hosts = (1..u8::MAX).map(|last| Ipv4Addr::new(127, 0, 0, last));
            let free = hosts.find(|host| running.iter().all(|it| it.proxy_host != *host));
            added = free.map(|proxy_host| {
                Arc::new(Client {
                    proxy_host,
                    capture,
                    missing,
                    ended: CancellationToken::new(),
                    rules: self.rules.clone(),
                    answers: Mutex::default(),
                    open_questions: watch::Sender::default(),
                })
            });
            running.extend(added.clone());
        });
        added.ok_or_else(|| io::Error::other("too many commands are running"))
    }

    pub(super) fn remove(&self, client: &Arc<Client>) {
        client.ended.cancel();
        self.running.send_modify(|running| running.retain(|it| !Arc::ptr_eq(it, client)));
    }

    pub(super) fn calling(&self, proxy_host: IpAddr) -> Option<Arc<Client>> {
        self.running.borrow().iter().find(|it| it.proxy_host == proxy_host).cloned()
    }

    pub(super) fn all(&self) -> Vec<Arc<Client>> {
        self.running.borrow().clone()
    }

    pub(super) async fn wait_for_any(&self) {
        let _ = self.running.subscribe().wait_for(|running| !running.is_empty()).await;
    }
}

impl Client {
    /// Renames the protected paths that have appeared since the command started. Nothing shows who
    /// made one, so the user is told as well as the model.
    pub(super) fn set_aside(&self, among: Among) {
        for what_happened in self.missing.set_aside(among) {
            self.capture.note(format!("[{what_happened}.]"));
            self.rules
                .warn(&format!("{what_happened}. If you made it yourself, give it its name back"));
        }
    }

    /// A refusal is also added to the command's result, since few programs show what a proxy says.
    pub(super) async fn approve(self: &Arc<Self>, connection: Connection) -> Answer {
        let address = format!("{}:{}", connection.host, connection.port);
        let answer = match self.rules.judge(&connection) {
            Some(answer) => answer,
            // On its own task, the question stays open while a program gives up and tries again.
            None => {
                let asking =
                    self.ended.clone().run_until_cancelled_owned(self.clone().ask_once(connection));
                tokio::spawn(asking)
                    .await
                    .ok()
                    .flatten()
                    .unwrap_or(Err("the command has ended".into()))
            }
        };
        answer
            .map_err(|why| format!("The sandbox refused a connection to {address}: {why}"))
            .inspect_err(|refusal| self.capture.note(format!("[{refusal}]")))
    }

    async fn ask_once(self: Arc<Self>, connection: Connection) -> Answer {
        let answer = {
            let mut answers = self.answers.lock();
            if answers.len() == MAX_QUESTIONS && !answers.contains_key(&connection) {
                return Err(format!("this command has asked for {MAX_QUESTIONS} hosts already"));
            }
            answers.entry(connection.clone()).or_default().clone()
        };
        let ask = async || {
            self.open_questions.send_modify(|count| *count += 1);
            let answer = self.rules.ask(&connection).await;
            self.open_questions.send_modify(|count| *count -= 1);
            answer
        };
        answer.get_or_init(ask).await.clone()
    }

    pub(super) async fn sleep_except_while_asking(&self, mut left: Duration) {
        let mut open = self.open_questions.subscribe();
        loop {
            let _ = open.wait_for(|count| *count == 0).await;
            let started = Instant::now();
            if timeout(left, open.wait_for(|count| *count > 0)).await.is_err() {
                return;
            }
            left = left.saturating_sub(started.elapsed());
        }
    }
}
