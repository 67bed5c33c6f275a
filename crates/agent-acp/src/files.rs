//! The editor's own reading and writing of files, through which unsaved text is seen.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use agent_coder::{Editor, async_trait};
use serde_json::json;
use tokio::time::timeout;

use crate::params::{EmptyResponse, FileResponse};
use crate::view::View;

const TIME_TO_ANSWER: Duration = Duration::from_secs(10);

pub(crate) struct EditorFiles(pub(crate) Arc<View>);

#[async_trait]
impl Editor for EditorFiles {
    async fn read(&self, path: &Path) -> Option<String> {
        let asking =
            self.0.request::<FileResponse>("fs/read_text_file", json!({ "path": path.to_str()? }));
        Some(timeout(TIME_TO_ANSWER, asking).await.ok()??.content)
    }

    async fn write(&self, path: &Path, text: &str) {
        if let Some(path) = path.to_str().filter(|_| self.0.capabilities.writes_files) {
            let params = json!({ "path": path, "content": text });
            _ = timeout(
                TIME_TO_ANSWER,
                self.0.request::<EmptyResponse>("fs/write_text_file", params),
            )
            .await;
        }
    }
}
