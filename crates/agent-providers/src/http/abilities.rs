//! What one model at one host can do, and the check of a request against that.

use agent_protocol::{
    Block, ErrorKind, ProviderError, Request, RequestOptions, Source, ToolChoice, VendorTool,
};
use serde_json::Value;

use super::{Api, KnownModel, Quirks, Settings, Thinking};

/// An output cap that the user did not set leaves the rest of the window to the prompt, which is
/// compacted before it needs more.
const OUTPUT_SHARE_OF_WINDOW: u64 = 6;

/// An unknown model is given the benefit of the doubt, but is sent nothing that was not asked for.
pub(super) struct Abilities {
    /// `None` if they are not known.
    pub thinking_levels: Option<Vec<Thinking>>,
    /// The output cap for a host that needs one.
    pub default_output_cap: Option<u64>,
    /// Whether an answer, or a call's arguments, can be held to a schema.
    pub enforces_schemas: bool,
    /// Elsewhere, a schema for the answer keeps a model in Chat Completions from calling tools.
    pub is_made_by_openai: bool,
    takes_forced_calls: bool,
}

impl Abilities {
    pub(super) fn new(known: Option<&KnownModel>, window: Option<u64>, quirks: &Quirks) -> Self {
        let room = window.map_or(u64::MAX, |window| window.div_ceil(OUTPUT_SHARE_OF_WINDOW));
        Self {
            thinking_levels: known.and_then(|it| it.thinking_levels.clone()),
            default_output_cap: known.and_then(|it| it.max_output_tokens).map(|cap| cap.min(room)),
            enforces_schemas: quirks.json_schema && known.is_some_and(|it| it.enforces_schemas),
            is_made_by_openai: known.is_some_and(|it| it.vendor == "openai"),
            takes_forced_calls: known.is_none_or(|it| it.takes_forced_calls),
        }
    }

    /// The model's level that is nearest to `asked`, the higher of two that are as near. Thinking
    /// is never turned off unasked.
    pub(super) fn nearest_level(&self, asked: Thinking) -> Option<Thinking> {
        let Some(levels) = &self.thinking_levels else { return Some(asked) };
        let usable = levels.iter().copied().filter(|&it| it != Thinking::Off || it == asked);
        usable.min_by_key(|&it| ((it as u8).abs_diff(asked as u8), std::cmp::Reverse(it as u8)))
    }
}

/// Fails, with the cause and a way on, if the request asks for what the model cannot do.
pub(super) fn check(settings: &Settings, request: &Request) -> Result<(), ProviderError> {
    let lack = lack_in_tools(settings, request)
        .or_else(|| lack_in_options(settings, request))
        .or_else(|| lack_in_input(settings, request));
    match lack {
        Some(lack) => {
            let message = format!("{} {lack}.", settings.model.id);
            Err(ProviderError::new(ErrorKind::InvalidRequest, message))
        }
        None => Ok(()),
    }
}

fn lack_in_tools(Settings { model, quirks, .. }: &Settings, request: &Request) -> Option<String> {
    let tools = request.tools();
    if !model.has_web_search
        && tools.iter().any(|it| it.run_by_vendor == Some(VendorTool::WebSearch))
    {
        return Some("has no web search of its own. Do without it, or use another model".into());
    }
    let most = quirks.max_tools.filter(|&most| tools.len() > most)?;
    Some(format!("takes at most {most} tools, and there are {}. Offer fewer", tools.len()))
}

fn lack_in_options(settings: &Settings, request: &Request) -> Option<String> {
    let RequestOptions { tool_choice, one_call_at_a_time, .. } = request.options();
    let (quirks, tools) = (&settings.quirks, request.tools());
    let has_tool = |name| tools.iter().any(|it| it.name == name && it.run_by_vendor.is_none());
    let is_forced = tool_choice.forces_a_call();
    let lack = match tool_choice {
        ToolChoice::Named(name) if !has_tool(name.as_str()) => {
            return Some(format!(
                "cannot be made to call `{name}`: you offer no tool of that name"
            ));
        }
        ToolChoice::Any if tools.is_empty() => "cannot be made to call a tool: none is on offer",
        _ if tools.is_empty() => return None,
        _ if *one_call_at_a_time && !quirks.parallel_tool_calls => {
            "cannot be held to one call at a time. Leave that option out"
        }
        ToolChoice::Auto => return None,
        _ if !quirks.tool_choice => "takes no tool choice. Ask for what you want in the prompt",
        _ if is_forced && !settings.abilities.takes_forced_calls => {
            "cannot be made to call a tool. Ask for the call in the prompt"
        }
        _ if is_forced && thinking_rules_out_forced_calls(settings, request) => {
            "cannot be made to call a tool while it thinks. Turn thinking off, or ask in the prompt"
        }
        _ => return None,
    };
    Some(lack.into())
}

fn thinking_rules_out_forced_calls(settings: &Settings, request: &Request) -> bool {
    match settings.api {
        Api::Anthropic => {
            let head = settings.dialect().head(settings, request);
            head["thinking"].get("budget_tokens").is_some_and(Value::is_number)
        }
        _ => {
            !settings.quirks.forced_call_while_thinking && settings.thinking != Some(Thinking::Off)
        }
    }
}

/// Only a PDF that the user has just given is an error. An earlier one becomes a note, or it would
/// stop every later request too.
fn lack_in_input(settings: &Settings, request: &Request) -> Option<String> {
    let last = request.messages().iter().rfind(|it| !matches!(it.source(), Source::Notice { .. }));
    let last = last.filter(|last| *last.source() == Source::User)?;
    let has_document = last.blocks().iter().any(|block| matches!(block, Block::Document(_)));
    (has_document && !settings.model.takes_documents)
        .then(|| "takes no PDFs. Give it the text, or use another model".into())
}
