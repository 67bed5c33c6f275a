//! From the kinds of content that MCP has to the two that a model takes: text and pictures.

use agent_builtins::read_picture;
use agent_protocol::{Content, Image};
use agent_tools::MAX_OUTPUT_BYTES;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use crate::{Host, items_of, text_of};

/// The content of a tool's result.
pub(crate) fn of_result(result: &Value) -> Vec<Content> {
    let mut content: Vec<Content> = items_of(&result["content"]).iter().map(of_block).collect();
    let structured = &result["structuredContent"];
    if !structured.is_null() && !is_also_in(structured, &result["content"]) {
        content.push(Content::text(structured.to_string()));
    }
    content.retain(|part| part.as_text() != Some(""));
    if content.is_empty() {
        content.push(Content::text("(no output)"));
    }
    content
}

/// The cap on a tool's output keeps both ends of a long text, and so the note that this adds.
pub(crate) fn with_overflow_saved(mut content: Vec<Content>, host: &dyn Host) -> Vec<Content> {
    let texts: Vec<&str> = content.iter().filter_map(Content::as_text).collect();
    if texts.iter().map(|text| text.len()).sum::<usize>() > MAX_OUTPUT_BYTES {
        content.extend(host.save_output(&texts.join("\n")).map(Content::text));
    }
    content
}

/// Servers mostly send a structured result as content too, often wrapped in one more field.
fn is_also_in(structured: &Value, content: &Value) -> bool {
    let only_field =
        structured.as_object().filter(|it| it.len() == 1).and_then(|it| it.values().next());
    [Some(structured), only_field].into_iter().flatten().any(|value| {
        let is_text_of_value = |block: &Value| {
            block["text"] == *value
                || serde_json::from_str::<Value>(text_of(&block["text"]))
                    .is_ok_and(|it| it == *value)
        };
        value == content && !items_of(content).is_empty()
            || items_of(content).iter().any(is_text_of_value)
    })
}

pub(crate) fn of_block(block: &Value) -> Content {
    match text_of(&block["type"]) {
        "text" => Content::text(text_of(&block["text"])),
        "image" | "audio" => of_binary(&block["data"], &block["mimeType"]),
        "resource" => of_resource(&block["resource"]),
        "resource_link" => Content::text(format!("Resource: {}", resource_line(block))),
        other => {
            Content::text(format!("[Content of the unknown type `{other:.100}` is left out.]"))
        }
    }
}

pub(crate) fn of_resource(resource: &Value) -> Content {
    let content = match resource["text"].as_str() {
        Some(text) => Content::text(text),
        None => of_binary(&resource["blob"], &resource["mimeType"]),
    };
    match content.as_text() {
        Some(text) => Content::text(format!("Resource {}:\n{text}", text_of(&resource["uri"]))),
        None => content,
    }
}

/// Describes a resource, a link to one or a template for some.
pub(crate) fn resource_line(resource: &Value) -> String {
    let fields = ["uri", "uriTemplate", "name", "mimeType", "description"];
    let texts = fields.iter().filter_map(|field| resource[field].as_str());
    texts.map(|text| format!("{text:.2000}").replace('\n', " ")).collect::<Vec<_>>().join(" | ")
}

/// A picture is recognised by its bytes, not its stated type: an invalid one would stay in the
/// history, and the provider would reject every later request.
fn of_binary(base64: &Value, media_type: &Value) -> Content {
    let media_type = media_type.as_str().unwrap_or("binary data");
    let unwrapped: String = text_of(base64).split_ascii_whitespace().collect();
    let Ok(bytes) = STANDARD.decode(unwrapped) else {
        return Content::text(format!("[{media_type:.100} is left out: it is not valid base64.]"));
    };
    if Image::media_type_of(&bytes).is_some() {
        return match read_picture(&*bytes) {
            Ok(image) => Content::Image(image),
            Err(why) => Content::text(format!("[A picture is left out: {why}.]")),
        };
    }
    let is_textual = ["text/", "json", "xml"].iter().any(|part| media_type.contains(part));
    match str::from_utf8(&bytes) {
        Ok(text) if is_textual => Content::text(text),
        _ => Content::text(format!(
            "[{} bytes of {media_type:.100} are left out: only text, and PNG, JPEG, GIF or WebP \
             pictures, can be shown.]",
            bytes.len(),
        )),
    }
}
