//! Sends requests to one server, and opens a new connection whenever the last one has closed.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use agent_tools::ToolContext;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::config::{Endpoint, Target};
use crate::connection::{Connection, Failure};
use crate::handler::Handler;
use crate::health::Health;
use crate::selection::Selection;
use crate::{Host, McpError, items_of};

/// For each request but a tool call, which has the server's own limit.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_PAGES: usize = 1000;
const MAX_LISTED_ITEMS: usize = 10_000;
const MAX_LISTED_BYTES: usize = 16 * 1024 * 1024;
const MAX_WAITING_WARNINGS: usize = 50;

pub(crate) struct Link {
    pub(crate) name: String,
    /// How long a call of a tool may take, any restart included.
    pub(crate) call_limit: Duration,
    pub(crate) selection: Selection,
    target: Result<Arc<Target>, String>,
    /// The connection, or why it was lost. `Err(None)` if none was opened, or it was closed on
    /// purpose.
    current: Mutex<Result<Arc<Connection>, Option<String>>>,
    /// Held while connecting, so that two calls do not start two processes. The task outlasts a
    /// call that gives up, so that a server whose start is longer than its limit still comes up.
    connecting: tokio::sync::Mutex<JoinSet<Result<Connection, String>>>,
    /// What [`Health::starts`] was at the latest call of a tool, or 0 before the first.
    start_at_last_call: AtomicU64,
    handler: Handler,
    warnings: Mutex<Vec<String>>,
    stopped: CancellationToken,
}

impl Link {
    pub(crate) fn new(
        name: String,
        target: Result<Target, String>,
        call_limit: Duration,
        selection: Selection,
        host: Arc<dyn Host>,
    ) -> Self {
        Self {
            handler: Handler::new(name.clone(), host),
            name,
            call_limit,
            selection,
            target: target.map(Arc::new),
            current: Mutex::new(Err(None)),
            connecting: JoinSet::new().into(),
            start_at_last_call: AtomicU64::new(0),
            warnings: Mutex::default(),
            stopped: CancellationToken::new(),
        }
    }

    pub(crate) fn health(&self) -> &Health {
        &self.handler.health
    }

    pub(crate) fn host(&self) -> &dyn Host {
        &*self.handler.host
    }

    pub(crate) fn endpoint(&self) -> Result<&Endpoint, McpError> {
        match self.target.as_deref().map_err(|why| self.error(why))? {
            Target::Endpoint(endpoint) => Ok(endpoint),
            Target::Program(_) => Err(self.error("it is a program, which needs no sign-in")),
        }
    }

    pub(crate) fn error(&self, what: &str) -> McpError {
        McpError(format!("MCP server `{}`: {what}", self.name))
    }

    pub(crate) fn warn(&self, warning: McpError) {
        let mut warnings = self.warnings.lock();
        if warnings.len() < MAX_WAITING_WARNINGS && !warnings.contains(&warning.0) {
            warnings.push(warning.0);
        }
    }

