//! The draft: a field, with history, search and completion around it.

pub(super) mod external;
mod field;
mod history;
mod keyboard;
mod menu;
mod modified_keys;
mod project_files;

use std::collections::HashMap;

use agent_coder::Coder;

pub(super) use self::field::Field;
use self::history::History;
pub(super) use self::keyboard::{Key, Keyboard};
use self::menu::Menu;
pub(super) use self::menu::{list_rows, wrapping_step};
use self::project_files::ProjectFiles;
use super::screen::{Frame, Size};
use crate::App;
use crate::text::{Line, Style};

pub(super) struct Draft {
    field: Field,
    history: History,
    /// Set once the user has gone into the history.
    history_view: Option<HistoryView>,
    menu: Option<Menu>,
    files: Option<ProjectFiles>,
    coder: Coder,
    follows_ctrl_x: bool,
}

struct HistoryView {
    /// The index of the entry that is shown. One past the last stands for what was being typed.
    position: usize,
    /// The user's edits to entries that are not shown now, by index.
    edits: HashMap<usize, String>,
    /// What is being searched for, after Ctrl+R.
    query: Option<String>,
}

impl Draft {
    pub(super) fn new(app: &App) -> Self {
        Self {
            field: Field::default(),
            history: History::load(app.history_file.clone()),
            history_view: None,
            menu: None,
            files: None,
            coder: app.coder.clone(),
            follows_ctrl_x: false,
        }
    }

    pub(super) fn text(&self) -> &str {
        self.field.text()
    }

    pub(super) fn offers_completions(&self) -> bool {
        self.menu.is_some()
    }

    /// Puts in other text, and returns the old.
    pub(super) fn replace(&mut self, text: String) -> String {
        (self.history_view, self.menu) = (None, None);
        self.field.replace(text)
    }

    /// Empties it. Ctrl+Y brings the text back.
    pub(super) fn clear(&mut self) {
        (self.history_view, self.menu) = (None, None);
        self.field.cut_all();
    }

    /// Puts messages that were never delivered in front of what is being typed.
    pub(super) fn prepend_undelivered(&mut self, mut messages: Vec<String>) {
        if !messages.is_empty() {
            messages.extend(Some(self.text().to_owned()).filter(|text| !text.is_empty()));
            self.replace(messages.join("\n"));
        }
    }

    /// Adds a line that was sent to the history. The error says why that is not being saved.
    pub(super) fn remember(&mut self, line: &str) -> Result<(), String> {
        self.history.add(line)
    }

    /// Carries out a key, or returns it if it means nothing to the draft as it is now.
    pub(super) fn press(&mut self, key: Key) -> Option<Key> {
        // Ctrl+X Ctrl+E is how a shell opens the editor.
        if std::mem::replace(&mut self.follows_ctrl_x, key == Key::Ctrl('x')) && key == Key::End {
            return Some(Key::Ctrl('g'));
        }
        if self.press_in_search(&key) || self.press_in_menu(&key) {
            return None;
        }
        match key {
            Key::Enter if self.field.before_cursor().ends_with('\\') => {
                self.field.replace_from(self.field.before_cursor().len() - 1, "\n");
            }
            Key::Ctrl('d') if self.text().is_empty() => return Some(key),
            Key::Enter | Key::Tab | Key::ShiftTab | Key::Esc | Key::OversizePaste => {
                return Some(key);
            }
            Key::Ctrl('c' | 'g' | 'l' | 'o' | 'z') => return Some(key),
            Key::Up if self.shows_unedited_entry() || !self.field.move_up() => {
                self.step_through_history(-1)
            }
            Key::Down if !self.field.move_down() => self.step_through_history(1),
            Key::Up | Key::Down => {}
            Key::Ctrl('r') => self.open_history().query = Some(String::new()),
            _ => self.field.press(&key),
        }
        self.menu = None;
        if matches!(key, Key::Char(_) | Key::Backspace | Key::DeleteWordLeft | Key::Ctrl('w')) {
            self.open_menu();
        }
        None
    }

