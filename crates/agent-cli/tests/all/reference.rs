//! The generated tables of `docs/reference/`, read off the real binary and the settings' own
//! doc comments. Each test fails if its page is stale, and `cargo xtask reference` rewrites them.

use std::fs;
use std::path::{Path, PathBuf};

use agent_coder::providers::Preset;
use serde_json::Value;

use crate::listing::{entries, slash_help, tool_specs};
use crate::stage::Stage;

/// What stands above this line in a page is written by hand.
const MARK: &str = "<!-- The rest is written by `cargo xtask reference`. -->\n";

#[test]
fn flags() {
    let commands = slash_help().into_iter().map(|line| usage_row("", &line));
    let slash = table("Slash commands", "Command | Does", commands);
    check("flags.md", &(flag_tables() + &slash));
}

#[test]
fn settings() {
    let tables = [
        ("Top level", "agent-config/src/settings.rs", "Settings"),
        ("`[sandbox]`", "agent-config/src/settings.rs", "Sandbox"),
        ("`[providers.NAME]`", "agent-config/src/rows.rs", "ProviderRow"),
        ("`[providers.NAME.quirks]`", "agent-providers/src/http/preset.rs", "Quirks"),
        ("`[models.\"PROVIDER/ID\"]`", "agent-config/src/rows.rs", "ModelRow"),
    ];
    let tables =
        tables.map(|(heading, file, name)| table(heading, "Key | Meaning", keys(file, name)));
    check("settings.md", &tables.concat());
}

#[test]
fn tools() {
    let mut specs = tool_specs();
    specs.sort_by_key(|spec| spec["name"].to_string());
    specs.dedup_by_key(|spec| spec["name"].clone());
    let tables = specs.iter().map(|spec| {
        let description = spec["description"].as_str().unwrap();
        let heading = format!("`{}`\n\n```text\n{description}\n```", text(&spec["name"]));
        table(&heading, "Argument | Type | Notes", arguments(&spec["parameters"]))
    });
    check("tools.md", &tables.collect::<String>());
}

#[test]
fn presets() {
    let code = |name: &String| if name.is_empty() { String::new() } else { format!("`{name}`") };
    let rows = Vec::from_iter(Preset::builtin().iter().map(|preset| {
        vec![
            code(&preset.name),
            code(&preset.base_url),
            preset.api.as_str().into(),
            Vec::from_iter(preset.key_variables.iter().map(code)).join(", "),
            preset.default_model.iter().map(code).collect(),
            preset.context_window.iter().map(u64::to_string).collect(),
        ]
    }));
    let columns = "Preset | Base URL | Dialect | Key variables | Default model | Window";
    check("providers.md", &table("Presets", columns, rows));
}

