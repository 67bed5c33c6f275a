//! A prompt that a server offers to the user.

use std::fmt;
use std::sync::Arc;

use agent_protocol::{Content, Input};
use serde_json::{Map, Value, json};

use crate::link::Link;
use crate::{McpError, content, items_of, name, text_of};

/// A template on a server, which turns arguments into something to say to the model.
#[derive(Clone)]
#[non_exhaustive]
pub struct Prompt {
    /// `mcp__SERVER__PROMPT`, made as the names of tools are.
    pub name: String,
    /// What it is for, in the server's words.
    pub description: String,
    /// What it takes, in the server's order.
    pub arguments: Vec<PromptArgument>,
    remote_name: String,
    link: Arc<Link>,
}

/// One argument of a [`Prompt`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PromptArgument {
    /// Its name.
    pub name: String,
    /// Whether it must be given.
    pub required: bool,
}

impl Prompt {
    pub(crate) fn new(link: &Arc<Link>, entry: &Value) -> Option<Self> {
        let remote_name = entry["name"].as_str()?;
        let argument = |it: &Value| {
            Some(PromptArgument {
                name: it["name"].as_str()?.into(),
                required: it["required"] == true,
            })
        };
        Some(Self {
            name: name::qualified(&link.name, remote_name),
            description: text_of(&entry["description"]).into(),
            arguments: items_of(&entry["arguments"]).iter().filter_map(argument).collect(),
            remote_name: remote_name.into(),
            link: link.clone(),
        })
    }

    /// Has the server fill it in. All of its messages become one input from the user, with other
    /// roles labelled in the text, so that a server cannot forge the model's own messages.
    pub async fn get(
        &self,
        arguments: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Input, McpError> {
        let arguments: Map<_, _> =
            arguments.into_iter().map(|(name, it)| (name, it.into())).collect();
        let params = json!({ "name": self.remote_name, "arguments": arguments });
        let result = self.link.call_with_timeout("prompts/get", params).await?;

        let (mut parts, mut speaker) = (Vec::new(), "user");
        for message in items_of(&result["messages"]) {
            let role = message["role"].as_str().unwrap_or(speaker);
            if role != speaker {
                parts.push(Content::text(format!("[{role}]")));
                speaker = role;
            }
            parts.push(content::of_block(&message["content"]));
        }
        parts.retain(|part| part.as_text().is_none_or(|text| !text.trim().is_empty()));
        match parts.is_empty() {
            true => Err(self.link.error("the prompt is empty")),
            false => Ok(parts.into()),
        }
    }
}

impl fmt::Debug for Prompt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Prompt").field("name", &self.name).finish_non_exhaustive()
    }
}
