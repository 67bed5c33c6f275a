//! Running an app: the choice between one turn, the line mode and the live prompt.

use agent_loop::Input;
use futures_util::{Stream, StreamExt, stream};

use crate::input::StdinLines;
use crate::live::{Live, Screen};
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

    /// As [`Self::run_once`], but takes up the last turn if it was cut. If that ended by itself,
    /// this makes no request and returns the status that it ended with.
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
        let mode = LineMode::new(self, app);
        if self.can_ask() {
            return mode.repl_with_person().await;
        }
        let lines = stream::try_unfold(StdinLines::default(), |mut lines| async {
            Ok(lines.next().await?.map(|line| (line, lines)))
        });
        mode.repl_on(lines).await
    }

    /// Runs a turn or a slash command for each line. An error leaves it running, and at the end of
    /// the lines it returns the status of the last turn. A slash command that has failed since
    /// turns a success into a failure.
    pub async fn repl_on(&self, app: App, lines: impl Stream<Item = String>) -> Exit {
        LineMode::new(self, app).repl_on(lines.map(Ok)).await
    }
}
