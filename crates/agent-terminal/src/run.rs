//! Running an app: the choice between one turn, the line mode and the live prompt.

use agent_loop::Input;
use futures_util::{Stream, StreamExt, stream};

use crate::input::StdinLines;
use crate::live::{Live, Screen};
use crate::os::is_file_of_several_lines;
use crate::plain::LineMode;
use crate::{App, Exit, Terminal};

impl Terminal {
    /// Runs one turn, closes the session, and cleans up.
    ///
    /// Like the REPLs, it catches SIGINT, SIGTERM and SIGHUP for the rest of the process's life.
    /// The first aborts the turn and lets it save; a second makes this return at once.
    pub async fn run_once(&self, app: App, input: impl Into<Input>) -> Exit {
        LineMode::new(self, app).run_once(input.into()).await
    }

    /// As [`Self::run_once`], for the `words` of a command line, which may
    /// [name a skill or a file](agent_coder::Coder::interpret_single_turn). `piped` is all of stdin
    /// if that was read, and otherwise any data that comes there is a warning.
    #[doc(hidden)]
    pub async fn run_words(&self, app: App, words: &str, piped: Option<&str>) -> Exit {
        LineMode::new(self, app).run_words(words, piped).await
    }

    /// As [`Self::run_once`], but takes up the last turn if it was cut. If that ended by itself,
    /// this makes no request and gives the answer and the status that it ended with.
    pub async fn finish_turn(&self, app: App) -> Exit {
        LineMode::new(self, app).finish_turn().await
    }

    /// Holds a conversation on stdin: at a live prompt if stdin and stdout are a capable terminal,
    /// and otherwise as [`Self::repl_on`] does.
    pub async fn repl(&self, app: App) -> Exit {
        let app = app.asking(self.clone());
        if self.suits_live_prompt()
            && let Ok(screen) = Screen::open(&self.sinks)
        {
            return Live::new(self, app, screen).run().await;
        }
        if self.can_ask() {
            return LineMode::new(self, app).repl_with_person().await;
        }
        if is_file_of_several_lines() {
            self.warn(
                "each line of stdin runs as a turn of its own; for one prompt, use --prompt-file",
            );
        }
        let lines = stream::try_unfold(StdinLines::default(), |mut lines| async {
            Ok(lines.next().await?.map(|line| (line, lines)))
        });
        LineMode::new(self, app).repl_on(lines).await
    }

    /// Runs a turn or a slash command for each line. An error leaves it running, and at the end of
    /// the lines it returns the status of the last turn. An `/undo`, `/redo` or `/rewind` that has
    /// failed turns a success into a failure. A strict coder's warning ends it.
    pub async fn repl_on(&self, app: App, lines: impl Stream<Item = String>) -> Exit {
        LineMode::new(self, app).repl_on(lines.map(Ok)).await
    }
}
