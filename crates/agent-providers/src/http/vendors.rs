//! The built-in presets. No other file chooses what to do by a vendor's name.
//!
//! A row's context window is a cautious figure for the models that the catalogue lacks: too small
//! costs an early compaction, too large a rejected request.

use std::sync::LazyLock;

use serde_json::json;

use super::field::object;
use super::options::by_name;
use super::{Api, CallIds, Cloud, Preset, Quirks, ReasoningReplay, SetupError};

pub(super) static BUILTIN: LazyLock<Vec<Preset>> = LazyLock::new(|| {
    vec![
        openai(),
        anthropic(),
        deepseek(),
        glm("glm", "https://api.z.ai/api/paas/v4"),
        glm("glm-cn", "https://open.bigmodel.cn/api/paas/v4"),
        glm("glm-coding", "https://api.z.ai/api/coding/paas/v4"),
        qwen("qwen", "https://dashscope-intl.aliyuncs.com/compatible-mode/v1"),
        qwen("qwen-cn", "https://dashscope.aliyuncs.com/compatible-mode/v1"),
        kimi("kimi", "https://api.moonshot.ai/v1"),
        kimi("kimi-cn", "https://api.moonshot.cn/v1"),
        gemini(),
        openrouter(),
        groq(),
        mistral(),
        ollama(),
        ollama_cloud(),
        templated_server("llamacpp", "http://localhost:8080/v1"),
        templated_server("vllm", "http://localhost:8000/v1"),
        azure(),
        bedrock(),
        vertex(),
        vertex_claude(),
    ]
});

impl Preset {
    /// The built-in presets, in the order in which [`Preset::select`] should try them.
    pub fn builtin() -> Vec<Self> {
        BUILTIN.clone()
    }

    /// The built-in preset of this name.
    pub fn named(name: &str) -> Result<Self, SetupError> {
        by_name("provider", name, &BUILTIN, |preset| &preset.name).cloned()
    }
}

/// Whether `preset` is OpenAI's, which at any other address stands for "a compatible server".
pub(super) fn is_openai_preset(preset: &Preset) -> bool {
    preset.name == "openai"
}

/// Whether `preset` is a built-in one, at its built-in address.
pub(super) fn has_builtin_address(preset: &Preset) -> bool {
    Preset::named(&preset.name).is_ok_and(|builtin| builtin.base_url == preset.base_url)
}

/// Whether `host` is OpenAI itself, in any region.
pub(super) fn is_openai_host(host: &str) -> bool {
    host == "api.openai.com" || host.ends_with(".api.openai.com")
}

fn hosted(name: &str, base_url: &str, keys: &[&str], model: &str, window: u64) -> Preset {
    Preset {
        // A variant such as `glm-cn` has the models of its vendor.
        catalogue: name.split('-').next().map(Into::into),
        key_variables: strings(keys),
        default_model: Some(model.into()),
        context_window: Some(window),
        ..Preset::new(name, base_url)
    }
}

fn strings(items: &[&str]) -> Vec<String> {
    items.iter().map(|&item| item.into()).collect()
}

fn openai() -> Preset {
    Preset {
        api: Api::Responses,
        base_url_variable: Some("OPENAI_BASE_URL".into()),
        model_variable: Some("OPENAI_MODEL".into()),
        quirks: Quirks {
            output_cap_field: "max_completion_tokens".into(),
            tools_need_thinking_off: strings(&["gpt-5.6", "gpt-6"]),
            cache_key: true,
            json_schema: true,
            web_search_tool: Some(json!({"type": "web_search"})),
            ..Quirks::default()
        },
        ..hosted("openai", "https://api.openai.com/v1", &["OPENAI_API_KEY"], "gpt-6.2-sol", 272_000)
    }
}

