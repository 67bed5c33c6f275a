//! Anthropic Messages.

mod reply;
mod request;

use agent_protocol::Request;
use serde_json::Value;

use super::Settings;
use super::adapt::AdaptedMessage;
use super::dialect::{Decoder, Dialect};

pub(super) struct Anthropic;

impl Dialect for Anthropic {
    fn history_field(&self) -> &'static str {
        "messages"
    }

    fn head(&self, settings: &Settings, request: &Request) -> Value {
        request::head(settings, request)
    }

    fn items(&self, _: &Settings, adapted: AdaptedMessage<'_>) -> Vec<Value> {
        request::items(adapted)
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<reply::Assembler>::default()
    }
}
