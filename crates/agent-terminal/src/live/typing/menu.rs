//! Completions for a slash command or an `@path`, shown below the draft as it is typed.

use agent_coder::{Coder, Commands, may_mention_after};

use super::project_files::ProjectFiles;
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
    /// The completions for the text before the cursor, if there are any. `files` is filled in when
    /// a mention first needs it, and emptied when the cursor has left the mention.
    pub(super) fn for_text(
        text: &str,
        coder: &Coder,
        files: &mut Option<ProjectFiles>,
    ) -> Option<Self> {
        let (start, items) = match text.strip_prefix('/') {
            Some(name) if !name.contains(char::is_whitespace) => {
                (0, command_items(name, coder.commands()))
            }
            _ => {
                let mention = unfinished_mention(text);
                files.take_if(|_| mention.is_none_or(|(_, typed)| typed.is_empty()));
                let (start, typed) = mention?;
                (start, path_items(typed, coder, files))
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
        label: Line::new(&format!("/{:<12} ", command.usage()), Style::PLAIN)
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

/// The entries of the folder that is typed, and then the matches anywhere in the project.
fn path_items(typed: &str, coder: &Coder, files: &mut Option<ProjectFiles>) -> Vec<Item> {
    let mut paths = folder_entries(typed, coder);
    let lists_folder = typed.is_empty() || typed.ends_with('/') && !paths.is_empty();
    if !lists_folder
        && !typed.starts_with(['/', '~', '.'])
        && let Some(folder) = coder.mentioned_path("")
    {
        let mut more = files.get_or_insert_with(|| ProjectFiles::list(&folder)).matching(typed);
        more.retain(|path| !paths.contains(path));
        paths.extend(more);
    }
    let item = |path: String| {
        let quote = if path.contains(char::is_whitespace) { "\"" } else { "" };
        let end = if path.ends_with('/') { String::new() } else { format!("{quote} ") };
        Item { completion: format!("@{quote}{path}{end}"), label: Line::new(&path, Style::PLAIN) }
    };
    paths.into_iter().map(item).collect()
}

/// The entries whose names contain what is typed. Those that start with it come first.
fn folder_entries(typed: &str, coder: &Coder) -> Vec<String> {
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
    let path = |(_, name, is_folder)| format!("{parent}{name}{}", if is_folder { "/" } else { "" });
    found.into_iter().map(path).collect()
}
