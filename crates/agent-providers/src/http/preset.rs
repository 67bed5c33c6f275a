//! What must be known about a vendor, as data. The built-in rows are in `vendors`.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::field::object;
use super::{Api, Cloud, SetupError};

/// A vendor or server: its address, where to find its key, and how it differs from the rest.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Preset {
    /// What users call it. Reasoning goes back only to the same name and model.
    pub name: String,
    /// The URL that the dialect's path is added to.
    pub base_url: String,
    /// The dialect that it speaks.
    pub api: Api,
    /// The variables that may hold its key, in order. If there are none, it needs no key.
    pub key_variables: Vec<String>,
    /// The one among those that holds a bearer token, where keys travel in another header.
    pub token_variable: Option<String>,
    /// The variable that may hold another base URL.
    pub base_url_variable: Option<String>,
    /// The variable that may name a model.
    pub model_variable: Option<String>,
    /// The model to use when none is named.
    pub default_model: Option<String>,
    /// The vendor whose rows of the [catalogue](super::KnownModel) are its own. If there is one,
    /// the next two fields hold only for models that the catalogue lacks.
    pub catalogue: Option<String>,
    /// How many tokens its models hold.
    pub context_window: Option<u64>,
    /// Whether its models cannot see pictures. They are sent a note in place of each.
    pub text_only: bool,
    /// Whether users run it themselves. Then a key is optional, it may be slow, and it can be
    /// asked for its model and context window.
    pub local: bool,
    /// The cloud that it is a part of.
    pub cloud: Option<Cloud>,
    /// Headers for every request.
    pub headers: BTreeMap<String, String>,
    /// How it departs from its dialect. These hold under any base URL.
    pub quirks: Quirks,
}

impl Preset {
    /// A host that speaks Chat Completions with no quirks. Set its fields to say more.
    pub fn new(name: impl Into<String>, base_url: impl Into<String>) -> Self {
        Self { name: name.into(), base_url: base_url.into(), ..Self::default() }
    }

    /// The first of `presets` for which `lookup` finds a key or a base URL.
    pub fn select(
        presets: &[Self],
        lookup: impl Fn(&str) -> Option<String>,
    ) -> Result<&Self, SetupError> {
        let is_set = |name: &String| value_of(name, &lookup).is_some();
        presets.iter().find(|preset| preset.selecting_variables().any(is_set)).ok_or_else(|| {
            let mut variables = Vec::new();
            for name in presets.iter().flat_map(Self::selecting_variables) {
                if !variables.contains(name) {
                    variables.push(name.clone());
                }
            }
            SetupError::NoProvider { variables }
        })
    }

    /// The variables whose presence shows that the user means this preset.
    fn selecting_variables(&self) -> impl Iterator<Item = &String> {
        self.key_variables.iter().chain(&self.base_url_variable)
    }
}

/// A variable's value. A blank one counts as unset.
pub(super) fn value_of(name: &str, lookup: impl Fn(&str) -> Option<String>) -> Option<String> {
    lookup(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Leaves out the URL and the headers' values, which may be secret.
impl fmt::Debug for Preset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Preset")
            .field("name", &self.name)
            .field("api", &self.api)
            .field("key_variables", &self.key_variables)
            .field("default_model", &self.default_model)
            .field("context_window", &self.context_window)
            .finish_non_exhaustive()
    }
}

