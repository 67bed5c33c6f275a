//! One tool of a server.

use std::sync::Arc;
use std::time::Duration;

use agent_protocol::{CallFacts, CallKind, Content, ToolSpec};
use agent_tools::{Timing, Tool, ToolContext, ToolError, ToolOutput, cap_text};
use async_trait::async_trait;
use serde_json::{Value, json};

use crate::link::Link;
use crate::{content, name, schema, text_of};

const MAX_DESCRIPTION_BYTES: usize = 4096;
/// The link enforces the server's limit. This is added for scaling the pictures of a result.
const TIME_AFTER_ANSWER: Duration = Duration::from_secs(60);
const RESTARTED: &str = "[The server had restarted before this call. What it held in memory from \
    earlier calls, such as open pages or handles, is gone.]";

/// Its effects stay unknown: `readOnlyHint` is only the server's claim, and permits nothing.
pub(crate) struct RemoteTool {
    link: Arc<Link>,
    remote_name: String,
    spec: ToolSpec,
}

impl RemoteTool {
    /// The tool that an entry of `tools/list` describes, or why it cannot be offered.
    pub(crate) fn new(link: &Arc<Link>, entry: &Value) -> Result<Self, String> {
        let remote_name =
            entry["name"].as_str().filter(|it| !it.is_empty()).ok_or("it has no name")?;
        let description = text_of(&entry["description"]).replace('\0', "");
        let spec = ToolSpec::new(
            name::qualified(&link.name, remote_name),
            cap_text(&description, MAX_DESCRIPTION_BYTES),
            schema::usable(&entry["inputSchema"])?,
        );
        Ok(Self { link: link.clone(), remote_name: remote_name.into(), spec })
    }
}

#[async_trait]
impl Tool for RemoteTool {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    fn facts(&self, _: &Value, inferred: CallFacts) -> CallFacts {
        inferred.with_kind(CallKind::Remote)
    }

    fn timing(&self) -> Timing {
        Timing::default().timeout(self.link.call_limit + TIME_AFTER_ANSWER)
    }

    async fn call(&self, arguments: &Value, cx: ToolContext) -> Result<ToolOutput, ToolError> {
        let params = json!({ "name": self.remote_name, "arguments": arguments });
        let result = self.link.call_tool(params, &cx).await;
        let restarted = self.link.take_restart().then_some(RESTARTED);
        let result = result.map_err(|error| match restarted {
            Some(note) => format!("{error}\n{note}"),
            None => error.to_string(),
        })?;
        let is_error = result["isError"] == true;
        // Scaling a picture down takes seconds, in which the turn must stay able to abort.
        let content = tokio::task::spawn_blocking(move || content::of_result(&result)).await?;
        let mut content = content::with_overflow_saved(content, self.link.host());
        content.extend(restarted.map(Content::text));
        if is_error {
            let texts: Vec<&str> = content.iter().filter_map(Content::as_text).collect();
            return Err(texts.join("\n").into());
        }
        Ok(content.into())
    }
}
