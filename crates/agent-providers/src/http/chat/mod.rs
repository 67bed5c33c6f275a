//! OpenAI Chat Completions, and the many hosts that nearly speak it.

mod calls;
mod content;
mod reply;
mod request;
mod template;

use agent_protocol::Request;
use serde_json::Value;

use super::Settings;
use super::adapt::AdaptedMessage;
use super::dialect::{Decoder, Dialect};

pub(super) struct Chat;

impl Dialect for Chat {
    fn history_field(&self) -> &'static str {
        "messages"
    }

    fn head(&self, settings: &Settings, request: &Request) -> Value {
        request::head(settings, request)
    }

    fn items(&self, settings: &Settings, adapted: AdaptedMessage<'_>) -> Vec<Value> {
        request::items(&settings.quirks, adapted)
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<reply::Assembler>::default()
    }
}
