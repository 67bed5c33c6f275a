//! Completions for a slash command or an `@path`, shown below the draft as it is typed.

use agent_coder::{Coder, Commands, may_mention_after};

use crate::text::{Line, Style};

/// How many entries of a folder are looked at.
const MAX_FOLDER_ENTRIES: usize = 10_000;
/// How far before the cursor a mention may start.
const MAX_MENTION_BYTES: usize = 1024;
const SHOWN_ROWS: usize = 6;

pub(super) struct Menu {
    /// Where the text that a completion replaces starts.
    pub(super) start: usize,
    items: Vec<Item>,
    selected: usize,
    /// The user has moved through the list, so Enter picks from it.
    pub(super) has_been_navigated: bool,
}

struct Item {
    completion: String,
    label: Line,
}

impl Menu {
    /// The completions for the text before the cursor, if there are any.
    pub(super) fn for_text(text: &str, coder: &Coder) -> Option<Self> {
        let (start, items) = match text.strip_prefix('/') {
            Some(name) if !name.contains(char::is_whitespace) => {
                (0, command_items(name, coder.commands()))
            }
            _ => {
                let (start, typed) = unfinished_mention(text)?;
                (start, path_items(typed, coder))
            }
        };
        (!items.is_empty()).then_some(Self { start, items, selected: 0, has_been_navigated: false })
    }

    pub(super) fn completion(&self) -> &str {
        &self.items[self.selected].completion
    }

    pub(super) fn step(&mut self, by: isize) {
        self.selected = wrapping_step(self.selected, by, self.items.len());
        self.has_been_navigated = true;
    }

    pub(super) fn rows(&self) -> Vec<Line> {
        list_rows(self.items.iter().map(|item| item.label.clone()), self.selected, SHOWN_ROWS)
    }
}

/// The position `by` steps on in a list that wraps around.
pub(crate) fn wrapping_step(position: usize, by: isize, length: usize) -> usize {
    (position + length).saturating_add_signed(by) % length.max(1)
}

/// At most `height` of `labels`, with the selected one among them and marked.
pub(crate) fn list_rows(
    labels: impl ExactSizeIterator<Item = Line>,
    selected: usize,
    height: usize,
) -> Vec<Line> {
    let (length, first) = (labels.len(), (selected + 1).saturating_sub(height));
    let row = |(at, label): (usize, Line)| match at == selected {
        true => Line::new("› ", Style::PLAIN).and_line(&label).styled(Style::CYAN),
        false => Line::new("  ", Style::PLAIN).and_line(&label),
    };
    let mut rows: Vec<Line> = labels.enumerate().skip(first).take(height).map(row).collect();
    if length > height {
        rows.push(Line::new(&format!("  {} of {length}", selected + 1), Style::DIM));
    }
    rows
}

fn command_items(typed: &str, commands: &Commands) -> Vec<Item> {
    let mut matching = commands.list();
    matching.retain(|command| command.name().starts_with(typed));
    matching.sort_by(|a, b| a.name().cmp(b.name()));
    let item = |command: &agent_session::commands::Command| Item {
        completion: format!("/{} ", command.name()),
        label: Line::new(&format!("/{:<12} ", command.name()), Style::PLAIN)
            .and(command.summary(), Style::DIM),
    };
    matching.iter().map(item).collect()
}

/// The start and the path so far of a mention that reaches to the end of `text`.
fn unfinished_mention(text: &str) -> Option<(usize, &str)> {
    let earliest = text.ceil_char_boundary(text.len().saturating_sub(MAX_MENTION_BYTES));
    let mut starts = text[earliest..].rmatch_indices('@').map(|(at, _)| earliest + at);
    let start = starts.find(|&at| may_mention_after(&text[..at]))?;
    let typed = &text[start + 1..];
    match typed.strip_prefix('"') {
        Some(quoted) => (!quoted.contains('"')).then_some((start, quoted)),
        None => (!typed.contains(char::is_whitespace)).then_some((start, typed)),
    }
}

/// The entries whose names contain what is typed. Those that start with it come first.
fn path_items(typed: &str, coder: &Coder) -> Vec<Item> {
    let (parent, part) = typed.split_at(typed.rfind('/').map_or(0, |slash| slash + 1));
    let part = part.to_lowercase();
    let listing = coder.mentioned_path(parent).and_then(|folder| folder.read_dir().ok());
    let entries = listing.into_iter().flatten().flatten();
    let mut found = Vec::new();
    for entry in entries.take(MAX_FOLDER_ENTRIES) {
        let Ok(name) = entry.file_name().into_string() else { continue };
        let Some(at) = name.to_lowercase().find(&part) else { continue };
        if part.starts_with('.') || !name.starts_with('.') {
            let is_folder = |kind: std::fs::FileType| {
                kind.is_dir() || (kind.is_symlink() && entry.path().is_dir())
            };
            found.push((at > 0, name, entry.file_type().is_ok_and(is_folder)));
        }
    }
    found.sort();
    let item = |(_, name, is_folder)| {
        let path = format!("{parent}{name}{}", if is_folder { "/" } else { "" });
        let quote = if path.contains(char::is_whitespace) { "\"" } else { "" };
        let end = if is_folder { String::new() } else { format!("{quote} ") };
        Item { completion: format!("@{quote}{path}{end}"), label: Line::new(&path, Style::PLAIN) }
    };
    found.into_iter().map(item).collect()
}
