//! The request that each preset makes of its default model, at each thinking level.

use std::fmt::Write;
use std::path::Path;

use agent_providers::{HttpProvider, Preset, Thinking};
use serde_json::{Map, Value, json};

use super::server::{KEY, Pair, history, mock, ok};

async fn request(preset: &Preset, level: Option<Thinking>) -> (String, Map<String, Value>) {
    let server = mock(ok("")).await;
    let builder =
        HttpProvider::builder(preset.clone()).base_url(server.uri()).api(preset.api).key(KEY);
    let builder = builder.model(preset.default_model.as_deref().unwrap_or("unknown"));
    let provider = level.into_iter().fold(builder, |it, level| it.thinking(level)).build().unwrap();
    let history = history(json!({"type": "object", "properties": {"at": {"type": "string"}}}));
    let sent = Pair { provider, server }.send(history.request()).await;
    let body = String::from_utf8(sent.body)
        .unwrap()
        .replace(&history.messages()[0].id().to_string(), "ID");
    (sent.url.path().into(), serde_json::from_str(&body).unwrap())
}

/// Each preset has its whole request with no level, then the fields that each level changes.
#[tokio::test]
async fn requests_are_as_reviewed() {
    let mut found = String::new();
    for preset in Preset::builtin() {
        let (path, plain) = request(&preset, None).await;
        writeln!(found, "{} {path}\n  unset   {}", preset.name, json!(plain)).unwrap();
        for &level in Thinking::ALL {
            let (_, mut body) = request(&preset, Some(level)).await;
            assert!(plain.keys().all(|field| body.contains_key(field)));
            body.retain(|field, value| plain.get(field) != Some(value));
            writeln!(found, "  {:<7} {}", level.as_str(), json!(body)).unwrap();
        }
    }
    let fresh = Path::new(env!("CARGO_TARGET_TMPDIR")).join("snapshots.txt");
    std::fs::write(&fresh, &found).unwrap();
    let advice =
        format!("compare {} with snapshots.txt, and copy it if it is right", fresh.display());
    assert!(found == include_str!("snapshots.txt"), "{advice}");
}
