//! A run of one turn: from a prompt, from a command line's words, or to finish a cut one.

use agent_coder::{Action, Line, Origin};
use agent_loop::{Busy, Input, Run};

use super::LineMode;
use crate::Exit;
use crate::exit::Forced;
use crate::os::{stdin_has_data, until_stdin_has_data};

const EMPTY_PIPE: &str = "stdin was empty, so the prompt has no piped text";
const UNREAD_PIPE: &str = "stdin has data that was not read; pass -p to add it to the prompt, or redirect it from /dev/null";

impl LineMode {
    pub(crate) async fn run_once(mut self, input: Input) -> Exit {
        let ended = self.watch_last(self.app.coder.run_turn(input)).await;
        self.close(ended).await
    }

    pub(crate) async fn finish_turn(mut self) -> Exit {
        let ended = self.watch_last(self.app.coder.finish_turn()).await;
        self.close(ended).await
    }

    pub(crate) async fn run_words(mut self, words: &str, piped: Option<&str>) -> Exit {
        let coder = self.app.coder.clone();
        let mut may_come_late = false;
        match piped {
            Some(text) if text.trim().is_empty() => coder.warn_of_input(EMPTY_PIPE),
            Some(_) => {}
            None if stdin_has_data() => coder.warn_of_input(UNREAD_PIPE),
            None => may_come_late = true,
        }
        let watching_stdin = async {
            until_stdin_has_data().await;
            coder.warn_of_input(UNREAD_PIPE);
            std::future::pending().await
        };
        let ended = tokio::select! {
            biased;
            never = watching_stdin, if may_come_late => never,
            ended = self.turn_for(words, piped.unwrap_or_default()) => ended,
        };
        self.close(ended).await
    }

    async fn turn_for(&mut self, words: &str, piped: &str) -> Result<Exit, Forced> {
        let origin = if self.terminal.can_ask() { Origin::Typed } else { Origin::Script };
        let action = match self.app.coder.interpret_single_turn(words, piped, origin) {
            Line::Slash(command) => tokio::select! {
                action = self.console.serve_during(command.run()) => action,
                signal = self.signals.next() => {
                    return Ok(self.terminal.fail(signal, "stopped before the turn began"));
                }
            },
            Line::Prompt(prompt) => {
                prompt.notes.iter().for_each(|note| self.console.printer.progress(note));
                Ok(Action::Prompt(prompt.input))
            }
            _ => Ok(Action::Nothing),
        };
        match action {
            Ok(Action::Prompt(input)) => self.watch_last(self.app.coder.run_turn(input)).await,
            Ok(Action::Watch(run)) => self.watch_last(Ok(run)).await,
            Ok(_) => Ok(self.terminal.fail(Exit::Usage, "the command made no prompt")),
            Err(error) => Ok(self.terminal.fail(Exit::Usage, error)),
        }
    }

    /// Jobs end with the turn, however long its output then waits for a reader.
    async fn watch_last(&mut self, run: Result<Run, Busy>) -> Result<Exit, Forced> {
        let coder = self.app.coder.clone();
        let stopping_jobs = async {
            coder.session().idle().await;
            coder.stop_jobs().await;
            Ok(())
        };
        tokio::try_join!(self.watch_if_started(run), stopping_jobs).map(|(exit, ())| exit)
    }
}
