//! One configured server: its link, its latest catalog, and its state.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::McpError;
use crate::catalog::Catalog;
use crate::health::Outage;
use crate::link::Link;

/// The waits, in milliseconds, before a busy server is tried again while it counts as starting.
const EARLY_RETRIES: [u64; 3] = [250, 500, 1000];
/// The same once it has been reported as down, which an unreachable one is at once.
const LATE_RETRIES: [u64; 5] = [2_000, 5_000, 15_000, 60_000, 240_000];

/// A server as `/mcp` shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServerStatus {
    /// Its name in the configuration.
    pub name: String,
    /// Whether it is up.
    pub state: ServerState,
    /// The names of its tools, as the model calls them.
    pub tools: Vec<String>,
    /// The names of its prompts.
    pub prompts: Vec<String>,
    /// What it offers that cannot be used, and why.
    pub problems: Vec<String>,
    /// What it wants the model to know about using it. It may be empty.
    pub instructions: String,
}

/// Whether a server is up.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ServerState {
    /// It has not yet said what it offers.
    Starting,
    /// It can be called.
    Connected,
    /// It is not running, for this reason. A call to one of its tools starts it again.
    Down(String),
}

pub(crate) struct Server {
    pub(crate) link: Arc<Link>,
    /// Kept when the server exits, so that the model's tool list stays the same.
    catalog: Mutex<Arc<Catalog>>,
    /// Fires when the first try at starting is over, however it went.
    pub(crate) first_start_ended: CancellationToken,
}

impl Server {
    pub(crate) fn new(link: Link) -> Self {
        Self {
            link: Arc::new(link),
            catalog: Mutex::default(),
            first_start_ended: CancellationToken::new(),
        }
    }

    pub(crate) fn catalog(&self) -> Arc<Catalog> {
        self.catalog.lock().clone()
    }

    pub(crate) async fn start(self: Arc<Self>) {
        let first_start = self.first_start_ended.clone().drop_guard();
        let Err(error) = self.read_catalog().await else { return };
        let Err(error) = self.retry(error, &EARLY_RETRIES, &[Outage::Busy]).await else { return };
        *self.catalog.lock() =
            Arc::new(Catalog { problems: vec![error.clone()], ..Catalog::default() });
        self.link.warn(error.clone());
        drop(first_start);
        let _ = self.retry(error, &LATE_RETRIES, &[Outage::Busy, Outage::Unreachable]).await;
    }

    /// Tries to start again after each of `waits`, for as long as it fails for one of `outages`.
    async fn retry(
        &self,
        mut error: McpError,
        waits: &[u64],
        outages: &[Outage],
    ) -> Result<(), McpError> {
        for &wait in waits {
            if !self.link.health().outage().is_some_and(|outage| outages.contains(&outage)) {
                break;
            }
            sleep(Duration::from_millis(wait)).await;
            self.link.health().set_outage(None);
            let Err(latest) = self.read_catalog().await else { return Ok(()) };
            error = latest;
        }
        Err(error)
    }

    /// Reads the catalog again if the server is up and it may have changed.
    pub(crate) async fn refresh(&self) {
        let is_up =
            self.first_start_ended.is_cancelled() && self.link.live_connection().await.is_ok();
        if is_up
            && self.link.health().changes() != self.catalog().changes
            && let Err(error) = self.read_catalog().await
        {
            self.link.warn(error);
        }
    }

    pub(crate) async fn read_catalog(&self) -> Result<(), McpError> {
        let new = Arc::new(Catalog::read(&self.link).await?);
        let old = std::mem::replace(&mut *self.catalog.lock(), new.clone());
        for problem in new.problems.iter().filter(|problem| !old.problems.contains(problem)) {
            self.link.warn(problem.clone());
        }
        Ok(())
    }

    pub(crate) async fn status(&self) -> ServerStatus {
        let state = match self.link.live_connection().await {
            _ if !self.first_start_ended.is_cancelled() => ServerState::Starting,
            Ok(_) => ServerState::Connected,
            Err(why) => ServerState::Down(why.unwrap_or_else(|| "it was stopped".into())),
        };
        let catalog = self.catalog();
        let problems = catalog.problems.iter().filter(|_| state == ServerState::Connected);
        ServerStatus {
            name: self.link.name.clone(),
            tools: catalog.tools.specs().iter().map(|spec| spec.name.clone()).collect(),
            prompts: catalog.prompts.iter().map(|prompt| prompt.name.clone()).collect(),
            problems: problems.map(McpError::to_string).collect(),
            instructions: catalog.instructions.clone(),
            state,
        }
    }
}
