//! One prompt, from its text to the reason why it stopped.

use std::pin::pin;
use std::time::Duration;

use agent_coder::{
    Action, Attached, CancellationToken, Coder, Event, Input, Line, Origin, Outcome, Run,
    SlashCommand, StopReason, TextKind,
};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use crate::person::EditorUser;
use crate::rpc::{Code, Error};
use crate::view::View;

/// The least time between two updates of a call's live output.
const OUTPUT_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) struct Turn<'a> {
    pub(crate) coder: &'a Coder,
    pub(crate) view: &'a View,
    pub(crate) user: &'a EditorUser,
    pub(crate) cancel: &'a CancellationToken,
    pub(crate) warnings: &'a mut mpsc::Receiver<String>,
}

impl Turn<'_> {
    pub(crate) async fn run(mut self, text: &str, attached: Vec<Attached>) -> Result<Value, Error> {
        let result = if self.cancel.is_cancelled() {
            Ok(cancelled())
        } else {
            self.carry_out(text, attached).await
        };
        self.view.abandon_calls().await;
        result
    }

    async fn carry_out(&mut self, text: &str, attached: Vec<Attached>) -> Result<Value, Error> {
        self.show_warnings().await;
        let input = match self.coder.interpret(text, Origin::Editor).map_err(failed)? {
            Line::Prompt(prompt) => prompt.input,
            Line::Slash(command) => return self.run_command(command, attached).await,
            _ => Vec::new().into(),
        };
        self.ask_model(input, attached).await
    }

    async fn run_command(
        &mut self,
        command: SlashCommand,
        attached: Vec<Attached>,
    ) -> Result<Value, Error> {
        let language = if command.text_kind() == TextKind::Diff { "diff" } else { "" };
        let mut running = pin!(command.run());
        // A command may wait for the user to act on a warning, as a sign-in does on its address.
        let action = loop {
            tokio::select! {
                biased;
                action = &mut running => break action,
                () = self.cancel.cancelled() => return Ok(cancelled()),
                Some(warning) = self.warnings.recv() => self.view.warn(&warning).await,
            }
        };
        self.show_warnings().await;
        let action = action.map_err(failed)?;
        if !attached.is_empty() && !matches!(action, Action::Prompt(_)) {
            self.view.warn("this command takes no attachments; send them in a prompt").await;
        }
        match action {
            Action::Prompt(input) => return self.ask_model(input, attached).await,
            Action::Watch(run) => return self.watch(run).await,
            Action::Show(text) | Action::Switched(text) => self.view.report(language, &text).await,
            Action::ShowResult(result) => self.view.report(language, &result.text()).await,
            _ => {}
        }
        Ok(if self.cancel.is_cancelled() {
            cancelled()
        } else {
            json!({ "stopReason": "end_turn" })
        })
    }

    async fn ask_model(&mut self, input: Input, attached: Vec<Attached>) -> Result<Value, Error> {
        let Some(prompt) =
            self.cancel.run_until_cancelled(self.coder.attach_all(input, attached)).await
        else {
            return Ok(cancelled());
        };
        self.view.warn(&prompt.notes.join("\n")).await;
        match prompt.input {
            _ if self.cancel.is_cancelled() => Ok(cancelled()),
            input if input.is_blank() => Err(Code::InvalidParams.because("the prompt is empty")),
            input => self.watch(self.coder.run_turn(input).map_err(failed)?).await,
        }
    }

    /// The abort is a branch of its own, since showing waits for an editor that may not be reading.
    async fn watch(&mut self, run: Run) -> Result<Value, Error> {
        let (cancel, coder) = (self.cancel, self.coder);
        let abort_on_cancel = async {
            cancel.cancelled().await;
            coder.session().abort();
            std::future::pending().await
        };
        let outcome = tokio::select! {
            biased;
            never = abort_on_cancel => never,
            outcome = self.show_events(run) => outcome,
        };
        self.conclude(&outcome).await
    }

    async fn show_events(&mut self, mut run: Run) -> Outcome {
        let (mut questions, mut next_output) = (self.user.hold_questions(), Instant::now());
        loop {
            let has_output = self.view.calls.lock().has_unsent_output();
            tokio::select! {
                biased;
                () = sleep_until(next_output), if has_output => {
                    self.view.show_live_output().await;
                    next_output = Instant::now() + OUTPUT_INTERVAL;
                }
                Some(warning) = self.warnings.recv() => self.view.warn(&warning).await,
                Some(event) = run.next() => {
                    self.view.show(&event, self.coder).await;
                    if let Event::Result(outcome) = event {
                        return *outcome;
                    }
                }
                Some(caught_up) = questions.recv() => drop(caught_up),
            }
        }
    }

    async fn conclude(&self, outcome: &Outcome) -> Result<Value, Error> {
        let receipt = self.coder.receipt();
        let text = receipt.to_string();
        if !text.is_empty() {
            self.view.report("", &text).await;
        }
        let account = json!({ "usage": outcome.usage(), "receipt": receipt });
        let reason = match outcome.stop() {
            _ if self.cancel.is_cancelled() => "cancelled",
            StopReason::Completed => "end_turn",
            StopReason::Aborted => "cancelled",
            StopReason::MaxTokens | StopReason::Budget => "max_tokens",
            StopReason::MaxRounds | StopReason::Repetition => "max_turn_requests",
            StopReason::Refusal => "refusal",
            _ => return Err(failed(outcome.explanation()).with_data(json!(outcome.error()))),
        };
        // The protocol has fewer reasons than there are limits.
        if !matches!(reason, "end_turn" | "cancelled") {
            self.view.warn(outcome.explanation()).await;
        }
        Ok(json!({ "stopReason": reason, "_meta": account }))
    }

    async fn show_warnings(&mut self) {
        while let Ok(warning) = self.warnings.try_recv() {
            self.view.warn(&warning).await;
        }
    }
}

pub(crate) fn cancelled() -> Value {
    json!({ "stopReason": "cancelled" })
}

fn failed(why: impl std::fmt::Display) -> Error {
    Code::Failed.because(why)
}
