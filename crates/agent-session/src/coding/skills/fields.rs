//! The fields of a skill's front matter.

use crate::coding::front_matter::{parse_value, raw_value};

pub(super) struct FrontMatter {
    pub(super) name: String,
    pub(super) description: String,
    pub(super) for_model: bool,
    pub(super) for_user: bool,
    /// A field that had to be read as plain text, mostly for a `: ` in it.
    pub(super) needs_quotes: Option<&'static str>,
}

impl FrontMatter {
    pub(super) fn parse(yaml: &str) -> Result<Self, String> {
        let mut needs_quotes = None;
        let mut field = |key: &'static str| {
            let Some(raw) = raw_value(yaml, key) else { return Ok(String::new()) };
            match parse_value(&raw) {
                Some(text) => Ok(text),
                None if raw.trim_start().starts_with(['"', '\'', '[', '{', '|', '>']) => {
                    Err(format!("its `{key}` is not valid YAML text; check its quotes and indent"))
                }
                None => {
                    needs_quotes = Some(key);
                    Ok(raw)
                }
            }
        };
        let is = |text: String, words: [&str; 2]| words.contains(&text.to_lowercase().as_str());
        Ok(Self {
            name: field("name")?,
            description: field("description")?,
            for_model: !is(field("disable-model-invocation")?, ["true", "yes"]),
            for_user: !is(field("user-invocable")?, ["false", "no"]),
            needs_quotes,
        })
    }
}
