//! What a call says about a command: words for the model, and the same as data.

use agent_protocol::CommandRun;
use agent_tools::{ToolError, ToolOutput};

pub(super) struct Report {
    pub(super) text: String,
    pub(super) command: CommandRun,
}

impl Report {
    pub(super) fn into_output(self) -> ToolOutput {
        ToolOutput::from(self.text).with_details(self.command)
    }

    pub(super) fn into_error(self) -> ToolError {
        ToolError::from(self.text).with_details(self.command)
    }
}
