//! Writes the model catalogue of `agent-providers` from LiteLLM's table of models.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::{Result, root};

const TABLE: &str = "crates/agent-providers/src/http/catalogue/models.tsv";
const COLUMNS: &str = "vendor\tmodel\twindow\tcap\tinput\toutput\tcache_read\tcache_write\tthinking\tfeatures\tretires";

/// The source's name for each vendor, and ours. Makers come before those who host others' models,
/// since a look-up takes the first row that fits.
const VENDORS: [(&str, &str); 11] = [
    ("openai", "openai"),
    ("anthropic", "anthropic"),
    ("gemini", "gemini"),
    ("deepseek", "deepseek"),
    ("zai", "glm"),
    ("moonshot", "kimi"),
    ("xai", "xai"),
    ("mistral", "mistral"),
    ("dashscope", "qwen"),
    ("groq", "groq"),
    ("openrouter", "openrouter"),
];

/// Models for other work than an agent's.
const LEFT_OUT: [&str; 9] =
    ["ft:", "audio", "realtime", "search", "robotics", "computer-use", "voxtral", "omni", "ocr"];

/// Thinking levels that the source lacks, by the start of a model's name. The first row wins.
const THINKING: [(&str, &str); 8] = [
    ("deepseek-v4", "off,high,max"),
    ("qwen3.8-max", "off,low,medium,xhigh"),
    ("kimi-k2.7-code", "none"),
    ("openai/gpt-oss", "low,medium,high"),
    ("gemini-4", "low,medium,high"),
    ("o1", "low,medium,high"),
    ("o3", "low,medium,high"),
    ("o4", "low,medium,high"),
];

/// Models that take pictures, though the source may not say so.
const SEE_IMAGES: [&str; 2] = ["glm-5.4", "deepseek-flash"];

/// OpenAI's prices double above this many tokens, so a conversation is compacted before that.
const OPENAI_PRICE_STEP: u64 = 272_000;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// `model_prices_and_context_window_backup.json`, from the Python package `litellm`
    file: PathBuf,
    /// The version of that package
    #[arg(long = "from-version", value_name = "VERSION")]
    version: String,
}

pub(crate) fn write(Options { file, version }: &Options) -> Result {
    let unusable = |why: String| format!("cannot use {}: {why}", file.display());
    let text = fs::read_to_string(file).map_err(|error| unusable(error.to_string()))?;
    let source = serde_json::from_str(&text).map_err(|error| unusable(error.to_string()))?;
    let rows = rows(&source);
    if rows.is_empty() {
        return Err(unusable("it describes no model of a vendor that we know".into()).into());
    }
    let today = jiff::tz::TimeZone::UTC.to_datetime(jiff::Timestamp::now()).date();
    let heading = format!(
        "# Written by `cargo xtask catalogue` on {today}\n\
         # From LiteLLM {version}, copyright (c) 2023 Berri AI, under the MIT licence.\n\
         # Prices are US dollars for a million tokens. An empty field is not known.\n\
         # {COLUMNS}\n"
    );
    println!("{} models in {TABLE}", rows.len());
    Ok(fs::write(root().join(TABLE), heading + &rows.concat())?)
}

fn rows(source: &BTreeMap<String, Value>) -> Vec<String> {
    let mut rows = Vec::new();
    for (theirs, vendor) in VENDORS {
        let mut models = BTreeMap::new();
        for (key, facts) in source.iter().filter(|(_, facts)| facts["litellm_provider"] == theirs) {
            let name = key.strip_prefix(&format!("{theirs}/")).unwrap_or(key);
            models.extend(row(vendor, name, facts).map(|row| (name, row)));
        }
        rows.extend(models.into_values());
    }
    rows
}

/// The line for one model, if an agent can use it.
fn row(vendor: &str, name: &str, facts: &Value) -> Option<String> {
    let is_usable = matches!(facts["mode"].as_str(), Some("chat" | "responses"))
        && facts["supports_function_calling"] == true
        && !LEFT_OUT.iter().any(|word| name.contains(word))
        && !name.contains(char::is_whitespace);
    let mut window =
        facts["max_input_tokens"].as_u64().filter(|&tokens| is_usable && tokens > 0)?;
    if facts.get("input_cost_per_token_above_272k_tokens").is_some() {
        window = window.min(OPENAI_PRICE_STEP);
    }
    let cap = facts["max_output_tokens"].as_u64().map(|tokens| tokens.to_string());
    let thinking = thinking(vendor, name, facts);
    let features = features(vendor, name, facts, &thinking);
    Some(format!(
        "{vendor}\t{name}\t{window}\t{}\t{}\t{thinking}\t{features}\t{}\n",
        cap.unwrap_or_default(),
        prices(facts).join("\t"),
        facts["deprecation_date"].as_str().unwrap_or_default(),
    ))
}

