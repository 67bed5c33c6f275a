//! Offers a tool that the model's vendor runs, in the same way as any other.

use agent_protocol::{ToolSpec, VendorTool};
use async_trait::async_trait;
use serde_json::{Value, json};

use crate::{Effects, Tool, ToolContext, ToolError, ToolOutput};

#[async_trait]
impl Tool for VendorTool {
    fn spec(&self) -> ToolSpec {
        let name = match self {
            Self::Custom(it) => {
                it["name"].as_str().or(it["type"].as_str()).unwrap_or("vendor_tool")
            }
            _ => "web_search",
        };
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let mut spec = ToolSpec::new(name, "Run by the model's vendor.", json!({"type": "object"}));
        spec.run_by_vendor = Some(self.clone());
        spec
    }

    async fn call(&self, _: &Value, _: ToolContext) -> Result<ToolOutput, ToolError> {
        Err("Only the model's vendor can run this tool, and it did not.".into())
    }

    fn effects(&self, _: &Value) -> Effects {
        Effects::none()
    }
}