    pub(crate) fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.warnings.lock())
    }

    /// The connection if it is alive, and otherwise why not, if one was ever tried.
    pub(crate) async fn live_connection(&self) -> Result<Arc<Connection>, Option<String>> {
        let connection = self.current.lock().clone()?;
        let Some(cause) = connection.why_closed().await else { return Ok(connection) };
        if self.discard(&connection, &cause) {
            self.warn_of_lost_connection(&cause);
        }
        Err(Some(cause))
    }

    fn warn_of_lost_connection(&self, cause: &str) {
        self.warn(self.error(&format!("it restarts on next use, since {cause}")));
    }

    /// Stops using `connection`. Returns whether it was still the current one.
    fn discard(&self, connection: &Arc<Connection>, cause: &str) -> bool {
        let mut current = self.current.lock();
        let is_current = current.as_ref().is_ok_and(|current| Arc::ptr_eq(current, connection));
        if is_current {
            *current = Err(Some(cause.into()));
        }
        is_current
    }

    pub(crate) async fn connect(&self) -> Result<Arc<Connection>, McpError> {
        let mut connecting = self.connecting.lock().await;
        if let Ok(connection) = self.live_connection().await {
            return Ok(connection);
        }
        if connecting.is_empty() && !self.stopped.is_cancelled() {
            let (target, handler) = (self.target.clone(), self.handler.clone());
            connecting.spawn(async move { Connection::open(&*target?, handler).await });
        }
        let opened = match self.stopped.run_until_cancelled(connecting.join_next()).await.flatten()
        {
            Some(joined) => joined.unwrap_or_else(|crash| Err(crash.to_string())).map(Arc::new),
            None => Err("it was stopped".into()),
        };
        *self.current.lock() = opened.clone().map_err(Some);
        opened.map_err(|why| self.error(&format!("it did not start: {why}")))
    }

    /// Calls a tool, within the server's limit.
    pub(crate) async fn call_tool(
        &self,
        params: Value,
        cx: &ToolContext,
    ) -> Result<Value, McpError> {
        let calling = async {
            self.connect().await?;
            let (first, order) = (self.health().starts(), Ordering::Relaxed);
            let _ = self.start_at_last_call.compare_exchange(0, first, order, order);
            self.call("tools/call", params, Some(cx)).await
        };
        self.within(self.call_limit, calling).await.unwrap_or_else(|| {
            let so_far = cx.latest_progress();
            let so_far =
                if so_far.is_empty() { so_far } else { format!(" Output so far:\n{so_far}") };
            Err(self.error(&format!(
                "the call timed out after {:?} (`timeout_s` in its entry); it may have had part of \
                 its effect.{so_far}",
                self.call_limit
            )))
        })
    }

    /// Whether the call that has just ended went to another process or session than the one before.
    pub(crate) fn take_restart(&self) -> bool {
        let (now, order) = (self.health().starts(), Ordering::Relaxed);
        let is_earlier = |start| (start != 0 && start != now).then_some(now);
        self.start_at_last_call.fetch_update(order, order, is_earlier).is_ok()
    }

    /// Sends a request once. If the connection breaks, only the next request opens another.
    async fn call(
        &self,
        method: &str,
        params: Value,
        progress_to: Option<&ToolContext>,
    ) -> Result<Value, McpError> {
        let connection = self.connect().await?;
        connection.request(method, params, progress_to).await.map_err(|failure| match failure {
            Failure::Refused(why) => self.error(&why),
            Failure::Lost(cause) => {
                self.discard(&connection, &cause);
                // Warn as well, since the user sees only the first line of a tool's error.
                if progress_to.is_some() {
                    self.warn_of_lost_connection(&cause);
                }
                self.error(&format!(
                    "{cause}\nThe request may or may not have been carried out, and was not sent \
                     again. The server restarts on next use."
                ))
            }
        })
    }

    pub(crate) async fn call_with_timeout(
        &self,
        method: &str,
        params: Value,
    ) -> Result<Value, McpError> {
        self.with_timeout(method, self.call(method, params, None)).await
    }

    /// The items under `field` on all pages of a list.
    pub(crate) async fn list(&self, method: &str, field: &str) -> Result<Vec<Value>, McpError> {
        self.with_timeout(method, self.list_pages(method, field)).await
    }

    async fn list_pages(&self, method: &str, field: &str) -> Result<Vec<Value>, McpError> {
        let (mut items, mut cursors, mut params) = (Vec::new(), HashSet::new(), json!({}));
        let mut bytes = 0;
        loop {
            let page = self.call(method, params, None).await?;
            items.extend_from_slice(items_of(&page[field]));
            let Some(cursor) = page["nextCursor"].as_str().filter(|it| !it.is_empty()) else {
                return Ok(items);
            };
            let is_new = cursors.insert(cursor.to_owned());
            bytes += page.to_string().len();
            let is_full = items.len() >= MAX_LISTED_ITEMS || bytes >= MAX_LISTED_BYTES;
            if !is_new || is_full || cursors.len() >= MAX_PAGES {
                self.warn(self.error(&format!("{method} does not end, so only its start is used")));
                return Ok(items);
            }
            params = json!({ "cursor": cursor });
        }
    }

    async fn with_timeout<T>(
        &self,
        method: &str,
        work: impl Future<Output = Result<T, McpError>>,
    ) -> Result<T, McpError> {
        let late = || Err(self.error(&format!("no answer to {method} in {REQUEST_TIMEOUT:?}")));
        self.within(REQUEST_TIMEOUT, work).await.unwrap_or_else(late)
    }

    async fn within<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        let done = timeout(limit, work).await.ok();
        if let (None, Ok(connection)) = (&done, &*self.current.lock()) {
            connection.check_that_it_answers();
        }
        done
    }

    /// Ends the connection. The next request opens another.
    pub(crate) async fn disconnect(&self) {
        if let Ok(mut abandoned) = self.connecting.try_lock() {
            abandoned.shutdown().await;
        }
        let current = std::mem::replace(&mut *self.current.lock(), Err(None));
        if let Ok(connection) = current {
            connection.close().await;
        }
    }

    /// Ends the connection for good.
    pub(crate) async fn stop(&self) {
        self.stopped.cancel();
        self.connecting.lock().await.shutdown().await;
        self.disconnect().await;
    }
}
