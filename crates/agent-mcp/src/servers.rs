//! All configured servers, started side by side.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use agent_tools::Toolset;
use futures_util::future::join_all;
use tokio::task::JoinSet;

use crate::host::NoHost;
use crate::link::Link;
use crate::selection::Selection;
use crate::server::Server;
use crate::{Host, McpError, Prompt, ServerConfig, ServerStatus, http, oauth};

/// A set of servers, in the order of their names. The default is none. Clones are handles to the
/// same set, whose processes are killed when the last handle, tool and prompt is dropped.
#[derive(Clone, Default)]
pub struct Servers(Arc<Shared>);

#[derive(Default)]
struct Shared {
    servers: Vec<Arc<Server>>,
    _starting: JoinSet<()>,
}

impl Servers {
    /// Starts each server in the background, and returns at once. Of two with one name, the later
    /// wins. Programs run in `folder`, with only `variables` and their own `env`. `lookup` gives the
    /// value of each `${NAME}` that an entry spells out.
    ///
    /// # Panics
    /// If there is a server to start, outside a tokio runtime that has I/O and time enabled.
    pub fn start(
        configs: impl IntoIterator<Item = (impl Into<String>, ServerConfig)>,
        folder: impl AsRef<Path>,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
        lookup: impl Fn(&str) -> Option<String>,
    ) -> Self {
        Self::start_with(NoHost, configs, folder, variables, lookup)
    }

    /// As [`Self::start`], with a `host` that gives servers their roots, tokens and answers.
    pub fn start_with(
        host: impl Host,
        configs: impl IntoIterator<Item = (impl Into<String>, ServerConfig)>,
        folder: impl AsRef<Path>,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
        lookup: impl Fn(&str) -> Option<String>,
    ) -> Self {
        let host: Arc<dyn Host> = Arc::new(host);
        let configs: BTreeMap<String, _> =
            configs.into_iter().map(|(name, it)| (name.into(), it)).collect();
        let variables: Vec<_> =
            variables.into_iter().map(|(name, it)| (name.into(), it.into())).collect();
        let (mut servers, mut starting) = (Vec::new(), JoinSet::new());
        for (name, config) in configs.into_iter().filter(|(_, config)| !config.is_disabled()) {
            let checked = config
                .target(folder.as_ref(), &variables, &lookup)
                .and_then(|target| Ok((target, config.call_limit()?, config.selection()?)));
            let (target, limit, selection) = match checked {
                Ok((target, limit, selection)) => (Ok(target), limit, selection),
                Err(why) => (Err(why), Duration::ZERO, Selection::default()),
            };
            let link = Link::new(name, target, limit, selection, host.clone());
            let server = Arc::new(Server::new(link));
            starting.spawn(server.clone().start());
            servers.push(server);
        }
        Self(Arc::new(Shared { servers, _starting: starting }))
    }

    fn each(&self) -> impl Iterator<Item = &Arc<Server>> {
        self.0.servers.iter()
    }

    /// Whether there are no servers.
    pub fn is_empty(&self) -> bool {
        self.0.servers.is_empty()
    }

    /// Waits until each has started or failed to. A silent one takes minutes to fail, so put a
    /// time-out around this; the server goes on starting meanwhile.
    pub async fn wait(&self) {
        join_all(self.each().map(|server| server.first_start_ended.cancelled())).await;
    }

    /// Lists tools and prompts again, for the servers that have restarted or announced a change. It
    /// is safe to cancel.
    pub async fn refresh(&self) {
        join_all(self.each().map(|server| server.refresh())).await;
    }

    /// The tools known so far, in a stable order. Those of a server that has died stay.
    pub fn tools(&self) -> Toolset {
        let mut all = Toolset::new();
        for server in self.each() {
            if let Err(clash) = all.extend(&server.catalog().tools) {
                server.link.warn(server.link.error(&format!("its tools are left out: {clash}")));
            }
        }
        all
    }

    /// The prompts known so far.
    pub fn prompts(&self) -> Vec<Prompt> {
        self.each().flat_map(|server| server.catalog().prompts.clone()).collect()
    }

    /// The state of each.
    pub async fn status(&self) -> Vec<ServerStatus> {
        join_all(self.each().map(|server| server.status())).await
    }

    /// What has gone wrong since this was last called, in words for the user.
    pub fn take_warnings(&self) -> Vec<String> {
        self.each().flat_map(|server| server.link.take_warnings()).collect()
    }

    /// Ends the server of this name if it runs, and starts it again.
    pub async fn restart(&self, name: &str) -> Result<(), McpError> {
        let server = self.named(name)?;
        server.link.disconnect().await;
        server.read_catalog().await
    }

    /// Has the user sign in to the server of this name with OAuth, and then restarts it.
    pub async fn sign_in(&self, name: &str) -> Result<(), McpError> {
        let link = &self.named(name)?.link;
        let endpoint = link.endpoint()?;
        let failed = |why| link.error(&http::without_secrets(why, &endpoint.url));
        oauth::sign_in(endpoint, link.host()).await.map_err(failed)?;
        // What it said of missing credentials no longer holds.
        link.take_warnings();
        self.restart(name).await
    }

    /// Disconnects from the server of this name, and deletes its saved tokens.
    pub async fn sign_out(&self, name: &str) -> Result<(), McpError> {
        let link = &self.named(name)?.link;
        let endpoint = link.endpoint()?;
        link.disconnect().await;
        oauth::sign_out(endpoint, link.host()).await.map_err(|why| link.error(&why))
    }

    fn named(&self, name: &str) -> Result<&Arc<Server>, McpError> {
        let server = self.each().find(|server| server.link.name == name);
        server.ok_or_else(|| McpError(format!("there is no MCP server `{name}`")))
    }

    /// Stops them all for good: it closes their connections, and kills what still runs a second or
    /// so later.
    pub async fn stop(&self) {
        join_all(self.each().map(|server| server.link.stop())).await;
    }
}

impl fmt::Debug for Servers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.each().map(|server| &server.link.name)).finish()
    }
}
