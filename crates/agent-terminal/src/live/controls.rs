//! What keys, signals and questions do.

use std::io;
use std::time::Instant;

use libc::c_int;

use super::Live;
use super::dialog::{Dialog, Pressed};
use super::screen::Size;
use super::typing::{Key, external};
use super::work::Delivery;
use crate::Exit;
use crate::exit::Forced;
use crate::input::StdinError;
use crate::os::tty;
use crate::question::{Answer, Kind, Request};
use crate::text::Style;

pub(super) const KEYS: &str = "\
Enter        Send; during a turn, steer it
Tab          Complete; during a turn, queue a follow-up
Shift+Tab    Change the mode
Shift+Enter  New line (or Ctrl+J, Alt+Enter, or \\ then Enter)
Esc          Stop the turn
Ctrl+C       Stop the turn, or clear the draft, or leave
Ctrl+D       Leave
Up, Down     Earlier messages
Ctrl+R       Search earlier messages
Ctrl+G       Edit the draft in $EDITOR
Ctrl+_       Undo an edit
Ctrl+O       Show the last tool result in full
Ctrl+L       Clear the screen
Ctrl+Z       Suspend
@PATH        Attach a file or a picture
!COMMAND     Run a command, and show the model its output";

impl Live {
    pub(super) async fn on_keys(&mut self, keys: Vec<Key>) -> Result<(), Forced> {
        for key in keys {
            let for_draft = self.press_in_dialog(key).and_then(|key| self.press_for_plan(key));
            match for_draft.and_then(|key| self.draft.press(key)) {
                Some(Key::Enter) => self.send_draft(Delivery::Steer),
                Some(Key::Tab) if self.is_busy() => self.send_draft(Delivery::FollowUp),
                Some(Key::ShiftTab) if self.app.has_mode => self.app.coder.cycle_mode(),
                Some(Key::Esc) => self.stop(),
                Some(Key::Ctrl('c')) => self.interrupt()?,
                Some(Key::Ctrl('d')) => self.leave(Exit::Completed),
                Some(Key::Ctrl('g')) => self.open_editor().await,
                Some(Key::Ctrl('l')) => self.screen.clear(),
                Some(Key::Ctrl('o')) => self.submit("/last".into(), Delivery::Steer),
                Some(Key::Ctrl('z')) => self.suspend().await,
                Some(Key::OversizePaste) => self.show_error(StdinError::TooLarge),
                _ => {}
            }
        }
        Ok(())
    }

    /// Gives the key to the question, if one is open, and returns it if it is not for that.
    fn press_in_dialog(&mut self, key: Key) -> Option<Key> {
        let Some(dialog) = &mut self.dialog else { return Some(key) };
        match key {
            Key::Esc | Key::Ctrl('c' | 'd') => {
                if dialog.is_approval() {
                    self.stop();
                }
                self.dialog = None;
            }
            Key::Ctrl('z' | 'l') => return Some(key),
            Key::Tab
                if dialog.draft_has_keys
                    && dialog.opens_at().is_none()
                    && !self.draft.offers_completions() =>
            {
                dialog.draft_has_keys = false;
            }
            _ if !dialog.takes_keys() => {
                dialog.postpone();
                // Whether Enter was meant to send the draft or to answer, it must do neither.
                let unused = self.draft.press(key);
                dialog.draft_has_keys = !self.draft.text().is_empty();
                return unused.filter(|key| *key == Key::OversizePaste);
            }
            _ => match dialog.press(&key) {
                Pressed::Nothing => {}
                Pressed::NoAnswer(text) => {
                    dialog.draft_has_keys = !text.is_empty();
                    self.draft.press(Key::Paste(text));
                }
                Pressed::Answered(answer) => {
                    if let Some(rules) = dialog.always().filter(|_| answer == Answer::Always) {
                        self.transcript.note(&format!("always allowed: {rules}"), Style::DIM);
                    }
                    let _ = self.dialog.take()?.reply.send(answer);
                }
            },
        }
        None
    }

    fn send_draft(&mut self, delivery: Delivery) {
        if self.draft.text().trim().is_empty() {
            return;
        }
        let typed = self.draft.replace(String::new());
        if let Err(why) = self.draft.remember(typed.trim_end()) {
            self.transcript.note(&why, Style::MAGENTA);
        }
        self.submit(typed.trim_end().into(), delivery);
    }

    /// Ctrl+C, as a key or as a signal.
    fn interrupt(&mut self) -> Result<(), Forced> {
        if self.is_stopping() {
            return Err(Forced(Exit::INTERRUPTED));
        } else if self.is_busy() {
            self.stop();
        } else if self.draft.text().is_empty() {
            self.leave(Exit::Completed);
        } else {
            self.draft.clear();
        }
        Ok(())
    }

    pub(super) fn leave(&mut self, exit: Exit) {
        self.leaving = self.leaving.or(Some(exit));
        self.editor = None;
        self.stop();
    }

    pub(super) async fn on_signal(&mut self, number: c_int) -> Result<(), Forced> {
        match number {
            libc::SIGWINCH => {}
            libc::SIGTSTP => self.suspend().await,
            // While the editor has the terminal, these signals are meant for it.
            libc::SIGCONT | libc::SIGINT | libc::SIGQUIT if self.editor.is_some() => {}
            libc::SIGCONT => self.reclaim_screen(),
            libc::SIGINT => self.interrupt()?,
            _ => {
                let exit = Exit::Signal(number as u8);
                if self.leaving.is_some() && exit.can_force() {
                    return Err(Forced(exit));
                }
                self.leave(exit);
            }
        }
        Ok(())
    }

    pub(super) fn on_terminal_lost(&mut self) {
        self.keyboard = None;
        self.leave(Exit::HUNG_UP);
    }

    async fn suspend(&mut self) {
        if self.editor.is_some() {
            return tty::suspend();
        }
        self.release_screen().await;
        tty::suspend();
        self.reclaim_screen();
    }

    async fn open_editor(&mut self) {
        self.release_screen().await;
        self.editor = Some(Box::pin(external::edit(self.draft.text().into())));
    }

    pub(super) fn on_edited(&mut self, text: io::Result<String>) {
        self.editor = None;
        self.reclaim_screen();
        match text {
            Ok(text) => drop(self.draft.replace(text)),
            Err(error) => self.show_error(format_args!("the draft is unchanged: {error}")),
        }
    }

    pub(super) fn reclaim_screen(&mut self) {
        let reclaimed = self.screen.reclaim();
        self.is_in_background = matches!(reclaimed, Ok(false));
        if reclaimed.is_err() {
            self.on_terminal_lost();
        }
        self.paint_by(Instant::now());
        if let Some(dialog) = self.dialog.as_mut().filter(|dialog| dialog.is_approval()) {
            dialog.postpone();
        }
    }

    pub(super) fn on_request(&mut self, request: Request) {
        match request {
            Request::Warn(text) => self.transcript.note(&text, Style::MAGENTA),
            Request::Ask(_, reply) if reply.is_closed() => {}
            Request::Ask(mut question, reply) => {
                let call = match &question.kind {
                    Kind::Approval { call, .. } => Some(call.clone()),
                    _ => None,
                };
                if call.is_some() {
                    self.screen.ring_bell();
                }
                let (preview, width) = (std::mem::take(&mut question.preview), Size::now().width);
                let rows = preview.iter().map(|line| line.width().div_ceil(width).max(1)).sum();
                self.transcript.preview_for(call, preview);
                let dialog = self.dialog.insert(Dialog::new(question, reply, rows));
                dialog.draft_has_keys = !self.draft.text().is_empty();
            }
        }
    }
}
