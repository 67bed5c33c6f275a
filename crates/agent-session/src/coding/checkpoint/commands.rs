//! `/undo`, `/redo`, `/rewind` and `/diff`.

use super::Restore;
use crate::TurnInfo;
use crate::commands::{Action, Command, CommandError, Invocation, Picked};
use crate::tree::{Outline, REWIND, TURN};

const KEEP_FILES: &str = "--keep-files";

pub(crate) fn all() -> [Command; 4] {
    [
        Command::new("undo", "Take back the last turn, and its changes to files", undo),
        Command::new("redo", "Reverse the last /undo or /rewind", redo),
        Command::new(
            "rewind [TURN]",
            "Go to the end of a turn; --keep-files leaves the files",
            rewind,
        ),
        Command::new("diff [last]", "Show what the agent changed, or only its last turn", diff)
            .showing_diff(),
    ]
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Files {
    Restore,
    Keep,
}

/// Takes `--keep-files` out of the arguments.
fn split_arguments(it: &Invocation) -> (Files, String) {
    let (flags, rest): (Vec<_>, Vec<_>) =
        it.arguments.split_whitespace().partition(|word| *word == KEEP_FILES);
    (if flags.is_empty() { Files::Restore } else { Files::Keep }, rest.join(" "))
}

/// Other arguments are refused: someone who types `/undo 3` does not mean to undo one turn.
fn parse_flag_only(it: &Invocation) -> Result<Files, CommandError> {
    match split_arguments(it) {
        (files, rest) if rest.is_empty() => Ok(files),
        _ => Err(format!("this takes only {KEEP_FILES}; /rewind goes to a turn by number").into()),
    }
}

async fn undo(it: Invocation) -> Result<Action, CommandError> {
    let files = parse_flag_only(&it)?;
    match it.session.read_turn(it.session.current_turn()).await? {
        None => Ok(Action::Show("There is nothing to undo.".into())),
        Some(TurnInfo { number, parent, prompt, .. }) => {
            let done = format!("Undid turn {number}, \"{prompt}\"; /redo brings it back.");
            rewind_to(&it, parent, files, &done).await
        }
    }
}

async fn redo(it: Invocation) -> Result<Action, CommandError> {
    let files = parse_flag_only(&it)?;
    let has_a_prompt = |outline: &Outline| !outline.turns.is_empty();
    match redo_target(&it.session.journal().outline(&[TURN, REWIND], has_a_prompt).await?) {
        None => Ok(Action::Show("There is nothing to redo.".into())),
        Some(turn) => {
            rewind_to(&it, turn, files, &format!("Back at {}.", describe_turn(turn))).await
        }
    }
}

/// The turn that `/redo` goes to. Each rewind since the latest prompt pushes the turn that it left
/// on a stack, except that a rewind to the turn on top pops it.
fn redo_target(outline: &Outline) -> Option<u32> {
    let since_prompt = outline.notes.rsplit(|(_, kind, _)| *kind == TURN).next()?;
    let mut stack = Vec::new();
    for (to, _, note) in since_prompt {
        if stack.pop_if(|top| top == to).is_none() {
            stack.extend(note["from"].as_u64().and_then(|from| u32::try_from(from).ok()));
        }
    }
    stack.pop()
}

async fn rewind(it: Invocation) -> Result<Action, CommandError> {
    let (files, number) = split_arguments(&it);
    let turn = if number.is_empty() {
        let turns = it.session.read_turns().await?;
        // The latest comes first. A front end may number the choices, so each names its turn.
        let latest_first = turns.iter().rev();
        let mut choices: Vec<String> =
            latest_first.map(|turn| format!("turn {}: {}", turn.number, turn.prompt)).collect();
        choices.push("turn 0: (start)".into());
        match it.ui.pick("Go to the end of which turn?", &choices).await {
            Picked::Choice(at) => turns.iter().rev().nth(at).map_or(0, |turn| turn.number),
            Picked::Cancelled => return Ok(Action::Nothing),
            Picked::CannotAsk => {
                return Ok(Action::Show(choices.join("\n") + "\nName one, as in /rewind 0."));
            }
        }
    } else {
        number
            .parse()
            .map_err(|_| format!("{number:?} is not a turn's number; /tree lists them"))?
    };
    if turn == it.session.current_turn() {
        return Ok(Action::Show(format!("Already at {}.", describe_turn(turn))));
    }
    rewind_to(&it, turn, files, &format!("Rewound to {}; /redo goes back.", describe_turn(turn)))
        .await
}

async fn rewind_to(
    it: &Invocation,
    turn: u32,
    files: Files,
    done: &str,
) -> Result<Action, CommandError> {
    let plan = match files {
        Files::Restore => it.session.plan_rewind(turn).await?,
        Files::Keep => Restore::default(),
    };
    // The preview also lists files that cannot be restored, so those are confirmed too.
    let (question, preview) = (format!("Go to {}?", describe_turn(turn)), plan.to_string());
    if !preview.is_empty() && !it.ui.confirm(&question, preview.trim_end()).await {
        return Ok(Action::Show(format!(
            "Nothing changed. {KEEP_FILES} moves only the conversation."
        )));
    }
    let restore = it.session.rewind_with_files(turn, plan).await?;
    let restored = restore.to_string();
    if restore.has_failed() {
        return Err(
            format!("not every file could be restored.\n{done}\n{}", restored.trim_end()).into()
        );
    }
    let report = match files {
        Files::Keep => "The files were left as they are.",
        _ if it.session.checkpoints().is_none() => "Checkpoints are off, so no file was restored.",
        _ if restored.is_empty() => "There was no file to restore.",
        _ => restored.trim_end(),
    };
    Ok(Action::Switched(format!("{done}\n{report}")))
}

fn describe_turn(turn: u32) -> String {
    if turn == 0 { "the start".into() } else { format!("the end of turn {turn}") }
}

async fn diff(it: Invocation) -> Result<Action, CommandError> {
    if it.session.checkpoints().is_none() {
        return Err("checkpoints are off, so changes to files are not known".into());
    }
    let since = match &*it.arguments {
        "" => 0,
        "last" => {
            let last = it.session.read_turn(it.session.current_turn()).await?;
            last.map_or(0, |turn| turn.parent)
        }
        _ => return Err("use /diff, or /diff last".into()),
    };
    Ok(Action::Show(match it.session.diff_since(since).await? {
        diff if diff.is_empty() => "No file was changed.".into(),
        diff => diff.trim_end_matches('\n').into(),
    }))
}
