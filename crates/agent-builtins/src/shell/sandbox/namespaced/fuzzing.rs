//! The proxy with no sandbox around it and no network behind it, for the fuzz targets.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

use super::client::Clients;
use super::missing::Missing;
use super::outbound::Outbound;
use super::{Capture, Shell, proxy};
use crate::{Connection, SandboxPaths, SandboxRules};

/// Notes each connection, and refuses it. So no name is looked up, and no socket is opened.
#[derive(Default)]
struct RefuseAll(Mutex<Vec<Connection>>);

#[async_trait]
impl SandboxRules for RefuseAll {
    fn paths(&self) -> SandboxPaths {
        SandboxPaths::default()
    }

    fn local_ports(&self) -> Vec<u16> {
        Vec::new()
    }

    fn judge(&self, connection: &Connection) -> Option<Result<(), String>> {
        self.0.lock().push(connection.clone());
        Some(Err("nothing is allowed".into()))
    }

    async fn ask(&self, _: &Connection) -> Result<(), String> {
        Err("nothing is allowed".into())
    }

    fn warn(&self, _: &str) {}

    fn cache_layers(&self) -> Option<PathBuf> {
        None
    }
}

impl Shell {
    /// What the proxy sends back for `requests`, and the connections that it asks the rules about.
    #[cfg(fuzzing)]
    pub async fn ask_proxy(&self, requests: &[u8]) -> (Vec<u8>, Vec<Connection>) {
        let (rules, mut responses) = (Arc::new(RefuseAll::default()), Vec::new());
        let capture = Capture::new(self.outputs.clone(), None);
        let client = Clients::new(rules.clone()).add(capture, Missing(Vec::new())).ok();
        let (mut near, far) = duplex(requests.len().max(1));
        let _ = near.write_all(requests).await;
        let _ = near.shutdown().await;
        let outbound = Arc::new(Outbound::new(&self.environment));
        let _ = tokio::join!(
            proxy::serve_client(far, client, outbound),
            near.read_to_end(&mut responses)
        );
        let connections = std::mem::take(&mut *rules.0.lock());
        (responses, connections)
    }
}