fn anthropic() -> Preset {
    let url = "https://api.anthropic.com";
    let keys = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"];
    Preset {
        api: Api::Anthropic,
        base_url_variable: Some("ANTHROPIC_BASE_URL".into()),
        token_variable: Some(keys[1].into()),
        quirks: Quirks {
            json_schema: true,
            web_search_tool: Some(json!({"type": "web_search_20250305", "name": "web_search"})),
            ..Quirks::default()
        },
        ..hosted("anthropic", url, &keys, "claude-opus-5-5", 200_000)
    }
}

fn deepseek() -> Preset {
    let url = "https://api.deepseek.com";
    Preset {
        text_only: true,
        quirks: Quirks {
            thinking_on: object(
                json!({"thinking": {"type": "enabled"}, "reasoning_effort": "$level"}),
            ),
            thinking_off: object(json!({"thinking": {"type": "disabled"}})),
            reasoning_replay: ReasoningReplay::Always,
            forced_call_while_thinking: false,
            parallel_tool_calls: false,
            ..Quirks::default()
        },
        ..hosted("deepseek", url, &["DEEPSEEK_API_KEY"], "deepseek-v4-pro", 1_000_000)
    }
}

fn glm(name: &str, url: &str) -> Preset {
    Preset {
        text_only: true,
        quirks: Quirks {
            thinking_on: object(json!({"thinking": {"type": "enabled", "clear_thinking": false}})),
            thinking_off: object(json!({"thinking": {"type": "disabled"}})),
            known_levels_as_effort: true,
            // Otherwise it sends a call only once that is whole, and cuts a connection that idles.
            extra_body_with_tools: object(json!({"tool_stream": true})),
            tool_choice: false,
            parallel_tool_calls: false,
            ..Quirks::default()
        },
        ..hosted(name, url, &["ZAI_API_KEY", "ZHIPU_API_KEY"], "glm-5.3", 200_000)
    }
}

fn qwen(name: &str, url: &str) -> Preset {
    Preset {
        quirks: Quirks {
            thinking_on: object(json!({"enable_thinking": true})),
            thinking_off: object(json!({"enable_thinking": false})),
            known_levels_as_effort: true,
            forced_call_while_thinking: false,
            quota_is_throttle: true,
            ..Quirks::default()
        },
        ..hosted(name, url, &["DASHSCOPE_API_KEY"], "qwen3.8-max", 256_000)
    }
}

fn kimi(name: &str, url: &str) -> Preset {
    Preset {
        quirks: Quirks {
            output_cap_field: "max_completion_tokens".into(),
            thinking_on: object(json!({"thinking": {"type": "enabled"}})),
            thinking_off: object(json!({"thinking": {"type": "disabled"}})),
            reasoning_replay: ReasoningReplay::Always,
            known_levels_as_effort: true,
            typed_properties: true,
            forced_call_while_thinking: false,
            parallel_tool_calls: false,
            ..Quirks::default()
        },
        ..hosted(name, url, &["MOONSHOT_API_KEY"], "kimi-k2.7-code", 256_000)
    }
}

fn gemini() -> Preset {
    let url = "https://generativelanguage.googleapis.com/v1beta/openai";
    Preset {
        quirks: Quirks {
            reasoning_replay: ReasoningReplay::Never,
            stand_in_signature: Some("skip_thought_signature_validator".into()),
            parallel_tool_calls: false,
            json_schema: true,
            documents: false,
            ..Quirks::default()
        },
        ..hosted("gemini", url, &["GEMINI_API_KEY"], "gemini-4-carbon", 1_000_000)
    }
}

fn openrouter() -> Preset {
    let url = "https://openrouter.ai/api/v1";
    Preset {
        quirks: Quirks {
            thinking_on: object(json!({"reasoning": {"effort": "$level"}})),
            thinking_off: object(json!({"reasoning": {"effort": "none"}})),
            cache_control_models: strings(&["anthropic/", "~anthropic/"]),
            json_schema: true,
            web_search_tool: Some(json!({"type": "openrouter:web_search"})),
            session_header: Some("x-session-id".into()),
            reports_cost: true,
            ..Quirks::default()
        },
        ..hosted("openrouter", url, &["OPENROUTER_API_KEY"], "moonshotai/kimi-k2.7-code", 200_000)
    }
}

