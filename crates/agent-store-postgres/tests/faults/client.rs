//! The user of one conversation, who asks a random copy each time and tries until one answers.

use std::sync::Arc;
use std::time::Duration;

use agent_session::store::SessionId;
use fastrand::Rng;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use crate::copy::{Answer, Ask};

/// Where each copy listens, unless it is down.
pub(crate) type Addresses = Arc<Mutex<[Option<String>; 3]>>;

pub(crate) struct Client {
    pub(crate) tenant: String,
    pub(crate) id: SessionId,
    copies: Addresses,
    random: Rng,
    pub(crate) sent: Vec<String>,
    pub(crate) steered: Vec<String>,
    /// Steering that found no turn. An earlier try whose answer was lost may yet have found one.
    pub(crate) refused: Vec<String>,
    pub(crate) events: Vec<u64>,
}

impl Client {
    pub(crate) fn new(tenant: String, id: SessionId, copies: Addresses, random: Rng) -> Self {
        let (sent, steered, refused, events) = Default::default();
        Self { tenant, id, copies, random, sent, steered, refused, events }
    }

    /// Sends an input, sometimes twice, and sometimes steers.
    pub(crate) async fn talk(&mut self) {
        let input = self.new_input("sent");
        for _ in 0..self.random.u8(1..=2) {
            self.ask(Ask::Send(input.clone())).await;
        }
        self.sent.push(input);
        if self.random.u8(..4) == 0 {
            let input = self.new_input("steered");
            match self.ask(Ask::Steer(input.clone())).await {
                Answer::Accepted => self.steered.push(input),
                _ => self.refused.push(input),
            }
        }
    }

    /// Approves and follows for a while. Returns whether the conversation had nothing left to do.
    pub(crate) async fn attend(&mut self) -> bool {
        let ask = Ask::Attend(self.events.last().copied().unwrap_or(0));
        let Answer::Events { ids, is_idle } = self.ask(ask).await else { panic!("no events") };
        self.events.extend(ids);
        is_idle
    }

    fn new_input(&mut self, how: &str) -> String {
        let tool = self.random.choice(["charge", "charge", "reserve", "refund"]).unwrap();
        format!("{tool}/{}-{how}-{}", self.id, self.sent.len())
    }

    async fn ask(&mut self, ask: Ask) -> Answer {
        let line = format!("{}\n", serde_json::json!([self.tenant, self.id, ask]));
        loop {
            let address = self.copies.lock()[self.random.usize(..3)].clone();
            let exchange = async {
                let (mut copy, mut answer) = (TcpStream::connect(address?).await.ok()?, Vec::new());
                copy.write_all(line.as_bytes()).await.ok()?;
                copy.read_to_end(&mut answer).await.ok()?;
                serde_json::from_slice(&answer).ok()
            };
            match timeout(Duration::from_secs(15), exchange).await {
                Ok(Some(answer)) => return answer,
                _ => sleep(Duration::from_millis(200)).await,
            }
        }
    }
}