    /// Whether the next key belongs to a search of the history, or follows Ctrl+X.
    pub(super) fn awaits_key(&self) -> bool {
        self.follows_ctrl_x || self.history_view.as_ref().is_some_and(|view| view.query.is_some())
    }

    fn open_menu(&mut self) {
        let typed = self.field.before_cursor();
        self.menu = Menu::for_text(typed, &self.coder, &mut self.files);
    }

    fn press_in_menu(&mut self, key: &Key) -> bool {
        if *key == Key::Tab && self.menu.is_none() {
            self.open_menu();
        }
        let Some(menu) = &mut self.menu else { return false };
        match key {
            Key::Up => menu.step(-1),
            Key::Down => menu.step(1),
            Key::Esc if menu.has_been_navigated => self.menu = None,
            Key::Tab | Key::Enter if *key == Key::Tab || menu.has_been_navigated => {
                self.field.replace_from(menu.start, menu.completion());
                self.open_menu();
            }
            // The user has not used the menu, so Esc also goes on to stop a running turn.
            Key::Esc => {
                self.menu = None;
                return false;
            }
            _ => return false,
        }
        true
    }

    /// Whether a history entry is shown unedited, with the cursor at its end. Up then goes to the
    /// entry before, even if this one has several rows.
    fn shows_unedited_entry(&self) -> bool {
        let entry = self.history_view.as_ref().and_then(|it| self.history.entries.get(it.position));
        entry.is_some_and(|entry| entry == self.text() && entry == self.field.before_cursor())
    }

    fn open_history(&mut self) -> &mut HistoryView {
        let position = self.history.entries.len();
        self.history_view.get_or_insert_with(|| HistoryView {
            position,
            edits: HashMap::new(),
            query: None,
        })
    }

    fn step_through_history(&mut self, by: isize) {
        let position = self.open_history().position.saturating_add_signed(by);
        self.show_entry(position.min(self.history.entries.len()));
    }

    fn show_entry(&mut self, position: usize) {
        let Some(history_view) = self.history_view.as_mut().filter(|it| it.position != position)
        else {
            return;
        };
        let entries = &self.history.entries;
        let entry = history_view.edits.remove(&position).or_else(|| entries.get(position).cloned());
        let previous_text = self.field.replace(entry.unwrap_or_default());
        if entries.get(history_view.position) != Some(&previous_text) {
            history_view.edits.insert(history_view.position, previous_text);
        }
        history_view.position = position;
    }

    fn press_in_search(&mut self, key: &Key) -> bool {
        let Some(history_view) = &mut self.history_view else { return false };
        let Some(query) = &mut history_view.query else { return false };
        let mut end = self.history.entries.len();
        match key {
            Key::Char(one) => query.push(*one),
            Key::Paste(text) => query.push_str(text),
            Key::Backspace => drop(query.pop()),
            Key::Ctrl('r') => end = history_view.position,
            Key::Esc | Key::Ctrl('c' | 'g') => {
                history_view.query = None;
                self.show_entry(end);
                return true;
            }
            _ => {
                history_view.query = None;
                return matches!(key, Key::Enter | Key::Tab);
            }
        }
        if let Some(found) = self.history.find(query, end) {
            self.show_entry(found);
        }
        true
    }

    pub(super) fn frame(&mut self, size: Size) -> Frame {
        let prompt = Line::new("> ", Style::BOLD | Style::CYAN);
        let mut frame = self.field.frame(&prompt, size.width, size.height / 2);
        frame.rows.extend(self.menu.iter().flat_map(Menu::rows));
        if let Some(query) =
            self.history_view.as_ref().and_then(|history_view| history_view.query.as_ref())
        {
            let is_found = self.text().to_lowercase().contains(&query.to_lowercase());
            let label = if is_found { "search: " } else { "no match: " };
            let row = Line::new(label, Style::DIM).and(query, Style::PLAIN);
            let cursor_column = row.width().min(size.width);
            frame.append(Frame { rows: vec![row], cursor_row: 0, cursor_column });
        }
        frame
    }
}