/// Where prices rise with the length of the prompt, those of the shortest.
fn prices(facts: &Value) -> [String; 4] {
    let tier = &facts["tiered_pricing"][0];
    let fields = [
        "input_cost_per_token",
        "output_cost_per_token",
        "cache_read_input_token_cost",
        "cache_creation_input_token_cost",
    ];
    fields.map(|field| {
        let price = facts[field].as_f64().or(tier[field].as_f64()).filter(|&price| price > 0.0);
        price.map_or(String::new(), |price| ((price * 1e12).round() / 1e6).to_string())
    })
}

/// The levels that a model takes: `none` if it takes no level at all, and empty if unknown.
fn thinking(vendor: &str, name: &str, facts: &Value) -> String {
    if let Some((_, levels)) = THINKING.iter().find(|(start, _)| name.starts_with(start)) {
        return (*levels).into();
    }
    if let Some(levels) = facts["reasoning_effort_levels"].as_array() {
        let levels = levels.iter().filter_map(Value::as_str);
        return levels.collect::<Vec<_>>().join(",").replace("none", "off");
    }
    let takes = |level: &str| facts[format!("supports_{level}_reasoning_effort")].as_bool();
    let can_be_off = match vendor {
        "openai" | "anthropic" if facts["supports_reasoning"] != true => return "none".into(),
        "openai" => takes("none"),
        "anthropic" if facts["supports_adaptive_thinking"] == true => {
            Some(facts["thinking_always_on"] != true)
        }
        _ => None,
    };
    let Some(can_be_off) = can_be_off else { return String::new() };
    let levels = ["minimal", "low", "medium", "high", "xhigh", "max"].into_iter();
    let is_usual = |level: &str| matches!(level, "low" | "medium" | "high");
    let levels = levels.filter(|level| takes(level).unwrap_or(is_usual(level)));
    can_be_off.then_some("off").into_iter().chain(levels).collect::<Vec<_>>().join(",")
}

fn features(vendor: &str, name: &str, facts: &Value, thinking: &str) -> String {
    let has = |feature: &str| facts[format!("supports_{feature}")] == true;
    // On Chat Completions these take tools only with thinking off, which some cannot be.
    let has_no_tools_in_chat =
        vendor == "openai" && name.starts_with("gpt-6") && !thinking.starts_with("off");
    let schema = if vendor == "anthropic" { "native_structured_output" } else { "response_schema" };
    let features = [
        ("images", has("vision") || SEE_IMAGES.contains(&name)),
        ("pdf", has("pdf_input")),
        ("schema", has(schema)),
        ("responses", facts["mode"] == "responses" || has_no_tools_in_chat),
        ("no-forced-call", facts["supports_forced_tool_use"] == false),
    ];
    let names = features.into_iter().filter_map(|(name, has)| has.then_some(name));
    names.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn usable_models_of_known_vendors_become_rows() {
        let facts = |vendor: &str, mode: &str| {
            json!({
                "litellm_provider": vendor, "mode": mode, "supports_function_calling": true,
                "max_input_tokens": 900_000, "input_cost_per_token_above_272k_tokens": 4e-6,
                "input_cost_per_token": 2e-6, "output_cost_per_token": 1.1e-5,
                "supports_reasoning": true, "supports_none_reasoning_effort": false,
                "supports_max_reasoning_effort": true, "supports_vision": true,
                "deprecation_date": "2030-01-02",
            })
        };
        let source = [
            ("gpt-6-x".to_owned(), facts("openai", "chat")),
            ("embedder".to_owned(), facts("openai", "embedding")),
            ("other/gpt-6-x".to_owned(), facts("other", "chat")),
        ];
        let row = "openai\tgpt-6-x\t272000\t\t2\t11\t\t\tlow,medium,high,max\timages,responses\t2030-01-02\n";
        assert_eq!(super::rows(&source.into()), [row]);
    }
}