fn check(page: &str, generated: &str) {
    let path = root().join("docs/reference").join(page);
    let committed = fs::read_to_string(&path).unwrap();
    let (by_hand, _) = committed.split_once(MARK).unwrap();
    let fresh = [by_hand, MARK, generated].concat();
    if std::env::var_os("AGENT_WRITE_REFERENCE").is_some() {
        fs::write(path, fresh).unwrap();
    } else {
        assert!(committed == fresh, "docs/reference/{page} is stale; run `cargo xtask reference`");
    }
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn table(heading: &str, columns: &str, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let rule = "|---".repeat(columns.split('|').count());
    let mut table = format!("\n## {heading}\n\n| {columns} |\n{rule}|\n");
    for row in rows {
        let cells = Vec::from_iter(row.iter().map(|cell| cell.replace('|', "\\|")));
        table += &format!("| {} |\n", cells.join(" | "));
    }
    table
}

/// A table for each section of the help of `agent`, and one of all its subcommands.
fn flag_tables() -> String {
    let mut tables = String::new();
    for (heading, entries) in help_sections(&[]) {
        if heading != "Commands" {
            tables += &table(&heading, "Flag | Does", entries.iter().map(|it| usage_row("", it)));
        }
    }
    tables + &table("Subcommands", "Command | Does", subcommand_rows(&[]))
}

fn subcommand_rows(path: &[&str]) -> Vec<Vec<String>> {
    let inherited = Vec::from_iter(help_sections(&[]).into_iter().flat_map(|(_, all)| all));
    let inherited = Vec::from_iter(inherited.iter().map(|entry| usage(entry)));
    let command = format!("{} ", [&["agent"], path].concat().join(" "));
    let mut rows = Vec::new();
    for (heading, entries) in help_sections(path) {
        for entry in &entries {
            if heading == "Commands" {
                rows.push(usage_row(&command, entry));
                rows.extend(subcommand_rows(&[path, &[usage(entry)]].concat()));
            } else if entry.contains("  ") && !inherited.contains(&usage(entry)) {
                rows.push(usage_row(&command, entry));
            }
        }
    }
    rows
}

/// The sections of a help text that list commands, arguments or flags.
fn help_sections(path: &[&str]) -> Vec<(String, Vec<String>)> {
    let help = Stage::new().run(&[path, &["-h"]].concat()).ok().out;
    let sections = help.split("\n\n").filter_map(|section| section.split_once(":\n"));
    let lists = sections.filter(|(heading, _)| !["Exit status", "Examples"].contains(heading));
    let trimmed = |body| entries(body).iter().map(|entry| entry.trim_end().into()).collect();
    lists.map(|(heading, body)| (heading.into(), trimmed(body))).collect()
}

/// What stands before the gap in a line of help.
fn usage(entry: &str) -> &str {
    entry.split("  ").next().unwrap()
}

fn usage_row(prefix: &str, entry: &str) -> Vec<String> {
    vec![format!("`{prefix}{}`", usage(entry)), entry[usage(entry).len()..].trim().into()]
}

/// The fields that serde reads into the struct `name`, each with its doc comment.
fn keys(file: &str, name: &str) -> Vec<Vec<String>> {
    let source = fs::read_to_string(root().join("crates").join(file)).unwrap();
    let fields = syn::parse_file(&source).unwrap().items.into_iter().find_map(|item| match item {
        syn::Item::Struct(found) if found.ident == name => Some(found.fields),
        _ => None,
    });
    let is_skipped = |it: &syn::Attribute| it.parse_args::<syn::Ident>().is_ok_and(|a| a == "skip");
    let read = fields.unwrap().into_iter().filter(|field| !field.attrs.iter().any(is_skipped));
    read.map(|field| {
        let (key, lines) = (field.ident.unwrap(), field.attrs.iter().filter_map(doc_line));
        let meaning = lines.collect::<String>().trim().to_owned();
        assert!(!meaning.is_empty(), "the key `{key}` of `{name}` needs a doc comment");
        vec![format!("`{key}`"), meaning]
    })
    .collect()
}

fn doc_line(attribute: &syn::Attribute) -> Option<String> {
    match &attribute.meta.require_name_value().ok()?.value {
        syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(line), .. }) => Some(line.value()),
        _ => None,
    }
}

fn arguments(schema: &Value) -> Vec<Vec<String>> {
    let required = schema["required"].as_array().cloned().unwrap_or_default();
    let row = |(name, about): (&String, &Value)| {
        let optional = if required.contains(&name.as_str().into()) { "" } else { "?" };
        let kind = about.get("enum").unwrap_or(&about["type"]);
        vec![format!("`{name}{optional}`"), text(kind), text(&about["description"])]
    };
    schema["properties"].as_object().unwrap().iter().map(row).collect()
}

/// A string on one line, or a list of them with commas between. Null only marks an optional one.
fn text(value: &Value) -> String {
    match value {
        Value::Array(items) => {
            let named = items.iter().filter(|item| !item.is_null() && *item != "null");
            Vec::from_iter(named.map(text)).join(", ")
        }
        _ => value.as_str().unwrap_or_default().replace('\n', " "),
    }
}
