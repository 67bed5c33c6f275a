//! Our side of what a server sends unasked: notifications, and requests for roots or an answer.

// The protocol's newest version deprecates roots. Servers of the versions that we speak use them.
#![allow(deprecated)]

use std::sync::Arc;

use agent_tools::cap_text;
use reqwest::Url;
use rmcp::model::{
    ClientConfig, ElicitRequestParams, ElicitResult, Implementation, ListRootsResult,
    ProgressToken, ProtocolVersion, ServerNotification,
};
use rmcp::service::RequestContext;
use rmcp::{ClientHandler, ErrorData, RoleClient};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::{Mutex, broadcast};

use crate::health::Health;
use crate::{Host, elicitation};

/// Older reports of progress are dropped if this many wait to be shown.
const MAX_QUEUED_PROGRESS: usize = 64;
const MAX_PROGRESS_BYTES: usize = 2000;

#[derive(Clone)]
pub(crate) struct Handler {
    server: String,
    pub(crate) host: Arc<dyn Host>,
    /// Each report as a line, with the request that it is about.
    pub(crate) progress: broadcast::Sender<(ProgressToken, String)>,
    /// Signals that a request of ours was given up, so that a question about it is withdrawn.
    pub(crate) abandoned: broadcast::Sender<()>,
    pub(crate) health: Arc<Health>,
    /// Held while a form is open, so that the fields of two are not mixed.
    form: Arc<Mutex<()>>,
}

impl Handler {
    pub(crate) fn new(server: String, host: Arc<dyn Host>) -> Self {
        let (progress, abandoned) =
            (broadcast::Sender::new(MAX_QUEUED_PROGRESS), broadcast::Sender::new(1));
        Self { server, host, progress, abandoned, health: Arc::default(), form: Arc::default() }
    }

    pub(crate) fn hear(&self, notification: &ServerNotification) {
        match notification {
            ServerNotification::ProgressNotification(report) => {
                let report = &report.params;
                let total = report.total.map(|total| format!("/{total}")).unwrap_or_default();
                let message =
                    cap_text(report.message.as_deref().unwrap_or_default(), MAX_PROGRESS_BYTES);
                let line = format!("{}{total} {message}", report.progress).trim_end().to_owned();
                let _ = self.progress.send((report.progress_token.clone(), line + "\n"));
            }
            ServerNotification::ToolListChangedNotification(_)
            | ServerNotification::PromptListChangedNotification(_) => self.health.note_change(),
            _ => {}
        }
    }
}

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let client = Implementation::new("agent-loop", env!("CARGO_PKG_VERSION"));
        let mut capabilities = json!({ "elicitation": {} });
        if !self.host.roots().is_empty() {
            capabilities["roots"] = json!({});
        }
        ClientConfig::new(typed(capabilities).unwrap_or_default(), client)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn list_roots(
        &self,
        _: RequestContext<RoleClient>,
    ) -> Result<ListRootsResult, ErrorData> {
        let urls = self.host.roots().into_iter().filter_map(|it| Url::from_file_path(it).ok());
        let roots: Vec<Value> = urls.map(|url| json!({ "uri": url.as_str() })).collect();
        typed(json!({ "roots": roots }))
    }

    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let (request, mut abandoned) = (json!(request), self.abandoned.subscribe());
        let asking = async {
            let _one_form_at_a_time = self.form.lock().await;
            elicitation::answer(&*self.host, &self.server, &request).await
        };
        typed(
            tokio::select! {
                answer = context.ct.run_until_cancelled(asking) => answer,
                _ = abandoned.recv() => None,
            }
            .unwrap_or_else(|| json!({ "action": "cancel" })),
        )
    }
}

fn typed<T: DeserializeOwned>(value: Value) -> Result<T, ErrorData> {
    serde_json::from_value(value).map_err(|why| ErrorData::internal_error(why.to_string(), None))
}
