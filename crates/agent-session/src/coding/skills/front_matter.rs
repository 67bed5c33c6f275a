//! The YAML between the `---` lines of a skill.
//!
//! Many published skills are not valid YAML as a whole, as with `argument-hint: [a] [b]`. So each
//! field that is used here is cut out and parsed alone, and the others are never looked at.

use std::collections::BTreeMap;

pub(super) struct FrontMatter {
    pub(super) name: String,
    pub(super) description: String,
    pub(super) for_model: bool,
    pub(super) for_user: bool,
    /// A field that had to be read as plain text, mostly for a `: ` in it.
    pub(super) needs_quotes: Option<&'static str>,
}

/// The front matter and the body.
pub(super) fn split(text: &str) -> Result<(&str, &str), &'static str> {
    let is_fence = |line: &str| line.trim_end() == "---";
    let (_, rest) = (text.trim_start().split_once('\n').filter(|(first, _)| is_fence(first)))
        .ok_or("it must start with a `---` line, then `name` and `description`, then `---`")?;
    let mut end = 0;
    for line in rest.split_inclusive('\n') {
        if is_fence(line) {
            return Ok((&rest[..end], &rest[end + line.len()..]));
        }
        end += line.len();
    }
    Err("its front matter is not closed by a `---` line")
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

/// All that follows `key:`, up to the next field.
fn raw_value(yaml: &str, key: &str) -> Option<String> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let is_content = |line: &&str| !line.trim().is_empty() && !line.trim_start().starts_with('#');
    let margin = indent(yaml.lines().find(is_content)?);
    let mut lines = yaml.lines();
    let first = lines.find_map(|line| {
        let (name, value) = line.split_once(':').filter(|_| indent(line) == margin)?;
        (name.trim().trim_matches(['"', '\'']).eq_ignore_ascii_case(key)).then_some(value)
    })?;
    let more = lines.take_while(|line| line.trim().is_empty() || indent(line) > margin);
    Some([first].into_iter().chain(more).collect::<Vec<_>>().join("\n"))
}

fn parse_value(raw: &str) -> Option<String> {
    let parsed: BTreeMap<String, Option<String>> =
        serde_saphyr::from_str(&format!("value: {raw}\n")).ok()?;
    Some(parsed.into_values().next()?.unwrap_or_default())
}
