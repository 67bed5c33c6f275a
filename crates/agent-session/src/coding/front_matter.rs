//! The YAML between the `---` lines of a skill, a command, a sub-agent or a rules file.
//!
//! Many published files are not valid YAML as a whole, as with `argument-hint: [a] [b]`. So each
//! field that is used here is cut out and parsed alone, and the others are never looked at.

use std::collections::BTreeMap;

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

/// As [`split`], for a file that need have no front matter.
pub(super) fn split_optional(text: &str) -> Result<(&str, &str), &'static str> {
    match text.trim_start().lines().next().map(str::trim_end) {
        Some("---") => split(text),
        _ => Ok(("", text)),
    }
}

/// A field on one line, read as plain text if it is not valid YAML. It is empty if there is none.
pub(super) fn text(yaml: &str, key: &str) -> String {
    let raw = raw_value(yaml, key).unwrap_or_default();
    parse_value(&raw).unwrap_or(raw).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A field that is a YAML list, or text with commas between its items.
pub(super) fn list(yaml: &str, key: &str) -> Option<Vec<String>> {
    let raw = raw_value(yaml, key).filter(|raw| !raw.trim().is_empty())?;
    if let Ok(lists) =
        serde_saphyr::from_str::<BTreeMap<String, Vec<String>>>(&format!("value: {raw}\n"))
    {
        return lists.into_values().next();
    }
    let text = parse_value(&raw).unwrap_or(raw);
    let text = text.trim();
    let text = text.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(text);
    let item = |it: &str| it.trim().trim_start_matches("- ").trim_matches(['"', '\'']).to_owned();
    let items = split_outside_brackets(text, |one| matches!(one, ',' | '\n'));
    Some(items.map(item).filter(|it| !it.is_empty()).collect())
}

/// Keeps `Bash(git add, git commit)` and `*.{ts,tsx}` whole.
pub(super) fn split_outside_brackets(
    text: &str,
    is_separator: fn(char) -> bool,
) -> impl Iterator<Item = &str> {
    let mut depth = 0_usize;
    text.split(move |one| {
        match one {
            '(' | '{' => depth += 1,
            ')' | '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && is_separator(one)
    })
}

/// The names of the fields.
pub(super) fn keys(yaml: &str) -> impl Iterator<Item = &str> {
    let margin = margin(yaml);
    let at_margin = yaml.lines().filter(move |line| Some(indent(line)) == margin);
    let names =
        at_margin.filter_map(|line| Some(line.split_once(':')?.0.trim().trim_matches(['"', '\''])));
    names.filter(|name| name.chars().all(|it| it.is_ascii_alphanumeric() || "-_".contains(it)))
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

fn margin(yaml: &str) -> Option<usize> {
    let is_content = |line: &&str| !line.trim().is_empty() && !line.trim_start().starts_with('#');
    yaml.lines().find(is_content).map(indent)
}

/// All that follows `key:`, up to the next field.
pub(super) fn raw_value(yaml: &str, key: &str) -> Option<String> {
    let margin = margin(yaml)?;
    let mut lines = yaml.lines();
    let first = lines.find_map(|line| {
        let (name, value) = line.split_once(':').filter(|_| indent(line) == margin)?;
        (name.trim().trim_matches(['"', '\'']).eq_ignore_ascii_case(key)).then_some(value)
    })?;
    let more = lines.take_while(|line| {
        line.trim().is_empty() || indent(line) > margin || line.trim_start().starts_with("- ")
    });
    Some([first].into_iter().chain(more).collect::<Vec<_>>().join("\n"))
}

pub(super) fn parse_value(raw: &str) -> Option<String> {
    let parsed: BTreeMap<String, Option<String>> =
        serde_saphyr::from_str(&format!("value: {raw}\n")).ok()?;
    Some(parsed.into_values().next()?.unwrap_or_default())
}