fn groq() -> Preset {
    let url = "https://api.groq.com/openai/v1";
    Preset {
        text_only: true,
        quirks: Quirks {
            reasoning_replay: ReasoningReplay::Never,
            needs_output_cap: true,
            max_tools: Some(128),
            ..Quirks::default()
        },
        ..hosted("groq", url, &["GROQ_API_KEY"], "openai/gpt-oss-120b", 128_000)
    }
}

fn mistral() -> Preset {
    let url = "https://api.mistral.ai/v1";
    Preset {
        quirks: Quirks {
            stream_options: false,
            reasoning_replay: ReasoningReplay::ContentParts,
            assistant_after_results: true,
            call_ids: CallIds::NineCharacters,
            json_schema: true,
            documents: false,
            ..Quirks::default()
        },
        ..hosted("mistral", url, &["MISTRAL_API_KEY"], "mistral-medium-latest", 128_000)
    }
}

fn ollama() -> Preset {
    Preset {
        local: true,
        quirks: Quirks { truncates_silently: true, ..ollama_cloud().quirks },
        ..Preset::new("ollama", "http://localhost:11434/v1")
    }
}

fn ollama_cloud() -> Preset {
    Preset {
        key_variables: strings(&["OLLAMA_API_KEY"]),
        quirks: Quirks { tool_choice: false, parallel_tool_calls: false, ..Quirks::default() },
        ..Preset::new("ollama-cloud", "https://ollama.com/v1")
    }
}

/// A local server that turns thinking on and off through the model's chat template.
fn templated_server(name: &str, url: &str) -> Preset {
    Preset {
        local: true,
        quirks: Quirks {
            thinking_on: object(json!({
                "chat_template_kwargs": {"enable_thinking": true, "reasoning_effort": "$level"},
            })),
            thinking_off: object(json!({"chat_template_kwargs": {"enable_thinking": false}})),
            ..Quirks::default()
        },
        ..Preset::new(name, url)
    }
}

/// `vendor`'s models and dialect, at the address of an account in `cloud`.
fn in_cloud(name: &str, cloud: Cloud, vendor: Preset, keys: &[&str]) -> Preset {
    Preset {
        name: name.into(),
        base_url: String::new(),
        key_variables: strings(keys),
        token_variable: None,
        base_url_variable: None,
        model_variable: None,
        cloud: Some(cloud),
        ..vendor
    }
}

fn azure() -> Preset {
    let keys = ["AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"];
    Preset {
        token_variable: Some(keys[1].into()),
        base_url_variable: Some("AZURE_OPENAI_ENDPOINT".into()),
        ..in_cloud("azure", Cloud::Azure, openai(), &keys)
    }
}

fn bedrock() -> Preset {
    Preset {
        default_model: Some("anthropic.claude-opus-5-5".into()),
        base_url_variable: Some("ANTHROPIC_BEDROCK_MANTLE_BASE_URL".into()),
        quirks: Quirks::default(),
        ..in_cloud("bedrock", Cloud::Bedrock, anthropic(), &["AWS_BEARER_TOKEN_BEDROCK"])
    }
}

fn vertex() -> Preset {
    Preset {
        default_model: Some("google/gemini-4-carbon".into()),
        ..in_cloud("vertex", Cloud::Vertex, gemini(), &["VERTEX_ACCESS_TOKEN"])
    }
}

fn vertex_claude() -> Preset {
    let mut preset =
        in_cloud("vertex-claude", Cloud::Vertex, anthropic(), &["VERTEX_ACCESS_TOKEN"]);
    // The model is named in the path.
    preset.quirks.extra_body =
        object(json!({"model": null, "anthropic_version": "vertex-2023-10-16"}));
    preset
}