/// How a host departs from its dialect. The defaults suit most compatible servers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Quirks {
    /// Chat: the field that caps the output.
    pub output_cap_field: String,
    /// Chat: whether to ask for usage with `stream_options`.
    pub stream_options: bool,
    /// Chat: the fields that turn thinking on. The string `$level` stands for the level's name.
    pub thinking_on: Map<String, Value>,
    /// Chat: the fields that turn thinking off.
    pub thinking_off: Map<String, Value>,
    /// Chat: whether a level that the model is known to have is also sent as `reasoning_effort`.
    pub known_levels_as_effort: bool,
    /// Chat: whether it cuts replies short unless it is sent an output cap.
    pub needs_output_cap: bool,
    /// Chat: fields to add to a request that has tools.
    pub extra_body_with_tools: Map<String, Value>,
    /// Chat: name prefixes of the models that take tools only with thinking turned off.
    pub tools_need_thinking_off: Vec<String>,
    /// Chat: how a model's reasoning goes back to it: `as_received`, `always`, `content_parts` or
    /// `never`.
    pub reasoning_replay: ReasoningReplay,
    /// Chat: the thought signature to send with calls that have none, where one is required.
    pub stand_in_signature: Option<String>,
    /// Chat: whether the model must speak between tool results and the user's next message.
    pub assistant_after_results: bool,
    /// Chat: name prefixes of the models that cache only when asked with `cache_control`.
    pub cache_control_models: Vec<String>,
    /// Anthropic: whether to ask for caching with `cache_control`.
    pub cache_control: bool,
    /// Chat and Responses: whether to name the conversation in `prompt_cache_key`.
    pub cache_key: bool,
    /// A header that names the conversation, to keep it on one backend.
    pub session_header: Option<String>,
    /// The call ids that it takes: `any` or `nine_characters`.
    pub call_ids: CallIds,
    /// Whether every property in a tool's schema must state its `type`, and in just one way.
    pub typed_properties: bool,
    /// The most tools that it takes.
    pub max_tools: Option<usize>,
    /// Whether it takes `tool_choice`.
    pub tool_choice: bool,
    /// Chat: whether a call can be forced without turning thinking off.
    pub forced_call_while_thinking: bool,
    /// Whether it can be told to make one call at a time.
    pub parallel_tool_calls: bool,
    /// Whether it enforces a JSON Schema, for the models that the catalogue says can.
    pub json_schema: bool,
    /// Whether it passes PDFs on, to the models that the catalogue says take them.
    pub documents: bool,
    /// The entry among a request's tools that turns on its own web search.
    pub web_search_tool: Option<Value>,
    /// Whether its 429 `insufficient_quota` can be a temporary rate limit.
    pub quota_is_throttle: bool,
    /// Whether it states the cost of each request.
    pub reports_cost: bool,
    /// Whether it is an Ollama server, which cuts a prompt that is too long and says nothing.
    pub truncates_silently: bool,
    /// Fields to add to every request. They replace fields of the same name; null removes one.
    pub extra_body: Map<String, Value>,
}

impl Default for Quirks {
    fn default() -> Self {
        Self {
            output_cap_field: "max_tokens".into(),
            stream_options: true,
            thinking_on: object(json!({"reasoning_effort": "$level"})),
            thinking_off: object(json!({"reasoning_effort": "none"})),
            known_levels_as_effort: false,
            needs_output_cap: false,
            extra_body_with_tools: Map::new(),
            tools_need_thinking_off: Vec::new(),
            reasoning_replay: ReasoningReplay::AsReceived,
            stand_in_signature: None,
            assistant_after_results: false,
            cache_control_models: Vec::new(),
            cache_control: true,
            cache_key: false,
            session_header: None,
            call_ids: CallIds::Any,
            typed_properties: false,
            max_tools: None,
            tool_choice: true,
            forced_call_while_thinking: true,
            parallel_tool_calls: true,
            json_schema: false,
            documents: true,
            web_search_tool: None,
            quota_is_throttle: false,
            reports_cost: false,
            truncates_silently: false,
            extra_body: Map::new(),
        }
    }
}

/// How a Chat host wants its model's reasoning back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ReasoningReplay {
    /// In the field that it came in.
    AsReceived,
    /// As `reasoning_content` on every assistant message, empty where there was none.
    Always,
    /// As `thinking` parts of the content.
    ContentParts,
    /// Not at all.
    Never,
}

/// The call ids that a host takes. Others are replaced on the way out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CallIds {
    /// Any that its dialect allows.
    Any,
    /// Exactly nine letters or digits.
    NineCharacters,
}
